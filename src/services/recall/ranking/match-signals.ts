import { detectScript } from '../../../core/text/script-detection.js';
import { containsKeyword } from '../../../core/text/tokenizer.js';
import type { ParsedQuery } from '../query/parse-query.js';
import type { Candidate } from '../retrieval/candidate.js';
import type { MatchedTerms } from './term-coverage.js';

/** A rank signal is 1 for the best hit, and 0.5 for a hit that this many others exceed. */
const HALF_VALUE_RANK = 2;

/** Sets `signalName` from each hit's rank by `scoreName`. Equal scores share a rank. */
function setRankSignals(candidates: Candidate[], scoreName: 'keywordScore' | 'similarity', signalName: 'keywordRank' | 'vectorRank'): void {
  const hits = candidates.flatMap(({ match, signals }) => (match?.[scoreName] ? { score: match[scoreName], signals } : []));
  let [rankIndex, previousScore] = [0, Infinity];
  for (const [i, { score, signals }] of hits.sort((a, b) => b.score - a.score).entries()) {
    if (score < previousScore) [rankIndex, previousScore] = [i, score];
    signals[signalName] = 1 / (1 + rankIndex / HALF_VALUE_RANK);
  }
}

/** Returns the largest share of the query's keywords that one hit contains. */
function computeBestKeywordShare({ keywords }: ParsedQuery, matchedTerms: MatchedTerms): number {
  let maxCount = 0;
  for (const terms of matchedTerms.values())
    maxCount = Math.max(maxCount, keywords.filter((keyword) => containsKeyword(terms, keyword)).length);
  return maxCount / Math.max(1, keywords.length);
}

/**
 * Sets the signals that derive from the search scores. Those scores are relative to the best hit, however poor it is, so the weight shifts
 * from keywords to vectors when no hit contains much of the query.
 */
export function setMatchSignals(candidates: Candidate[], query: ParsedQuery, matchedTerms: MatchedTerms): void {
  if (query.isOverview) return;
  const keywordShare = computeBestKeywordShare(query, matchedTerms);
  const queryScript = detectScript(query.text);
  for (const { signals, match, features } of candidates) {
    const { keywordScore = 0, normalizedSimilarity = 0, similarity = 0, secondaryKeywordScore = 0 } = match ?? {};
    signals.keywordScore = keywordScore * keywordShare;
    signals.vectorScore = normalizedSimilarity ** 2;
    signals.paraphrase = normalizedSimilarity * (1 - keywordShare);
    signals.targetedMatch = match?.targetedScore ?? 0;
    signals.similarity = similarity;
    signals.matchOverlap = keywordScore * normalizedSimilarity;
    if (features.statistics.script !== queryScript) {
      signals.otherLanguage = 1;
      signals.translation = normalizedSimilarity;
    }
    if (query.isFollowUp) signals.followUp = secondaryKeywordScore;
    else if (query.pastedTerms.length > 0) signals.pastedMatch = secondaryKeywordScore;
    else if (query.hasFocus) signals.focusMatch = secondaryKeywordScore;
    else signals.nameMatch = secondaryKeywordScore;
  }
  setRankSignals(candidates, 'keywordScore', 'keywordRank');
  setRankSignals(candidates, 'similarity', 'vectorRank');
}
