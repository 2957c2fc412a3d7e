import { normalizeUnicode } from './unicode-normalization.js';

/** Replaces NUL, which PostgreSQL rejects, and lone surrogates, which UTF-8 cannot encode. */
export const sanitizeText = (text: string) => text.toWellFormed().replaceAll('\0', ' ');

/**
 * Replaces each run of whitespace and control characters with a space, so that the text cannot inject a line into a context block, a prompt
 * or terminal output.
 */
export const collapseWhitespace = (text: string) => text.replace(/[\s\p{Cc}]+/gu, ' ').trim();

export const isBlank = (text: string) => !/[^\s\p{Cc}\p{Cf}]/u.test(text);

export function countCodePoints(text: string): number {
  let count = 0;
  for (let i = 0; i < text.length; i += (text.codePointAt(i) ?? 0) > 0xffff ? 2 : 1) count++;
  return count;
}

/** Created on first use, because loading its data would delay the start of every CLI command. */
let graphemeSegmenter: Intl.Segmenter | undefined;

/** Truncates to at most `maxLength` code points, including the appended ellipsis. Never splits a grapheme cluster. */
export function truncateText(text: string, maxLength: number): string {
  if (countCodePoints(text) <= maxLength) return text;
  if (maxLength < 1) return '';
  const leadingCodePoints = Array.from(text.slice(0, 2 * maxLength + 2));
  const maxEndOffset = leadingCodePoints.slice(0, maxLength - 1).join('').length;
  graphemeSegmenter ??= new Intl.Segmenter('en', { granularity: 'grapheme' });
  const end = graphemeSegmenter.segment(leadingCodePoints.join('')).containing(maxEndOffset)?.index ?? maxEndOffset;
  return `${text.slice(0, end).trimEnd()}…`;
}

/** Returns a comparison key that ignores character width, case, whitespace and final punctuation. */
export const normalizeForComparison = (text: string) =>
  collapseWhitespace(normalizeUnicode(text, 'NFKC').toLowerCase()).replace(/ ?[.!?。]{1,3}$/, '');

export const isQuestion = (text: string) => /[?？]|(?:ですか|ますか|でしょうか|[吗呢])(?:[。\s]|$)/.test(text);

export const isFirstPerson = (text: string) => /\b(?:I|[Mm]y|[Mm]e)\b|[私僕俺我](?!们|たち|々)/.test(text);
