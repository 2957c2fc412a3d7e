import { hash } from 'node:crypto';
import { getEventSource, toSourceKey } from '../../../core/domain/source-id.js';
import { isQuestion, normalizeForComparison } from '../../../core/text/strings.js';
import { mapInTimeSlices } from '../../../core/util/time-slicing.js';
import type { RecalledMessage } from '../../../infra/store/queries/message-lookup.js';
import type { RecallOptions } from '../options.js';
import type { Candidate } from '../retrieval/candidate.js';

/** Texts whose lengths differ by more are not compared, which avoids normalizing most candidates. */
const MAX_LENGTH_DIFFERENCE = 8;
/** A longer text must match exactly, because normalizing it would block the event loop. */
const MAX_NORMALIZED_LENGTH = 10_000;
/** A longer key is hashed. V8 hashes a very long string by its length alone, so a Set of them is searched linearly. */
const MAX_KEY_LENGTH = 1000;

function computeTurnKey(text: string): string {
  const key = text.length > MAX_NORMALIZED_LENGTH ? text.trim() : normalizeForComparison(text);
  return key.length > MAX_KEY_LENGTH ? hash('sha256', key) : key;
}

/** Returns a predicate for messages that are already in the caller's prompt: the query, the recent turns and the excluded sources. */
export async function createInPromptPredicate({ query, recent, channel, excludedSourceKeys }: RecallOptions) {
  // Without a channel, a query that is not a question may be a lookup of a statement by its exact text.
  const normalizedTurns = new Set(await mapInTimeSlices([...(channel || isQuestion(query) ? [query] : []), ...recent], computeTurnKey));
  const turnLengths = [query, ...recent].map(({ length }) => length);
  const matchesTurn = (text: string) =>
    turnLengths.some((length) => Math.abs(length - text.length) <= MAX_LENGTH_DIFFERENCE) && normalizedTurns.has(computeTurnKey(text));
  const isExcluded = (message: RecalledMessage) =>
    excludedSourceKeys.size > 0 && excludedSourceKeys.has(toSourceKey(getEventSource(message)));
  return ({ message }: Candidate) =>
    message !== undefined && ((message.channel === channel && matchesTurn(message.text)) || isExcluded(message));
}
