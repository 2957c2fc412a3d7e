// The queue of erasures that take more than one transaction. A row is the durable cursor of one, so it resumes after a crash.
import { type Db, insertMany, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { ErasureRow } from '../schema.js';

export type ErasureKey = Pick<ErasureRow, 'kind' | 'key'>;

/** Restarts an erasure with the same kind and key, if one is queued. */
export const queueErasure = (db: WorkspaceDb, { kind, key }: ErasureKey, upToSeq: number) =>
  insertMany(
    db,
    'erasures',
    [{ workspaceId: db.workspaceId, kind, key, cursor: 0, upToSeq }],
    'on conflict ("workspaceId", kind, key) do update set cursor = 0, "upToSeq" = excluded."upToSeq"',
  );

const selectErasures = ({ kysely, workspaceId }: WorkspaceDb) =>
  kysely.selectFrom('erasures').selectAll().where('workspaceId', '=', workspaceId);

export const findNextErasure = (db: WorkspaceDb, kinds: ErasureRow['kind'][]) =>
  selectErasures(db).where('kind', 'in', kinds).limit(1).executeTakeFirst();

export const listWorkspacesWithErasures = async (kysely: Db) =>
  (await kysely.selectFrom('erasures').select('workspaceId').distinct().execute()).map(({ workspaceId }) => workspaceId);

/** Returns the ids of the deleted workspaces named `workspaceName` that still have rows. */
export const listUnfinishedDeletions = async (kysely: Db, workspaceName: string) =>
  (
    await kysely.selectFrom('erasures').select('workspaceId').where('kind', '=', 'workspace').where('key', '=', workspaceName).execute()
  ).map(({ workspaceId }) => workspaceId);

export const saveErasureCursor = ({ kysely, workspaceId }: WorkspaceDb, { kind, key }: ErasureKey, cursor: number) =>
  kysely
    .updateTable('erasures')
    .set({ cursor })
    .where((eb) => eb.and({ workspaceId, kind, key }))
    .execute();

export const deleteErasure = ({ kysely, workspaceId }: WorkspaceDb, { kind, key }: ErasureKey) =>
  kysely
    .deleteFrom('erasures')
    .where((eb) => eb.and({ workspaceId, kind, key }))
    .execute();
