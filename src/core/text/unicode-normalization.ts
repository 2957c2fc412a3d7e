/** Matches 30 combining marks that are followed by another. U+FF9E and U+FF9F are letters that decompose to combining marks. */
const LONG_MARK_RUN_PATTERN = /[\p{M}\uff9e\uff9f]{30}(?=[\p{M}\uff9e\uff9f])/gu;
const COMBINING_GRAPHEME_JOINER = '\u034f';

/**
 * `String.prototype.normalize` in linear time. Normalization sorts each run of combining marks in quadratic time, so this splits a run
 * after every 30 marks, like the Stream-Safe Text Format of Unicode Standard Annex 15. No natural language has a longer run.
 */
export const normalizeUnicode = (text: string, form: 'NFC' | 'NFD' | 'NFKC' | 'NFKD') =>
  (text.length > 30 ? text.replace(LONG_MARK_RUN_PATTERN, `$&${COMBINING_GRAPHEME_JOINER}`) : text).normalize(form);
