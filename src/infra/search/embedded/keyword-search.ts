import { LRUCache } from 'lru-cache';
import { type Hit, type SearchFilter, selectTopTimedHits, type TimedHit } from '../search-index.js';
import { toTagKey } from '../tag-key.js';
import { addScores, findScoreAtRank, intersectKeys, type ScoredKeys } from './bm25.js';
import { toSqlCondition } from './document-row.js';
import type { IndexFile } from './index-file.js';
import { getPostingCache } from './posting-cache.js';

/** The first lookup has this many times `limit` documents, to make up for those that the filter rejects. */
const OVERFETCH_FACTOR = 1.3;
/** Looking up one document takes about as long as reading this many keys from an index. */
const KEYS_PER_LOOKUP = 5;
/** A filter is selective if it passes less than this share of the first lookup. */
const SELECTIVE_SHARE = 0.05;
/** A term is common if it occurs in more than this share of the documents. Its IDF is then below 3. */
const COMMON_TERM_SHARE = 0.05;
/** In a large workspace, common terms are skipped once a search has this many times `minApproximateSize` postings. */
const POSTING_BUDGET_FACTOR = 1.25;
/** The match count of a common term is read again when the number of documents has changed by this share. */
const MAX_SIZE_DRIFT = 0.1;
const MAX_CACHED_COMMON_TERMS = 1000;

/** The match counts of each open file's common terms, so that a search can skip a term without reading its postings. */
const commonTermCaches = new WeakMap<IndexFile, LRUCache<string, { matchCount: number; documentCount: number }>>();

const createLookupQuery = (condition: string) => `
  select candidate.key, d.id, d.time, d.templateKey from json_each(?) candidate cross join documents d on d.key = candidate.value
  where ${condition}`;

const TAG_KEYS_QUERY = 'select json_group_array(key) from (select key from tags where tagKey = ? limit +?)';
const SCOPE_KEYS_QUERY = `
  select json_group_array(key) from (
    select key from documents where scope in (select value from json_each(?)) and kind in (select value from json_each(?)) limit +?
  )`;

/** Returns fewer than `maxCount` keys that include all that pass `filter`, if one of its tags, or its scopes and kinds, match so few. */
function findAllowedKeys(file: IndexFile, { tags = [], scopes, kinds }: SearchFilter, maxCount: number): Set<number> | undefined {
  const queries: [sql: string, ...parameters: string[]][] = tags.map((tag) => [TAG_KEYS_QUERY, toTagKey(tag)]);
  queries.push([SCOPE_KEYS_QUERY, JSON.stringify(scopes), JSON.stringify(kinds)]);
  for (const [sql, ...parameters] of queries) {
    const keys = file.readKeys(sql, ...parameters, maxCount);
    if (keys.length < maxCount) return new Set(keys);
  }
  return undefined;
}

/** Looks up `matches` by descending score, in growing batches, until `limit` of them pass `filter`. A batch never splits a tie. */
function selectHits(file: IndexFile, matches: ScoredKeys, filter: SearchFilter, limit: number): Hit[] {
  let { keys, scores } = matches;
  const { sql, parameters } = toSqlCondition(filter);
  const lookup = file.prepareCached<[index: number, id: string, time: number, templateKey: number]>(createLookupQuery(sql)).raw();
  const hits: TimedHit[] = [];
  for (let rank = limit * OVERFETCH_FACTOR, maxScore = Infinity; hits.length < limit && maxScore > 0;) {
    const minScore = findScoreAtRank(scores, Math.ceil(rank));
    const [batchKeys, batchScores]: [number[], number[]] = [[], []];
    for (let i = 0; i < scores.length; i++) {
      const score = scores[i] ?? 0;
      if (score < minScore || score >= maxScore) continue;
      batchKeys.push(keys[i] ?? 0);
      batchScores.push(score);
    }
    for (const [index, id, time, templateKey] of lookup.all(JSON.stringify(batchKeys), ...parameters))
      hits.push({ id, time, templateKey, score: batchScores[index] ?? 0 });
    const isSelective = maxScore === Infinity && hits.length < SELECTIVE_SHARE * rank && keys.length > 2 * rank;
    const allowedKeys = isSelective && findAllowedKeys(file, filter, KEYS_PER_LOOKUP * keys.length);
    if (allowedKeys) ({ keys, scores } = intersectKeys(matches, allowedKeys));
    else rank *= Math.max(2, (OVERFETCH_FACTOR * limit) / (hits.length + 1));
    maxScore = minScore;
  }
  // Of equal scores and times, the last document written is first.
  return selectTopTimedHits(hits.reverse(), limit);
}

/**
 * From `minApproximateSize` documents, the most common terms of a query with many postings are skipped, unless the search would then
 * return fewer than `limit` hits.
 */
export function searchTerms(file: IndexFile, terms: string[], filter: SearchFilter, limit: number, minApproximateSize: number): Hit[] {
  const postings = getPostingCache(file);
  const { documentCount } = postings.corpus;
  const isCommon = (matchCount: number) => documentCount >= minApproximateSize && matchCount > COMMON_TERM_SHARE * documentCount;
  const termLists = terms.map((term) => {
    const cached = commonTermCaches.get(file)?.get(term);
    if (cached && Math.abs(cached.documentCount - documentCount) <= MAX_SIZE_DRIFT * documentCount)
      return { matchCount: cached.matchCount, read: () => postings.readTerm(term) };
    const list = postings.readTerm(term);
    const matchCount = list.keys.length;
    if (isCommon(matchCount))
      commonTermCaches
        .getOrInsertComputed(file, () => new LRUCache({ max: MAX_CACHED_COMMON_TERMS }))
        .set(term, { matchCount, documentCount });
    return { matchCount, read: () => list };
  });

  let matches: ScoredKeys = { keys: new Float64Array(), scores: new Float64Array() };
  let remainingBudget = POSTING_BUDGET_FACTOR * minApproximateSize;
  for (const { matchCount, read } of termLists.sort((a, b) => a.matchCount - b.matchCount)) {
    remainingBudget -= matchCount;
    if (remainingBudget < 0 && isCommon(matchCount)) {
      const hits = selectHits(file, matches, filter, limit);
      if (hits.length === limit) return hits;
      remainingBudget = Infinity;
    }
    matches = addScores(matches, read());
  }
  return selectHits(file, matches, filter, limit);
}
