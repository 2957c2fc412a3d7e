import { type SelectQueryBuilder, sql, type Updateable } from 'kysely';
import type { Source } from '../../../core/domain/source-id.js';
import { joinByPrimaryKey, joinEventsBySourceId, matchEventsInOrderIndex } from '../dialects/planner-hints.js';
import { insertMany, lookUpRows, matchAnyOf, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { ChannelRow, EventRow, Tables } from '../schema.js';

type EventsWithChannel = SelectQueryBuilder<Tables & { e: EventRow; c: ChannelRow }, 'e' | 'c', Record<never, never>>;

/**
 * Joins events (`e`) with their channel (`c`). Every event has one; the left join stops PostgreSQL from estimating that rows are dropped,
 * and the lateral subquery from reading all of the workspace's channels for each event. `seqs` restricts the events.
 */
export function joinEventsWithChannel(db: WorkspaceDb, seqs?: number[]): EventsWithChannel {
  const source = seqs ? lookUpRows(db, 'events', 'seq', seqs) : sql.table('events').$castTo<Tables['events']>();
  const events = db.kysely.selectFrom(source.as('e')).where('e.workspaceId', '=', db.workspaceId);
  const channel = sql`(select * from channels c where c.seq = e."channelSeq" and c."workspaceId" = ${db.workspaceId} offset 0)`;
  return (db.dialect === 'sqlite'
    ? events.leftJoin('channels as c', (join) => join.onRef('c.workspaceId', '=', 'e.workspaceId').onRef('c.seq', '=', 'e.channelSeq'))
    : events.leftJoinLateral(channel.as('c'), (join) => join.onTrue())) as unknown as EventsWithChannel;
}

export const selectEventsWithChannel = (db: WorkspaceDb, seqs?: number[]) =>
  joinEventsWithChannel(db, seqs).selectAll('e').select(['c.channel', 'c.name as channelName', 'c.scope', 'c.ownerId']);

export type StoredEvent = Awaited<ReturnType<typeof getEvents>>[number];

export const getEvents = (db: WorkspaceDb, seqs: number[]) =>
  selectEventsWithChannel(db, seqs).orderBy('e.time').orderBy('e.seq').execute();

/** Returns the events that match any id and any channel in `sources`. This is a superset of the exact (channel, id) pairs. */
export async function findEvents(db: WorkspaceDb, sources: Source[]): Promise<StoredEvent[]> {
  const listDistinct = (field: keyof Source) => [...new Set(sources.map((source) => source[field]))];
  const { rows } = await sql<StoredEvent>`
    select e.*, c.channel, c.name as "channelName", c.scope, c."ownerId"
    from ${toValuesTable(db, listDistinct('id'))} ${joinEventsBySourceId(db, 'k.value')} ${joinByPrimaryKey(db, 'cross', 'channels', 'c', 'e."channelSeq"')}
    where ${matchAnyOf(db, 'c.channel', listDistinct('channel'))}`.execute(db.kysely);
  return rows;
}

export const insertEvents = (db: WorkspaceDb, rows: EventRow[]) => insertMany(db, 'events', rows);

export const updateEvents = (db: WorkspaceDb, seqs: number[], changes: Updateable<EventRow>, { unlessHidden = false } = {}) =>
  db.kysely
    .updateTable('events')
    .set(changes)
    .$if(unlessHidden, (query) => query.where('hidden', '=', ''))
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'seq', seqs))
    .execute();

/**
 * Returns the messages that precede `event` in its thread, oldest first. Excludes quarantined messages, which would make every model call
 * that includes them as context fail.
 */
export async function listMessagesBefore(db: WorkspaceDb, event: StoredEvent, limit: number): Promise<StoredEvent[]> {
  const rows = await selectEventsWithChannel(db)
    .where('e.channelSeq', '=', event.channelSeq)
    .where('e.thread', '=', event.thread)
    .where(sql.raw<boolean>(matchEventsInOrderIndex('e')))
    .where('e.parkedAt', 'is', null)
    .where((eb) => eb(eb.refTuple('e.time', 'e.seq'), '<', eb.tuple(event.time, event.seq)))
    .orderBy('e.time', 'desc')
    .orderBy('e.seq', 'desc')
    .limit(limit)
    .execute();
  return rows.reverse();
}
