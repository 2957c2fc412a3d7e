import type { Timestamp } from '@bufbuild/protobuf/wkt';
import { SHARED_SCOPE } from '../../core/domain/scope.js';
import { toSourceKey } from '../../core/domain/source-id.js';
import type { ExportedMemory } from '../../gen/memory/v1/transfer_pb.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getSeqs } from '../../infra/store/dialects/sql-helpers.js';
import type { StoredEvent } from '../../infra/store/queries/events.js';
import { updateMemories } from '../../infra/store/queries/memories.js';
import { addSourceLinks } from '../../infra/store/queries/memory-sources.js';
import { getEventsByPrompt, insertPrompt } from '../../infra/store/queries/prompts.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { deleteMemoriesCascading } from '../../memory/erasure/cascade-delete.js';
import { applyErasurePlan, planErasure } from '../../memory/erasure/withholding.js';
import { findEventsByKey, type ImportState, toEpochMs, toFlag } from './import-state.js';

/** Returns whether `event` is stored in the revision that an exported memory was extracted from. */
export function isSameRevision(
  importState: ImportState,
  event: StoredEvent | undefined,
  editTime: Timestamp | undefined,
): event is StoredEvent {
  if (!event || importState.changedEventSeqs.has(event.seq)) return false;
  // An event that was edited while the export was running has a different `editTime` here.
  return event.seq <= importState.startSeq || event.editTime === toEpochMs(editTime);
}

/** Stores the prompts that `records` define, and adds them to `importState.prompts`. */
export async function importPrompts(db: WorkspaceDb, importState: ImportState, records: ExportedMemory[]): Promise<void> {
  const events = await findEventsByKey(
    db,
    records.flatMap(({ promptEvents }) => promptEvents.flatMap(({ source }) => source ?? [])),
  );
  for (const { prompt, promptEvents } of records) {
    if (prompt === 0 || importState.prompts.has(prompt)) continue;
    const matchingEvents = promptEvents.flatMap(({ source, editTime, context }) => {
      const event = source && events.get(toSourceKey(source));
      return isSameRevision(importState, event, editTime) ? { event, eventSeq: event.seq, isContext: toFlag(context) } : [];
    });
    const unexpiredEvents = matchingEvents.filter(({ event }) => event.hidden !== 'expired');
    importState.prompts.set(prompt, {
      promptSeq: await insertPrompt(db, unexpiredEvents),
      eventCount: new Set(unexpiredEvents.map(({ eventSeq }) => eventSeq)).size,
      isComplete: matchingEvents.length === promptEvents.length,
      scopes: [...new Set(matchingEvents.map(({ event }) => event.scope))],
      expiredSeqs: matchingEvents.flatMap(({ event }) => (event.hidden === 'expired' ? event.seq : [])),
    });
  }
}

/**
 * Links the newly inserted `memories` to their prompts. Withholds those whose prompt contained an event that is forgotten, edited or private
 * in this workspace, and returns their count.
 */
export async function attachPrompts(
  db: WorkspaceDb,
  importState: ImportState,
  memories: { record: ExportedMemory; row: MemoryRow }[],
): Promise<number> {
  const rowsToWithhold: MemoryRow[] = [];
  const eventsByPrompt = await getEventsByPrompt(
    db,
    memories.flatMap(({ record }) => importState.prompts.get(record.prompt)?.promptSeq ?? []),
  );
  for (const [promptNumber, promptMemories] of Map.groupBy(memories, ({ record }) => record.prompt)) {
    const prompt = importState.prompts.get(promptNumber);
    if (!prompt) continue;
    const { promptSeq, eventCount, scopes, expiredSeqs } = prompt;
    const isComplete = prompt.isComplete && (eventsByPrompt.get(promptSeq)?.length ?? 0) === eventCount;
    const rows = promptMemories.map(({ row }) => ({ ...row, promptSeq }));
    await updateMemories(db, getSeqs(rows), { promptSeq });
    await addSourceLinks(
      db,
      rows.flatMap(({ workspaceId, seq, time }) =>
        expiredSeqs.map((eventSeq) => ({ workspaceId, memorySeq: seq, eventSeq, cited: 0, statedAt: time })),
      ),
    );
    const canKeepText = (row: MemoryRow) =>
      isComplete && (row.archivedBy === 'privacy' || scopes.every((scope) => scope === SHARED_SCOPE || scope === row.scope));
    rowsToWithhold.push(...rows.filter((row) => !canKeepText(row)));
  }
  const erasurePlan = await planErasure(db, rowsToWithhold, []);
  await applyErasurePlan(db, erasurePlan, []);
  await deleteMemoriesCascading(
    db,
    erasurePlan.unsupported.map(({ memory }) => memory),
  );
  return rowsToWithhold.length;
}
