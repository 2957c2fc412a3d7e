// Answers overview and member questions with the lines of summaries.
import { toSourceKey } from '../../../core/domain/source-id.js';
import { NO_MEMBER_ID, WORKSPACE_TOPICS } from '../../../core/domain/summary.js';
import { extractDocumentTerms } from '../../../core/text/tokenizer.js';
import { interleaveGroups } from '../../../core/util/interleaving.js';
import type { WorkspaceDb } from '../../../infra/store/dialects/sql-helpers.js';
import type { RecallOptions } from '../options.js';
import type { RetrievalResult } from '../pipeline.js';
import type { ParsedQuery } from '../query/parse-query.js';
import type { ConfidenceLevel } from '../ranking/confidence.js';
import { loadItems, type RecallItem } from '../response/items.js';
import { createMemoryCandidate } from '../retrieval/candidate.js';
import type { StageResult } from '../stage-result.js';
import { getLineTime, loadServedLines, type ServedLine } from './served-lines.js';
import { parseSummaryIntent, type SummaryIntent } from './summary-intent.js';

const MAX_MEMBERS_PER_QUERY = 4;
/** A project's name has at most this many terms. */
const MAX_NAME_TERMS = 3;
/** A question with further words gets at most this many lines, after its best search result. */
const MAX_PARTIAL_LINES = 5;

export interface SummaryAnswer {
  items: RecallItem[];
  /** True if the query has further words, which the lines may not answer. */
  isPartial: boolean;
}

export const NO_SUMMARY_ANSWER: SummaryAnswer = { items: [], isPartial: false };

async function loadMemberLines(db: WorkspaceDb, query: ParsedQuery, { readScope }: RecallOptions): Promise<ServedLine[]> {
  const mentionedIds = query.mentionedMembers.map(({ authorId }) => authorId);
  const memberIds = new Set(query.mentionedAuthors.length > 0 ? mentionedIds : [query.firstPersonAuthorId]);
  const loadLines = (memberId: string) => loadServedLines(db, { readScope, memberId, withSuccessors: true });
  return interleaveGroups(await Array.fromAsync([...memberIds].slice(0, MAX_MEMBERS_PER_QUERY), loadLines));
}

/** The project is named by the workspace, or by the capitalized words of its purpose. */
function areProjectNameTerms(terms: string[], lines: ServedLine[], workspaceName: string): boolean {
  const purposeNames = lines.flatMap(({ topic, text }) => (topic === 'purpose' && text.match(/\b[A-Z][\w-]{1,40}/g)) || []);
  const nameTerms = new Set([workspaceName, ...purposeNames].flatMap(extractDocumentTerms));
  return terms.every((term) => nameTerms.has(term));
}

/** Orders first the lines whose memories the search scored highest. */
function sortBySearchScore(lines: ServedLine[], { kept, omitted }: StageResult): ServedLine[] {
  const scoreBySeq = new Map([...kept, ...omitted.map(({ candidate }) => candidate)].map(({ seq, score }) => [seq, score]));
  const getScore = ({ memories }: ServedLine) => Math.max(...memories.map(({ seq }) => scoreBySeq.get(seq) ?? 0));
  return lines.toSorted((a, b) => getScore(b) - getScore(a));
}

function selectWorkspaceLines(lines: ServedLine[], topic: SummaryIntent['topic']): ServedLine[] {
  const listLines = (name: string) => lines.filter((line) => line.topic === name);
  if (topic === 'overview') {
    const otherLines = interleaveGroups([...WORKSPACE_TOPICS.filter((name) => name !== 'purpose'), ''].map(listLines));
    return [...listLines('purpose'), ...otherLines];
  }
  // A model that names no topics may have put the answer in any line.
  return listLines(topic).length > 0 ? listLines(topic) : listLines('');
}

