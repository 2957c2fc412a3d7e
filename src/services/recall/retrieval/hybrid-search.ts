import { getErrorMessage, hasErrorReason } from '../../../core/api/errors.js';
import { splitIntoDocuments } from '../../../core/domain/document-id.js';
import { getChangeTerms } from '../../../core/text/change-phrases.js';
import { extractDocumentTerms } from '../../../core/text/tokenizer.js';
import { withTimeout } from '../../../core/util/time.js';
import { mapInTimeSlices } from '../../../core/util/time-slicing.js';
import { RELATED_THRESHOLD, toCalibratedSimilarity } from '../../../infra/models/embedding/calibration.js';
import type { Indexer } from '../../../infra/search/indexer.js';
import {
  type Hit,
  matchesFilter,
  type SearchFilter,
  type SearchIndex,
  selectTopHits,
  toAuthorTerm,
} from '../../../infra/search/search-index.js';
import { listNewestItems } from '../../../infra/store/queries/index-state.js';
import type { Logger } from '../../../infra/telemetry/logger.js';
import { type DateRange, REPORTING_DELAY_MS } from '../query/dates/date-range.js';
import { createConstraintFilter, MAX_CONSTRAINT_HITS } from '../ranking/constraint-signals.js';
import { createEmptyMatchScores, type MatchScores, type SearchResults } from './match-scores.js';
import { embedQuery, type QueryVectorDependencies, type QueryVectorRequest } from './query-vector.js';
import { RepeatCollapser } from './repeat-collapse.js';

const MAX_KEYWORD_HITS = 100;
const MAX_VECTOR_HITS = 80;
const MAX_SECONDARY_HITS = 30;
const MAX_TARGETED_HITS = 40;
const MAX_DATE_RANGE_HITS = 30;
/** When the index is unavailable, this many of the newest messages, and as many memories, are scanned in SQL. */
const FALLBACK_SCAN_ITEM_COUNT = 300;
/** Bounds the tokenizing time of that scan, since a long message has many passages. */
const MAX_FALLBACK_SCAN_DOCUMENTS = 4 * FALLBACK_SCAN_ITEM_COUNT;

export interface SearchDependencies extends QueryVectorDependencies {
  index: SearchIndex;
  indexer: Indexer;
  log: Logger;
}

export interface SearchRequest extends QueryVectorRequest {
  filter: SearchFilter;
}

/** Keyword search without the index: scores the newest items by the number of query terms that they contain. */
async function scanNewestItems({ db, query, filter }: SearchRequest): Promise<Hit[]> {
  const items = await listNewestItems(db, FALLBACK_SCAN_ITEM_COUNT);
  const documents = items
    .values()
    .filter((item) => matchesFilter(item, filter))
    .flatMap(splitIntoDocuments)
    .take(MAX_FALLBACK_SCAN_DOCUMENTS);
  const hits = await mapInTimeSlices(documents, ({ id, text }) => {
    const terms = new Set(extractDocumentTerms(text));
    return { id, score: query.terms.filter((term) => terms.has(term)).length };
  });
  return selectTopHits(
    hits.filter(({ score }) => score > 0),
    MAX_KEYWORD_HITS,
  );
}

/** Returns the terms of the members that the query refers to and, if it asks for the latest value, of statements of a change. */
const listTargetTerms = ({ mentionedMembers, firstPersonAuthorId, asksForLatest }: SearchRequest['query']) => [
  ...[...mentionedMembers.map(({ authorId }) => authorId), firstPersonAuthorId]
    .filter(Boolean)
    .slice(0, MAX_TARGETED_HITS)
    .map(toAuthorTerm),
  ...(asksForLatest ? getChangeTerms() : []),
];

/** Intersects `filter` with the span of `dateRanges`. Returns undefined if there are no ranges or the intersection is empty. */
function narrowFilter(filter: SearchFilter, dateRanges: DateRange[]): SearchFilter | undefined {
  const from = Math.max(filter.from ?? -Infinity, Math.min(...dateRanges.map((range) => range.from)));
  const to = Math.min(filter.to ?? Infinity, Math.max(...dateRanges.map((range) => range.to + REPORTING_DELAY_MS)));
  return from < to ? { ...filter, from, to } : undefined;
}

