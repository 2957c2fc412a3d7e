import { hasErrorReason, ServiceError } from '../../core/api/errors.js';
import { SECOND } from '../../core/util/time.js';
import type { SearchIndex } from '../search/search-index.js';
import type { IndexLease } from './index-lease.js';
import type { JobRunner } from './job-runner.js';

/** A failed search is reported for this long, unless a later search of the same workspace succeeds. */
const SEARCH_FAILURE_TTL_MS = 30 * SECOND;

/** The embedded index throws the errors of SQLite and of the file system untranslated. */
const isIndexError = (error: unknown) => !(error instanceof ServiceError) || hasErrorReason(error, 'INDEX_UNAVAILABLE');

/** Reports the index as unhealthy while searches or writes fail, which a ping does not reveal. */
export class IndexHealth {
  #searchFailure: { workspaceId: number; error: unknown; time: number } | undefined;

  /** Wraps the search methods of `deps.index` in place. */
  constructor(private readonly deps: { index: SearchIndex; indexLease: IndexLease; runner: JobRunner; isEnabled: boolean }) {
    const { index } = deps;
    index.searchKeywords = this.#observeSearch(index.searchKeywords.bind(index));
    index.searchVectors = this.#observeSearch(index.searchVectors.bind(index));
  }

  /** Rejects with the cause if the index is unhealthy. */
  async checkHealth(): Promise<void> {
    const { index, indexLease, runner, isEnabled } = this.deps;
    if (isEnabled && !indexLease.isHeld)
      throw new ServiceError(
        'INDEX_UNAVAILABLE',
        'the index lease is held by another replica with a different embedding model or Weaviate setting',
        { remedy: 'use the same settings on all replicas; during a rollout, this resolves when the old replicas stop' },
      );
    await index.ping();
    const writeError = (['keywords', 'vectors', 'audit'] as const).flatMap((job) => runner.listCurrentErrors(job)).find(isIndexError);
    if (writeError) throw writeError;
    if (this.#searchFailure && performance.now() - this.#searchFailure.time < SEARCH_FAILURE_TTL_MS) throw this.#searchFailure.error;
  }

  /** Call it when an outage has ended. */
  clearSearchFailure(): void {
    this.#searchFailure = undefined;
  }

  #observeSearch<Args extends [number, { length: number }, ...unknown[]], Hits>(search: (...args: Args) => Promise<Hits>) {
    return async (...args: Args) => {
      const [workspaceId, query] = args;
      try {
        const hits = await search(...args);
        // An empty query does not reach the index.
        if (query.length > 0 && this.#searchFailure?.workspaceId === workspaceId) this.clearSearchFailure();
        return hits;
      } catch (error) {
        this.#searchFailure = { workspaceId, error, time: performance.now() };
        throw error;
      }
    };
  }
}
