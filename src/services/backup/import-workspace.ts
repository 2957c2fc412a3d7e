import { toSourceKey } from '../../core/domain/source-id.js';
import { collapseWhitespace } from '../../core/text/strings.js';
import { HOUR } from '../../core/util/time.js';
import type { ExportedChannel, ExportedSettings, ExportedTombstone } from '../../gen/memory/v1/transfer_pb.js';
import { DEFAULT_WORKSPACE_OVERRIDES } from '../../infra/config/workspace-settings.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { findChannels } from '../../infra/store/queries/channels.js';
import { findMemories } from '../../infra/store/queries/memories.js';
import { findTombstonesByKey, insertTombstones, type Tombstone } from '../../infra/store/queries/tombstones.js';
import { getWorkspace, updateWorkspace } from '../../infra/store/queries/workspaces.js';
import { applyChannelChanges } from '../../memory/ingestion/apply-channels.js';
import { correctChannelNames, deleteForgottenRows } from './import-corrections.js';
import { findEventsByKey, type ImportState, toEpochMs, toFlag } from './import-state.js';

/** Applies the export's settings only if the workspace is empty and has no setting overrides. */
export async function importSettings(db: WorkspaceDb, importState: ImportState, settings: ExportedSettings): Promise<void> {
  const workspace = await getWorkspace(db);
  if (
    importState.startSeq > 0 ||
    Object.entries(DEFAULT_WORKSPACE_OVERRIDES).some(([name, value]) => Reflect.get(workspace, name) !== value)
  )
    return;
  const timeThresholdHours = settings.consolidationTimeThresholdHours;
  await updateWorkspace(db, {
    enabled: toFlag(!settings.disabled),
    timeZone: settings.timeZone ?? null,
    messageThreshold: settings.consolidationMsgThreshold ?? null,
    timeThresholdMs: timeThresholdHours === undefined ? null : Math.round(timeThresholdHours * HOUR),
    instructions: settings.instructions,
  });
}

/**
 * Skips tombstones whose event or memory exists in the workspace. Import never deletes data, and a tombstone for an existing event would
 * make a later deletion of that event look already applied.
 */
export async function importTombstones(db: WorkspaceDb, importState: ImportState, records: ExportedTombstone[]): Promise<void> {
  const tombstones = records.map(
    ({ kind, key, channel, forgetTime }) => ({ kind, key, channel, time: toEpochMs(forgetTime) }) as Tombstone,
  );
  await deleteForgottenRows(
    db,
    importState,
    tombstones.filter((_, i) => records[i]?.correction),
  );
  const events = await findEventsByKey(
    db,
    tombstones.map(({ channel, key }) => ({ channel, id: key })),
  );
  const keys = tombstones.map(({ key }) => key);
  const existingMemoryIds = new Set((await findMemories(db, keys)).map(({ id }) => id));
  const hasLiveTarget = ({ kind, key, channel }: Tombstone) =>
    kind === 'source' ? events.has(toSourceKey({ channel, id: key })) : kind === 'memory' && existingMemoryIds.has(key);
  const applicableTombstones = tombstones.filter((tombstone) => !hasLiveTarget(tombstone));
  importState.result.stillHeld += tombstones.length - applicableTombstones.length;
  await insertTombstones(db, applicableTombstones);
}

export async function importChannels(db: WorkspaceDb, importState: ImportState, records: ExportedChannel[]): Promise<void> {
  const channelIds = records.map(({ channel }) => channel);
  // Forgetting a channel erases its name, so an export older than the tombstone must not restore it.
  const channelTombstones = (await findTombstonesByKey(db, channelIds)).filter(
    ({ kind, time }) => kind === 'channel' && time >= importState.exportedAt,
  );
  const channelsKeepingName = new Set([
    ...(await findChannels(db, channelIds)).map(({ channel }) => channel),
    ...channelTombstones.map(({ key }) => key),
  ]);
  // A channel becomes private if it is private in either the workspace or the export.
  await applyChannelChanges(
    db,
    records.map((record) => ({ ...record, channelName: channelsKeepingName.has(record.channel) ? '' : collapseWhitespace(record.name) })),
  );
  const forgottenIds = new Set(channelTombstones.map(({ key }) => key));
  const correctedNames = records
    .filter(({ correction }) => correction)
    .map(({ channel, name }) => [channel, forgottenIds.has(channel) ? '' : collapseWhitespace(name)] as const);
  await correctChannelNames(db, importState, new Map(correctedNames));
}
