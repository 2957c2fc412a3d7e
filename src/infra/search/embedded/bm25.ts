// BM25 over the posting lists of FTS5. Its own `bm25()` looks up the length of every match, which takes most of a search. Here the length
// is part of the document's key, which is the rowid in the posting list.

const [K1, B] = [1.2, 0.75];
/** A term that occurs in half of the documents would have no weight. FTS5 uses the same floor. */
const MIN_IDF = 1e-6;
/** In a small workspace, most terms are that frequent. The statistics therefore include imaginary documents that match nothing. */
const PRIOR = { documentCount: 64, termCount: 64 * 12 };
const KEYS_PER_DOCUMENT = 2 ** 11;

/** Returns a key above `lastKey` for a document of `termCount` terms. */
export const createDocumentKey = (lastKey: number, termCount: number) =>
  (Math.floor(lastKey / KEYS_PER_DOCUMENT) + 1) * KEYS_PER_DOCUMENT + Math.min(termCount, KEYS_PER_DOCUMENT - 1);

export interface CorpusStatistics {
  documentCount: number;
  termCount: number;
}

/** Documents by ascending key, with their scores. */
export interface ScoredKeys {
  keys: Float64Array;
  scores: Float64Array;
}

/** `occurrences` has a document's key once for each occurrence of one term, in ascending order. */
export function scoreTerm(occurrences: number[], corpus: CorpusStatistics): ScoredKeys {
  const [keys, scores] = [new Float64Array(occurrences.length), new Float64Array(occurrences.length)];
  let matchCount = 0;
  for (const key of occurrences) {
    if (keys[matchCount - 1] !== key) keys[matchCount++] = key;
    scores[matchCount - 1] = (scores[matchCount - 1] ?? 0) + 1;
  }
  const documentCount = corpus.documentCount + PRIOR.documentCount;
  const averageLength = (corpus.termCount + PRIOR.termCount) / documentCount;
  const idf = Math.max(MIN_IDF, Math.log((documentCount - matchCount + 0.5) / (matchCount + 0.5)) || 0);
  for (let i = 0; i < matchCount; i++) {
    const frequency = scores[i] ?? 0;
    const length = (keys[i] ?? 0) & (KEYS_PER_DOCUMENT - 1);
    scores[i] = (idf * frequency * (K1 + 1)) / (frequency + K1 * (1 - B + (B * length) / averageLength));
  }
  return { keys: keys.subarray(0, matchCount), scores: scores.subarray(0, matchCount) };
}

/** Merges two lists, and adds the scores of a document that is in both. */
export function addScores(a: ScoredKeys, b: ScoredKeys): ScoredKeys {
  const keys = new Float64Array(a.keys.length + b.keys.length);
  const scores = new Float64Array(keys.length);
  let count = 0;
  for (let i = 0, j = 0; i < a.keys.length || j < b.keys.length; count++) {
    const keyA = i < a.keys.length ? (a.keys[i] ?? 0) : Infinity;
    const keyB = j < b.keys.length ? (b.keys[j] ?? 0) : Infinity;
    keys[count] = Math.min(keyA, keyB);
    scores[count] = (keyA <= keyB ? (a.scores[i++] ?? 0) : 0) + (keyB <= keyA ? (b.scores[j++] ?? 0) : 0);
  }
  return { keys: keys.subarray(0, count), scores: scores.subarray(0, count) };
}

export function intersectKeys({ keys, scores }: ScoredKeys, allowedKeys: Set<number>): ScoredKeys {
  const indexes: number[] = [];
  for (let i = 0; i < keys.length; i++) if (allowedKeys.has(keys[i] ?? 0)) indexes.push(i);
  return { keys: Float64Array.from(indexes, (i) => keys[i] ?? 0), scores: Float64Array.from(indexes, (i) => scores[i] ?? 0) };
}

/** Returns the `rank`th highest of `scores`, or 0 if there are not more than `rank`. It sorts only a buffer of the best scores so far. */
export function findScoreAtRank(scores: Float64Array, rank: number): number {
  if (scores.length <= rank) return 0;
  const buffer = new Float64Array(2 * rank);
  let [threshold, freeCount] = [0, buffer.length];
  for (const score of scores) {
    if (score <= threshold) continue;
    buffer[--freeCount] = score;
    if (freeCount > 0) continue;
    threshold = buffer.sort()[rank] ?? 0;
    freeCount = rank;
  }
  return buffer.sort()[rank] ?? 0;
}
