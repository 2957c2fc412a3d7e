import { startWorkerThread, type WorkerProxy } from '../../../core/util/worker-thread.js';
import type { GraphWorker } from './graph-worker.js';

/** A search waits for at most one update. Adding a vector of 384 dimensions takes about 0.2 ms. */
const [ADDITIONS_PER_UPDATE, REMOVALS_PER_UPDATE] = [16, 1000];

/**
 * Proposes candidates for a vector search from an HNSW graph, which follows the caller's vectors in the background. Each graph has its own
 * worker thread: usearch frees a graph only when it is garbage collected or its thread ends.
 */
export class VectorGraph {
  readonly #worker: WorkerProxy<GraphWorker>;
  /** The ids that are yet to be sent to the worker. */
  readonly #pendingIds: Set<string>;
  readonly #pendingRemovals: string[] = [];
  #isUpdating = false;
  #isClosed = false;
  /** The number of vectors that were removed from the graph. Each removal makes it a little less accurate. */
  removedCount = 0;

  constructor(
    dimension: number,
    ids: string[],
    /** Returns the vectors of `ids` as the rows of a new matrix. */
    private readonly copyVectors: (ids: string[]) => Int8Array,
  ) {
    this.#worker = startWorkerThread(new URL('./graph-worker.js', import.meta.url), dimension);
    this.#pendingIds = new Set(ids);
    this.#sendUpdates();
  }

  get pendingCount(): number {
    return this.#pendingIds.size;
  }

  add(id: string): void {
    this.#pendingIds.add(id);
    this.#sendUpdates();
  }

  remove(id: string): void {
    if (this.#pendingIds.delete(id) || this.#isClosed) return;
    this.removedCount++;
    this.#pendingRemovals.push(id);
    this.#sendUpdates();
  }

  /**
   * Returns the ids of about the `count` nearest vectors as `nearestIds`, some of which may have been removed, and those that the graph
   * does not have yet as `pendingIds`. Returns undefined if the graph is closed or its worker has failed.
   */
  async search(vector: Int8Array, count: number): Promise<{ nearestIds: string[]; pendingIds: string[] } | undefined> {
    if (this.#isClosed) return undefined;
    // The worker runs its calls in order, so it has every other id when the search starts.
    const pendingIds = [...this.#pendingIds];
    const nearestIds = await this.#worker.call('searchGraph', vector, count).catch(() => this.close());
    return nearestIds && !this.#isClosed ? { nearestIds, pendingIds } : undefined;
  }

  close(): undefined {
    if (!this.#isClosed) this.#worker.close().catch(() => {});
    this.#isClosed = true;
  }

  async #sendUpdates(): Promise<void> {
    if (this.#isUpdating) return;
    this.#isUpdating = true;
    // Lets the caller finish its batch of changes.
    await Promise.resolve();
    while (!this.#isClosed && this.#pendingIds.size + this.#pendingRemovals.length > 0) {
      const removedIds = this.#pendingRemovals.splice(-REMOVALS_PER_UPDATE);
      // An id that is added again must be removed first.
      const additionCount = this.#pendingRemovals.length > 0 ? 0 : ADDITIONS_PER_UPDATE;
      const addedIds = this.#pendingIds.values().take(additionCount).toArray();
      for (const id of addedIds) this.#pendingIds.delete(id);
      await this.#worker.call('updateGraph', removedIds, addedIds, this.copyVectors(addedIds)).catch((error) => {
        if (!this.#isClosed) process.emitWarning(`vector search stays exact, because its graph failed: ${error}`);
        this.close();
      });
    }
    this.#isUpdating = false;
  }
}
