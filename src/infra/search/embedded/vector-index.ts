import { type SearchFilter, selectTopHits, type TimedHit } from '../search-index.js';
import type { DocumentRow } from './document-row.js';
import { VectorPartition } from './vector-partition.js';

const INDEX_OVERHEAD_BYTES = 1024;

/** An in-memory index of one workspace's vectors, partitioned by scope and kind. */
export class VectorIndex {
  readonly #partitions = new Map<string, VectorPartition>();
  readonly #partitionById = new Map<string, VectorPartition>();
  #bytes = INDEX_OVERHEAD_BYTES;

  constructor(private readonly minApproximateSize: number) {}

  /** Estimated memory use. It is a running total, because a workspace has a partition for each owner. */
  get bytes(): number {
    return this.#bytes;
  }

  set(document: DocumentRow, vector: Int8Array | undefined): void {
    const { id, scope, kind } = document;
    this.delete(id);
    if (!vector) return;
    const partitionKey = `${scope} ${kind}`;
    this.#bytes -= this.#partitions.get(partitionKey)?.bytes ?? 0;
    const partition = this.#partitions.getOrInsertComputed(partitionKey, () => new VectorPartition(vector.length, this.minApproximateSize));
    this.#partitionById.set(id, partition);
    partition.add(document, vector);
    this.#bytes += partition.bytes;
  }

  delete(id: string): void {
    const partition = this.#partitionById.get(id);
    if (!partition) return;
    this.#partitionById.delete(id);
    this.#bytes -= partition.bytes;
    partition.remove(id);
    this.#bytes += partition.bytes;
  }

  /** Starts to build the graphs that searches with `filter` can use, in at most `freeBytes`. Returns true if it started any. */
  ensureGraphs(filter: SearchFilter, freeBytes: number): boolean {
    const initialBytes = this.#bytes;
    for (const partition of this.#listPartitions(filter)) {
      const previousBytes = partition.bytes;
      partition.ensureGraph(freeBytes - (this.#bytes - initialBytes));
      this.#bytes += partition.bytes - previousBytes;
    }
    return this.#bytes > initialBytes;
  }

  async search(vector: Int8Array, filter: SearchFilter, limit: number): Promise<TimedHit[]> {
    const results = await Promise.all(this.#listPartitions(filter).map((partition) => partition.search(vector, filter, limit)));
    return selectTopHits(results.flat(), limit);
  }

  /** Ends the graphs' worker threads. Later searches are exact. */
  close(): void {
    for (const partition of this.#partitions.values()) partition.close();
  }

  #listPartitions({ scopes, kinds }: SearchFilter): VectorPartition[] {
    return scopes.flatMap((scope) => kinds.flatMap((kind) => this.#partitions.get(`${scope} ${kind}`) ?? []));
  }
}
