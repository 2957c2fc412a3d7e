// Queries on the intermediate state of a rebuild. Its memories and batches are staged rows in the live tables; see staged-rows.ts.

import { sql } from 'kysely';
import { buildExistsProbe, hideFromPlanner, matchCitedLinks } from '../dialects/planner-hints.js';
import { getSeqs, insertMany, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { Flag, RebuildRow, Tables } from '../schema.js';
import { matchLiveRows, matchStagedRows } from '../staged-rows.js';
import { selectEventsWithChannel } from './events.js';
import { selectMemoriesWithStrength } from './memories.js';

/** The events that a rebuild extracts: those dated at or after `since`, with a `seq` of at most `upToSeq`. */
export type RebuildWindow = Pick<RebuildRow, 'since' | 'upToSeq'>;
export type DeferredChange = Omit<Tables['stagedNotes'], 'workspaceId'>;

const selectStagedEvent = (alias: string, seqColumn: string) =>
  sql.raw(`select 1 from "stagedEvents" s where s."workspaceId" = ${alias}."workspaceId" and s."eventSeq" = ${alias}.${seqColumn}`);
const isExtracted = (alias: string, seqColumn: string) => buildExistsProbe(sql`${selectStagedEvent(alias, seqColumn)} and s.refused = 0`);
const IS_UNSTAGED = sql<boolean>`not ${buildExistsProbe(selectStagedEvent('e', 'seq'))}`;

const selectWindowEvents = (db: WorkspaceDb, { since, upToSeq }: RebuildWindow) =>
  selectEventsWithChannel(db)
    .where(hideFromPlanner(sql`e.hidden = '' and (e.recallable = 1 or e.role = 'task') and e.time >= ${since}`))
    .where('e.seq', '<=', upToSeq);

export const countWindowEvents = async (db: WorkspaceDb, rebuildWindow: RebuildWindow) =>
  (await selectWindowEvents(db, rebuildWindow).clearSelect().select(sql<number>`count(*)`.as('count')).executeTakeFirstOrThrow()).count;

export const listWindowEvents = (
  db: WorkspaceDb,
  rebuildWindow: RebuildWindow,
  afterSeq: number,
  limit: number,
  { unstagedOnly = true } = {},
) =>
  selectWindowEvents(db, rebuildWindow)
    .where('e.seq', '>', afterSeq)
    .$if(unstagedOnly, (query) => query.where(IS_UNSTAGED))
    .orderBy('e.seq')
    .limit(limit)
    .execute();

export const listUnstagedEventSeqs = async (db: WorkspaceDb, rebuildWindow: RebuildWindow): Promise<number[]> =>
  getSeqs(await selectWindowEvents(db, rebuildWindow).clearSelect().select('e.seq').where(IS_UNSTAGED).execute());

export const stageEvents = (db: WorkspaceDb, eventSeqs: number[], refused: Flag) =>
  insertMany(
    db,
    'stagedEvents',
    eventSeqs.map((eventSeq) => ({ workspaceId: db.workspaceId, eventSeq, refused })),
    'on conflict ("workspaceId", "eventSeq") do update set refused = excluded.refused',
  );

/** Removes the events from `stagedEvents`, so that the rebuild extracts them again. */
export const unstageEvents = (db: WorkspaceDb, eventSeqs: number[]) =>
  db.kysely
    .deleteFrom('stagedEvents')
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'eventSeq', eventSeqs))
    .execute();

/** Returns the events that the rebuild has extracted and that regular consolidation has not. */
export const listStagedUnconsolidatedEvents = (db: WorkspaceDb) =>
  db.kysely
    .selectFrom('events as e')
    .select(['e.seq', 'e.role'])
    .where('e.workspaceId', '=', db.workspaceId)
    .where(sql<boolean>`e."consolidatedRevision" < e.revision and ${isExtracted('e', 'seq')}`)
    .execute();

export const addDeferredChange = (db: WorkspaceDb, change: DeferredChange) =>
  db.kysely
    .insertInto('stagedNotes')
    .values({ workspaceId: db.workspaceId, ...change })
    .onConflict((conflict) => conflict.doNothing())
    .execute();