/** Runs the keyword and vector searches concurrently, and merges their scores by document. */
export async function runHybridSearch(deps: SearchDependencies, request: SearchRequest): Promise<SearchResults> {
  const { index, indexer, log } = deps;
  const { workspace, query, timeoutMs, degraded } = request;
  const filter = { ...request.filter, lastSeq: workspace.lastSeq };
  const isIndexCurrent = indexer.isIndexCurrent(workspace);
  const startTime = performance.now();
  const collapser = new RepeatCollapser(index, workspace.id, query.dateRanges);
  let isIndexLost = false;
  if (!isIndexCurrent || workspace.refilling) degraded.add('index');

  const getRemainingMs = () => timeoutMs - (performance.now() - startTime);

  async function queryIndex(search: () => Promise<Hit[]>, maxWaitMs = getRemainingMs()): Promise<Hit[] | undefined> {
    if (!isIndexCurrent) return undefined;
    const hits = await withTimeout(maxWaitMs, search()).catch((error) => {
      if (hasErrorReason(error, 'INDEX_LOST')) isIndexLost = true;
      else log.warn({ workspace: workspace.name }, `search failed: ${getErrorMessage(error)}`);
      return undefined;
    });
    if (!hits) degraded.add('index');
    return hits;
  }

  const constraintFilter = query.isOrder ? createConstraintFilter(filter) : undefined;

  async function searchVectors() {
    const embedding = await embedQuery(deps, request);
    if (!embedding) return undefined;
    const { vector, scale, smallTalkScore } = embedding;
    const [hits, constraintHits = []] = await Promise.all([
      queryIndex(() => collapser.searchVectors(vector, filter, MAX_VECTOR_HITS)),
      constraintFilter && queryIndex(() => index.searchVectors(workspace.id, vector, constraintFilter, MAX_CONSTRAINT_HITS)),
    ]);
    if (!hits?.length) return undefined;
    const calibrateHit = ({ id, score }: Hit) => ({ id, score: toCalibratedSimilarity(score, scale) });
    return { hits: hits.map(calibrateHit), constraintHits: constraintHits.map(calibrateHit), smallTalkScore };
  }

  /** If a common topic fills the hit limit, a second search favors the member or the change that the query asks about. */
  async function searchTopic() {
    const hits = (await queryIndex(() => collapser.searchKeywords(query.terms, filter, MAX_KEYWORD_HITS))) ?? [];
    const targetTerms = hits.length >= MAX_KEYWORD_HITS ? listTargetTerms(query) : [];
    if (targetTerms.length === 0) return { keywordHits: hits, targetedHits: [] };
    const terms = [...new Set([...query.terms, ...targetTerms])];
    return { keywordHits: hits, targetedHits: (await queryIndex(() => collapser.searchKeywords(terms, filter, MAX_TARGETED_HITS))) ?? [] };
  }

  // The query's date ranges get a separate search, because better matches outside them could fill the hit limit.
  const dateFilter = narrowFilter(filter, query.dateRanges);
  const [vectorResults, { keywordHits, targetedHits }, dateRangeHits = [], secondaryHits = [], constraintHits = []] = await Promise.all([
    searchVectors(),
    searchTopic(),
    dateFilter && queryIndex(() => collapser.searchKeywords(query.terms, dateFilter, MAX_DATE_RANGE_HITS)),
    queryIndex(() => collapser.searchKeywords(query.secondaryTerms, dateFilter ?? filter, MAX_SECONDARY_HITS)),
    constraintFilter && queryIndex(() => index.searchKeywords(workspace.id, query.terms, constraintFilter, MAX_CONSTRAINT_HITS)),
  ]);
  // Not awaited: Recall never waits for a write.
  if (isIndexLost) indexer.reportIndexLoss(workspace.id).catch((error) => log.error({ workspace: workspace.name }, getErrorMessage(error)));
  const scannedHits = degraded.has('index') ? await scanNewestItems(request) : [];

  const matches = new Map<string, MatchScores>();
  const setNormalizedScores = (hits: Hit[], name: Exclude<keyof MatchScores, 'isFlood'>, maxScore = hits[0]?.score ?? 1, minScore = 0) => {
    for (const { id, score } of hits)
      matches.getOrInsert(id, createEmptyMatchScores())[name] = (score - minScore) / (maxScore - minScore || 1);
  };
  const vectorHits = vectorResults?.hits ?? [];
  setNormalizedScores(scannedHits, 'keywordScore');
  // The topic score of a hit that only the targeted search found is at most that of the last keyword hit.
  const maxTopicScore = keywordHits.at(-1)?.score ?? 0;
  setNormalizedScores(
    targetedHits.map(({ id, score }) => ({ id, score: Math.min(score, maxTopicScore) })),
    'keywordScore',
    keywordHits[0]?.score,
  );
  setNormalizedScores(targetedHits, 'targetedScore', undefined, targetedHits.at(-1)?.score);
  setNormalizedScores([...keywordHits, ...dateRangeHits, ...constraintHits], 'keywordScore');
  setNormalizedScores(secondaryHits, 'secondaryKeywordScore');
  setNormalizedScores([...(vectorResults?.constraintHits ?? []), ...vectorHits], 'similarity', 1);
  // The maximum is at least RELATED_THRESHOLD, so that an unrelated top hit does not normalize to 1.
  const maxSimilarity = Math.max(RELATED_THRESHOLD, vectorHits[0]?.score ?? 0);
  setNormalizedScores(vectorHits, 'normalizedSimilarity', maxSimilarity, vectorHits.length > 2 ? vectorHits.at(-1)?.score : 0);
  collapser.markFloods(matches);
  // A further search gets the time that is left now. It is skipped if that is so short that a healthy index could time out.
  const remainingMs = getRemainingMs();
  const canSearchAgain = remainingMs > timeoutMs / 4 && !degraded.has('index');
  const searchKeywords = async (terms: string[], limit: number, kinds = filter.kinds) =>
    canSearchAgain ? queryIndex(() => collapser.searchKeywords(terms, { ...filter, kinds }, limit), remainingMs) : undefined;
  return { matches, searchKeywords, smallTalkScore: vectorResults?.smallTalkScore };
}
