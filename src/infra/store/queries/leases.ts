import { sql } from 'kysely';
import type { Db } from '../dialects/sql-helpers.js';

/** The exclusive right to run one job for one workspace. Used only with PostgreSQL, since SQLite has a single process. */
export interface Lease {
  workspaceId: number;
  job: string;
  token: string;
}

/** The current time in milliseconds on the database's clock, which all replicas share. */
export const DATABASE_NOW_MS = sql<number>`(extract(epoch from clock_timestamp()) * 1000)::bigint`;
const computeExpiry = (durationMs: number) => sql<number>`${DATABASE_NOW_MS} + ${Math.round(durationMs)}`;

/** Returns true if the lease was free, had expired, or was already held with the same `token`. */
export async function acquireLease(kysely: Db, lease: Lease, durationMs: number): Promise<boolean> {
  const acquiredRow = await kysely
    .insertInto('leases')
    .values({ ...lease, expiresAt: computeExpiry(durationMs) })
    .onConflict((conflict) =>
      conflict
        .columns(['workspaceId', 'job'])
        .doUpdateSet({ token: lease.token, expiresAt: computeExpiry(durationMs) })
        .where((eb) => eb.or([eb('leases.expiresAt', '<', DATABASE_NOW_MS), eb('leases.token', '=', lease.token)])),
    )
    .returning('token')
    .executeTakeFirst();
  return acquiredRow !== undefined;
}

export async function isLeased(kysely: Db, { workspaceId, job }: Lease): Promise<boolean> {
  const leaseQuery = kysely.selectFrom('leases').select('token').where('workspaceId', '=', workspaceId).where('job', '=', job);
  return (await leaseQuery.where('expiresAt', '>=', DATABASE_NOW_MS).executeTakeFirst()) !== undefined;
}

export const renewLeases = (kysely: Db, tokens: string[], durationMs: number) =>
  kysely
    .updateTable('leases')
    .set({ expiresAt: computeExpiry(durationMs) })
    .where('token', 'in', tokens)
    .execute();

const matchLease = ({ workspaceId, job, token }: Lease) => sql<boolean>`("workspaceId", job, token) = (${workspaceId}, ${job}, ${token})`;

export const releaseLease = (kysely: Db, lease: Lease) => kysely.deleteFrom('leases').where(matchLease(lease)).execute();

/** Returns whether `lease` is still held. If so, locks its row so that no replica can acquire it until the transaction ends. */
export async function lockLease(tx: Db, lease: Lease): Promise<boolean> {
  return (await tx.selectFrom('leases').select('token').where(matchLease(lease)).forShare().executeTakeFirst()) !== undefined;
}

/**
 * SQLite's substitute for the index lease. Records whether a process has the store open, and returns the previous value, which is
 * true at startup if the last process crashed.
 */
export async function exchangeRunningFlag(kysely: Db, isRunning: boolean): Promise<boolean> {
  const { running } = await kysely.selectFrom('store').select('running').executeTakeFirstOrThrow();
  await kysely
    .updateTable('store')
    .set({ running: isRunning ? 1 : 0 })
    .execute();
  return running === 1;
}
