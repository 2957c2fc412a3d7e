// A prompt is the set of events that one extraction call read. Its memories can contain text from any of them, cited or not.

import { sql } from 'kysely';
import { buildExistsProbe } from '../dialects/planner-hints.js';
import { getSeqs, insertMany, matchAnyOf, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { Tables } from '../schema.js';
import { deleteRowsByColumn } from './deletion.js';
import { type StoredMemory, selectMemoriesWithStrength } from './memories.js';
import { reserveSeq } from './workspaces.js';

export type PromptEvent = Pick<Tables['promptEvents'], 'eventSeq' | 'isContext'>;

/** Returns the new `promptSeq`. */
export async function insertPrompt(db: WorkspaceDb, events: PromptEvent[]): Promise<number> {
  const promptSeq = await reserveSeq(db);
  const rows = events.map(({ eventSeq, isContext }) => ({ workspaceId: db.workspaceId, promptSeq, eventSeq, isContext }));
  await insertMany(db, 'promptEvents', rows, 'on conflict do nothing');
  return promptSeq;
}

/** Records the events of each batch as a prompt whose `promptSeq` is the batch's `seq`. */
export const insertPromptsFromBatches = (db: WorkspaceDb, batchSeqs: number[]) =>
  db.kysely
    .insertInto('promptEvents')
    .columns(['workspaceId', 'promptSeq', 'eventSeq', 'isContext'])
    .expression(
      db.kysely
        .selectFrom('batchEvents')
        .select(['workspaceId', 'batchSeq', 'eventSeq', 'isContext'])
        .where('workspaceId', '=', db.workspaceId)
        .where(matchAnyOf(db, 'batchSeq', batchSeqs)),
    )
    .execute();

export const selectPromptEvents = (db: WorkspaceDb) =>
  db.kysely.selectFrom('promptEvents as p').where('p.workspaceId', '=', db.workspaceId);

export async function getEventsByPrompt(db: WorkspaceDb, promptSeqs: number[]): Promise<Map<number, PromptEvent[]>> {
  const rows = await selectPromptEvents(db)
    .select(['promptSeq', 'eventSeq', 'isContext'])
    .where(matchAnyOf(db, 'promptSeq', [...new Set(promptSeqs)]))
    .execute();
  return Map.groupBy(rows, ({ promptSeq }) => promptSeq);
}

/** Returns the memories, live or staged, whose prompt contained one of `eventSeqs`. */
export async function listMemoriesByPromptEvent(db: WorkspaceDb, eventSeqs: number[]): Promise<StoredMemory[]> {
  // No `distinct`: to avoid a sort, SQLite would scan the workspace in primary key order.
  const promptRows = await selectPromptEvents(db)
    .select('promptSeq')
    .where(matchAnyOf(db, 'eventSeq', eventSeqs))
    .execute();
  if (promptRows.length === 0) return [];
  return selectMemoriesWithStrength(db)
    .where(matchAnyOf(db, 'm.promptSeq', [...new Set(promptRows.map(({ promptSeq }) => promptSeq))]))
    .execute();
}

/** Deletes those of `promptSeqs` that no memory refers to. */
export async function deleteUnusedPrompts(db: WorkspaceDb, promptSeqs: number[]): Promise<void> {
  if (promptSeqs.length === 0) return;
  const hasMemory = buildExistsProbe(sql`select 1 from memories m where m."workspaceId" = ${db.workspaceId} and m."promptSeq" = k.value`);
  const { rows } = await sql<{ seq: number }>`
    select k.value as seq from ${toValuesTable(db, [...new Set(promptSeqs)])} where not ${hasMemory}`.execute(db.kysely);
  if (rows.length > 0) await deleteRowsByColumn(db, 'promptEvents', 'promptSeq', getSeqs(rows));
}
