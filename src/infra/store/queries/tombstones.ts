import { sql } from 'kysely';
import type { Source } from '../../../core/domain/source-id.js';
import { joinByLookup } from '../dialects/planner-hints.js';
import { type Db, insertMany, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { Tables } from '../schema.js';

export type Tombstone = Omit<Tables['tombstones'], 'workspaceId'>;

/** If a tombstone with the same kind, key and channel is already stored, the later `time` is kept. */
export function insertTombstones(db: WorkspaceDb, tombstones: Tombstone[]): Promise<void> {
  const tombstonesByKey = new Map(
    tombstones.map((tombstone) => [JSON.stringify([tombstone.kind, tombstone.key, tombstone.channel]), tombstone]),
  );
  return insertMany(
    db,
    'tombstones',
    Array.from(tombstonesByKey.values(), (tombstone) => ({ workspaceId: db.workspaceId, ...tombstone })),
    `on conflict ("workspaceId", kind, key, channel) do update set
      time = case when tombstones.time < excluded.time then excluded.time else tombstones.time end,
      "correctedTime" = case when tombstones.time > excluded.time and tombstones."correctedTime" is not null then excluded.time end
      where coalesce(tombstones."correctedTime", tombstones.time) < excluded.time`,
  );
}

export const insertSourceTombstones = (db: WorkspaceDb, sources: Source[], time: number) =>
  insertTombstones(
    db,
    sources.map(({ channel, id }) => ({ kind: 'source', key: id, channel, time })),
  );

/** Returns tombstones of every kind, so that one query covers an entire request. */
export async function findTombstonesByKey(db: WorkspaceDb, keys: string[]): Promise<Tombstone[]> {
  const kinds = sql`(select 'source' as kind union all select 'author' union all select 'channel' union all select 'owner' union all select 'memory') kinds`;
  const condition = sql`t."workspaceId" = ${db.workspaceId} and t.kind = kinds.kind and t.key = k.value`;
  const { rows } = await sql<Tombstone>`
    select t.kind, t.key, t.channel, t.time, t."correctedTime"
    from ${kinds} cross join ${toValuesTable(db, [...new Set(keys)])} ${joinByLookup(db, 'tombstones', 't', condition)}`.execute(db.kysely);
  return rows;
}

/** Returns when a workspace named `name` was last deleted, or -1 if none was. */
export const getWorkspaceDeletionTime = async (kysely: Db, name: string) =>
  (await kysely.selectFrom('workspaceTombstones').select('time').where('name', '=', name).executeTakeFirst())?.time ?? -1;

/**
 * Gives `correctedTime` to the tombstones that reject events by time and are dated after `maxTime`. An author, channel or owner tombstone keeps
 * its `time`, in case the current clock is incorrect.
 */
export async function correctFutureTombstones(kysely: Db, maxTime: number, correctedTime: number): Promise<void> {
  await kysely
    .updateTable('tombstones')
    .set({ correctedTime })
    .where(sql<boolean>`kind in ('author', 'channel', 'owner')`)
    .where('time', '>', maxTime)
    .where('correctedTime', 'is', null)
    .execute();
  await kysely.updateTable('workspaceTombstones').set({ time: correctedTime }).where('time', '>', maxTime).execute();
}
