/**
 * The part of the Fetch API's `Headers` that Connect's Node transport uses. The global class loads undici, TLS and HTTP/2, which takes as
 * long as starting Node. node:http validates the names and values.
 */
export class Headers extends Map<string, string> {
  constructor(init: Iterable<[string, string]> | Record<string, string> = {}) {
    super();
    for (const [name, value] of Symbol.iterator in init ? init : Object.entries(init)) this.append(name, value);
  }

  append(name: string, value: string): void {
    this.set(name, this.has(name) ? `${this.get(name)}, ${value}` : value);
  }

  // @ts-expect-error: the Fetch API returns null for a missing header, where Map returns undefined.
  override get(name: string): string | null {
    return super.get(name.toLowerCase()) ?? null;
  }

  override set(name: string, value: string): this {
    return super.set(name.toLowerCase(), value);
  }

  override has(name: string): boolean {
    return super.has(name.toLowerCase());
  }

  override delete(name: string): boolean {
    return super.delete(name.toLowerCase());
  }
}
