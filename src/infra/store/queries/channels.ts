import { type Expression, sql } from 'kysely';
import { type ReadScope, type Scope, SHARED_SCOPE, toOwnerChannel } from '../../../core/domain/scope.js';
import { cacheValue } from '../cache/row-cache.js';
import { MAX_EXAMINED_SEQS } from '../cache/workspace-cache.js';
import { hideValueFromPlanner } from '../dialects/planner-hints.js';
import { type Db, insertMany, matchAnyOf, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { ChannelRow, Flag, WorkspaceRow } from '../schema.js';
import { selectAuthorIdByName } from './members.js';
import { filterStoredKeys } from './stored-keys.js';

const selectChannels = (db: WorkspaceDb) => db.kysely.selectFrom('channels').selectAll().where('workspaceId', '=', db.workspaceId);

export const findChannels = (db: WorkspaceDb, channelIds: string[]) =>
  selectChannels(db)
    .where(matchAnyOf(db, 'channel', channelIds))
    .execute();

export const getChannels = (db: WorkspaceDb, seqs: number[]) =>
  selectChannels(db)
    .where(matchAnyOf(db, 'seq', seqs))
    .execute();

export const listOwnerChannels = (db: WorkspaceDb, ownerId: string) =>
  selectChannels(db).where(sql<boolean>`"ownerId" != ''`).where('ownerId', '=', ownerId).execute();

/** Returns undefined if the workspace has no data of `ownerId`. */
export const findOwnerScope = async (db: WorkspaceDb, ownerId: string): Promise<Scope | undefined> =>
  (await findChannels(db, [toOwnerChannel(ownerId)])).find((channel) => channel.ownerId === ownerId)?.scope;

type OpeningRow = WorkspaceRow &
  Record<'channelScope' | 'ownerScope' | 'earliestTime', number | null> &
  Record<'channelOwner' | 'owner', string | null>;

/**
 * The opening query of a Recall, and its only one if the cache is warm. Returns the workspace, the scope and owner of `channel`, the scope
 * of `ownerId`, and the earliest time of the events after `afterSeq`.
 */
export async function findWorkspaceWithScopes(kysely: Db, name: string, channel: string | undefined, ownerId: string, afterSeq: number) {
  const ownerChannel = ownerId ? toOwnerChannel(ownerId) : null;
  const { rows } = await sql<OpeningRow>`
    select w.*, c.scope as "channelScope", c."ownerId" as "channelOwner", o.scope as "ownerScope", o."ownerId" as owner,
      case when w."lastSeq" > ${afterSeq} then (select min(time + 0) from events
        where "workspaceId" = w.id and seq > ${hideValueFromPlanner(afterSeq)} and seq <= ${hideValueFromPlanner(afterSeq + MAX_EXAMINED_SEQS)}) end as "earliestTime"
    from workspaces w
      left join channels c on c."workspaceId" = w.id and c.channel = ${channel ?? null}
      left join channels o on o."workspaceId" = w.id and o.channel = ${ownerChannel}
    where w.name = ${name}`.execute(kysely);
  const [row] = rows;
  return {
    workspace: row as WorkspaceRow | undefined,
    channel: { scope: row?.channelScope ?? SHARED_SCOPE, ownerId: row?.channelOwner ?? '' },
    ownerScope: (row?.owner && row.ownerScope) || SHARED_SCOPE,
    newEvents: { afterSeq, earliestTime: row?.earliestTime ?? null },
  };
}

export const saveChannels = (db: WorkspaceDb, rows: ChannelRow[]) =>
  insertMany(
    db,
    'channels',
    rows,
    'on conflict ("workspaceId", seq) do update set name = excluded.name, scope = excluded.scope, "ownerId" = excluded."ownerId"',
  );

/** `term` is the first search term of `name`, and is the key by which a query finds that author in the `speakers` table. */
export const addSpeakers = (db: WorkspaceDb, speakers: { term: string; name: string }[]) =>
  insertMany(
    db,
    'speakers',
    speakers.map((speaker) => ({ workspaceId: db.workspaceId, ...speaker })),
    'on conflict do nothing',
  );

/** Speakers are visible only with a message in `readScope`, because participation in a private channel is also private. */
const buildVisibilityProbe = (db: WorkspaceDb, nameColumn: string, readScope: ReadScope) =>
  sql`coalesce(${selectAuthorIdByName(db, nameColumn, readScope, 'desc')}, ${selectAuthorIdByName(db, nameColumn, readScope, 'asc')}) is not null`;

/** Returns up to `limit` speakers whose first term is one of `terms`. Includes invisible ones, so that `limit` bounds the query's work. */
export async function findSpeakersByTerm(db: WorkspaceDb, allTerms: string[], readScope: ReadScope, limit: number) {
  const terms = await filterStoredKeys(db, 'speakers', 'term', allTerms);
  if (terms.length === 0) return [];
  const query = () => sql<{ name: string; isVisible: Flag }>`
    select s.name, case when ${buildVisibilityProbe(db, 's.name', readScope)} then 1 else 0 end as "isVisible"
    from speakers s where s."workspaceId" = ${db.workspaceId} and ${matchAnyOf(db, 's.term', terms)} limit ${limit}`;
  return cacheValue(db, 'latest', ['speakers', terms, readScope.scopes, limit], async () => (await query().execute(db.kysely)).rows);
}

async function filterValues(db: WorkspaceDb, values: string[], condition: Expression<unknown>): Promise<string[]> {
  if (values.length === 0) return [];
  const { rows } = await sql<{ value: string }>`select k.value from ${toValuesTable(db, values)} where ${condition}`.execute(db.kysely);
  return rows.map(({ value }) => value);
}

/** Returns those of `names` that are speakers visible in `readScope`. */
export const findSpeakersByName = (db: WorkspaceDb, names: string[], readScope: ReadScope) =>
  filterValues(db, names, buildVisibilityProbe(db, 'k.value', readScope));

/** Returns those of `terms` that are the first term of more than `maxNameCount` speakers. */
export const findCommonNameTerms = (db: WorkspaceDb, terms: string[], maxNameCount: number) =>
  filterValues(
    db,
    terms,
    sql`(select 1 from speakers s where s."workspaceId" = ${db.workspaceId} and s.term = k.value limit 1 offset ${maxNameCount}) = 1`,
  );
