import { Confidence, timestampFromDate } from '../../client/messages.js';
import { MEMORY_KINDS, PROTO_KINDS } from '../../core/domain/kinds.js';
import { getScopeFilter, type RouteParameters } from '../router.js';

export const ITEM_KINDS = ['message', ...MEMORY_KINDS] as const;
/** The parameters that the collapsed part of the Recall form edits. */
export const OPTION_NAMES = [
  'channel',
  'authorId',
  'owner',
  'tags',
  'kind',
  'asOf',
  'limit',
  'maxLength',
  'enhanced',
  'minConfidence',
  'recent',
];

const CONFIDENCES_BY_OPTION = new Map([
  ['low', Confidence.LOW],
  ['high', Confidence.HIGH],
]);
const MAX_INT32 = 2 ** 31 - 1;

/** Returns 0, which selects the service's default, for a parameter that is not a number. */
const parseCount = (text: string | undefined) => Math.min(Math.trunc(Math.abs(Number(text))) || 0, MAX_INT32);

/** Sets `peek`, so that a query from the console does not increase the strength of the recalled items. */
export function buildRecallRequest(workspace: string, parameters: RouteParameters) {
  const { query, channel, authorId, recent = '', asOf = '', enhanced, minConfidence = '' } = parameters;
  return {
    ...{ workspace, query, channel, authorId, explain: true, peek: true, ...getScopeFilter(parameters) },
    kinds: ITEM_KINDS.filter((kind) => kind === parameters.kind).map((kind) => PROTO_KINDS[kind]),
    recent: recent.split('\n').filter((line) => line.trim()),
    limit: parseCount(parameters.limit),
    maxLength: parseCount(parameters.maxLength),
    asOf: Number.isNaN(Date.parse(asOf)) ? undefined : timestampFromDate(new Date(asOf)),
    enhanced: enhanced ? enhanced === 'on' : undefined,
    minConfidence: CONFIDENCES_BY_OPTION.get(minConfidence),
  };
}

export type ConsoleRecallRequest = ReturnType<typeof buildRecallRequest>;
