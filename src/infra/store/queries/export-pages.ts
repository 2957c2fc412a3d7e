import { sql } from 'kysely';
import { hideFromPlanner, matchErasureIndex } from '../dialects/planner-hints.js';
import { getSeqs, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import { matchLiveRows } from '../staged-rows.js';
import { selectEventsWithChannel } from './events.js';
import { getMemories, selectMemoriesWithStrength } from './memories.js';
import { listMergeInputs } from './merge-inputs.js';
import { selectPromptEvents } from './prompts.js';
import type { Tombstone } from './tombstones.js';

export const PAGE_SIZE = 250;
/** For the queries that read only a few integer columns. */
const REVISION_PAGE_SIZE = 2000;

export const listTombstonesAfter = (db: WorkspaceDb, lastTombstone: Tombstone | undefined): Promise<Tombstone[]> =>
  db.kysely
    .selectFrom('tombstones')
    .select(['kind', 'key', 'channel', 'time'])
    .where('workspaceId', '=', db.workspaceId)
    .where((eb) =>
      lastTombstone
        ? eb(eb.refTuple('kind', 'key', 'channel'), '>', eb.tuple(lastTombstone.kind, lastTombstone.key, lastTombstone.channel))
        : eb.and([]),
    )
    .orderBy('kind')
    .orderBy('key')
    .orderBy('channel')
    .limit(PAGE_SIZE)
    .execute();

export const listChannelsAfter = (db: WorkspaceDb, afterSeq = 0) =>
  db.kysely
    .selectFrom('channels')
    .selectAll()
    .where('workspaceId', '=', db.workspaceId)
    .where('seq', '>', afterSeq)
    .orderBy('seq')
    .limit(PAGE_SIZE)
    .execute();

/** If `onlySeqs` is given, returns only those events. */
export const listEventsAfter = (db: WorkspaceDb, afterSeq = 0, onlySeqs?: number[]) =>
  selectEventsWithChannel(db)
    .$if(onlySeqs !== undefined, (query) => query.where(matchAnyOf(db, 'e.seq', onlySeqs ?? [])))
    .leftJoin('strengths as s', (join) => join.onRef('s.workspaceId', '=', 'e.workspaceId').onRef('s.seq', '=', 'e.seq'))
    .select(['s.touchedAt', 's.uses'])
    .where('e.seq', '>', afterSeq)
    .orderBy('e.seq')
    .limit(PAGE_SIZE)
    .execute();

/** Returns a page of live (not staged) memories, each with all of its source links. If `onlySeqs` is given, returns only those. */
export async function listMemoriesAfter(db: WorkspaceDb, afterSeq = 0, onlySeqs?: number[]) {
  const memories = await selectMemoriesWithStrength(db)
    .$if(onlySeqs !== undefined, (query) => query.where(matchAnyOf(db, 'm.seq', onlySeqs ?? [])))
    .leftJoin('channels as c', (join) => join.onRef('c.workspaceId', '=', 'm.workspaceId').onRef('c.seq', '=', 'm.scope'))
    .select(['c.channel as privateChannel', 'c.ownerId'])
    .where('m.archivedBy', '!=', 'erasure')
    .where(matchLiveRows(sql`m.scope`))
    .where('m.seq', '>', afterSeq)
    .orderBy('m.seq')
    .limit(PAGE_SIZE)
    .execute();
  const links = await db.kysely
    .selectFrom('memorySources as l')
    .innerJoin('events as e', (join) => join.onRef('e.workspaceId', '=', 'l.workspaceId').onRef('e.seq', '=', 'l.eventSeq'))
    .innerJoin('channels as c', (join) => join.onRef('c.workspaceId', '=', 'e.workspaceId').onRef('c.seq', '=', 'e.channelSeq'))
    .select(['l.memorySeq', 'l.cited', 'l.statedAt', 'e.sourceId', 'e.editTime', 'c.channel'])
    .where('l.workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'l.memorySeq', getSeqs(memories)))
    .orderBy('l.memorySeq')
    .orderBy('l.eventSeq')
    .execute();
  const linksByMemory = Map.groupBy(links, ({ memorySeq }) => memorySeq);
  const promptEvents = await selectPromptEvents(db)
    .innerJoin('events as e', (join) => join.onRef('e.workspaceId', '=', 'p.workspaceId').onRef('e.seq', '=', 'p.eventSeq'))
    .innerJoin('channels as c', (join) => join.onRef('c.workspaceId', '=', 'e.workspaceId').onRef('c.seq', '=', 'e.channelSeq'))
    .select(['p.promptSeq', 'p.isContext', 'e.sourceId', 'e.editTime', 'c.channel'])
    .where(matchAnyOf(db, 'p.promptSeq', [...new Set(memories.map(({ promptSeq }) => promptSeq))]))
    .orderBy('p.promptSeq')
    .orderBy('p.eventSeq')
    .execute();
  const eventsByPrompt = Map.groupBy(promptEvents, ({ promptSeq }) => promptSeq);
  const inputs = await listMergeInputs(db, 'memorySeq', getSeqs(memories));
  const inputIdsBySeq = new Map(
    (await getMemories(db, [...new Set(inputs.map(({ inputSeq }) => inputSeq))])).map(({ seq, id }) => [seq, id]),
  );
  const inputsByMemory = Map.groupBy(
    inputs.sort((a, b) => a.inputSeq - b.inputSeq),
    ({ memorySeq }) => memorySeq,
  );
  const listInputIds = (seq: number, flag: number) =>
    (inputsByMemory.get(seq) ?? []).flatMap(({ inputSeq, isBase }) => (isBase === flag && inputIdsBySeq.get(inputSeq)) || []);
  return memories.map((memory) => ({
    ...memory,
    baseIds: listInputIds(memory.seq, 1),
    mergeInputIds: listInputIds(memory.seq, 0),
    links: linksByMemory.get(memory.seq) ?? [],
    promptEvents: eventsByPrompt.get(memory.promptSeq) ?? [],
  }));
}

const selectRevisionsAfter = (db: WorkspaceDb, table: 'events' | 'memories', afterSeq: number) =>
  db.kysely
    .selectFrom(table)
    .select(['seq', 'revision'])
    .where('workspaceId', '=', db.workspaceId)
    .where('seq', '>', afterSeq)
    .orderBy('seq')
    .limit(REVISION_PAGE_SIZE);

export const listEventRevisionsAfter = (db: WorkspaceDb, afterSeq = 0) =>
  selectRevisionsAfter(db, 'events', afterSeq).select('consolidatedRevision').execute();

export const listMemoryRevisionsAfter = (db: WorkspaceDb, afterSeq = 0) => selectRevisionsAfter(db, 'memories', afterSeq).execute();

export const listSupersessionsAfter = (db: WorkspaceDb, afterSeq = 0, onlySeqs?: number[]) =>
  db.kysely
    .selectFrom('memories as m')
    .innerJoin('memories as n', (join) => join.onRef('n.workspaceId', '=', 'm.workspaceId').onRef('n.seq', '=', 'm.successor'))
    .select(['m.seq', 'm.id', 'n.id as successorId'])
    .$if(onlySeqs !== undefined, (query) => query.where(matchAnyOf(db, 'm.seq', onlySeqs ?? [])))
    .where('m.workspaceId', '=', db.workspaceId)
    .where(matchLiveRows(sql`m.scope`))
    .where('m.seq', '>', afterSeq)
    .orderBy('m.seq')
    .limit(PAGE_SIZE)
    .execute();

/** Whether one of `channelSeqs` has a user message that is not by `authorId`. */
export async function hasOtherMember(db: WorkspaceDb, channelSeqs: number[], authorId: string): Promise<boolean> {
  const { rows } = await sql`select 1 from events e
    where e."workspaceId" = ${db.workspaceId} and ${matchAnyOf(db, 'e.channelSeq', channelSeqs)} and ${matchErasureIndex('e')}
      and ${hideFromPlanner(sql`e.role = 'user' and e."authorId" != ${authorId}`)} limit 1`.execute(db.kysely);
  return rows.length > 0;
}

/** Returns the `number` of the last rebuild that made its staged memories live (the swap), or null if there is none. */
export async function getLastSwapNumber(db: WorkspaceDb): Promise<number | null> {
  const { number } = await db.kysely
    .selectFrom('rebuilds')
    .select((eb) => eb.fn.max<number | null>('number').as('number'))
    .where('workspaceId', '=', db.workspaceId)
    .where('mode', '!=', 'reindex')
    .where('phase', 'in', ['indexing', 'done'])
    .executeTakeFirstOrThrow();
  return number;
}
