import { OWNER_CHANNEL_PREFIX, SHARED_SCOPE, toOwnerChannel } from '../../core/domain/scope.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { findChannels, saveChannels } from '../../infra/store/queries/channels.js';
import { reserveSeqs } from '../../infra/store/queries/workspaces.js';
import type { ChannelRow } from '../../infra/store/schema.js';
import { makeCreatedMemoriesPrivate, startPrivacyChanges } from '../erasure/channel-privacy.js';
import { createOwnerConflictError } from '../scope-access.js';

/** What an event or a record says about its channel. An empty `channelName` or `ownerId` leaves that unchanged. */
export interface ChannelUpdate {
  channel: string;
  channelName: string;
  private: boolean;
  ownerId: string;
}

export const createChannelUpdate = (channel: string, ownerId = ''): ChannelUpdate => ({
  channel,
  channelName: '',
  private: false,
  ownerId,
});

/** Throws OWNER_CONFLICT if the channel would have two owners. The id of a default channel names its owner too. */
function resolveChannelOwner(channel: string, claims: { ownerId: string }[]): string {
  const [ownerId = '', otherOwnerId] = new Set(claims.flatMap((claim) => claim.ownerId || []));
  if (otherOwnerId || (ownerId && channel.startsWith(OWNER_CHANNEL_PREFIX) && channel !== toOwnerChannel(ownerId)))
    throw createOwnerConflictError();
  return ownerId;
}

/** Adds the default channels of the owners. They come first, because an owner's other channels take their scope. */
function groupByChannel(updates: ChannelUpdate[]): Map<string, ChannelUpdate[]> {
  const ownerIds = new Set(updates.flatMap(({ ownerId }) => ownerId || []));
  const ownerUpdates = Array.from(ownerIds, (ownerId) => createChannelUpdate(toOwnerChannel(ownerId), ownerId));
  return Map.groupBy([...ownerUpdates, ...updates], ({ channel }) => channel);
}

/** Creates, renames or makes private the channels of `updates`. Returns the rows by channel id. */
export async function applyChannelChanges(db: WorkspaceDb, updates: ChannelUpdate[]): Promise<Map<string, ChannelRow>> {
  const updatesByChannel = groupByChannel(updates);
  const channelsById = new Map((await findChannels(db, [...updatesByChannel.keys()])).map((row) => [row.channel, row]));
  // `lastSeq` serves as the workspace's size, so an existing channel must not consume a number.
  const allocateSeq = await reserveSeqs(db, updatesByChannel.size - channelsById.size);
  const changedRows: ChannelRow[] = [];
  const rescopedChannelIds: string[] = [];

  for (const [channel, channelUpdates] of updatesByChannel) {
    const storedRow = channelsById.get(channel);
    const seq = storedRow?.seq ?? allocateSeq();
    const name = channelUpdates.findLast(({ channelName }) => channelName)?.channelName ?? storedRow?.name ?? channel;
    const ownerId = resolveChannelOwner(channel, storedRow ? [storedRow, ...channelUpdates] : channelUpdates);
    let scope = storedRow?.scope ?? SHARED_SCOPE;
    if (ownerId && !storedRow?.ownerId) scope = channelsById.get(toOwnerChannel(ownerId))?.seq ?? seq;
    else if (scope === SHARED_SCOPE && channelUpdates.some((update) => update.private)) scope = seq;
    if (storedRow?.name === name && storedRow.scope === scope && storedRow.ownerId === ownerId) continue;
    const row = { workspaceId: db.workspaceId, seq, channel, name, scope, ownerId };
    changedRows.push(row);
    channelsById.set(channel, row);
    if (storedRow && storedRow.scope !== scope) rescopedChannelIds.push(channel);
  }
  await saveChannels(db, changedRows);
  await makeCreatedMemoriesPrivate(
    db,
    changedRows.filter(({ scope }) => scope !== SHARED_SCOPE),
  );
  await startPrivacyChanges(db, rescopedChannelIds);
  return channelsById;
}
