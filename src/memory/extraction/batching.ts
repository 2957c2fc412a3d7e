import { estimateTokens } from '../../core/domain/usage.js';
import { MINUTE } from '../../core/util/time.js';
import type { StoredEvent } from '../../infra/store/queries/events.js';

/** A batch needs up to two model calls, so 60 keeps a bulk import below one call per 25 messages, including partial batches. */
export const MAX_BATCH_MESSAGES = 60;
export const MAX_BATCH_TOKENS = 6000;

/** A message after a gap of this length probably starts a new conversation. */
const MIN_CONVERSATION_GAP_MS = 30 * MINUTE;

/** Covers the line number and the separators of a transcript line. */
const LINE_OVERHEAD_TOKENS = 4;

export const estimateLineTokens = (lines: { author: string; text: string }[]) =>
  lines.reduce((sum, { author, text }) => sum + estimateTokens(author + text) + LINE_OVERHEAD_TOKENS, 0);

const isWithinBatchLimits = (events: StoredEvent[]) =>
  events.length <= MAX_BATCH_MESSAGES && estimateLineTokens(events) <= MAX_BATCH_TOKENS;

/** Splits one channel's events into the fewest chunks. A chunk ends at its last gap between conversations, unless that adds a chunk. */
function splitIntoChunks(events: StoredEvent[]): StoredEvent[][] {
  const tokenCounts = events.map((event) => estimateLineTokens([event]));
  function findMaxEnd(start: number): number {
    let [end, tokenCount] = [start + 1, tokenCounts[start] ?? 0];
    for (; end < events.length && end - start < MAX_BATCH_MESSAGES; end++) {
      tokenCount += tokenCounts[end] ?? 0;
      if (tokenCount > MAX_BATCH_TOKENS) break;
    }
    return end;
  }
  function countChunks(start: number): number {
    let chunkCount = 0;
    for (let index = start; index < events.length; index = findMaxEnd(index)) chunkCount++;
    return chunkCount;
  }
  const followsGap = (index: number) => (events[index]?.time ?? Infinity) - (events[index - 1]?.time ?? 0) >= MIN_CONVERSATION_GAP_MS;

  const chunks: StoredEvent[][] = [];
  for (let start = 0; start < events.length;) {
    const maxEnd = findMaxEnd(start);
    let gapIndex = maxEnd;
    while (gapIndex > start && !followsGap(gapIndex)) gapIndex--;
    const end = gapIndex > start && countChunks(gapIndex) === countChunks(maxEnd) ? gapIndex : maxEnd;
    chunks.push(events.slice(start, end));
    start = end;
  }
  return chunks;
}

/**
 * Splits each channel's events into chunks within the batch limits. The last chunk of a channel can share a batch with other channels of
 * the same scope. A private channel shares a batch only with other channels of its owner.
 */
export function planBatches(pendingEvents: StoredEvent[]): StoredEvent[][] {
  const batches: StoredEvent[][] = [];
  for (const channelEvents of Map.groupBy(pendingEvents, ({ channelSeq }) => channelSeq).values()) {
    const chunks = splitIntoChunks(channelEvents);
    for (const [i, chunk] of chunks.entries()) {
      const isRemainder = i === chunks.length - 1;
      const sharedBatch = batches.find(
        (batch) =>
          isRemainder &&
          batch[0]?.scope === chunk[0]?.scope &&
          batch.at(-1)?.channelSeq !== chunk[0]?.channelSeq &&
          isWithinBatchLimits([...batch, ...chunk]),
      );
      if (sharedBatch) sharedBatch.push(...chunk);
      else batches.push(chunk);
    }
  }
  return batches;
}