export const deleteDeferredChange = (db: WorkspaceDb, change: DeferredChange) =>
  db.kysely
    .deleteFrom('stagedNotes')
    .where((eb) => eb.and({ workspaceId: db.workspaceId, ...change }))
    .execute();

const selectDeferredChanges = (db: WorkspaceDb, relations: DeferredChange['relation'][]) =>
  db.kysely
    .selectFrom('stagedNotes')
    .select(['memorySeq', 'relation', 'detail'])
    .where('workspaceId', '=', db.workspaceId)
    .where('relation', 'in', relations);

export const listDeferredChanges = (db: WorkspaceDb, ...relations: DeferredChange['relation'][]): Promise<DeferredChange[]> =>
  selectDeferredChanges(db, relations).execute();

/** Returns whether the rebuild has extracted a duplicate of the live memory `memorySeq`. */
export const isReproduced = async (db: WorkspaceDb, memorySeq: number) =>
  undefined !==
  (await selectDeferredChanges(db, ['reproduced', 'restated']).where('memorySeq', '=', memorySeq).limit(1).executeTakeFirst());

export const listStagedMemories = (db: WorkspaceDb) => selectMemoriesWithStrength(db).where(matchStagedRows(sql`m.scope`)).execute();

const selectLiveMemories = (db: WorkspaceDb) =>
  selectMemoriesWithStrength(db).where(sql<boolean>`${matchLiveRows(sql`m.scope`)} and m.state != 'archived'`);
const CITATIONS_QUERY = sql`select 1 from "memorySources" l where l."workspaceId" = m."workspaceId" and l."memorySeq" = m.seq and ${matchCitedLinks('l')}`;
const isChangedDuringRebuild = ({ upToSeq, createdAt }: RebuildRow) =>
  sql<boolean>`(m.seq > ${upToSeq} or m."curatedAt" >= ${createdAt} or m."restoredAt" >= ${createdAt}
    or ${buildExistsProbe(sql`${CITATIONS_QUERY} and l."eventSeq" > ${upToSeq}`)})`;

/** Returns the live memories that were created, restated or manually edited since `job` started. */
export const listMemoriesChangedDuringRebuild = (db: WorkspaceDb, job: RebuildRow) =>
  selectLiveMemories(db).where(isChangedDuringRebuild(job)).where('m.origin', '!=', 'task').orderBy('m.seq').execute();

const selectUnchangedMemories = (db: WorkspaceDb, job: RebuildRow) =>
  selectLiveMemories(db).where(sql<boolean>`m.pinned = 0 and not ${isChangedDuringRebuild(job)}`);

/** Returns the memories that a reset archives: unpinned, and unchanged since `job` started. */
export const listUnpinnedMemories = (db: WorkspaceDb, job: RebuildRow) => selectUnchangedMemories(db, job).execute();

/**
 * Returns the unpinned, extracted memories that are unchanged since `job` started, and that the rebuild did not reproduce although it
 * re-extracted all of their cited sources.
 */
export const listUnreproducedMemories = (db: WorkspaceDb, job: RebuildRow) =>
  selectUnchangedMemories(db, job)
    .where(sql<boolean>`m.origin = 'extracted' and ${buildExistsProbe(CITATIONS_QUERY)}`)
    .where(
      sql<boolean>`not ${buildExistsProbe(sql`
      select 1 from "stagedNotes" n where n."workspaceId" = m."workspaceId" and n."memorySeq" = m.seq and n.relation in ('reproduced', 'restated')`)}`,
    )
    .where(
      // The rebuild has not read the hidden passages of a source.
      sql<boolean>`not ${buildExistsProbe(sql`${CITATIONS_QUERY} and
        (select e."hiddenPassages" from events e where e."workspaceId" = l."workspaceId" and e.seq = l."eventSeq") != ''`)}`,
    )
    .where(sql<boolean>`not ${buildExistsProbe(sql`${CITATIONS_QUERY} and not ${isExtracted('l', '"eventSeq"')}`)}`)
    .execute();

export const listLiveMemoriesWithoutPrompt = (db: WorkspaceDb) =>
  selectMemoriesWithStrength(db).where(matchLiveRows(sql`m.scope`)).where('m.promptSeq', '=', 0).execute();
