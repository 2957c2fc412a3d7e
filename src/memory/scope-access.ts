// Resolves which private scopes a request may use, from the caller's token and the channel and owner that the request names.
import { ServiceError } from '../core/api/errors.js';
import { type Caller, canReadPrivate } from '../core/domain/caller.js';
import { listVisibleScopes, type Scope, SHARED_SCOPE, toOwnerChannel } from '../core/domain/scope.js';
import type { WorkspaceDb } from '../infra/store/dialects/sql-helpers.js';
import { findChannels, findOwnerScope, findWorkspaceWithScopes } from '../infra/store/queries/channels.js';
import { getEvents } from '../infra/store/queries/events.js';
import type { ChannelRow, MemoryRow } from '../infra/store/schema.js';
import type { Store } from '../infra/store/store.js';
import { listCitedEventSeqs } from './erasure/cascade-delete.js';

export interface ScopedRequest {
  workspace: string;
  channel: string;
  ownerId: string;
}

/** Above any sequence number, so that no event counts as new. */
const NO_CACHED_SEQ = 2 ** 50;

type ChannelAccess = Pick<ChannelRow, 'scope' | 'ownerId'>;

const createRestrictedTokenError = ({ boundOwnerId }: Caller) =>
  new ServiceError(
    'PERMISSION_DENIED',
    boundOwnerId
      ? "this token is bound to an owner: it can read only shared data and that owner's, and change only that owner's"
      : 'this token has no access to private channels and owners',
  );

export const createOwnerConflictError = () =>
  new ServiceError('OWNER_CONFLICT', 'channel is private, and does not belong to ownerId', {
    remedy: 'give each owner separate channel ids, or omit channel',
  });

/** Returns the owner that a request acts for, or '' for none. A token that is bound to an owner always acts for that owner. */
export function resolveOwnerId(caller: Caller, requestedOwnerId: string): string {
  if (caller.boundOwnerId === undefined) return requestedOwnerId;
  if (requestedOwnerId && requestedOwnerId !== caller.boundOwnerId) throw createRestrictedTokenError(caller);
  return caller.boundOwnerId;
}

/** Throws unless a request of `caller` for `ownerId` may read `channel`. */
export function assertChannelReadable(caller: Caller, ownerId: string, channel: ChannelAccess | undefined): void {
  if (!channel || channel.scope === SHARED_SCOPE || (ownerId && channel.ownerId === ownerId)) return;
  if (caller.boundOwnerId !== undefined) throw createRestrictedTokenError(caller);
  if (ownerId && channel.ownerId) throw createOwnerConflictError();
}

/** Throws if the token of `caller` is restricted, and one of `scopes` is not the only scope that it may change. */
export async function assertScopesWritable(db: WorkspaceDb, caller: Caller, scopes: Scope[]): Promise<void> {
  if (caller.boundOwnerId === undefined) return;
  const writableScope = caller.boundOwnerId ? await findOwnerScope(db, caller.boundOwnerId) : SHARED_SCOPE;
  if (scopes.some((scope) => scope !== writableScope)) throw createRestrictedTokenError(caller);
}

/** Like `assertScopesWritable`, for the events that `memories` cite. A memory that has moved into a private scope may cite shared ones. */
export async function assertSourcesWritable(db: WorkspaceDb, caller: Caller, memories: MemoryRow[]): Promise<void> {
  if (caller.boundOwnerId === undefined) return;
  const events = await getEvents(db, await listCitedEventSeqs(db, memories));
  await assertScopesWritable(
    db,
    caller,
    events.map(({ scope }) => scope),
  );
}

/** Like `assertScopesWritable`, for the scopes of `channels`. An owner can always claim their default channel, whoever has created it. */
export function assertChannelsWritable(db: WorkspaceDb, caller: Caller, channels: ChannelRow[]): Promise<void> {
  const defaultChannel = caller.boundOwnerId ? toOwnerChannel(caller.boundOwnerId) : undefined;
  return assertScopesWritable(
    db,
    caller,
    channels.flatMap(({ channel, scope }) => (channel === defaultChannel ? [] : scope)),
  );
}

/** Throws if the token of `caller` is restricted, and one of `events` is for a channel that it may not change. */
export async function assertEventsWritable(
  db: WorkspaceDb,
  caller: Caller,
  events: { channel: string; private: boolean }[],
): Promise<void> {
  if (caller.boundOwnerId === undefined) return;
  const channelIds = new Set(events.map(({ channel }) => channel));
  const channels = await findChannels(db, [...channelIds]);
  const privatizedIds = new Set(events.flatMap((event) => (event.private ? event.channel : [])));
  // A deletion does not create its channel, so its tombstone could reject another owner's future message.
  const isOutsideOwnChannels = channelIds.size > privatizedIds.union(new Set(channels.map(({ channel }) => channel))).size;
  if (caller.boundOwnerId ? isOutsideOwnChannels : privatizedIds.size > 0) throw createRestrictedTokenError(caller);
  await assertChannelsWritable(db, caller, channels);
}

/** Returns the workspace, and the scopes that a request from its `channel` for its `ownerId` sees. */
export async function resolveVisibleScopes(store: Store, caller: Caller, request: ScopedRequest, cachedLastSeq = NO_CACHED_SEQ) {
  const ownerId = resolveOwnerId(caller, request.ownerId);
  // An owner's request without a channel is not from the channel whose id is empty.
  const channelId = ownerId && !request.channel ? undefined : request.channel;
  const { workspace, channel, ownerScope, newEvents } = await findWorkspaceWithScopes(
    store.reader,
    request.workspace,
    channelId,
    ownerId,
    cachedLastSeq,
  );
  // An empty `channel` may mean that the caller has none, so it is no error if that channel is private.
  const isIgnored = caller.boundOwnerId !== undefined && !request.channel;
  if (!isIgnored) assertChannelReadable(caller, ownerId, channel);
  return { workspace, ownerId, newEvents, scopes: listVisibleScopes(isIgnored ? SHARED_SCOPE : channel.scope, ownerScope) };
}

/** Returns the scopes in which `caller` may get or list items, or undefined for all. */
export async function resolveReadableScopes(db: WorkspaceDb, caller: Caller, requestedOwnerId: string): Promise<Scope[] | undefined> {
  const ownerId = resolveOwnerId(caller, requestedOwnerId);
  if (!ownerId) return canReadPrivate(caller) ? undefined : [SHARED_SCOPE];
  return listVisibleScopes((await findOwnerScope(db, ownerId)) ?? SHARED_SCOPE);
}

/** Like `resolveReadableScopes`, but `requestedOwnerId` is a filter, and excludes the shared scope. */
export async function resolveListedScopes(db: WorkspaceDb, caller: Caller, requestedOwnerId: string): Promise<Scope[] | undefined> {
  return (await resolveReadableScopes(db, caller, requestedOwnerId))?.filter((scope) => !requestedOwnerId || scope !== SHARED_SCOPE);
}
