import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { ServiceError } from '../../core/api/errors.js';
import { SECOND } from '../../core/util/time.js';
import type { SearchIndex } from '../search/search-index.js';
import { scheduleAllAudits } from '../store/queries/index-state.js';
import { acquireLease, exchangeRunningFlag, isLeased, type Lease, releaseLease } from '../store/queries/leases.js';
import type { Store } from '../store/store.js';

const LEASE_RETRY_INTERVAL_MS = 200;

/**
 * The lease to write to the search index. The store tracks the state of one index only, so only replicas with the same index identity may
 * write. Otherwise, during the rollout of a new embedding model, old and new replicas would undo each other's work.
 */
export class IndexLease {
  isHeld = false;
  readonly #lease: Lease;

  constructor(private readonly deps: { store: Store; index: SearchIndex; leaseMs: number }) {
    this.#lease = { workspaceId: 0, job: 'index', token: deps.index.shared ? deps.index.identity : randomUUID() };
  }

  /**
   * Tries to acquire the lease. Schedules audits if the previous process may have crashed, since the index may then lack writes that the
   * store records as complete.
   */
  async open(): Promise<void> {
    const { store, index, leaseMs } = this.deps;
    const mayFollowCrash = store.shared
      ? !index.shared || !(await isLeased(store.kysely, this.#lease))
      : await exchangeRunningFlag(store.kysely, true);
    // The lease of a killed process must expire first.
    const deadline = Date.now() + leaseMs + SECOND;
    for (await this.renew(); !this.isHeld && !index.shared; await this.renew()) {
      if (Date.now() > deadline)
        throw new ServiceError(
          'STORE_UNUSABLE',
          'another memoryd process uses this database, and replicas cannot share an embedded index',
          {
            remedy: 'set MEMORY_WEAVIATE_URL on every replica',
          },
        );
      await sleep(LEASE_RETRY_INTERVAL_MS);
    }
    if (mayFollowCrash) await scheduleAllAudits(store.kysely);
  }

  async renew(): Promise<void> {
    const { store, leaseMs } = this.deps;
    this.isHeld = !store.shared || (await acquireLease(store.kysely, this.#lease, leaseMs));
  }

  /** Releases the lease. If the store is unavailable, the next start treats this shutdown as a crash, which is safe. */
  async close(): Promise<void> {
    const { store } = this.deps;
    await (store.shared ? releaseLease(store.kysely, this.#lease) : exchangeRunningFlag(store.kysely, false)).catch(() => {});
  }
}
