export interface Span {
  start: number;
  end: number;
}

/** About 250 tokens in any script, which small embedding models accept without truncation. */
const MAX_PASSAGE_BYTES = 1000;
/** In UTF-16 code units. At up to three bytes each, a sentence always fits in one passage. */
const MAX_SENTENCE_LENGTH = 330;

// Intl.Segmenter is not used, because spans are stored in document ids and must not change with the ICU version.
const SENTENCE_END_PATTERN = /[.!?]["')\]]?\s+|[。！？]+[」』）”]?\s*|\n\s*/g;

/** Returns contiguous sentence spans in order. A sentence over MAX_SENTENCE_LENGTH is split at a space or a comma. */
export function splitSentences(text: string): Span[] {
  const spans: Span[] = [];
  let start = 0;
  for (const end of [...Array.from(text.matchAll(SENTENCE_END_PATTERN), (match) => match.index + match[0].length), text.length]) {
    while (start < end) {
      const splitIndex = end - start > MAX_SENTENCE_LENGTH ? start + findSplitIndex(text.slice(start, start + MAX_SENTENCE_LENGTH)) : end;
      spans.push({ start, end: splitIndex });
      start = splitIndex;
    }
  }
  return spans;
}

function findSplitIndex(leadingText: string): number {
  const indexAfterSeparator = Math.max(...[' ', '、', '，', ','].map((separator) => leadingText.lastIndexOf(separator))) + 1;
  if (indexAfterSeparator > leadingText.length / 3) return indexAfterSeparator;
  return /[\ud800-\udbff]$/.test(leadingText) ? leadingText.length - 1 : leadingText.length;
}

/** Groups consecutive sentences into spans of at most `maxBytes` UTF-8 bytes. Omits blank spans. */
export function splitPassages(text: string, maxBytes = MAX_PASSAGE_BYTES): Span[] {
  if (Buffer.byteLength(text) <= maxBytes) return text.trim() ? [{ start: 0, end: text.length }] : [];
  const spans: Span[] = [];
  let passageBytes = 0;
  for (const sentence of splitSentences(text)) {
    const sentenceBytes = Buffer.byteLength(text.slice(sentence.start, sentence.end));
    const lastSpan = spans.at(-1);
    if (lastSpan && passageBytes + sentenceBytes <= maxBytes) {
      lastSpan.end = sentence.end;
      passageBytes += sentenceBytes;
    } else {
      spans.push(sentence);
      passageBytes = sentenceBytes;
    }
  }
  return spans.filter(({ start, end }) => text.slice(start, end).trim());
}

/** Equals `splitPassages(text)[0]`, without splitting the rest of a long text. */
export const findFirstPassage = (text: string): Span | undefined =>
  splitPassages(text.slice(0, text.length - text.trimStart().length + 2 * MAX_PASSAGE_BYTES))[0];
