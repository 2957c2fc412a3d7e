import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import type { Store } from '../../infra/store/store.js';

/** In events. A page of this size or less also fits in the transaction of the request that starts the work. */
export const INITIAL_PAGE_SIZE = 100;
const [MIN_PAGE_SIZE, MAX_PAGE_SIZE] = [10, 500];
/** How long one page may hold SQLite's only write connection, not counting the commit. */
const TARGET_PAGE_MS = 10;

const pageQueues = new WeakMap<Store, PQueue>();

export type TransactionRunner = <T>(work: (db: WorkspaceDb) => Promise<T>) => Promise<T>;

/**
 * Calls `processPage` in one transaction after another, until it returns false. SQLite has one writer for all workspaces, so there the page
 * size adapts to `TARGET_PAGE_MS`, and all paged work together leaves the connection idle half of the time.
 */
export async function runInPages(
  store: Store,
  runInTransaction: TransactionRunner,
  processPage: (db: WorkspaceDb, pageSize: number) => Promise<boolean>,
  signal?: AbortSignal,
): Promise<void> {
  let pageSize = store.shared ? MAX_PAGE_SIZE : INITIAL_PAGE_SIZE;
  async function runThrottledPage(): Promise<boolean> {
    let startedAt = 0;
    const hasMore = await runInTransaction(async (db) => {
      startedAt = performance.now();
      const hasMorePages = await processPage(db, pageSize);
      const scaleFactor = Math.min(2, TARGET_PAGE_MS / (performance.now() - startedAt));
      pageSize = Math.max(MIN_PAGE_SIZE, Math.min(MAX_PAGE_SIZE, Math.round(pageSize * scaleFactor)));
      return hasMorePages;
    });
    if (hasMore) await sleep(performance.now() - startedAt);
    return hasMore;
  }
  const queue = pageQueues.getOrInsertComputed(store, () => new PQueue({ concurrency: 1 }));
  do signal?.throwIfAborted();
  while (await (store.shared ? runInTransaction((db) => processPage(db, pageSize)) : queue.add(runThrottledPage)));
}
