import { availableParallelism } from 'node:os';
import { importNativeModule } from '../../../core/util/native-platform.js';
import type { SearchFilter, TimedHit } from '../search-index.js';
import type { DocumentRow } from './document-row.js';
import { VectorGraph } from './vector-graph.js';
import { VectorMetadata } from './vector-metadata.js';

const { exactSearch, MetricKind } = await importNativeModule('usearch', () => import('usearch'));

const PARTITION_OVERHEAD_BYTES = 1024;
/** A full matrix grows by this factor, plus `MIN_GROWTH_ROWS`. */
const GROWTH_FACTOR = 1.25;
const MIN_GROWTH_ROWS = 4;

/** Estimated memory of a graph: its worker thread, and for each vector its links and keys, in addition to a copy of the vector. */
const [GRAPH_OVERHEAD_BYTES, GRAPH_ROW_BYTES] = [12 * 2 ** 20, 400];
/** A graph is asked for this many candidates per hit. With 80 hits, they include 0.99 of the exact ones. */
const CANDIDATES_PER_HIT = 4;
/** One candidate from a graph takes about as long as scanning this many rows. */
const ROWS_PER_CANDIDATE = 60;
/** A graph is used once it lacks at most this share of the rows. The search scans those. */
const MAX_PENDING_SHARE = 0.1;
/** A graph is discarded once this share of the rows has been removed from it, and the next search starts a new one. */
const MAX_REMOVED_SHARE = 0.5;

/** usearch spawns its threads for every search, so a thread is only faster if it scans at least this many bytes. */
const BYTES_PER_THREAD = 4 * 2 ** 20;
const MAX_THREADS = Math.min(4, availableParallelism());

const getSearchThreadCount = ({ length }: Int8Array) => Math.max(1, Math.min(MAX_THREADS, Math.floor(length / BYTES_PER_THREAD)));

function searchMatrix(
  matrix: Int8Array,
  queryVector: Int8Array,
  limit: number,
  createHit: (row: number, score: number) => TimedHit,
): TimedHit[] {
  const hitCount = Math.min(limit, matrix.length / queryVector.length);
  if (hitCount === 0) return [];
  const { keys, distances } = exactSearch(matrix, queryVector, queryVector.length, hitCount, MetricKind.Cos, getSearchThreadCount(matrix));
  return Array.from(keys, (row, i) => createHit(Number(row), 1 - (distances[i] ?? 1)));
}

/**
 * The vectors of one scope and kind, stored as the rows of one contiguous matrix. From `minApproximateSize` rows it can also have a
 * graph. Searches scan the matrix until that is ready.
 */
export class VectorPartition {
  readonly #metadata = new VectorMetadata();
  #matrix = new Int8Array(0);
  #graph: VectorGraph | undefined;

  constructor(
    private readonly dimension: number,
    private readonly minApproximateSize: number,
  ) {}

  get bytes(): number {
    return PARTITION_OVERHEAD_BYTES + this.#matrix.length + this.#metadata.bytes + (this.#graph ? this.#estimateGraphBytes() : 0);
  }

  /** Starts to build a graph, if the partition is large enough and the graph takes at most `freeBytes`. */
  ensureGraph(freeBytes: number): void {
    const { ids, rowById } = this.#metadata;
    if (ids.length < this.minApproximateSize || this.#estimateGraphBytes() > freeBytes) return;
    this.#graph ??= new VectorGraph(this.dimension, ids, (addedIds) => this.#copyRows(addedIds.map((id) => rowById.get(id) ?? 0)));
  }

  add(document: DocumentRow, vector: Int8Array): void {
    const row = this.#metadata.ids.length;
    if ((row + 1) * this.dimension > this.#matrix.length) {
      // `transfer` frees the old buffer immediately. After a copy it would stay allocated until the next full GC.
      this.#matrix = new Int8Array(this.#matrix.buffer.transfer(Math.ceil(row * GROWTH_FACTOR + MIN_GROWTH_ROWS) * this.dimension));
    }
    this.#matrix.set(vector, row * this.dimension);
    this.#metadata.append(document);
    this.#graph?.add(document.id);
  }

  /** Moves the last row into the row of `id`. */
  remove(id: string): void {
    const { ids, rowById } = this.#metadata;
    const row = rowById.get(id);
    if (row === undefined) return;
    this.#matrix.set(this.#sliceRows(ids.length - 1, ids.length), row * this.dimension);
    this.#metadata.remove(row);
    this.#graph?.remove(id);
    if (this.#graph && this.#graph.removedCount > MAX_REMOVED_SHARE * ids.length) this.#graph = this.#graph.close();
  }

  async search(vector: Int8Array, filter: SearchFilter, limit: number): Promise<TimedHit[]> {
    const metadata = this.#metadata;
    const rowFilter = metadata.createRowFilter(filter);
    const graph = this.#graph && this.#graph.pendingCount <= MAX_PENDING_SHARE * metadata.ids.length ? this.#graph : undefined;
    const matchCount = rowFilter && graph ? rowFilter.estimateCount() : metadata.ids.length;
    const candidateCount = Math.ceil((CANDIDATES_PER_HIT * limit * metadata.ids.length) / matchCount);
    if (graph && candidateCount * ROWS_PER_CANDIDATE < matchCount) {
      const candidates = await graph.search(vector, candidateCount);
      // Rows may have moved during the call. A candidate that has no row was removed.
      const toRows = (ids: string[] = []) =>
        ids.map((id) => metadata.rowById.get(id) ?? -1).filter((row) => row >= 0 && (rowFilter?.includes(row) ?? true));
      const nearestRows = toRows(candidates?.nearestIds);
      // If the filter rejects most candidates, the best matches are further away than the graph has searched.
      if (nearestRows.length >= (CANDIDATES_PER_HIT * limit) / 2)
        return this.#scanRows(vector, [...new Set(nearestRows.concat(toRows(candidates?.pendingIds)))], limit);
    }
    const rows = rowFilter?.listRows();
    if (rows && rows.length < metadata.ids.length) return this.#scanRows(vector, rows, limit);
    return searchMatrix(this.#sliceRows(0, metadata.ids.length), vector, limit, (row, score) => metadata.createHit(row, score));
  }

  close(): void {
    this.#graph = this.#graph?.close();
  }

  #estimateGraphBytes(): number {
    return GRAPH_OVERHEAD_BYTES + this.#metadata.ids.length * (this.dimension + GRAPH_ROW_BYTES);
  }

  /** usearch does not support filters, so `rows` are copied to a temporary matrix. */
  #scanRows(vector: Int8Array, rows: number[], limit: number): TimedHit[] {
    return searchMatrix(this.#copyRows(rows), vector, limit, (i, score) => this.#metadata.createHit(rows[i] ?? 0, score));
  }

  #copyRows(rows: number[]): Int8Array {
    const matrix = new Int8Array(rows.length * this.dimension);
    // Copies each run of consecutive rows at once. A date range, or an exclusion of a few rows, leaves long runs.
    for (let start = 0, end = 1; start < rows.length; start = end++) {
      const firstRow = rows[start] ?? 0;
      while (rows[end] === firstRow + end - start) end++;
      matrix.set(this.#sliceRows(firstRow, firstRow + end - start), start * this.dimension);
    }
    return matrix;
  }

  #sliceRows(startRow: number, endRow: number) {
    return this.#matrix.subarray(startRow * this.dimension, endRow * this.dimension);
  }
}
