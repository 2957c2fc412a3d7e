import assert from 'node:assert/strict';
import { sql, type Updateable } from 'kysely';
import { createWorkspaceDeletedError, ServiceError } from '../../../core/api/errors.js';
import { type Db, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { WorkspaceRow } from '../schema.js';

export const findWorkspace = (kysely: Db, name: string) =>
  kysely.selectFrom('workspaces').selectAll().where('name', '=', name).executeTakeFirst();

export async function requireWorkspace(kysely: Db, name: string): Promise<WorkspaceRow> {
  const workspace = await findWorkspace(kysely, name);
  if (!workspace)
    throw new ServiceError('NOT_FOUND', 'workspace does not exist: names are case-sensitive, and the first Ingest creates one');
  return workspace;
}

export const getWorkspace = ({ kysely, workspaceId }: WorkspaceDb) =>
  kysely.selectFrom('workspaces').selectAll().where('id', '=', workspaceId).executeTakeFirstOrThrow(createWorkspaceDeletedError);

/** Returns the condition `column in (names)`, or `true` if `names` is undefined. */
export const buildNameFilter = (store: Pick<WorkspaceDb, 'dialect'>, column: string, names: string[] | undefined) =>
  names ? matchAnyOf(store, column, names) : sql<boolean>`true`;

export const listWorkspaces = (store: Omit<WorkspaceDb, 'workspaceId'>, names: string[] | undefined, afterId: number, limit: number) =>
  store.kysely
    .selectFrom('workspaces')
    .selectAll()
    .where(buildNameFilter(store, 'name', names))
    .where('id', '>', afterId)
    .orderBy('id')
    .limit(limit)
    .execute();

export async function ensureWorkspace(kysely: Db, name: string, now: number): Promise<WorkspaceRow> {
  const existingWorkspace = await findWorkspace(kysely, name);
  if (existingWorkspace) return existingWorkspace;
  return kysely.transaction().execute(async (tx) => {
    // Incrementing the id counter locks its row, which serializes concurrent creators.
    const { lastWorkspaceId: id } = await tx
      .updateTable('store')
      .set((eb) => ({ lastWorkspaceId: eb('lastWorkspaceId', '+', 1) }))
      .returning('lastWorkspaceId')
      .executeTakeFirstOrThrow();
    const timestamps = { createdAt: now, consolidatedAt: now, auditedAt: now, prunedAt: now };
    const row = {
      id,
      name,
      ...timestamps,
      ...{ lastSeq: 0, eventRevision: 0, memoryRevision: 0 },
      droppedProposals: 0,
      indexIdentity: '',
      refilling: 0 as const,
      enabled: 1 as const,
      instructions: '',
    };
    return (await findWorkspace(tx, name)) ?? tx.insertInto('workspaces').values(row).returningAll().executeTakeFirstOrThrow();
  });
}

export const updateWorkspace = ({ kysely, workspaceId }: WorkspaceDb, changes: Updateable<WorkspaceRow>) =>
  kysely.updateTable('workspaces').set(changes).where('id', '=', workspaceId).execute();

/** Reserves `count` sequence numbers. Returns a function that yields the next one on each call. */
export async function reserveSeqs({ kysely, workspaceId }: WorkspaceDb, count: number): Promise<() => number> {
  if (count === 0) return () => assert.fail('no sequence number was reserved');
  const { lastSeq } = await kysely
    .updateTable('workspaces')
    .set((eb) => ({ lastSeq: eb('lastSeq', '+', count) }))
    .where('id', '=', workspaceId)
    .returning('lastSeq')
    .executeTakeFirstOrThrow();
  let seq = lastSeq - count;
  return () => ++seq;
}

export const reserveSeq = async (db: WorkspaceDb) => (await reserveSeqs(db, 1))();

export const incrementDroppedCount = ({ kysely, workspaceId }: WorkspaceDb, count: number) =>
  kysely
    .updateTable('workspaces')
    .set((eb) => ({ droppedProposals: eb('droppedProposals', '+', count) }))
    .where('id', '=', workspaceId)
    .execute();
