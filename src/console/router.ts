// Hash-based routing: the URL fragment contains the page name and its parameters, so that every view has a link.
import { useEffect, useState } from 'preact/hooks';
import type { Source } from '../client/messages.js';

export type PageName = 'workspaces' | 'home' | 'memories' | 'messages' | 'recall' | 'rebuild' | 'prune' | 'failures' | 'usage' | 'settings';

export type RouteParameters = Record<string, string | undefined>;

export interface PageProps {
  workspace: string;
  parameters: RouteParameters;
}

function formatHash(page: string, parameters: RouteParameters): string {
  const query = new URLSearchParams(Object.entries(parameters).filter((entry): entry is [string, string] => Boolean(entry[1])));
  return `#/${page}${query.size > 0 ? `?${query}` : ''}`;
}

function parseHash(hash: string): { page: string; parameters: RouteParameters } {
  const [, page = '', query] = /^#\/(\w*)(?:\?(.*))?$/.exec(hash) ?? [];
  return { page, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

export const buildHref = (page: PageName, parameters: RouteParameters = {}) => formatHash(page, parameters);

/** Returns the link to the current page, with `changes` applied to its parameters. An empty value removes a parameter. */
export function buildRelativeHref(changes: RouteParameters): string {
  const { page, parameters } = parseHash(location.hash);
  return formatHash(page, { ...parameters, ...changes });
}

/** Returns the link to the conversation around `source`. `owner` gives access to that owner's messages without the admin role. */
export const buildConversationHref = (workspace: string, source: Source | undefined, owner?: string) =>
  buildHref('messages', { workspace, owner, sourceChannel: source?.channel, sourceId: source?.id });

export const navigateTo = (page: PageName, parameters?: RouteParameters) => location.assign(buildHref(page, parameters));

/** Changes parameters of the current page without adding a history entry. */
export const updateRoute = (changes: RouteParameters) => location.replace(buildRelativeHref(changes));

/** Like `updateRoute`, and also returns to the first page and closes the selected item. */
export const updateFilters = (changes: RouteParameters) =>
  updateRoute({ ...changes, page: '', id: '', ids: '', sourceChannel: '', sourceId: '' });

/** Splits a comma-separated list of tags. */
export const parseTags = (list = '') =>
  list
    .split(',')
    .map((tag) => tag.trim())
    .filter(Boolean);

/** Returns the request fields for the `owner` and `tags` parameters. */
export const getScopeFilter = ({ owner, tags }: RouteParameters) => ({ ownerId: owner?.trim(), tags: parseTags(tags) });

export function useRoute() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const syncHash = () => setHash(location.hash);
    addEventListener('hashchange', syncHash);
    syncHash();
    return () => removeEventListener('hashchange', syncHash);
  }, []);
  return parseHash(hash);
}
