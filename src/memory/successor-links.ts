import type { WorkspaceDb } from '../infra/store/dialects/sql-helpers.js';
import { getMemories, listPredecessors, updateMemories } from '../infra/store/queries/memories.js';
import type { MemoryRow, MemoryState } from '../infra/store/schema.js';

/**
 * Returns the new state and successor of each memory that a removed memory has superseded. It is linked to the next remaining successor, or
 * becomes current again if there is none. An archived predecessor stays archived.
 */
export async function planSuccessorLinks(db: WorkspaceDb, successorsByRemovedSeq: Map<number, number | null>) {
  const predecessors = (await listPredecessors(db, [...successorsByRemovedSeq.keys()])).filter(
    ({ seq }) => !successorsByRemovedSeq.has(seq),
  );
  return Array.fromAsync(predecessors, async (predecessor) => {
    let successorSeq = predecessor.successor;
    while (successorSeq !== null && successorsByRemovedSeq.has(successorSeq))
      successorSeq = successorsByRemovedSeq.get(successorSeq) ?? null;
    const [successor] = await getMemories(db, successorSeq === null ? [] : [successorSeq]);
    const state: MemoryState = predecessor.state === 'archived' ? 'archived' : successor ? 'replaced' : 'current';
    return { predecessor, successor, state };
  });
}

/** Removes `removedMemories` from their supersession chains. */
export async function unlinkMemories(db: WorkspaceDb, removedMemories: MemoryRow[]): Promise<void> {
  const links = await planSuccessorLinks(db, new Map(removedMemories.map(({ seq, successor }) => [seq, successor])));
  for (const { predecessor, successor, state } of links)
    await updateMemories(db, [predecessor.seq], { state, successor: successor?.seq ?? null, validTo: successor?.time ?? null });
}

/** Returns whether following `successor` links from `startMemory` reaches `endMemory`. */
export async function isInSuccessorChain(db: WorkspaceDb, startMemory: MemoryRow, endMemory: MemoryRow): Promise<boolean> {
  let memory: MemoryRow | undefined = startMemory;
  while (memory && memory.seq !== endMemory.seq) [memory] = memory.successor === null ? [] : await getMemories(db, [memory.successor]);
  return memory !== undefined;
}
