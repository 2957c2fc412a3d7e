import { type Db, insertMany, type WorkspaceDb } from '../dialects/sql-helpers.js';

export const saveIndexUses = (store: Omit<WorkspaceDb, 'workspaceId'>, workspaceIds: number[], usedAt: number) =>
  insertMany(
    store,
    'indexUses',
    // Sorted, so that all replicas lock rows in the same order and cannot deadlock.
    workspaceIds.toSorted((a, b) => a - b).map((workspaceId) => ({ workspaceId, usedAt })),
    'on conflict ("workspaceId") do update set "usedAt" = excluded."usedAt"',
  );

export async function listIndexesUsedSince(kysely: Db, time: number): Promise<Set<number>> {
  const rows = await kysely.selectFrom('indexUses').select('workspaceId').where('usedAt', '>=', time).execute();
  return new Set(rows.map(({ workspaceId }) => workspaceId));
}
