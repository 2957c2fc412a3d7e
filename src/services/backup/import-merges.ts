// The inputs of a merged memory can follow it in an export, or be forgotten in this workspace. So it is imported unmerged, and gets its
// merged text when the import ends.

import { serializeCues } from '../../core/domain/cues.js';
import { isBlank } from '../../core/text/strings.js';
import type { ExportedMemory, ExportedSummary } from '../../gen/memory/v1/transfer_pb.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { refreshMemoryLabels } from '../../infra/store/queries/labels.js';
import { findMemories, isWithheld } from '../../infra/store/queries/memories.js';
import { addMergeInputs } from '../../infra/store/queries/merge-inputs.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { revertDerivedMerges, storeMergedContent } from '../../memory/merge-state.js';
import { type ImportState, toFlag } from './import-state.js';

/** Records the merge state of the added memory `record`. It replaces that of an earlier record with the same id. */
export function trackMerge({ merges }: ImportState, record: ExportedMemory): void {
  const { id, text, changeText, baseIds, mergeInputIds, unreconciled } = record;
  if (baseIds.length + mergeInputIds.length === 0) merges.delete(id);
  else merges.set(id, { id, text, cues: serializeCues(record), changeText, baseIds, mergeInputIds, unreconciled });
}

/**
 * Records which of `storedMemories` differ from their record, since a merged text may contain what was removed from one of those. One that
 * an interrupted import has left unmerged is tracked as a merge instead.
 */
export function trackExistingMemories(importState: ImportState, storedMemories: MemoryRow[], records: ExportedMemory[]): void {
  const recordsById = new Map(records.map((record) => [record.id, record]));
  for (const { id, text, cues, revision, unreconciled } of storedMemories) {
    const record = recordsById.get(id);
    if (record?.changeText === text && unreconciled && revision === 1) trackMerge(importState, record);
    else if (record?.text !== text || serializeCues(record) !== cues) importState.changedMemoryIds.add(id);
  }
}

/** Defers the summaries that have a merged input, which gets its text only in `restoreMerges`. Returns the others. */
export function deferMergedSummaries({ merges, deferredSummaries }: ImportState, records: ExportedSummary[]): ExportedSummary[] {
  const { deferred = [], ready = [] } = Object.groupBy(records, ({ inputIds }) =>
    inputIds.some((id) => merges.has(id)) ? 'deferred' : 'ready',
  );
  deferredSummaries.push(...deferred);
  return ready;
}

/** Restores the merges whose inputs are all stored as they were exported, in the same scope. The others stay queued for reconciliation. */
export async function restoreMerges(db: WorkspaceDb, importState: ImportState): Promise<void> {
  const unmergedSeqs: number[] = [];
  for (const { id, text, cues, changeText, baseIds, mergeInputIds, unreconciled } of importState.merges.values()) {
    const [memory] = await findMemories(db, [id]);
    if (!memory) continue;
    const inputIds = new Set([...baseIds, ...mergeInputIds]);
    const inputs = (await findMemories(db, [...inputIds])).filter(
      (input) => !importState.changedMemoryIds.has(input.id) && !isWithheld(input) && input.scope === memory.scope,
    );
    if (inputs.length < inputIds.size || memory.text !== (changeText || text)) {
      unmergedSeqs.push(memory.seq);
      continue;
    }
    if (changeText && !isBlank(text)) await storeMergedContent(db, memory, { text, cues, unreconciled: toFlag(unreconciled) });
    await addMergeInputs(
      db,
      inputs.map((input) => ({ memorySeq: memory.seq, inputSeq: input.seq, isBase: toFlag(baseIds.includes(input.id)) })),
    );
    await refreshMemoryLabels(db, [memory.seq]);
  }
  await revertDerivedMerges(db, unmergedSeqs);
}
