import { type LabelFilter, matchesStoredLabels, type StoredLabels } from './labels.js';

/**
 * The visibility of an item: SHARED_SCOPE for the whole workspace, or else the `seq` of a private channel. All channels of an owner have
 * the scope of the owner's default channel.
 */
export type Scope = number;
export const SHARED_SCOPE: Scope = 0;

export const OWNER_CHANNEL_PREFIX = 'owner:';

export const toOwnerChannel = (ownerId: string): string => OWNER_CHANNEL_PREFIX + ownerId;

/** The channel of every MCP session and hook that configures none. It never has an owner, who would receive everyone's writes. */
export const DEFAULT_MCP_CHANNEL = 'mcp';

/** Returns `channel`, or the default channel of `ownerId` in place of an empty `channel` or DEFAULT_MCP_CHANNEL. */
export const resolveChannel = (channel: string, ownerId: string): string =>
  ownerId && (!channel || channel === DEFAULT_MCP_CHANNEL) ? toOwnerChannel(ownerId) : channel;

/** What a request reads: its visible scopes, its label filter and, for a query about the past, the point in time (`asOf`). */
export interface ReadScope extends LabelFilter {
  scopes: Scope[];
  asOf?: number | undefined;
}

export const listVisibleScopes = (...privateScopes: Scope[]): Scope[] => [...new Set([SHARED_SCOPE, ...privateScopes])];

/** The visibility check for search hits, neighboring messages and successors. */
export const isVisible = (item: StoredLabels & { scope: Scope; time: number }, readScope: ReadScope) =>
  readScope.scopes.includes(item.scope) && item.time <= (readScope.asOf ?? Infinity) && matchesStoredLabels(item, readScope);

/** Returns whether `memory` had not been superseded at `readScope.asOf`, or is current if `asOf` is undefined. */
export const isValidAt = (memory: { validTo: number | null }, readScope: ReadScope) =>
  memory.validTo === null || memory.validTo > (readScope.asOf ?? Infinity);
