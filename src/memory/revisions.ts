// Changes to an event or a memory that invalidate its index entries and vectors.

import { createRevisionState } from '../core/domain/revision.js';
import { getSeqs, type WorkspaceDb } from '../infra/store/dialects/sql-helpers.js';
import { updateEvents } from '../infra/store/queries/events.js';
import { getDocumentIds, markUnembedded, markUnindexed, queueRemovals } from '../infra/store/queries/index-state.js';
import { refreshMemoryLabels } from '../infra/store/queries/labels.js';
import { applyMemoryUpdates, markMemoriesArchived } from '../infra/store/queries/memories.js';
import { listSourceLinksOfEvents } from '../infra/store/queries/memory-sources.js';
import type { ArchiveCause, EventRow, MemoryRow } from '../infra/store/schema.js';
import { deleteDependentRows } from './table-registry.js';

/** Queues the index entries of these revisions for removal, and deletes their vectors. */
export async function removeFromIndex(db: WorkspaceDb, items: { seq: number; revision: number; text: string }[]): Promise<void> {
  await queueRemovals(db, getDocumentIds(items));
  await deleteDependentRows(db, 'revision', getSeqs(items));
}

const withNextRevision = <Item extends EventRow | MemoryRow>(item: Item, changes: Partial<Item>) => ({
  ...changes,
  ...createRevisionState(item.revision + 1, (changes.recallable ?? item.recallable) === 1),
});

/** Applies `changes` as the next revision of `event`. That replaces it in the index, and invalidates work in flight that has read it. */
export async function reviseEvent(db: WorkspaceDb, event: EventRow, changes: Partial<EventRow>): Promise<void> {
  if (event.recallable) await removeFromIndex(db, [event]);
  await updateEvents(db, [event.seq], withNextRevision(event, changes));
}

/** Like `reviseEvent`, for distinct memories. */
export async function reviseMemories(db: WorkspaceDb, revisions: [memory: MemoryRow, changes: Partial<MemoryRow>][]): Promise<void> {
  const indexedMemories = revisions.flatMap(([memory]) => (memory.recallable ? memory : []));
  if (indexedMemories.length > 0) await removeFromIndex(db, indexedMemories);
  await applyMemoryUpdates(
    db,
    revisions.map(([memory, changes]) => ({
      seqs: [memory.seq],
      // Cues describe the text that they were written with, so they are erased with it.
      changes: { ...('text' in changes && { cues: '' }), ...withNextRevision(memory, changes) },
    })),
  );
}

export const reviseMemory = (db: WorkspaceDb, memory: MemoryRow, changes: Partial<MemoryRow>): Promise<void> =>
  reviseMemories(db, [[memory, changes]]);

export async function replaceCues(db: WorkspaceDb, memory: MemoryRow, cues: string): Promise<void> {
  if (cues !== memory.cues) await reviseMemory(db, memory, { cues });
}

/** Replaces the serialized `tags` of an event, and those that memories have from it. */
export async function relabelEvent(db: WorkspaceDb, seq: number, tags: string): Promise<void> {
  await updateEvents(db, [seq], { tags });
  await markUnindexed(db, [seq]);
  await refreshMemoryLabels(
    db,
    (await listSourceLinksOfEvents(db, [seq])).map(({ memorySeq }) => memorySeq),
  );
}

export async function archiveMemories(db: WorkspaceDb, memories: MemoryRow[], archivedBy: ArchiveCause): Promise<void> {
  if (memories.length === 0) return;
  await removeFromIndex(db, memories);
  await markMemoriesArchived(db, getSeqs(memories), archivedBy);
}

/** Deletes the vectors of `events`. Keyword search still finds them. */
export async function dropMessageVectors(db: WorkspaceDb, events: { seq: number }[]): Promise<void> {
  await updateEvents(db, getSeqs(events), { faded: 1 });
  await deleteDependentRows(db, 'revision', getSeqs(events));
  await markUnindexed(db, getSeqs(events));
}

/** Deletes the stored vectors of the items in `seqs`, and queues them for indexing. Their old index entries stay searchable until then. */
export async function reindexItems(db: WorkspaceDb, seqs: number[], { hasEmbedder }: { hasEmbedder: boolean }): Promise<void> {
  await deleteDependentRows(db, 'revision', seqs);
  await (hasEmbedder ? markUnembedded : markUnindexed)(db, seqs);
}
