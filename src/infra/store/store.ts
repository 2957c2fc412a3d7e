import { AsyncLocalStorage } from 'node:async_hooks';
import { LRUCache } from 'lru-cache';
import { createWorkspaceDeletedError, ServiceError } from '../../core/api/errors.js';
import type { Db, DialectName, WorkspaceDb } from './dialects/sql-helpers.js';
import { type Lease, lockLease } from './queries/leases.js';
import type { StoreHealth } from './store-health.js';

export interface Connections {
  dialect: DialectName;
  /** For writes, and for reads that are not latency-sensitive. */
  kysely: Db;
  /** For Recall. Its queries never queue behind those on `kysely`. */
  reader: Db;
  health: StoreHealth;
  migrate(): Promise<void>;
  close(): Promise<void>;
}

/** The SQL database, which is the source of truth. Its queries are in `queries/`, one file per group of tables. */
export class Store {
  readonly dialect: DialectName;
  readonly kysely: Db;
  readonly reader: Db;
  readonly health: StoreHealth;
  readonly close: () => Promise<void>;
  readonly #leaseContext = new AsyncLocalStorage<Lease[]>();
  readonly #lastWrites = new Map<number, Promise<unknown>>();
  readonly #workspaceNameCache = new LRUCache<number, string>({ max: 10_000 });

  private constructor(
    connections: Connections,
    /** A random id that namespaces this store's search indexes, so that two stores never share one. */
    readonly id: string,
  ) {
    ({ dialect: this.dialect, kysely: this.kysely, reader: this.reader, health: this.health, close: this.close } = connections);
  }

  static async open(connections: Connections): Promise<Store> {
    try {
      await connections.migrate();
      const { id } = await connections.kysely.selectFrom('store').select('id').executeTakeFirstOrThrow();
      return new Store(connections, id);
    } catch (error) {
      // Closing a corrupt store can fail too, which must not mask the cause.
      await connections.close().catch(() => {});
      throw error;
    }
  }

  /** Whether other replicas may use the same database. */
  get shared(): boolean {
    return this.dialect === 'postgres';
  }

  getWorkspaceDb(workspaceId: number): WorkspaceDb {
    return { kysely: this.kysely, dialect: this.dialect, workspaceId };
  }

  getRecallDb(workspaceId: number): WorkspaceDb {
    return { kysely: this.reader, dialect: this.dialect, workspaceId };
  }

  /** For short reads by background jobs. Uses SQLite's reader, to avoid queueing behind writes and copying rows between threads. */
  getBackgroundReadDb(workspaceId: number): WorkspaceDb {
    return this.shared ? this.getWorkspaceDb(workspaceId) : this.getRecallDb(workspaceId);
  }

  /** Runs `work` fenced by `lease`: once another replica has acquired the lease, every `write` inside `work` fails with LEASE_LOST. */
  runWithLease<T>(lease: Lease, work: () => Promise<T>): Promise<T> {
    return this.#leaseContext.run([...(this.#leaseContext.getStore() ?? []), lease], work);
  }

  runWithoutLeases<T>(work: () => Promise<T>): Promise<T> {
    return this.#leaseContext.run([], work);
  }

  /** Runs `work` in a transaction that holds the workspace's lock. `work` must not make network calls. */
  write<T>(workspaceId: number, work: (tx: WorkspaceDb) => Promise<T>): Promise<T> {
    const leases = this.#leaseContext.getStore() ?? [];
    const runTransaction = () =>
      this.kysely.transaction().execute(async (kysely) => {
        const row = kysely.selectFrom('workspaces').select('id').where('id', '=', workspaceId);
        // SQLite has a single writer, so the transaction itself is the lock.
        const lockedRow = await (this.shared ? row.forUpdate() : row).executeTakeFirst();
        if (!lockedRow) throw createWorkspaceDeletedError();
        for (const lease of leases)
          if (!(await lockLease(kysely, lease)))
            throw new ServiceError('LEASE_LOST', `another replica has acquired the lease of the job "${lease.job}"`);
        return work({ kysely, dialect: this.dialect, workspaceId });
      });

    // Writes queue per workspace, so that a busy workspace occupies one connection instead of the whole pool.
    const result = (this.#lastWrites.get(workspaceId) ?? Promise.resolve()).then(runTransaction);
    const removeQueueEntry = () => this.#lastWrites.get(workspaceId) === queueTail && this.#lastWrites.delete(workspaceId);
    const queueTail: Promise<unknown> = result.then(() => this.health.recordCommit()).then(removeQueueEntry, removeQueueEntry);
    this.#lastWrites.set(workspaceId, queueTail);
    return result;
  }

  /** Returns the name for logs and spans, or undefined if the lookup fails. Caching is safe because ids are never reused. */
  async getWorkspaceName(workspaceId: number): Promise<string | undefined> {
    if (!this.#workspaceNameCache.has(workspaceId)) {
      const row = this.reader.selectFrom('workspaces').select('name').where('id', '=', workspaceId);
      this.#workspaceNameCache.set(workspaceId, (await row.executeTakeFirst().catch(() => undefined))?.name);
    }
    return this.#workspaceNameCache.get(workspaceId);
  }

  /**
   * Rejects if this replica cannot serve Recall. A store that is only unwritable passes, and so does a corrupt page in PostgreSQL, which
   * would otherwise take all replicas out of service at once.
   */
  async ping(): Promise<void> {
    if (!this.shared && this.health.corruption) throw this.health.corruption;
    await this.reader.selectFrom('store').select('id').execute();
  }
}
