// Caches the rows that Recall reads. Each request first reads the workspace's revisions from SQL, and uses only the entries of exactly those
// revisions, so a change by any replica takes effect at once. Only the accesses that another replica records can lag.
import { LRUCache } from 'lru-cache';
import { MINUTE } from '../../../core/util/time.js';
import type { WorkspaceDb } from '../dialects/sql-helpers.js';
import type { Strength } from '../queries/strengths.js';
import type { WorkspaceRow } from '../schema.js';
import type { SeqLookup } from './cache-section.js';
import { type CacheSnapshot, type NewEvents, WorkspaceCache } from './workspace-cache.js';

const MAX_AGE_MS = 10 * MINUTE;
const WORKSPACE_OVERHEAD_BYTES = 2000;

/** The names of the lookups whose rows have a strength. */
export const ITEM_LOOKUP_NAMES = { events: 'messages', memories: 'memories' } as const;

export interface RequestCache extends CacheSnapshot {
  /** Whether a message without a vector will get one. */
  hasEmbedder: boolean;
}

/** Returns the cached result of `load`, if `db` has a cache. `key` must identify the query and all of its parameters. */
export const cacheValue = <Value>(db: WorkspaceDb, section: keyof CacheSnapshot, key: unknown[], load: () => Promise<Value>) =>
  db.cache ? db.cache[section].getValue(JSON.stringify(key), load) : load();

/** Returns the values of those `seqs` that have one, from the cache if `db` has one. */
export const cacheBySeq = async <Value>(db: WorkspaceDb, section: keyof CacheSnapshot, seqs: number[], lookup: SeqLookup<Value>) =>
  seqs.length === 0 ? new Map<number, Value>() : db.cache ? db.cache[section].getBySeq(lookup, seqs) : lookup.load(seqs);

export class RowCache {
  /** The size of an entry is computed only when it is replaced, so each growth stores a new wrapper. */
  readonly #entriesByName: LRUCache<string, { cache: WorkspaceCache }>;

  constructor(private readonly maxBytes: number) {
    this.#entriesByName = new LRUCache({
      ...{ maxSize: maxBytes, ttl: MAX_AGE_MS, ttlAutopurge: true, noUpdateTTL: true, noDisposeOnSet: true },
      sizeCalculation: ({ cache }) => cache.byteCount + WORKSPACE_OVERHEAD_BYTES,
      dispose: ({ cache }) => {
        cache.snapshot = undefined;
      },
    });
  }

  /** Returns the `lastSeq` that the cache of the workspace `name` was last validated for, or undefined if there is none. */
  getLastSeq(name: string): number | undefined {
    return this.#entriesByName.peek(name)?.cache.lastSeq;
  }

  getSnapshot(workspace: WorkspaceRow, newEvents: NewEvents): CacheSnapshot {
    const cache = this.#entriesByName.get(workspace.name)?.cache ?? this.#createWorkspaceCache(workspace.name);
    return cache.getSnapshot(workspace, newEvents);
  }

  /** Applies recorded accesses to the cached rows. They change no revision, or each Recall would invalidate the cache. */
  updateStrengths(name: string, strengths: Strength[]): void {
    const snapshot = this.#entriesByName.peek(name)?.cache.snapshot;
    for (const { seq, touchedAt, uses } of strengths) {
      const row =
        snapshot?.events.peekBySeq(ITEM_LOOKUP_NAMES.events, seq) ?? snapshot?.memories.peekBySeq(ITEM_LOOKUP_NAMES.memories, seq);
      if (row) Object.assign(row, { touchedAt, uses });
    }
  }

  clear(): void {
    this.#entriesByName.clear();
  }

  #createWorkspaceCache(name: string): WorkspaceCache {
    const cache: WorkspaceCache = new WorkspaceCache(this.maxBytes, () => {
      if (this.#entriesByName.peek(name)?.cache === cache) this.#entriesByName.set(name, { cache });
    });
    this.#entriesByName.set(name, { cache });
    return cache;
  }
}
