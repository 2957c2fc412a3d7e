// A member's names are read from their messages and not stored apart, so a name is forgotten or made private with those messages.

import { type RawBuilder, sql } from 'kysely';
import type { ReadScope, Scope } from '../../../core/domain/scope.js';
import { cacheValue } from '../cache/row-cache.js';
import {
  hideColumnFromIndexes,
  hideValueFromPlanner,
  joinByPrimaryKey,
  matchErasureIndex,
  matchInIndexOrder,
} from '../dialects/planner-hints.js';
import { toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';

export interface Member {
  name: string;
  authorId: string;
}

/** Bounds the search for a visible message of an author such as "user", who may have many in other owners' scopes. */
const MAX_EXAMINED_MESSAGES = 2000;

const selectFromVisibleMessage = (db: WorkspaceDb, column: string, readScope: ReadScope, conditionAndOrder: RawBuilder<unknown>) =>
  sql`(select ${sql.ref(column)} from (
      select e.seq, e.author, e."authorId", e."channelSeq" from events e
      where e."workspaceId" = ${db.workspaceId} and ${conditionAndOrder} limit ${hideValueFromPlanner(MAX_EXAMINED_MESSAGES)}) e
    ${joinByPrimaryKey(db, 'cross', 'channels', 'c', 'e."channelSeq"')} where c.scope in (${sql.join(readScope.scopes)}) limit 1)`;

/** Selects the author id of the first (`asc`) or last (`desc`) visible message under the name in `nameColumn`, or null. */
export const selectAuthorIdByName = (db: WorkspaceDb, nameColumn: string, readScope: ReadScope, direction: 'asc' | 'desc') =>
  selectFromVisibleMessage(
    db,
    'e.authorId',
    readScope,
    sql`e.recallable = 1 and ${matchInIndexOrder('e.author', sql.ref(nameColumn))} ${sql.raw(`${direction}, e.time ${direction}`)}`,
  );

/** Returns the members who wrote the first and the last visible message under each of `names`. They differ if a name was reused. */
export async function findMembersByName(db: WorkspaceDb, names: string[], readScope: ReadScope): Promise<Member[]> {
  if (names.length === 0) return [];
  const selectAuthorId = (direction: 'asc' | 'desc') => selectAuthorIdByName(db, 'k.value', readScope, direction);
  const { rows } = await cacheValue(db, 'latest', ['members by name', names, readScope.scopes], () =>
    sql<{ name: string; firstId: string | null; lastId: string | null }>`
    select k.value as name, ${selectAuthorId('asc')} as "firstId", ${selectAuthorId('desc')} as "lastId"
    from ${toValuesTable(db, names)}`.execute(db.kysely),
  );
  return rows.flatMap(({ name, firstId, lastId }) =>
    [...new Set([lastId, firstId])].flatMap((authorId) => (authorId ? { name, authorId } : [])),
  );
}

/** Returns those of `authorIds` that have a visible message, each with the name on the last one, or on the first if the last is too old. */
export async function findMembersById(db: WorkspaceDb, authorIds: string[], readScope: ReadScope): Promise<Member[]> {
  if (authorIds.length === 0) return [];
  const selectName = (direction: 'asc' | 'desc') =>
    selectFromVisibleMessage(
      db,
      'e.author',
      readScope,
      sql`${matchErasureIndex('e')} and ${hideColumnFromIndexes('e.recallable')} = 1 and
        ${matchInIndexOrder('e.authorId', sql.ref('k.value'))} ${sql.raw(`${direction}, e.seq ${direction}`)}`,
    );
  const { rows } = await cacheValue(db, 'latest', ['members by id', authorIds, readScope.scopes], () =>
    sql<{ name: string | null; authorId: string }>`
    select k.value as "authorId", coalesce(${selectName('desc')}, ${selectName('asc')}) as name
    from ${toValuesTable(db, authorIds)}`.execute(db.kysely),
  );
  return rows.flatMap(({ name, authorId }) => (name ? { name, authorId } : []));
}

/** Returns the seq of the last visible message before `beforeSeq` of each of `authorIds` that has one. */
export async function listLastMessageSeqs(
  db: WorkspaceDb,
  authorIds: string[],
  readScope: ReadScope,
  beforeSeq: number,
): Promise<number[]> {
  if (authorIds.length === 0) return [];
  const conditionAndOrder = sql`${matchErasureIndex('e')} and ${hideColumnFromIndexes('e.recallable')} = 1 and
    e.seq < ${beforeSeq} and ${matchInIndexOrder('e.authorId', sql.ref('k.value'))} desc, e.seq desc`;
  const { rows } = await sql<{ seq: number | null }>`
    select ${selectFromVisibleMessage(db, 'e.seq', readScope, conditionAndOrder)} as seq
    from ${toValuesTable(db, authorIds)}`.execute(db.kysely);
  return rows.flatMap(({ seq }) => seq ?? []);
}

/** Returns the members who wrote the workspace's last `eventCount` events in `scopes`, most recent first, once for each name. */
export async function listRecentMembers(db: WorkspaceDb, scopes: Scope[], eventCount: number) {
  const recentEvents = db.kysely
    .selectFrom('events')
    .select(['seq', 'channelSeq', 'role', 'recallable', 'author', 'authorId'])
    .where('workspaceId', '=', db.workspaceId)
    .orderBy('seq', 'desc')
    .limit(eventCount);
  const { rows } = await sql<Member & { messageCount: number }>`
    select e."authorId", e.author as name, cast(count(*) as integer) as "messageCount"
    from ${recentEvents} e ${joinByPrimaryKey(db, 'cross', 'channels', 'c', 'e."channelSeq"')}
    where e.role = 'user' and e.recallable = 1 and e."authorId" != '' and c.scope in (${sql.join(scopes)})
    group by e."authorId", e.author order by max(e.seq) desc`.execute(db.kysely);
  return rows;
}
