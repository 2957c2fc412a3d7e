import { appendCues } from '../../../core/domain/cues.js';
import { createTermMatcher } from '../../../core/text/term-matcher.js';
import { extractDocumentTerms, type Keyword } from '../../../core/text/tokenizer.js';
import { mapInTimeSlices } from '../../../core/util/time-slicing.js';
import type { ParsedQuery } from '../query/parse-query.js';
import type { Candidate } from '../retrieval/candidate.js';

/** The smoothing constant of the BM25 formula for inverse document frequency. */
const IDF_SMOOTHING = 0.5;

/** The query terms that each keyword hit contains. */
export type MatchedTerms = ReadonlyMap<Candidate, ReadonlySet<string>>;

/** A set of query terms, with one bit per term. */
export type TermMask = bigint;

/** Returns the query's numeric dates, such as "3月7日", as exact keywords. */
export const getDateKeywords = ({ dateRanges }: ParsedQuery): Keyword[] =>
  dateRanges.filter(({ text }) => /\d\D/.test(text)).map(({ text }) => ({ terms: extractDocumentTerms(text), isExact: true }));

/** Skips hits whose keyword score is 0: tokenizing dominates ranking time, and those hits contain few query terms. */
export async function findMatchedTerms(hits: Candidate[], query: ParsedQuery): Promise<MatchedTerms> {
  const allTerms = [...new Set([...query.terms, ...[...query.keywords, ...getDateKeywords(query)].flatMap(({ terms }) => terms)])];
  const matchTerms = createTermMatcher(allTerms);
  const findTerms = ({ text, cues, features }: Candidate) =>
    cues ? matchTerms(appendCues(text, cues)) : features.findTerms(allTerms, matchTerms);
  const keywordHits = hits.filter(({ match }) => match?.keywordScore);
  return new Map(await mapInTimeSlices(keywordHits, (hit) => [hit, findTerms(hit)] as const));
}

/** Measures the share of the query's terms that candidates contain. Terms are weighted by inverse document frequency (IDF), so a term that no hit contains lowers every share. */
export class TermCoverage {
  readonly #masks = new Map<Candidate, TermMask>();
  readonly #termWeights: number[];
  readonly #coverageCache = new Map<TermMask, number>([[0n, 0]]);

  constructor(terms: string[], matchedTerms: MatchedTerms, candidateCount: number) {
    const bitByTerm = new Map(terms.map((term, i) => [term, 1n << BigInt(i)]));
    for (const [candidate, candidateTerms] of matchedTerms) {
      let mask = 0n;
      for (const term of candidateTerms) mask |= bitByTerm.get(term) ?? 0n;
      this.#masks.set(candidate, mask);
    }
    const masks = [...this.#masks.values()];
    const idfs = Array.from(bitByTerm.values(), (bit) => {
      const documentFrequency = masks.filter((mask) => mask & bit).length;
      return Math.log(1 + (candidateCount - documentFrequency + IDF_SMOOTHING) / (documentFrequency + IDF_SMOOTHING));
    });
    const totalIdf = idfs.reduce((sum, idf) => sum + idf, 0) || 1;
    this.#termWeights = idfs.map((idf) => idf / totalIdf);
  }

  /** Returns the union of the terms that `candidates` contain. */
  getMatchedTerms(...candidates: (Candidate | undefined)[]): TermMask {
    return candidates.reduce((mask, candidate) => mask | ((candidate && this.#masks.get(candidate)) ?? 0n), 0n);
  }

  /** Returns the total weight of the terms in `mask`, from 0 to 1. */
  getCoverage(mask: TermMask): number {
    return this.#coverageCache.getOrInsertComputed(mask, () =>
      this.#termWeights.reduce((sum, weight, i) => ((mask >> BigInt(i)) & 1n ? sum + weight : sum), 0),
    );
  }
}