/** Converts lines to items, with the sources of all the memories that each cites. Their `seq` is negative, as no row has it. */
async function toRecallItems(db: WorkspaceDb, lines: ServedLine[], { readScope }: RecallOptions): Promise<RecallItem[]> {
  const memories = new Map(lines.flatMap((line) => line.memories.map((memory) => [memory.seq, memory] as const)));
  const memoryItems = await loadItems(db, [...memories.values()].map(createMemoryCandidate), readScope);
  const usedIds = new Set<string>();
  return lines.map((line, i) => {
    const citedItems = memoryItems.filter(({ seq }) => line.memories.some((memory) => memory.seq === seq)).sort((a, b) => a.time - b.time);
    const sources = new Map(citedItems.flatMap((item) => item.sources.map((source) => [toSourceKey(source), source] as const)));
    const memory = line.memories.find(({ id }) => !usedIds.has(id)) ?? line.memories[0];
    usedIds.add(memory.id);
    return {
      ...{ seq: -1 - i, id: memory.id, kind: memory.kind, text: line.text, time: getLineTime(line), outdated: false },
      ...{ author: '', isAssistant: false, channelName: '', candidate: createMemoryCandidate(memory) },
      ...{ tags: [...new Set(citedItems.flatMap(({ tags }) => tags))].sort(), metadata: {} },
      eventSeqs: citedItems.flatMap(({ eventSeqs }) => eventSeqs),
      sources: [...sources.values()],
      citedMemories: line.memories,
    };
  });
}

/** Returns the lines that answer the query, and whether it has further words that only the search results answer. */
async function findLines(db: WorkspaceDb, retrieval: RetrievalResult, options: RecallOptions, workspaceName: string) {
  const { readScope, filter } = options;
  // A summary describes the present.
  const intent = filter.from === undefined && filter.to === undefined ? parseSummaryIntent(retrieval.query) : undefined;
  if (!intent) return undefined;
  const { topic, remainingTerms, isBroad } = intent;
  if (!isBroad && remainingTerms.length > (topic === 'member' ? 0 : MAX_NAME_TERMS)) return undefined;
  if (topic === 'member') return { lines: await loadMemberLines(db, retrieval.query, options), isPartial: false };
  const allLines = await loadServedLines(db, { readScope, memberId: NO_MEMBER_ID, withSuccessors: true });
  const lines = selectWorkspaceLines(allLines, topic);
  if (areProjectNameTerms(remainingTerms, allLines, workspaceName)) return { lines, isPartial: false };
  if (!isBroad) return undefined;
  return { lines: (topic === 'overview' ? lines : sortBySearchScore(lines, retrieval)).slice(0, MAX_PARTIAL_LINES), isPartial: true };
}

/** Returns the items that answer the query from summaries. For any other query, returns none without reading the store. */
export async function findSummaryItems(
  db: WorkspaceDb,
  retrieval: RetrievalResult,
  options: RecallOptions,
  workspaceName: string,
): Promise<SummaryAnswer> {
  const { filter, excludedSourceKeys, limit } = options;
  const { lines = [], isPartial = false } = (await findLines(db, retrieval, options, workspaceName)) ?? {};
  if (lines.length === 0) return NO_SUMMARY_ANSWER;
  const distinctLines = [...new Map(lines.map((line) => [line.text, line])).values()];
  const items = (await toRecallItems(db, distinctLines, options))
    .filter(({ kind }) => filter.kinds.includes(kind))
    .filter(({ sources }) => sources.length === 0 || !sources.every((source) => excludedSourceKeys.has(toSourceKey(source))))
    .slice(0, limit);
  return { items, isPartial };
}

/**
 * Puts the summary's items before the search results in `selection`, or for a partial answer after the best one. A complete answer has high
 * confidence and so no caveat, which is why it omits search results of low confidence.
 */
export function insertSummaryItems(
  { items, isPartial }: SummaryAnswer,
  selection: StageResult<RecallItem>,
  confidence: ConfidenceLevel,
  limit: number,
): StageResult<RecallItem> {
  const leadingItems = selection.kept.slice(0, Number(isPartial));
  const topScore = Math.max(0, ...selection.kept.map(({ candidate }) => candidate.score));
  for (const [i, { candidate }] of items.entries()) candidate.score = isPartial ? topScore : topScore + items.length - i;
  const citedSeqs = new Set(items.flatMap(({ citedMemories = [] }) => citedMemories.map(({ seq }) => seq)));
  // A line has the id of a memory that it cites, so it must not repeat the id of the leading item.
  const kept = [...leadingItems, ...items.filter(({ id }) => id !== leadingItems[0]?.id)].slice(0, limit);
  const omitted = [...selection.omitted];
  const isWeak = !isPartial && confidence !== 'high';
  for (const item of selection.kept.slice(leadingItems.length)) {
    const reason = citedSeqs.has(item.seq) ? 'REPEAT' : isWeak ? 'WEAK' : kept.length >= limit ? 'LIMIT' : undefined;
    if (reason) omitted.push({ candidate: item.candidate, reason });
    else kept.push(item);
  }
  return { kept, omitted };
}
