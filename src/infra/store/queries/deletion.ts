import { CompiledQuery, type Kysely, sql } from 'kysely';
import { buildExistsProbe, hideColumnFromIndexes, matchErasureIndex, matchInIndexOrder } from '../dialects/planner-hints.js';
import { type Db, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import { SCRUB_COMMANDS } from '../dialects/sqlite-connection.js';
import { type ScrubState, scrubUntilDone } from '../dialects/sqlite-scrubber.js';
import type { WorkspaceTable } from '../schema.js';
import type { Store } from '../store.js';
import { selectEventsWithChannel } from './events.js';
import { anonymizeUsage } from './usage.js';

/** Up to `limit` rows with a `seq` in (`afterSeq`, `upToSeq`]. With both bounds as index conditions, SQLite would scan the primary key. */
export interface SeqPage {
  afterSeq: number;
  upToSeq: number;
  limit: number;
}

/** Returns a page of the events of one author or one channel. */
export const listEventsByColumn = (db: WorkspaceDb, column: 'e.authorId' | 'e.channelSeq', value: string | number, page: SeqPage) =>
  selectEventsWithChannel(db)
    .where(column, '=', value)
    .where(matchErasureIndex('e'))
    .where('e.seq', '>', page.afterSeq)
    .where(hideColumnFromIndexes('e.seq'), '<=', page.upToSeq)
    .orderBy('e.seq')
    .limit(page.limit)
    .execute();

/**
 * Returns a page of the memories of one subject or one scope. `isUnlinked` marks those that cannot be found through a source event:
 * manually written, or without sources.
 */
export const listMemoriesByColumn = (db: WorkspaceDb, column: 'm.subjectId' | 'm.scope', value: string | number, page: SeqPage) => {
  const hasSource = buildExistsProbe(
    sql`select 1 from "memorySources" l where l."workspaceId" = m."workspaceId" and l."memorySeq" = m.seq`,
  );
  return db.kysely
    .selectFrom('memories as m')
    .selectAll()
    .select(sql<boolean | number>`m.origin = 'written' or not ${hasSource}`.as('isUnlinked'))
    .where('workspaceId', '=', db.workspaceId)
    .where(column, '=', value)
    .where(matchErasureIndex('m'))
    .where('m.seq', '>', page.afterSeq)
    .where(hideColumnFromIndexes('m.seq'), '<=', page.upToSeq)
    .orderBy('m.seq')
    .limit(page.limit)
    .execute();
};

export function deleteSpeakersWithoutEvents(db: WorkspaceDb, authorNames: string[]) {
  // One probe for each value of `recallable`, because each has its own partial index.
  const hasEvent = (recallable: 0 | 1) =>
    buildExistsProbe(sql`select 1 from events e
      where e."workspaceId" = speakers."workspaceId" and e.recallable = ${sql.lit(recallable)}
        and ${matchInIndexOrder('e.author', sql.ref('speakers.name'))}`);
  return db.kysely
    .deleteFrom('speakers')
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'name', authorNames))
    .where(sql<boolean>`not ${hasEvent(1)} and not ${hasEvent(0)}`)
    .execute();
}

const buildWorkspaceDelete = ({ kysely, workspaceId }: WorkspaceDb, table: WorkspaceTable) =>
  (kysely as unknown as Kysely<Record<string, { workspaceId: number }>>).deleteFrom(table as string).where('workspaceId', '=', workspaceId);

export const deleteRowsOfWorkspace = (db: WorkspaceDb, table: WorkspaceTable) => buildWorkspaceDelete(db, table).execute();

/** Deletes up to `limit` of the workspace's rows. Returns the number of rows deleted. */
export async function deletePageOfWorkspace(db: WorkspaceDb, table: WorkspaceTable, limit: number): Promise<number> {
  const page = sql`from ${sql.table(table)} where "workspaceId" = ${db.workspaceId} limit ${limit}`;
  const condition = db.dialect === 'sqlite' ? sql`rowid in (select rowid ${page})` : sql`ctid = any(array(select ctid ${page}))`;
  return Number((await sql`delete from ${sql.table(table)} where ${condition}`.execute(db.kysely)).numAffectedRows);
}

export const deleteRowsByColumn = (db: WorkspaceDb, table: WorkspaceTable, column: string, values: number[]) =>
  buildWorkspaceDelete(db, table)
    .where(matchAnyOf(db, column, values))
    .execute();

/** Deletes the `workspaces` row, anonymizes the workspace's usage, and queues the deletion of its index. */
export async function deleteWorkspaceRow(db: WorkspaceDb): Promise<void> {
  const { kysely, workspaceId } = db;
  await anonymizeUsage(db);
  await kysely.deleteFrom('workspaces').where('id', '=', workspaceId).execute();
  await kysely.insertInto('droppedIndexes').values({ workspaceId }).execute();
}

export const insertWorkspaceTombstone = (kysely: Db, name: string, time: number) =>
  kysely
    .insertInto('workspaceTombstones')
    .values({ name, time })
    .onConflict((conflict) => conflict.column('name').doUpdateSet({ time }))
    .execute();

/** Returns the ids of the deleted workspaces whose search indexes have not been dropped yet. */
export const listDroppedIndexes = async (kysely: Db) =>
  (await kysely.selectFrom('droppedIndexes').selectAll().execute()).map(({ workspaceId }) => workspaceId);

export const clearDroppedIndex = (kysely: Db, workspaceId: number) =>
  kysely.deleteFrom('droppedIndexes').where('workspaceId', '=', workspaceId).execute();

/**
 * Erases deleted data from SQLite's files, at a cost that does not depend on their size. With `ifErased`, does nothing unless the text of
 * an event or a memory was erased since the last time. Returns false if another program's read transaction still needs the data.
 */
export async function scrubStore(
  { kysely, dialect }: Store,
  mode: keyof typeof SCRUB_COMMANDS = 'always',
  signal?: AbortSignal,
): Promise<boolean> {
  const command = CompiledQuery.raw(SCRUB_COMMANDS[mode]);
  const scrub = async () => (await kysely.executeQuery(command)).rows[0] as ScrubState;
  return dialect !== 'sqlite' || scrubUntilDone(scrub, signal);
}
