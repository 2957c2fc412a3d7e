import { setImmediate as yieldToEventLoop } from 'node:timers/promises';

const PRELOAD_PAGE_SIZE = 500;
/** A query for a few rows costs about as much as preloading this many. */
const ROWS_PER_QUERY_COST = 100;
/** The approximate heap size of a map entry or an empty object, and of a property besides its text. */
const [ENTRY_BYTES, PROPERTY_BYTES] = [48, 16];

export interface SectionOwner {
  /** The workspace's `lastSeq`. */
  readonly lastSeq: number;
  /** Whether `section` is still in use, and all of the workspace's rows are expected to fit in the cache. */
  canPreload(section: CacheSection): boolean;
  recordGrowth(): void;
}

/** How to load values that are keyed by `seq`. */
export interface SeqLookup<Value> {
  name: string;
  /** Returns no entry for a `seq` that has no value. */
  load(seqs: number[]): Promise<Map<number, Value>>;
  isCacheable?(value: Value | undefined): boolean;
}

interface SeqTable<Value> {
  values: Map<number, Value | null>;
  /** The number of queries since the last preload. */
  missCount: number;
}

function estimateBytes(value: unknown): number {
  if (typeof value === 'string') return PROPERTY_BYTES + 2 * value.length;
  if (typeof value !== 'object' || value === null) return PROPERTY_BYTES;
  let byteCount = ENTRY_BYTES;
  for (const entry of value instanceof Set ? value : Object.values(value)) byteCount += estimateBytes(entry);
  return byteCount;
}

/** Query results that are valid for one `version` of a workspace. Requests share them, and must not modify them. */
export class CacheSection {
  byteCount = 0;
  readonly #seqTables = new Map<string, SeqTable<unknown>>();
  readonly #values = new Map<string, unknown>();

  constructor(
    readonly version: string,
    private readonly owner: SectionOwner,
  ) {}

  async getValue<Value>(key: string, load: () => Promise<Value>): Promise<Value> {
    if (this.#values.has(key)) return this.#values.get(key) as Value;
    const value = await load();
    this.#values.set(key, value);
    this.byteCount += ENTRY_BYTES + estimateBytes(key) + estimateBytes(value);
    this.owner.recordGrowth();
    return value;
  }

  peekBySeq(name: string, seq: number): unknown {
    return this.#seqTables.get(name)?.values.get(seq);
  }

  /** Returns the values of those `seqs` that have one. Loads the missing ones in one call. */
  async getBySeq<Value>(lookup: SeqLookup<Value>, seqs: number[]): Promise<Map<number, Value>> {
    const table = this.#seqTables.getOrInsertComputed(lookup.name, () => ({ values: new Map(), missCount: 0 })) as SeqTable<Value>;
    const missingSeqs = seqs.filter((seq) => !table.values.has(seq));
    const loadedValues = missingSeqs.length > 0 ? await this.#loadMissing(table, lookup, [...new Set(missingSeqs)]) : undefined;
    // Preloading starts once the misses have cost as much as it will, so it at most doubles the cost of a version that ends early.
    if (loadedValues && ++table.missCount > Math.max(1, this.owner.lastSeq / ROWS_PER_QUERY_COST)) void this.#preload(table, lookup);
    const values = new Map<number, Value>();
    for (const seq of seqs) {
      const value = table.values.get(seq) ?? loadedValues?.get(seq);
      if (value) values.set(seq, value);
    }
    return values;
  }

  async #loadMissing<Value>(table: SeqTable<Value>, { load, isCacheable }: SeqLookup<Value>, seqs: number[]): Promise<Map<number, Value>> {
    const { lastSeq } = this.owner;
    const loadedValues = await load(seqs);
    // Another request has seen new events, which these values may not reflect.
    if (this.owner.lastSeq !== lastSeq) return loadedValues;
    for (const seq of seqs) {
      const value = loadedValues.get(seq);
      // An index that is ahead of a restored store can name a `seq` that a later row will take.
      if (seq > lastSeq || table.values.has(seq) || isCacheable?.(value) === false) continue;
      table.values.set(seq, value ?? null);
      this.byteCount += ENTRY_BYTES + estimateBytes(value);
    }
    this.owner.recordGrowth();
    return loadedValues;
  }

  /** Loads the rest of `table` in the background, once. Never rejects: a request that needs a missing value loads it itself. */
  async #preload<Value>(table: SeqTable<Value>, lookup: SeqLookup<Value>): Promise<void> {
    table.missCount = -Infinity;
    const allowRetry = () => void Object.assign(table, { missCount: 0 });
    try {
      for (let firstSeq = 1; firstSeq <= this.owner.lastSeq && this.owner.canPreload(this); firstSeq += PRELOAD_PAGE_SIZE) {
        const length = Math.min(PRELOAD_PAGE_SIZE, this.owner.lastSeq - firstSeq + 1);
        const listMissingSeqs = () => Array.from({ length }, (_, i) => firstSeq + i).filter((seq) => !table.values.has(seq));
        const seqs = listMissingSeqs();
        if (seqs.length === 0) continue;
        await yieldToEventLoop();
        await this.#loadMissing(table, lookup, seqs);
        // Values that cannot be cached would be loaded in vain.
        if (listMissingSeqs().length > PRELOAD_PAGE_SIZE / 2) return allowRetry();
      }
    } catch {
      allowRetry();
    }
  }
}
