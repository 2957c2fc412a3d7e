import type { ParsedQuery } from '../query/parse-query.js';
import type { Candidate } from '../retrieval/candidate.js';
import { computeMatchScore } from '../retrieval/match-scores.js';

/** A hit with at least this share of the best match score competes for the `latest` signal. */
const MIN_LATEST_MATCH = 0.6;

export function setChangeSignals(candidates: Candidate[], query: ParsedQuery): void {
  const maxScore = Math.max(0, ...candidates.map(({ match }) => computeMatchScore(match)));
  if (maxScore === 0) return;
  const getRelativeScore = ({ match }: Candidate) => computeMatchScore(match) / maxScore;
  for (const candidate of candidates) {
    if (!candidate.match || !candidate.features.hasChangeWording) continue;
    candidate.signals[query.asksForLatest ? 'latestChange' : 'change'] = getRelativeScore(candidate);
  }
  if (!query.asksForLatest) return;
  const newestFirst = candidates
    .filter((candidate) => getRelativeScore(candidate) >= MIN_LATEST_MATCH && candidate.signals.statement)
    .sort((a, b) => b.time - a.time);
  for (const [i, { signals }] of newestFirst.entries()) signals.latest = 1 / (1 + i);
}
