import type { ExportedReplacement } from '../../gen/memory/v1/transfer_pb.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { findMemories, updateMemories } from '../../infra/store/queries/memories.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { isInSuccessorChain } from '../../memory/successor-links.js';
import type { ImportState } from './import-state.js';

const findMemory = async (db: WorkspaceDb, id: string): Promise<MemoryRow | undefined> => (await findMemories(db, [id]))[0];

async function linkSuccessor(db: WorkspaceDb, predecessor: MemoryRow, successor: MemoryRow): Promise<void> {
  // When a rebuild archives a successor, its predecessor becomes current again, so the link must not be restored.
  const wasUndone = successor.archivedBy === 'rebuild' && predecessor.state !== 'archived';
  if (
    predecessor.successor !== null ||
    predecessor.scope !== successor.scope ||
    wasUndone ||
    (await isInSuccessorChain(db, successor, predecessor))
  )
    return;
  const state = predecessor.state === 'archived' ? 'archived' : 'replaced';
  await updateMemories(db, [predecessor.seq], { state, successor: successor.seq, validTo: successor.time });
}

export async function importSupersessions(db: WorkspaceDb, importState: ImportState, records: ExportedReplacement[]): Promise<void> {
  for (const { id, successorId } of records) {
    const [predecessor, successor] = [await findMemory(db, id), await findMemory(db, successorId)];
    if (predecessor && successor) await linkSuccessor(db, predecessor, successor);
    else importState.danglingSuccessors.set(id, successorId);
  }
}

/** Links each memory whose successor was not imported to the next existing memory in the chain, as Forget does. */
export async function resolveDanglingSuccessors(db: WorkspaceDb, { danglingSuccessors }: ImportState): Promise<void> {
  for (const predecessor of await findMemories(db, [...danglingSuccessors.keys()])) {
    const visitedIds = new Set<string>();
    let successor: MemoryRow | undefined;
    for (
      let id = danglingSuccessors.get(predecessor.id);
      id !== undefined && !successor && !visitedIds.has(id);
      id = danglingSuccessors.get(id)
    ) {
      visitedIds.add(id);
      successor = await findMemory(db, id);
    }
    if (successor) await linkSuccessor(db, predecessor, successor);
  }
}
