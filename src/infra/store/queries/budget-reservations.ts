// A reservation is a lease on part of a workspace's budget: `job` has a unique suffix, and `token` holds the amounts as JSON.
import { randomUUID } from 'node:crypto';
import type { WorkspaceDb } from '../dialects/sql-helpers.js';
import { acquireLease, DATABASE_NOW_MS, releaseLease } from './leases.js';

const JOB_PREFIX = 'budget ';

export interface ReservedUsage {
  chatTokens: number;
  costUsd: number;
}

/**
 * Reserves `usage` for at most `durationMs`, and returns the workspace's other reservations. The insert commits before the read, so at
 * least one of two concurrent callers sees the other.
 */
export async function addReservation({ kysely, workspaceId }: WorkspaceDb, usage: ReservedUsage, durationMs: number) {
  const lease = { workspaceId, job: JOB_PREFIX + randomUUID(), token: JSON.stringify(usage) };
  await acquireLease(kysely, lease, durationMs);
  const rows = await kysely
    .selectFrom('leases')
    .select((eb) => ['job', 'token', eb('expiresAt', '<', DATABASE_NOW_MS).as('hasExpired')])
    .where('workspaceId', '=', workspaceId)
    .where('job', 'like', `${JOB_PREFIX}%`)
    .where('job', '!=', lease.job)
    .execute();
  for (const { job, token, hasExpired } of rows) if (hasExpired) await releaseLease(kysely, { workspaceId, job, token });
  return {
    otherReservations: rows.filter(({ hasExpired }) => !hasExpired).map(({ token }): ReservedUsage => JSON.parse(token)),
    release: () => releaseLease(kysely, lease),
  };
}
