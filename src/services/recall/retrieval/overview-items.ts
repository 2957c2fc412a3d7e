// Serves an overview query, which has no topic to search for: lists the messages and memories of its date ranges and members.
import { getFirstDocument } from '../../../core/domain/document-id.js';
import type { MemoryKind } from '../../../core/domain/kinds.js';
import { splitPastedText } from '../../../core/text/pasted-text.js';
import { mapInTimeSlices } from '../../../core/util/time-slicing.js';
import type { SearchFilter } from '../../../infra/search/search-index.js';
import { getSeqs, type WorkspaceDb } from '../../../infra/store/dialects/sql-helpers.js';
import { getRecalledMessages, type RecalledMessage } from '../../../infra/store/queries/message-lookup.js';
import { listMemoriesInRange, type RangeFilter } from '../../../infra/store/queries/range-listing.js';
import type { RecallOptions } from '../options.js';
import { findReferencedMember } from '../query/author-mentions.js';
import type { ListKind } from '../query/intent.js';
import { computeCueScore, extractContentKeywords } from '../query/message-cues.js';
import type { ParsedQuery } from '../query/parse-query.js';
import { createEmptyMatchScores, type SearchResults } from './match-scores.js';
import { shortlistMessages } from './message-shortlist.js';

const MAX_DATE_RANGES = 3;
const MAX_MEMORIES = 100;
/** This many are read if they are then filtered by member. */
const MAX_SCANNED_MEMORIES = 1000;
/** The weighted keyword count at which a message's content score reaches 1. */
const FULL_KEYWORD_COUNT = 8;
/** The share of a message's score that depends on its being worded as a decision, a lesson or a responsibility. */
const CUE_SHARE = { overview: 0.25, list: 0.7 };

const MEMORY_KINDS_BY_LIST_KIND: Record<ListKind, MemoryKind[]> = {
  decision: ['decision'],
  experience: ['experience'],
  responsibility: ['member', 'project', 'decision'],
};

interface ScoredDocument {
  id: string;
  score: number;
  /** True if the item is of the kind that the query asks to list. */
  isOfListKind: boolean;
}

/** Word segmentation dominates an overview of Japanese or Chinese messages, so its result is kept for as long as the row is cached. */
const keywordsByMessage = new WeakMap<RecalledMessage, string[]>();

function listRangeFilters(
  { dateRanges }: ParsedQuery,
  { scopes, tags, channelSeqs, from = 0, to = Number.MAX_SAFE_INTEGER }: SearchFilter,
): RangeFilter[] {
  const ranges = dateRanges.length > 0 ? dateRanges.slice(0, MAX_DATE_RANGES) : [{ from, to }];
  return ranges.map((range) => ({ scopes, tags, channelSeqs, from: Math.max(range.from, from), to: Math.min(range.to, to) }));
}

async function scoreMessages(db: WorkspaceDb, query: ParsedQuery, range: RangeFilter): Promise<ScoredDocument[]> {
  const { listKind } = query;
  const messages = await getRecalledMessages(db, getSeqs(await shortlistMessages(db, query, range)));
  const analyses = await mapInTimeSlices(messages, (message) => {
    const document = getFirstDocument(message);
    if (!document) return [];
    const text = splitPastedText(document.text).prose || document.text;
    const keywords = keywordsByMessage.getOrInsertComputed(message, () => extractContentKeywords(text).map(({ terms }) => terms.join()));
    const cueScore = listKind
      ? computeCueScore(text, listKind)
      : Math.max(computeCueScore(text, 'decision'), computeCueScore(text, 'experience'));
    return keywords.length > 0 ? [{ id: document.id, keywords, cueScore }] : [];
  });
  const occurrences = Map.groupBy(
    analyses.flat().flatMap(({ keywords }) => keywords),
    (keyword) => keyword,
  );
  const cueShare = listKind ? CUE_SHARE.list : CUE_SHARE.overview;
  return analyses.flat().map(({ id, keywords, cueScore }) => {
    // A keyword that many of the messages share, as in routine reports, counts less.
    const keywordCount = keywords.reduce((sum, keyword) => sum + 1 / Math.sqrt(occurrences.get(keyword)?.length ?? 1), 0);
    const score = cueShare * cueScore + (1 - cueShare) * Math.min(1, keywordCount / FULL_KEYWORD_COUNT);
    return { id, score, isOfListKind: cueScore > 0 };
  });
}

async function scoreMemories(db: WorkspaceDb, query: ParsedQuery, range: RangeFilter, options: RecallOptions): Promise<ScoredDocument[]> {
  const { listKind, mentionedAuthors, firstPersonAuthorId } = query;
  const kinds = options.filter.kinds
    .filter((kind) => kind !== 'message')
    .filter((kind) => !listKind || MEMORY_KINDS_BY_LIST_KIND[listKind].includes(kind));
  if (kinds.length === 0) return [];
  const hasMember = mentionedAuthors.length > 0 || firstPersonAuthorId !== '';
  const validAt = options.readScope.asOf ?? Number.MAX_SAFE_INTEGER;
  const memories = await listMemoriesInRange(db, { ...range, kinds, validAt }, hasMember ? MAX_SCANNED_MEMORIES : MAX_MEMORIES);
  return memories
    .filter((memory) => !hasMember || findReferencedMember(query, { memory }) !== undefined)
    .slice(0, MAX_MEMORIES)
    .flatMap((memory) => {
      const isOfListKind = listKind !== 'responsibility' || computeCueScore(memory.text, listKind) > 0;
      const id = getFirstDocument(memory)?.id;
      return id ? { id, score: isOfListKind ? 1 : 1 - CUE_SHARE.list, isOfListKind } : [];
    });
}

/** Returns the items of an overview query, without greetings. For a list of one kind, returns the other items only if it has none. */
export async function findOverviewItems(db: WorkspaceDb, query: ParsedQuery, options: RecallOptions): Promise<SearchResults> {
  const documents: ScoredDocument[] = [];
  for (const range of listRangeFilters(query, options.filter)) {
    if (options.filter.kinds.includes('message')) documents.push(...(await scoreMessages(db, query, range)));
    documents.push(...(await scoreMemories(db, query, range, options)));
  }
  // A responsibility is often stated with no typical phrase, so the member's other messages stay, at a lower score.
  const isExclusive = query.listKind && query.listKind !== 'responsibility' && documents.some(({ isOfListKind }) => isOfListKind);
  const selected = documents.filter(({ isOfListKind }) => isOfListKind || !isExclusive);
  const matches = new Map(selected.map(({ id, score }) => [id, { ...createEmptyMatchScores(), contentLength: score }]));
  return { matches, smallTalkScore: undefined };
}
