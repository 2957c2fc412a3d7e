// A merged memory is a change whose text was replaced by the complete statement: its bases (the memories that it updates) with the change
// applied. Its row keeps the change's own text, sources and prompt, so a merge can be reverted without a model, and derived again later.

import { getSeqs, type WorkspaceDb } from '../infra/store/dialects/sql-helpers.js';
import { deleteRowsByColumn } from '../infra/store/queries/deletion.js';
import { refreshMemoryLabels } from '../infra/store/queries/labels.js';
import { getMemories } from '../infra/store/queries/memories.js';
import { addMergeInputs, clearBaseFlags, listMergeInputs } from '../infra/store/queries/merge-inputs.js';
import type { MemoryRow } from '../infra/store/schema.js';
import { reviseMemory } from './revisions.js';

export const UNMERGED_COLUMNS = { changeText: '', changeCues: '' } as const;

/** Returns the text and cues of `memory` that come from its own sources. */
export const getUnmergedContent = ({ text, cues, changeText, changeCues }: MemoryRow) =>
  changeText ? { text: changeText, cues: changeCues } : { text, cues };

/** Replaces the text and cues of the unmerged `memory` by those in `content`. */
export const storeMergedContent = (db: WorkspaceDb, memory: MemoryRow, content: Pick<MemoryRow, 'text' | 'cues'> & Partial<MemoryRow>) =>
  reviseMemory(db, memory, { ...content, changeText: memory.text, changeCues: memory.cues });

/**
 * Erases the merged text of the memories in `seqs`, and queues them to be merged again. Their inputs stay recorded, because other merged
 * memories may be derived from the erased text.
 */
export async function revertMerges(db: WorkspaceDb, seqs: number[]): Promise<void> {
  for (const memory of await getMemories(db, seqs)) {
    if (!memory.changeText) continue;
    await reviseMemory(db, memory, { ...getUnmergedContent(memory), ...UNMERGED_COLUMNS, unreconciled: 1 });
    await clearBaseFlags(db, [memory.seq]);
    await refreshMemoryLabels(db, [memory.seq]);
  }
}

/** Reverts every merge that is derived, directly or not, from the memories in `erasedSeqs`, whose text is erased or leaves its scope. */
export async function revertDerivedMerges(db: WorkspaceDb, erasedSeqs: number[]): Promise<void> {
  for (let seqs = erasedSeqs; seqs.length > 0;) {
    seqs = [...new Set((await listMergeInputs(db, 'inputSeq', seqs)).map(({ memorySeq }) => memorySeq))];
    if (seqs.length === 0) return;
    await revertMerges(db, seqs);
    await deleteRowsByColumn(db, 'mergeInputs', 'memorySeq', seqs);
  }
}

/** Reverts the merges of `memories`, which move to another scope, and the merges derived from them. */
export async function detachFromMerges(db: WorkspaceDb, memories: MemoryRow[]): Promise<void> {
  if (memories.length === 0) return;
  await revertMerges(db, getSeqs(memories));
  await revertDerivedMerges(db, getSeqs(memories));
  await deleteRowsByColumn(db, 'mergeInputs', 'memorySeq', getSeqs(memories));
}

/** Call when each target memory has received the text of its source memory, before the sources are deleted. */
export async function moveMergeInputs(db: WorkspaceDb, targetSeqsBySource: Map<number, number>): Promise<void> {
  const [sourceSeqs, targetSeqs] = [[...targetSeqsBySource.keys()], [...targetSeqsBySource.values()]];
  const inputs = [...(await listMergeInputs(db, 'memorySeq', sourceSeqs)), ...(await listMergeInputs(db, 'inputSeq', sourceSeqs))];
  const mapSeq = (linkedSeq: number) => targetSeqsBySource.get(linkedSeq) ?? linkedSeq;
  await clearBaseFlags(db, targetSeqs);
  await deleteRowsByColumn(db, 'mergeInputs', 'inputSeq', sourceSeqs);
  await addMergeInputs(
    db,
    inputs.map(({ memorySeq, inputSeq, isBase }) => ({ memorySeq: mapSeq(memorySeq), inputSeq: mapSeq(inputSeq), isBase })),
  );
  await refreshMemoryLabels(db, targetSeqs);
}
