import { removeFunctionWords } from './function-words.js';
import { getShortHash } from './identifier-terms.js';
import { normalizeUnicode } from './unicode-normalization.js';
import { analyzeUnspacedToken, extractNgrams } from './unspaced-analysis.js';
import { getWordTerms } from './word-analysis.js';
import { extractFragments, listCompoundStems } from './word-fragments.js';

/** A content word of a query. A text contains the keyword if it contains all of its `terms` (normalized tokens, as they are indexed). */
export interface Keyword {
  terms: string[];
  /** True for a path, an error code or a similar identifier, which is unlikely to match by chance. */
  isExact: boolean;
  /** The word as it was written, if it consists of the letters of a script with spaces. */
  word?: string;
}

// Scripts that are indexed as character bigrams, because spaces do not delimit their words.
const UNSPACED_SCRIPT_PATTERN = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}ー]`;
const WORD_PART_PATTERN = String.raw`[[\p{L}\p{N}\p{M}]--${UNSPACED_SCRIPT_PATTERN}--\p{Variation_Selector}]+`;
const GROUPED_NUMBER_PATTERN = String.raw`[1-9]\d{0,2}(?:,\d{3}){1,6}(?:\.\d{1,9})?(?!\d)`;
const TOKEN_PATTERN = new RegExp(
  String.raw`${UNSPACED_SCRIPT_PATTERN}+|${GROUPED_NUMBER_PATTERN}|${WORD_PART_PATTERN}(?:[_.\/:@'\-]{1,3}${WORD_PART_PATTERN}){0,32}(?:(?:\+\+|#)(?!\w))?`,
  'gv',
);
const UNSPACED_START_PATTERN = new RegExp(`^${UNSPACED_SCRIPT_PATTERN}`, 'v');
const NON_ASCII_PATTERN = /[^\0-\x7f]/;

export const normalizeText = (text: string) => (NON_ASCII_PATTERN.test(text) ? normalizeUnicode(text, 'NFKC').replaceAll('’', "'") : text);
export const tokenizeNormalizedText = (text: string) => text.match(TOKEN_PATTERN) ?? [];
const tokenizeText = (text: string) => tokenizeNormalizedText(normalizeText(text));

export const isUnspacedToken = (token: string) => token.charCodeAt(0) > 0x7f && UNSPACED_START_PATTERN.test(token);

function extractTokenTerms(tokens: string[]): string[] {
  const terms: string[] = [];
  for (const token of tokens) for (const term of isUnspacedToken(token) ? extractNgrams(token) : getWordTerms(token)) terms.push(term);
  return terms;
}

/** Returns the terms of `text`, in order and with duplicates. */
export const extractDocumentTerms = (text: string) => extractTokenTerms(tokenizeText(text));

/** Returns what the search index stores for `text`: its terms, followed by the fragments of its possible compounds. */
export function extractIndexTerms(text: string): string[] {
  const tokens = tokenizeText(text);
  const terms = extractTokenTerms(tokens);
  for (const stem of listCompoundStems(text, tokens)) terms.push(...extractFragments(stem));
  return terms;
}

function createWordKeywords(token: string, terms: string[]): Keyword[] {
  const [firstTerm, ...otherTerms] = terms;
  if (firstTerm === undefined) return [];
  const isVersion = /^\d+\.\d+\.\d+$/.test(token);
  const isIdentifier = /\p{L}/u.test(token) && /[_/@+#\d]|\.\p{L}{2}/u.test(token) && !/^\d+(?:st|nd|rd|th|[ap]m)$/i.test(token);
  if (isVersion || isIdentifier) return [{ terms: [getShortHash(firstTerm) ?? firstTerm], isExact: true }];
  if (/^[\p{L}\p{M}]+$/u.test(token)) return [{ terms: [firstTerm], isExact: false, word: token }];
  const isSingleKeyword = otherTerms.length === 0 || token.includes(',');
  return (isSingleKeyword ? [firstTerm] : otherTerms).map((term) => ({ terms: [term], isExact: false }));
}

/** Returns the distinct search terms of `text`, without stop words, and its keywords. */
export function analyzeQuery(text: string): { terms: string[]; keywords: Keyword[] } {
  const terms = new Set<string>();
  const keywords = new Map<string, Keyword>();
  function addAnalysis(tokenTerms: string[], tokenKeywords: Keyword[]): void {
    for (const term of tokenTerms) terms.add(term);
    for (const keyword of tokenKeywords) if (keyword.terms.length > 0) keywords.set(keyword.terms.join(' '), keyword);
  }

  for (const token of removeFunctionWords(tokenizeText(text))) {
    if (isUnspacedToken(token)) {
      const analysis = analyzeUnspacedToken(token);
      addAnalysis(
        analysis.terms,
        analysis.words.map((wordTerms) => ({ terms: wordTerms, isExact: false })),
      );
    } else {
      const tokenTerms = getWordTerms(token);
      addAnalysis(tokenTerms, createWordKeywords(token, tokenTerms));
    }
  }
  return { terms: [...terms], keywords: [...keywords.values()] };
}

export const containsKeyword = (terms: ReadonlySet<string>, keyword: Keyword) => keyword.terms.every((term) => terms.has(term));

/** Returns the size of the intersection divided by the size of the smaller set. */
export function computeOverlapCoefficient(a: ReadonlySet<string>, b: ReadonlySet<string>): number {
  let sharedCount = 0;
  for (const term of a) if (b.has(term)) sharedCount++;
  return sharedCount / Math.max(1, Math.min(a.size, b.size));
}
