import { SHARED_SCOPE } from '../../core/domain/scope.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getSeqs } from '../../infra/store/dialects/sql-helpers.js';
import { findChannels } from '../../infra/store/queries/channels.js';
import { requeueExtraction } from '../../infra/store/queries/consolidation-queue.js';
import { listEventsByColumn, listMemoriesByColumn } from '../../infra/store/queries/deletion.js';
import { deleteErasure, findNextErasure, queueErasure, saveErasureCursor } from '../../infra/store/queries/erasures.js';
import { markUnindexed } from '../../infra/store/queries/index-state.js';
import { isWithheld, listSharedMemoriesCreatedIn, updateMemories } from '../../infra/store/queries/memories.js';
import { deleteSourceLinks, detachFromWrittenMemories } from '../../infra/store/queries/memory-sources.js';
import { getWorkspace } from '../../infra/store/queries/workspaces.js';
import type { ChannelRow, EventRow } from '../../infra/store/schema.js';
import type { Store } from '../../infra/store/store.js';
import { detachFromMerges } from '../merge-state.js';
import { archiveMemories } from '../revisions.js';
import { unlinkMemories } from '../successor-links.js';
import { deleteMemoriesCascading, discardPendingWork, listCitedEventSeqs } from './cascade-delete.js';
import { INITIAL_PAGE_SIZE, runInPages } from './paging.js';
import type { Provenance } from './provenance.js';
import { applyErasurePlan, planErasure } from './withholding.js';

/**
 * Hides `events`, of a channel that has just become private, and the memories derived from them from all other channels. Idempotent, so
 * a channel can be processed in pages.
 */
async function makeEventsPrivate(db: WorkspaceDb, { seq: channelSeq, scope: privateScope }: ChannelRow, events: EventRow[]): Promise<void> {
  const derivedMemories = (await discardPendingWork(db, getSeqs(events))).filter(({ scope }) => scope !== privateScope);
  await detachFromWrittenMemories(db, getSeqs(events));
  const plan = await planErasure(db, derivedMemories, events);

  // A shared memory that cites only this channel moves into it, and so does any other whose text could not be extracted again.
  const citesOnlyChannel = ({ memory, citedEvents }: Provenance) =>
    memory.scope === SHARED_SCOPE && citedEvents.every((event) => event.channelSeq === channelSeq);
  const shouldMoveToChannel = (provenance: Provenance) => citesOnlyChannel(provenance) || provenance.memory.origin === 'edited';
  const removedProvenances = [...plan.unsupported, ...plan.withheld.filter(shouldMoveToChannel), ...plan.kept.filter(citesOnlyChannel)];
  const kept = plan.kept.filter((provenance) => !citesOnlyChannel(provenance));
  await applyErasurePlan(
    db,
    { kept, withheld: plan.withheld.filter((provenance) => !shouldMoveToChannel(provenance)), unsupported: [] },
    events,
  );
  const otherChannelSources = removedProvenances
    .flatMap(({ citedEvents }) => citedEvents)
    .filter((event) => event.channelSeq !== channelSeq);
  await requeueExtraction(db, getSeqs(otherChannelSources));

  const memories = removedProvenances.map(({ memory }) => memory);
  const sharedSeqs = getSeqs(memories.filter(({ scope }) => scope === SHARED_SCOPE));
  await detachFromMerges(db, memories);
  await unlinkMemories(db, memories);
  await updateMemories(db, sharedSeqs, { scope: privateScope });
  // Two calls, because PostgreSQL may read the whole range between the lowest and the highest `seq` of a list.
  for (const seqs of [getSeqs(events), sharedSeqs]) await markUnindexed(db, seqs);
  // A memory derived from two private channels must not be visible in either.
  const privateMemories = memories.filter(({ scope }) => scope !== SHARED_SCOPE);
  await deleteMemoriesCascading(db, privateMemories.filter(isWithheld));
  await archiveMemories(
    db,
    privateMemories.filter((memory) => !isWithheld(memory)),
    'privacy',
  );
}

/** Moves the memories that `channel` had as a private channel without an owner into its owner's scope. */
async function moveMemoriesToOwner(db: WorkspaceDb, channel: ChannelRow): Promise<void> {
  const allRows = { afterSeq: 0, upToSeq: Number.MAX_SAFE_INTEGER, limit: Number.MAX_SAFE_INTEGER };
  const memories = await listMemoriesByColumn(db, 'm.scope', channel.seq, allRows);
  if (memories.length === 0) return;
  // Forget by channel finds these by `creationChannel`, since the scope no longer identifies the channel.
  await updateMemories(db, getSeqs(memories.filter(({ isUnlinked }) => isUnlinked)), { creationChannel: channel.channel });
  await updateMemories(db, getSeqs(memories), { scope: channel.scope });
  await markUnindexed(db, getSeqs(memories));
}

/** Processes up to `limit` events of one queued channel. Returns false if no channel is queued. */
async function processPrivacyPage(db: WorkspaceDb, limit: number): Promise<boolean> {
  const erasure = await findNextErasure(db, ['privacy']);
  if (!erasure) return false;
  const [channel] = await findChannels(db, [erasure.key]);
  const page = { afterSeq: erasure.cursor, upToSeq: erasure.upToSeq, limit };
  const events = channel ? await listEventsByColumn(db, 'e.channelSeq', channel.seq, page) : [];
  if (channel && channel.scope !== channel.seq) await moveMemoriesToOwner(db, channel);
  if (channel) await makeEventsPrivate(db, channel, events);
  const lastEvent = events[limit - 1];
  await (lastEvent ? saveErasureCursor(db, erasure, lastEvent.seq) : deleteErasure(db, erasure));
  return true;
}

/**
 * Queues the history of `channelIds`, which have just become private, and processes the first page. Their messages are hidden at once by
 * the channel's scope. The request must await `finishPrivacyChanges` after the commit, before it is acknowledged.
 */
export async function startPrivacyChanges(db: WorkspaceDb, channels: string[]): Promise<void> {
  if (channels.length === 0) return;
  const { lastSeq } = await getWorkspace(db);
  for (const key of channels) await queueErasure(db, { kind: 'privacy', key }, lastSeq);
  await processPrivacyPage(db, INITIAL_PAGE_SIZE);
}

/** Resolves when nothing derived from a private channel of the workspace is shared, whichever request made the channel private. */
export async function finishPrivacyChanges(store: Store, workspaceId: number, signal?: AbortSignal): Promise<void> {
  if (await findNextErasure(store.getBackgroundReadDb(workspaceId), ['privacy']))
    await runInPages(store, (work) => store.write(workspaceId, work), processPrivacyPage, signal);
}

/** Moves the memories that CreateMemory stored from `channels`, which have just become private, into those channels. */
export async function makeCreatedMemoriesPrivate(db: WorkspaceDb, channels: ChannelRow[]): Promise<void> {
  if (channels.length === 0) return;
  const memories = await listSharedMemoriesCreatedIn(
    db,
    channels.map(({ channel }) => channel),
  );
  if (memories.length === 0) return;
  // Shared messages that repeated one were merged into it, so they need a memory of their own.
  await requeueExtraction(db, await listCitedEventSeqs(db, memories));
  await detachFromMerges(db, memories);
  await unlinkMemories(db, memories);
  for (const { channel, scope } of channels) {
    const seqs = getSeqs(memories.filter(({ creationChannel }) => creationChannel === channel));
    await deleteSourceLinks(db, seqs);
    await updateMemories(db, seqs, { scope });
    await markUnindexed(db, seqs);
  }
}
