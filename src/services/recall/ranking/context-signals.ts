import type { ParsedQuery } from '../query/parse-query.js';
import type { Candidate } from '../retrieval/candidate.js';
import { computeMatchScore } from '../retrieval/match-scores.js';
import { groupIntoSessions } from '../retrieval/neighbor-messages.js';
import { type MatchedTerms, TermCoverage } from './term-coverage.js';

const getNormalizedSimilarity = (candidate: Candidate | undefined) => candidate?.match?.normalizedSimilarity ?? 0;

/** Whether the previous message is a search hit, and is a question by another author. */
export const isReplyToQuestion = ({ previous, message }: Candidate) =>
  previous?.match !== undefined && previous.message?.author !== message?.author && previous.features.statistics.hasQuestion;

function setNeighborSignals(candidate: Candidate, coverage: TermCoverage): void {
  const { previous, next, signals } = candidate;
  signals.windowCoverage = coverage.getCoverage(coverage.getMatchedTerms(previous?.previous, previous, candidate, next, next?.next));
  const adjacentSimilarity = getNormalizedSimilarity(previous) + getNormalizedSimilarity(next);
  // A weighted mean: the two adjacent messages have weight 2, and the two beyond them weight 1.
  signals.neighborSimilarity =
    (2 * adjacentSimilarity + getNormalizedSimilarity(previous?.previous) + getNormalizedSimilarity(next?.next)) / 6;
  if (isReplyToQuestion(candidate)) signals.reply = computeMatchScore(previous?.match);
}

function setSessionSignals(session: Candidate[], coverage: TermCoverage): void {
  const [bestScore = 0, secondScore = 0, thirdScore = 0] = session.map(({ match }) => computeMatchScore(match)).sort((a, b) => b - a);
  let seenTerms = 0n;
  for (const candidate of session) {
    const terms = coverage.getMatchedTerms(candidate);
    candidate.signals.sessionScore = bestScore + secondScore / 2 + thirdScore / 3;
    // The message that first uses a term usually states the fact, and later ones react to it.
    candidate.signals.termNovelty = coverage.getCoverage(terms & ~seenTerms);
    seenTerms |= terms;
  }
}

/** Sets the signals that depend on the conversation around each candidate. */
export function setContextSignals(candidates: Candidate[], { terms }: ParsedQuery, matchedTerms: MatchedTerms): void {
  const coverage = new TermCoverage(terms, matchedTerms, candidates.length);
  for (const candidate of candidates) setNeighborSignals(candidate, coverage);
  for (const session of groupIntoSessions(candidates)) setSessionSignals(session, coverage);
  const maxScore = Math.max(...candidates.map(({ signals }) => signals.sessionScore ?? 0)) || 1;
  for (const { signals } of candidates) signals.sessionScore = (signals.sessionScore ?? 0) / maxScore;
}
