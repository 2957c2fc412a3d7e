import { sql, type Updateable } from 'kysely';
import type { Usage } from '../../../core/domain/usage.js';
import type { Db, WorkspaceDb } from '../dialects/sql-helpers.js';
import type { RebuildRow } from '../schema.js';
import { buildNameFilter } from './workspaces.js';

const MAX_REBUILDS_PER_WORKSPACE = 20;

const selectRebuilds = (kysely: Db) =>
  kysely
    .selectFrom('rebuilds as j')
    .innerJoin('workspaces as w', 'w.id', 'j.workspaceId')
    .selectAll('j')
    .select('w.name as workspace')
    .orderBy('j.number', 'desc');

export type Rebuild = RebuildRow & { workspace: string };

/** Returns the rebuild with `id`, or the workspace's latest rebuild if `id` is empty. */
export const findRebuild = ({ kysely, workspaceId }: WorkspaceDb, id = ''): Promise<Rebuild | undefined> =>
  selectRebuilds(kysely)
    .where('j.workspaceId', '=', workspaceId)
    .$if(id !== '', (query) => query.where('j.id', '=', id))
    .limit(1)
    .executeTakeFirst();

export const listRebuildsBefore = (
  store: Omit<WorkspaceDb, 'workspaceId'>,
  workspaceNames: string[] | undefined,
  beforeNumber: number,
  limit: number,
) =>
  selectRebuilds(store.kysely)
    .where(buildNameFilter(store, 'w.name', workspaceNames))
    .where('j.number', '<', beforeNumber)
    .limit(limit)
    .execute();

/** Returns the rebuilds that are in progress or ended after `endedAfter`. */
export const listCurrentRebuilds = (kysely: Db, endedAfter = Number.MAX_SAFE_INTEGER) =>
  selectRebuilds(kysely)
    .where((eb) => eb.or([eb('j.endedAt', 'is', null), eb('j.endedAt', '>', endedAfter)]))
    .execute();

export async function insertRebuild({ kysely, workspaceId }: WorkspaceDb, job: Omit<RebuildRow, 'workspaceId' | 'number'>): Promise<void> {
  const { lastRebuild: number } = await kysely
    .updateTable('store')
    .set((eb) => ({ lastRebuild: eb('lastRebuild', '+', 1) }))
    .returning('lastRebuild')
    .executeTakeFirstOrThrow();
  await kysely
    .insertInto('rebuilds')
    .values({ workspaceId, number, ...job })
    .execute();
  const retainedNumbersQuery = kysely
    .selectFrom('rebuilds')
    .select('number')
    .where('workspaceId', '=', workspaceId)
    .orderBy('number', 'desc')
    .limit(MAX_REBUILDS_PER_WORKSPACE);
  await kysely.deleteFrom('rebuilds').where('workspaceId', '=', workspaceId).where('number', 'not in', retainedNumbersQuery).execute();
}

type CounterColumn = 'done' | 'memories' | 'refused' | 'workedMs' | 'inputTokens' | 'outputTokens' | 'calls' | 'costUsd' | 'unpricedCalls';

const buildIncrements = (increments: Partial<Record<CounterColumn, number>>) =>
  Object.fromEntries(Object.entries(increments).map(([column, amount]) => [column, sql`${sql.ref(column)} + ${amount}`]));

/** Adds `usage` to the job's counters, even if the job has ended. */
export const addRebuildUsage = ({ kysely, workspaceId }: WorkspaceDb, { number }: RebuildRow, usage: Usage) =>
  kysely.updateTable('rebuilds').set(buildIncrements(usage)).where('workspaceId', '=', workspaceId).where('number', '=', number).execute();

/** Sets the columns in `changes` and adds `increments` to the counters. Returns false, with no update, if the job has ended. */
export async function updateRebuild(
  { kysely, workspaceId }: WorkspaceDb,
  { number }: RebuildRow,
  changes: Updateable<RebuildRow>,
  increments: Partial<Record<CounterColumn, number>> = {},
): Promise<boolean> {
  const { numUpdatedRows } = await kysely
    .updateTable('rebuilds')
    .set({ number, ...changes, ...buildIncrements(increments) })
    .where('workspaceId', '=', workspaceId)
    .where('number', '=', number)
    .where('endedAt', 'is', null)
    .executeTakeFirstOrThrow();
  return numUpdatedRows > 0n;
}
