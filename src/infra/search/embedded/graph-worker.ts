// Holds one HNSW graph in memory. It is never written to a file.
import { workerData } from 'piscina';
import { importNativeModule } from '../../../core/util/native-platform.js';
import { createWorkerHandler } from '../../../core/util/worker-thread.js';

const { Index, MetricKind, ScalarKind } = await importNativeModule('usearch', () => import('usearch'));

const THREAD_COUNT = 1;

const graph = new Index({
  dimensions: workerData as number,
  metric: MetricKind.Cos,
  quantization: ScalarKind.I8,
  connectivity: 16,
  expansion_add: 64,
  expansion_search: 64,
  multi: false,
});
/** The index of an id is its key in the graph. */
const ids: string[] = [];
const keyById = new Map<string, number>();

const api = {
  /** `vectors` has one row for each of `addedIds`. */
  updateGraph(removedIds: string[], addedIds: string[], vectors: Int8Array): void {
    for (const id of removedIds) {
      const key = keyById.get(id);
      if (key === undefined) continue;
      graph.remove(BigInt(key));
      keyById.delete(id);
      ids[key] = '';
    }
    for (const id of addedIds) keyById.set(id, ids.push(id) - 1);
    const keys = BigUint64Array.from(addedIds, (id) => BigInt(keyById.get(id) ?? 0));
    if (keys.length > 0) graph.add(keys, vectors, THREAD_COUNT);
  },

  /** usearch keeps `count` candidates while it searches, so `count` also sets the accuracy. */
  searchGraph: (vector: Int8Array, count: number) =>
    Array.from(graph.search(vector, count, THREAD_COUNT).keys, (key) => ids[Number(key)] ?? ''),
};

export type GraphWorker = typeof api;
export default createWorkerHandler(api);
