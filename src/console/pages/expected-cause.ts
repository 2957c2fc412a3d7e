// Determines why a Recall did not return an item, from the item's state and the response to the request with `explain`.
import { timestampMs } from '@bufbuild/protobuf/wkt';
import { type Channel, IndexState, type Item, Kind, Omission, type RecallResponse, Role, State } from '../../client/messages.js';
import type { Translations } from '../locales/en.js';
import { type ExpectedItem, isMemory } from './expected-item.js';
import type { ConsoleRecallRequest } from './recall-request.js';

export type Cause = keyof Translations['expected']['causes'];

export interface RecallAttempt {
  request: ConsoleRecallRequest;
  response: RecallResponse;
  channels: Channel[];
}

const CAUSES_BY_OMISSION: Record<Omission, Cause> = {
  [Omission.UNSPECIFIED]: 'outranked',
  [Omission.OFF_TOPIC]: 'lowConfidence',
  [Omission.KNOWN]: 'known',
  [Omission.NO_EVIDENCE]: 'noMatch',
  [Omission.WEAK]: 'outranked',
  [Omission.REPLACED]: 'superseded',
  [Omission.FILTERED]: 'filtered',
  [Omission.REPEAT]: 'duplicate',
  [Omission.LIMIT]: 'overLimit',
  [Omission.NO_ROOM]: 'overLimit',
};

export const getPrivateChannel = (item: ExpectedItem) => (isMemory(item) ? item.privateChannel : item.source?.channel);

function isSameItem(item: ExpectedItem, { id, kind, memoryIds, sources: [source] }: Item): boolean {
  if (isMemory(item)) return id === item.id || memoryIds.includes(item.id);
  return kind === Kind.MESSAGE && source?.channel === item.source?.channel && source?.id === item.source?.id;
}

/** Returns the candidate for `item`. A long message has one for each passage, so one that is in the block takes precedence. */
export function findCandidate(item: ExpectedItem, { items, explanation }: RecallResponse): Item | undefined {
  const candidates = [...items, ...(explanation?.leftOut ?? [])].filter((candidate) => isSameItem(item, candidate));
  return candidates.find(({ inContext }) => inContext) ?? candidates[0];
}

function isInScope(item: ExpectedItem, { request, channels }: RecallAttempt): boolean {
  if (!item.private || (request.channel && request.channel === getPrivateChannel(item))) return true;
  const ownerId = request.ownerId || channels.find(({ channel }) => channel === request.channel)?.ownerId;
  return Boolean(ownerId) && ownerId === item.ownerId;
}

function matchesFilters(item: ExpectedItem, { kinds, tags, asOf }: ConsoleRecallRequest): boolean {
  const [kind, time] = isMemory(item) ? [item.kind, item.validFrom] : [Kind.MESSAGE, item.time];
  const isTooRecent = asOf && time && timestampMs(time) > timestampMs(asOf);
  return !isTooRecent && (kinds.length === 0 || kinds.some((entry) => entry === kind)) && tags.every((tag) => item.tags.includes(tag));
}

const isSuperseded = (item: ExpectedItem, { asOf }: ConsoleRecallRequest) =>
  isMemory(item) && item.state === State.REPLACED && !(asOf && item.validTo && timestampMs(item.validTo) > timestampMs(asOf));

/** Causes that no rewording of the query can overcome are checked first. */
export function determineCause(item: ExpectedItem, attempt: RecallAttempt): Cause {
  const { request, response } = attempt;
  const candidate = findCandidate(item, response);
  if (candidate?.inContext) return 'recalled';
  if (response.degraded.includes('disabled')) return 'disabled';
  if (isMemory(item) && item.state === State.ARCHIVED) return 'archived';
  if (isSuperseded(item, request)) return 'superseded';
  if (!isMemory(item) && [Role.SYSTEM, Role.TOOL].includes(item.role)) return 'excludedRole';
  if (!isMemory(item) && item.role === Role.UNSPECIFIED) return 'taskResult';
  if (!isInScope(item, attempt)) return 'private';
  if (!matchesFilters(item, request)) return 'filtered';
  if (response.explanation?.smallTalk) return 'smallTalk';
  if (candidate) return CAUSES_BY_OMISSION[candidate.omission];
  if (item.indexState === IndexState.PENDING) return 'unindexed';
  if (response.degraded.some((component) => component === 'index' || component === 'embeddings')) return 'degraded';
  return item.indexState === IndexState.KEYWORDS_ONLY ? 'keywordsOnly' : 'noMatch';
}
