import type { WorkspaceDb } from '../dialects/sql-helpers.js';

export const saveJobError = ({ kysely, workspaceId }: WorkspaceDb, job: string, message: string, time: number) =>
  kysely
    .insertInto('jobErrors')
    .values({ workspaceId, job, message, time })
    .onConflict((conflict) => conflict.columns(['workspaceId', 'job']).doUpdateSet({ message, time }))
    .execute();

export const clearJobError = ({ kysely, workspaceId }: WorkspaceDb, job: string) =>
  kysely.deleteFrom('jobErrors').where('workspaceId', '=', workspaceId).where('job', '=', job).execute();

export const getLastJobError = ({ kysely, workspaceId }: WorkspaceDb) =>
  kysely
    .selectFrom('jobErrors')
    .select(['job', 'message', 'time'])
    .where('workspaceId', '=', workspaceId)
    .orderBy('time', 'desc')
    .executeTakeFirst();
