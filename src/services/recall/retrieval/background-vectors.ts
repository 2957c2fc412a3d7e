import { LRUCache } from 'lru-cache';
import { getFirstDocument } from '../../../core/domain/document-id.js';
import { SHARED_SCOPE } from '../../../core/domain/scope.js';
import { MINUTE } from '../../../core/util/time.js';
import { mapInTimeSlices } from '../../../core/util/time-slicing.js';
import { computeCentroid } from '../../../core/util/vector-math.js';
import type { Embedder } from '../../../infra/models/embedding/embedder.js';
import { getSeqs, type WorkspaceDb } from '../../../infra/store/dialects/sql-helpers.js';
import { getRecalledMessagesBySeq } from '../../../infra/store/queries/message-lookup.js';
import { getVectors } from '../../../infra/store/queries/vectors.js';
import type { WorkspaceRow } from '../../../infra/store/schema.js';

/** The sample has between this many items and twice as many. A smaller workspace has no dominant topic to correct for. */
const MIN_SAMPLE_SIZE = 64;
/** The fraction of the mean vector that is subtracted. A higher one helps to find rare topics, and harms queries on the main topic. */
const BACKGROUND_WEIGHT = 0.5;
/** A sample takes the first message among this many numbers. Messages may alternate with other rows, so that no multiple of the stride is one. */
const SEQ_WINDOW_SIZE = 2;
const MAX_CACHED_WORKSPACES = 1000;

async function computeBackgroundVector(db: WorkspaceDb, embedder: Embedder, stride: number, lastSeq: number): Promise<number[]> {
  const seqWindows = Array.from({ length: Math.floor(lastSeq / stride) }, (_, i) =>
    Array.from({ length: Math.min(stride, SEQ_WINDOW_SIZE) }, (_, offset) => (i + 1) * stride + offset),
  );
  const messagesBySeq = await getRecalledMessagesBySeq(db, seqWindows.flat());
  const messages = seqWindows
    .flatMap((seqs) => seqs.flatMap((seq) => messagesBySeq.get(seq) ?? []).slice(0, 1))
    .filter(({ scope }) => scope === SHARED_SCOPE);
  const storedVectors = await getVectors(db, embedder.key, getSeqs(messages));
  const centeredVectors = await mapInTimeSlices(messages, (message) => {
    const document = getFirstDocument(message);
    return document && embedder.centerVector(storedVectors.get(document.id), document.text);
  });
  const sample = centeredVectors.filter((vector) => vector !== undefined);
  const weight = BACKGROUND_WEIGHT * Math.min(1, sample.length / MIN_SAMPLE_SIZE);
  return computeCentroid(sample).map((value) => weight * value);
}

/**
 * Caches a background vector for each workspace: part of the mean of a sample of its shared messages. Subtracting it from a query keeps the
 * workspace's usual topics, which are somewhat close to every query, from displacing a fact that was stated once.
 */
export class BackgroundVectors {
  readonly #cache = new LRUCache<string, Promise<number[]>>({ max: MAX_CACHED_WORKSPACES, ttl: MINUTE });

  /** Returns an empty vector for a small workspace. Never rejects, since a search works without the correction. */
  async getVector(db: WorkspaceDb, { id, lastSeq }: WorkspaceRow, embedder: Embedder): Promise<number[]> {
    if (lastSeq < MIN_SAMPLE_SIZE) return [];
    // With a power of two as the stride, the sample changes little as the workspace grows.
    const stride = 2 ** Math.floor(Math.log2(lastSeq / MIN_SAMPLE_SIZE));
    const key = `${id} ${stride}`;
    if (!this.#cache.has(key))
      this.#cache.set(
        key,
        computeBackgroundVector(db, embedder, stride, lastSeq).catch(() => []),
      );
    return this.#cache.get(key) ?? [];
  }
}
