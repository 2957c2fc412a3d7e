import { isVisible, type ReadScope } from '../../../core/domain/scope.js';
import { compareOldestFirst, MINUTE } from '../../../core/util/time.js';
import { mapInTimeSlices } from '../../../core/util/time-slicing.js';
import { getSeqs, type WorkspaceDb } from '../../../infra/store/dialects/sql-helpers.js';
import { getNeighborMessages, type RecalledMessage } from '../../../infra/store/queries/message-lookup.js';
import { type Candidate, createMessageCandidate } from './candidate.js';

/** A longer gap between two messages ends a session, except in a thread. */
const MAX_SESSION_GAP_MS = 30 * MINUTE;
/** Neighbors are loaded for this many of the best message hits. */
const MAX_EXPANDED_HITS = 30;

const isSameSession = (earlier: Candidate, later: Candidate) =>
  Boolean(later.message?.thread) || later.time - earlier.time <= MAX_SESSION_GAP_MS;

/**
 * Loads the two messages on each side of the best `hits`, because an answer rarely repeats the words of its question.
 * Links adjacent candidates through `previous` and `next`, and returns the neighbors that are not already in `loadedBySeq`.
 */
export async function loadNeighbors(
  db: WorkspaceDb,
  hits: Candidate[],
  loadedBySeq: ReadonlyMap<number, Candidate>,
  readScope: ReadScope,
): Promise<Candidate[]> {
  const expandedHits = hits
    .flatMap(({ message }) => message ?? [])
    .slice(0, MAX_EXPANDED_HITS)
    .sort((a, b) => a.seq - b.seq);
  const messagesByHit = await getNeighborMessages(db, getSeqs(expandedHits));
  const neighbors = new Map<number, Candidate>();
  const toCandidate = (message: RecalledMessage) =>
    loadedBySeq.get(message.seq) ??
    neighbors.get(message.seq) ??
    (isVisible(message, readScope) ? createMessageCandidate(message) : undefined);

  await mapInTimeSlices(expandedHits, (hit) => {
    const turns = [hit, ...(messagesByHit.get(hit.seq) ?? [])].sort(compareOldestFirst).map(toCandidate);
    turns.forEach((turn, i) => {
      const previous = turns[i - 1];
      if (!turn || !previous || !isSameSession(previous, turn)) return;
      turn.previous = previous;
      previous.next = turn;
      if (!loadedBySeq.has(turn.seq)) neighbors.set(turn.seq, turn);
      if (!loadedBySeq.has(previous.seq)) neighbors.set(previous.seq, previous);
    });
  });
  return [...neighbors.values()];
}

/** Groups candidates into sessions: runs within one channel or thread, oldest first. Each memory is a session by itself. */
export function groupIntoSessions(candidates: Candidate[]): Candidate[][] {
  const sessions: Candidate[][] = [];
  const conversations = Map.groupBy(candidates, ({ message, seq }) =>
    message?.thread ? `${message.channelSeq} ${message.thread}` : (message?.channelSeq ?? seq),
  );
  for (const conversation of conversations.values()) {
    conversation.sort(compareOldestFirst);
    conversation.forEach((candidate, i) => {
      const previous = conversation[i - 1];
      if (!previous || !isSameSession(previous, candidate)) sessions.push([]);
      sessions.at(-1)?.push(candidate);
    });
  }
  return sessions;
}
