import { parseDocumentId } from '../../../core/domain/document-id.js';
import type { ItemKind } from '../../../core/domain/kinds.js';
import { isVisible, type ReadScope } from '../../../core/domain/scope.js';
import { stripUnindexableText } from '../../../core/text/encoded-payloads.js';
import { findFirstPassage, type Span } from '../../../core/text/passages.js';
import { mapInTimeSlices } from '../../../core/util/time-slicing.js';
import type { WorkspaceDb } from '../../../infra/store/dialects/sql-helpers.js';
import { getMemories, type StoredMemory } from '../../../infra/store/queries/memories.js';
import { getRecalledMessagesBySeq, type RecalledMessage } from '../../../infra/store/queries/message-lookup.js';
import { createEmptySignals, type RankingSignals } from '../ranking/weights.js';
import { computeMatchScore, type MatchScores, type SearchResults } from './match-scores.js';
import { TextFeatures } from './text-features.js';

/** A message or memory that was loaded from SQL and is visible to the caller. */
export type Candidate = {
  readonly seq: number;
  readonly time: number;
  /** The best-matching passage of a message, or the full text of a memory. */
  text: string;
  /** Those of `text` as it was loaded. */
  readonly features: TextFeatures;
  /** The retrieval cues of a memory, or of the matching memories that cite this passage. They count as matched terms, and are never returned. */
  cues: string;
  /** Undefined if it was added as a neighbor or a successor, or if the caller's prompt already contains it. */
  match: MatchScores | undefined;
  signals: RankingSignals;
  score: number;
  /** True for a message whose statement was later superseded or corrected. */
  outdated: boolean;
  /** The current memory that supersedes an outdated message. */
  currentSuccessor: Candidate | undefined;
  /** The adjacent messages in the conversation. Set only around the best hits. */
  previous: Candidate | undefined;
  next: Candidate | undefined;
} & (
  | { readonly kind: 'message'; readonly message: RecalledMessage; readonly memory?: never }
  | { readonly kind: Exclude<ItemKind, 'message'>; readonly memory: StoredMemory; readonly message?: never }
);

/** Returns the passage at `span`, or the first passage, without any context block that the message quotes. */
function extractPassage(messageText: string, span?: Span): string {
  const text = stripUnindexableText(messageText);
  const { start, end } = span ?? findFirstPassage(text) ?? {};
  return start === 0 && end === text.length && text === messageText ? text : text.slice(start, end).trim();
}

/** Initializes every property, so that all candidates share one hidden class. Ranking is slower on polymorphic objects. */
const createCandidate = (
  { seq, time }: RecalledMessage | StoredMemory,
  kind: ItemKind,
  features: TextFeatures,
  message?: RecalledMessage,
  memory?: StoredMemory,
) =>
  ({
    seq,
    time,
    kind,
    text: features.text,
    features,
    message,
    memory,
    cues: memory?.cues ?? '',
    match: undefined,
    signals: createEmptySignals(),
    score: 0,
    outdated: false,
    currentSuccessor: undefined,
    previous: undefined,
    next: undefined,
  }) as Candidate;

/** Holds the messages that are a single passage, for as long as their row is cached. */
const featuresByMessage = new WeakMap<RecalledMessage, TextFeatures>();

export function createMessageCandidate(message: RecalledMessage, span?: Span): Candidate {
  let features = featuresByMessage.get(message);
  if (!features) {
    features = new TextFeatures(extractPassage(message.text, span));
    if (features.text === message.text) featuresByMessage.set(message, features);
  }
  return createCandidate(message, 'message', features, message);
}

export const createMemoryCandidate = (memory: StoredMemory) =>
  createCandidate(memory, memory.kind, new TextFeatures(memory.text), undefined, memory);

export const isRecallable = (memory: StoredMemory, readScope: ReadScope) => memory.state !== 'archived' && isVisible(memory, readScope);

/** Orders by descending score, then newest first. */
export const compareBestFirst = (a: Candidate, b: Candidate) => b.score - a.score || b.time - a.time || b.seq - a.seq;

/**
 * Loads the best-matching passage of each item in `matches`, keyed by seq, best match first.
 * The index may be stale, so this drops hits that SQL shows to be deleted, edited, archived or not visible.
 */
export async function loadCandidates(
  db: WorkspaceDb,
  matches: SearchResults['matches'],
  readScope: ReadScope,
): Promise<Map<number, Candidate>> {
  const hits = Array.from(matches, ([id, match]) => ({ document: parseDocumentId(id), match, score: computeMatchScore(match) })).sort(
    (a, b) => b.score - a.score,
  );
  const seqs = [...new Set(hits.map(({ document }) => document.seq))];
  const messages = await getRecalledMessagesBySeq(db, seqs);
  const memorySeqs = seqs.filter((seq) => !messages.has(seq));
  const memories = new Map((await getMemories(db, memorySeqs)).map((memory) => [memory.seq, memory]));

  const candidates = new Map<number, Candidate>();
  await mapInTimeSlices(hits, ({ document, match }) => {
    if (candidates.has(document.seq)) return;
    const message = messages.get(document.seq);
    const memory = memories.get(document.seq);
    let candidate: Candidate | undefined;
    if (message?.revision === document.revision && isVisible(message, readScope)) candidate = createMessageCandidate(message, document);
    if (memory?.revision === document.revision && isRecallable(memory, readScope)) candidate = createMemoryCandidate(memory);
    // A passage is empty if it was indexed before its text was recognized as a context block.
    if (!candidate?.text) return;
    candidate.match = match;
    candidates.set(document.seq, candidate);
  });
  return candidates;
}
