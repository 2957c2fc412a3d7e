import { randomUUID } from 'node:crypto';
import { acquireLease, type Lease, releaseLease, renewLeases } from '../store/queries/leases.js';
import type { Store } from '../store/store.js';

export const LEASE_UNAVAILABLE = Symbol('another replica holds the lease');

/** Uses leases to coordinate jobs among replicas. With SQLite there is one process, so every lease is granted without a query. */
export class LeaseManager {
  readonly #activeTokens = new Set<string>();
  readonly #singletonLeases = new Map<string, Lease>();

  constructor(
    private readonly store: Store,
    private readonly leaseMs: number,
  ) {}

  async withLease<T>(workspaceId: number, job: string, work: () => Promise<T>): Promise<T | typeof LEASE_UNAVAILABLE> {
    const { store } = this;
    if (!store.shared) return work();
    const lease = { workspaceId, job, token: randomUUID() };
    if (!(await acquireLease(store.kysely, lease, this.leaseMs))) return LEASE_UNAVAILABLE;
    this.#activeTokens.add(lease.token);
    try {
      return await store.runWithLease(lease, work);
    } finally {
      this.#activeTokens.delete(lease.token);
      // If the release fails, the lease expires.
      await releaseLease(store.kysely, lease).catch(() => {});
    }
  }

  /** Acquires or renews a lease that is not tied to a workspace. It stays with the replica that first acquires it. */
  async acquireSingletonLease(job: string): Promise<boolean> {
    if (!this.store.shared) return true;
    const lease = this.#singletonLeases.getOrInsert(job, { workspaceId: 0, job, token: randomUUID() });
    return acquireLease(this.store.kysely, lease, this.leaseMs);
  }

  async releaseSingletonLeases(): Promise<void> {
    for (const lease of this.#singletonLeases.values()) await releaseLease(this.store.kysely, lease).catch(() => {});
  }

  async renewActiveLeases(): Promise<void> {
    if (this.#activeTokens.size > 0) await renewLeases(this.store.kysely, [...this.#activeTokens], this.leaseMs);
  }
}
