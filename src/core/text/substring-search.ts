/** V8's string search is quadratic on repetitive text when the substring is longer than its 250-character shift table. */
const MAX_NATIVE_SEARCH_LENGTH = 250;

/** `text.includes(substring)` in linear time. Uses the Knuth-Morris-Pratt algorithm for a long substring whose start occurs in `text`. */
export function containsSubstring(text: string, substring: string): boolean {
  if (substring.length > text.length || !text.includes(substring.slice(0, MAX_NATIVE_SEARCH_LENGTH))) return false;
  if (substring.length <= MAX_NATIVE_SEARCH_LENGTH) return true;

  /** For each prefix of `substring`, the length of its longest proper prefix that is also its suffix. */
  const borderLengths = new Int32Array(substring.length);
  function extendMatch(matchedLength: number, charCode: number): number {
    let length = matchedLength;
    while (length > 0 && substring.charCodeAt(length) !== charCode) length = borderLengths[length - 1] ?? 0;
    return substring.charCodeAt(length) === charCode ? length + 1 : 0;
  }
  for (let i = 1; i < substring.length; i++) borderLengths[i] = extendMatch(borderLengths[i - 1] ?? 0, substring.charCodeAt(i));
  let matchedLength = 0;
  for (let i = 0; i < text.length && matchedLength < substring.length; i++) matchedLength = extendMatch(matchedLength, text.charCodeAt(i));
  return matchedLength === substring.length;
}
