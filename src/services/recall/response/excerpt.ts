import { type Span, splitSentences } from '../../../core/text/passages.js';
import { countCodePoints, truncateText } from '../../../core/text/strings.js';
import { extractDocumentTerms } from '../../../core/text/tokenizer.js';

const WORD_OR_CLAUSE_PATTERN = /[^\s、，]+[\s、，]*|[\s、，]+/gu;
/** Reserves space for an ellipsis at each end. */
const ELLIPSIS_COUNT = 2;

/** Returns the run of consecutive segments within `maxLength` that has the most distinct terms. A run has at least one segment. */
function findBestRun(segments: { length: number; matchedTerms: string[] }[], maxLength: number): Span {
  let bestRange = { start: 0, end: 1, score: -1 };
  const termCounts = new Map<string, number>();
  let [end, usedLength] = [0, 0];
  for (const [start, first] of segments.entries()) {
    for (
      let nextSegment = segments[end];
      nextSegment && (end === start || usedLength + nextSegment.length <= maxLength);
      nextSegment = segments[++end]
    ) {
      usedLength += nextSegment.length;
      for (const term of nextSegment.matchedTerms) termCounts.set(term, (termCounts.get(term) ?? 0) + 1);
    }
    // Ties go to a run that starts with a match, since an answer usually follows its topic.
    const score = termCounts.size + (first.matchedTerms.length > 0 ? 0.5 : 0);
    if (score > bestRange.score) bestRange = { start, end, score };
    usedLength -= first.length;
    for (const term of first.matchedTerms) {
      const count = (termCounts.get(term) ?? 0) - 1;
      if (count > 0) termCounts.set(term, count);
      else termCounts.delete(term);
    }
  }
  return bestRange;
}

/** Returns at most `maxLength` code points of `text`: the run of sentences, or of words in a long sentence, with the most `terms`. */
export function createExcerpt(text: string, terms: ReadonlySet<string>, maxLength: number): string {
  if (countCodePoints(text) <= maxLength) return text;
  const availableLength = maxLength - ELLIPSIS_COUNT;
  const segments = splitSentences(text)
    .map(({ start, end }) => text.slice(start, end))
    .flatMap((sentence) => (countCodePoints(sentence) > availableLength ? (sentence.match(WORD_OR_CLAUSE_PATTERN) ?? []) : [sentence]))
    .map((segment) => ({
      segment,
      length: countCodePoints(segment),
      matchedTerms: extractDocumentTerms(segment).filter((term) => terms.has(term)),
    }));

  const { start: bestStart, end } = findBestRun(segments, availableLength);
  const joinSegments = (start: number) =>
    segments
      .slice(start, end)
      .map(({ segment }) => segment)
      .join('');
  // Fills the remaining length with the preceding segments. Whitespace at either end of the excerpt does not count.
  let start = bestStart;
  let usedLength = countCodePoints(joinSegments(start).trimEnd());
  for (let previous = segments[start - 1]; previous; previous = segments[--start - 1]) {
    if (usedLength + countCodePoints(previous.segment.trimStart()) > availableLength) break;
    usedLength += previous.length;
  }
  return truncateText(`${start > 0 ? '…' : ''}${joinSegments(start).trim()}${end < segments.length ? '…' : ''}`, maxLength);
}
