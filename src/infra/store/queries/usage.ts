import { sql } from 'kysely';
import { createEmptyLedgerCounts, type LedgerCounts } from '../../../core/domain/usage.js';
import { insertMany, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { Tables } from '../schema.js';
import { buildNameFilter } from './workspaces.js';

type StoreConnection = Omit<WorkspaceDb, 'workspaceId'>;
export type UsageRow = Tables['usage'];

const COUNT_COLUMNS = Object.keys(createEmptyLedgerCounts()) as (keyof LedgerCounts)[];
/** The `workspaceId` for the service's own model calls and for the usage of deleted workspaces, which keeps totals accurate. */
const NO_WORKSPACE_ID = 0;

const INCREMENT_ASSIGNMENTS = COUNT_COLUMNS.map((column) => `"${column}" = usage."${column}" + excluded."${column}"`);

const addRows = (store: StoreConnection, rows: UsageRow[]) =>
  insertMany(store, 'usage', rows, `on conflict ("workspaceId", day, model, purpose) do update set ${INCREMENT_ASSIGNMENTS}`);

/** All replicas must lock rows in the same order to avoid deadlocks. */
const sortByPrimaryKey = (rows: UsageRow[]) =>
  rows.toSorted((a, b) => a.workspaceId - b.workspaceId || Number(a.day + a.model + a.purpose > b.day + b.model + b.purpose) - 0.5);

/** Adds `rows` in one transaction, so that a retry counts nothing twice. Rows of a deleted workspace go to `NO_WORKSPACE_ID`. */
export async function addUsage(store: StoreConnection, rows: UsageRow[]): Promise<void> {
  if (rows.length === 0) return;
  await store.kysely.transaction().execute(async (kysely) => {
    const workspaceIds = rows.map(({ workspaceId }) => workspaceId);
    const existingIds = new Set(
      (
        await kysely
          .selectFrom('workspaces')
          .select('id')
          .where(matchAnyOf(store, 'id', workspaceIds))
          .execute()
      ).map(({ id }) => id),
    );
    const { attributed = [], orphans = [] } = Object.groupBy(sortByPrimaryKey(rows), ({ workspaceId }) =>
      existingIds.has(workspaceId) ? 'attributed' : 'orphans',
    );
    const tx = { kysely, dialect: store.dialect };
    await addRows(tx, attributed);
    for (const row of orphans) await addRows(tx, [{ ...row, workspaceId: NO_WORKSPACE_ID }]);
  });
}

export async function anonymizeUsage(db: WorkspaceDb): Promise<void> {
  const rows = await db.kysely.deleteFrom('usage').where('workspaceId', '=', db.workspaceId).returningAll().execute();
  await addRows(db, sortByPrimaryKey(rows.map((row) => ({ ...row, workspaceId: NO_WORKSPACE_ID }))));
}

export const listUsageOfDay = (db: WorkspaceDb, day: string) =>
  db.kysely.selectFrom('usage').selectAll().where('workspaceId', '=', db.workspaceId).where('day', '=', day).execute();

const DIMENSIONS = { day: sql`u.day`, workspace: sql`coalesce(w.name, '')`, model: sql`u.model`, purpose: sql`u.purpose` };
export type UsageDimension = keyof typeof DIMENSIONS;

export interface UsageQuery {
  /** Undefined selects all usage, including calls that belong to no workspace. */
  workspaces: string[] | undefined;
  startDay: string;
  endDay: string;
  groupBy: UsageDimension[];
}

export function sumUsage(store: StoreConnection, { workspaces, startDay, endDay, groupBy }: UsageQuery, offset = 0, limit = 1) {
  const groupExpressions = groupBy.map((dimension) => DIMENSIONS[dimension]);
  return store.kysely
    .selectFrom('usage as u')
    .leftJoin('workspaces as w', 'w.id', 'u.workspaceId')
    .select(groupBy.map((dimension) => DIMENSIONS[dimension].as(dimension)))
    .select(COUNT_COLUMNS.map((column) => sql`cast(coalesce(sum(${sql.ref(column)}), 0) as double precision)`.as(column)))
    .where('u.day', '>=', startDay)
    .where('u.day', '<=', endDay)
    .where(buildNameFilter(store, 'w.name', workspaces))
    .$if(groupExpressions.length > 0, (query) => query.groupBy(groupExpressions).orderBy(sql.join(groupExpressions)))
    .limit(limit)
    .offset(offset)
    .$castTo<Partial<Record<UsageDimension, string>> & LedgerCounts>()
    .execute();
}
