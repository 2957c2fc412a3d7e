// Recalls for a prompt in a repository. A tag filter alone would exclude the team's knowledge, which has no repository tag, and no filter
// would mix in facts about other repositories. So there is one search of each kind.
import type { Item, RecallResponse, Source } from '../../client/messages.js';
import { LIMITS } from '../../core/api/limits.js';
import { isRepositoryTag } from '../../core/domain/labels.js';
import { collapseWhitespace } from '../../core/text/strings.js';

type RecallFunction = (fields: { tags?: string[]; skipBrief?: boolean; exclude?: Source[] }) => Promise<RecallResponse>;

const isItemLine = (line: string) => line.startsWith('- ');
const isRepositoryItem = ({ tags }: Item) => tags.some(isRepositoryTag);
const listContextItems = ({ items }: RecallResponse) => items.filter(({ inContext }) => inContext);

/** Without pinned context, a block has one line for each item that is `inContext`, in the same order. */
function filterContext(response: RecallResponse, isIncluded: (item: Item) => boolean): string {
  const inclusionFlags = listContextItems(response).map(isIncluded);
  const lines = response.context.split('\n').filter((line) => !isItemLine(line) || inclusionFlags.shift());
  return lines.some(isItemLine) ? lines.join('\n') : '';
}

/** Searches without a filter. If items of repositories fill most of the block, searches once more without their sources. */
async function recallTeamKnowledge(recall: RecallFunction): Promise<RecallResponse> {
  const response = await recall({ skipBrief: true });
  const contextItems = listContextItems(response);
  const exclude = response.items.filter(isRepositoryItem).flatMap(({ sources }) => sources);
  if (exclude.length === 0 || 2 * contextItems.filter(isRepositoryItem).length <= contextItems.length) return response;
  return recall({ skipBrief: true, exclude: exclude.slice(0, LIMITS.events) }).catch(() => response);
}

/** Returns the block of `repositoryTag` with the pinned context, and the block of the items that belong to no repository. */
export async function recallInRepository(recall: RecallFunction, repositoryTag: string): Promise<{ context: string }> {
  const [repositoryResponse, teamResponse] = await Promise.all([recall({ tags: [repositoryTag] }), recallTeamKnowledge(recall)]);
  const includedIds = new Set(listContextItems(repositoryResponse).map(({ id }) => id));
  const sections = [
    [`Pinned, or tagged ${collapseWhitespace(repositoryTag)} (this repository):`, repositoryResponse.context],
    ['Not specific to a repository:', filterContext(teamResponse, (item) => !isRepositoryItem(item) && !includedIds.has(item.id))],
  ];
  return { context: sections.flatMap((section) => (section[1] ? section : [])).join('\n') };
}
