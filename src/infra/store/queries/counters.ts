// Reads the `counters` table, which triggers maintain. The time of these queries does not grow with the workspace's history.
import { sql } from 'kysely';
import { DAY } from '../../../core/util/time.js';
import type { WorkspaceDb } from '../dialects/sql-helpers.js';
import type { Tables } from '../schema.js';
import { IS_UNCONSOLIDATED } from './consolidation-queue.js';

/** Counts the stored items, and the events in each state of consolidation. Those dated before `lookbackStart` are deferred. */
export async function countWorkspaceItems({ kysely, workspaceId }: WorkspaceDb, lookbackStart: number) {
  const start = Math.max(0, Math.ceil(lookbackStart));
  const startDay = Math.floor(start / DAY);
  const sumCounters = (name: Tables['counters']['name'], condition = sql`true`) =>
    sql<number>`(select coalesce(sum(count), 0) from counters where "workspaceId" = ${workspaceId} and name = ${name} and ${condition})`;
  const countEvents = (condition: ReturnType<typeof sql>) =>
    sql<number>`(select count(*) from events e where e."workspaceId" = ${workspaceId} and ${condition})`;
  const { waiting, requested, deferredDays, deferredOnStartDay, ...counts } = await kysely
    .selectNoFrom([
      sumCounters('messages').as('messages'),
      sumCounters('memories').as('memories'),
      sumCounters('waiting').as('waiting'),
      sumCounters('waiting', sql`day < ${startDay}`).as('deferredDays'),
      countEvents(sql`${IS_UNCONSOLIDATED} and e.requested = 0 and e.time >= ${startDay * DAY} and e.time < ${start}`).as(
        'deferredOnStartDay',
      ),
      countEvents(sql`${IS_UNCONSOLIDATED} and e.requested = 1`).as('requested'),
      countEvents(sql`e."parkedAt" is not null`).as('parked'),
    ])
    .executeTakeFirstOrThrow();
  const deferred = deferredDays + deferredOnStartDay;
  return { ...counts, deferred, unconsolidated: requested + waiting - deferred };
}
