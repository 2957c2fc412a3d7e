import { type Clock, HOUR } from './time.js';

/** An upper bound inferred from a failure that may be transient. It expires an hour after it was last lowered. */
export class ExpiringLimit {
  #value = Infinity;
  #expiresAt = 0;

  constructor(private readonly clock: Clock) {}

  get value(): number {
    return this.clock() < this.#expiresAt ? this.#value : Infinity;
  }

  lowerTo(value: number): void {
    this.#value = Math.min(this.value, value);
    this.#expiresAt = this.clock() + HOUR;
  }
}
