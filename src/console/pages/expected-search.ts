// Finds the items that a user expected from a Recall. Every item is read through the listing RPCs, which return only what the caller's
// role may read, so that a diagnosis reveals no private item.
import type { CallOptions } from '@connectrpc/connect';
import { Confidence, Kind, State } from '../../client/messages.js';
import { normalizeForComparison } from '../../core/text/strings.js';
import { admin, getConversation, getMemories, memory } from '../api.js';
import { type ExpectedItem, getItemKey } from './expected-item.js';
import type { ConsoleRecallRequest } from './recall-request.js';

const MAX_ITEM_COUNT = 5;
const MAX_SEARCHED_TERMS = 3;
const RESULTS_PER_SEARCH = 20;

/** An `ownerId` restricts a listing to that owner's data, so the listing is repeated without it. */
const listOwnerFilters = ({ ownerId }: ConsoleRecallRequest) => (ownerId ? [undefined, ownerId] : [undefined]);

export async function getMessage(
  { workspace, ownerId }: ConsoleRecallRequest,
  source: { channel: string; id: string },
  options: CallOptions,
) {
  const conversation = await getConversation({ workspace, ownerId, around: source, pageSize: 1 }, options);
  return conversation?.messages.filter((message) => message.source?.id === source.id) ?? [];
}

/** Returns the memories in any state, and the messages, that contain every space-separated substring of `query`. */
async function searchText(request: ConsoleRecallRequest, query: string, options: CallOptions): Promise<ExpectedItem[]> {
  const results = listOwnerFilters(request).flatMap((ownerId) => {
    const search = { workspace: request.workspace, ownerId, query, pageSize: RESULTS_PER_SEARCH };
    return [
      ...[State.ARCHIVED, State.CURRENT, State.REPLACED].map(
        async (state) => (await admin.listMemories({ ...search, state }, options)).memories,
      ),
      admin.listMessages(search, options).then(({ messages }) => messages),
    ];
  });
  return (await Promise.all(results)).flat();
}

/** Returns the items that contain the most of `terms`, including those that Recall cannot return. */
async function searchTerms(request: ConsoleRecallRequest, terms: string[], options: CallOptions): Promise<ExpectedItem[]> {
  const longestTerms = terms.toSorted((a, b) => b.length - a.length).slice(0, MAX_SEARCHED_TERMS);
  const items = (await Array.fromAsync(longestTerms, (term) => searchText(request, term, options))).flat();
  const matchCounts = items.map(({ text }) => terms.filter((term) => normalizeForComparison(text).includes(term)).length);
  const maxMatchCount = Math.max(...matchCounts);
  return items.filter((_, i) => matchCounts[i] === maxMatchCount);
}

const selectDistinct = (items: ExpectedItem[]) =>
  [...new Map(items.map((item) => [getItemKey(item), item])).values()].slice(0, MAX_ITEM_COUNT);

/** Returns the items that contain all words of `description` or, if there are none, those that match it best by terms or by meaning. */
export async function findDescribedItems(request: ConsoleRecallRequest, description: string, options: CallOptions) {
  const exactMatches = await searchText(request, description, options);
  if (exactMatches.length > 0) return selectDistinct(exactMatches);
  const { workspace, channel, ownerId } = request;
  const { items, explanation } = await memory.recall(
    {
      workspace,
      channel,
      ownerId,
      query: description,
      limit: 2,
      minConfidence: Confidence.HIGH,
      enhanced: false,
      skipBrief: true,
      explain: true,
      peek: true,
    },
    options,
  );
  const recalledItems = await Promise.all(
    items.map(
      ({ id, kind, sources: [source] }): Promise<ExpectedItem[]> =>
        kind === Kind.MESSAGE && source ? getMessage(request, source, options) : getMemories({ workspace, ownerId }, [id], options.signal),
    ),
  );
  return selectDistinct([...recalledItems.flat(), ...(await searchTerms(request, explanation?.terms ?? [], options))]);
}

/** Returns the items that best match the `terms` of a query. */
export const findRelatedItems = async (request: ConsoleRecallRequest, terms: string[], options: CallOptions) =>
  selectDistinct(await searchTerms(request, terms, options));
