// Counts across all workspaces, for metrics. Each condition matches a partial index, so only pending rows are read.
import { sql } from 'kysely';
import type { Db } from '../dialects/sql-helpers.js';
import { IS_UNCONSOLIDATED } from './consolidation-queue.js';
import { type IndexStage, IS_PENDING } from './index-state.js';

/**
 * Returns the number of items pending `stage` and the earliest arrival time among them. The consolidation backlog excludes deferred
 * messages (dated before `lookbackStart`) and disabled workspaces.
 */
export async function getBacklog(
  kysely: Db,
  stage: IndexStage | 'consolidation',
  lookbackStart: number,
): Promise<{ items: number; oldest: number | null }> {
  const pendingItemsQuery =
    stage === 'consolidation'
      ? sql`select "arrivedAt" from events e where ${IS_UNCONSOLIDATED} and (e.requested = 1 or e.time >= ${lookbackStart})
          and e."workspaceId" not in (select id from workspaces where enabled = 0)`
      : sql`select "arrivedAt" from events where ${IS_PENDING[stage]} union all select "arrivedAt" from memories where ${IS_PENDING[stage]}`;
  return kysely
    .selectFrom(sql`(${pendingItemsQuery})`.as('waiting'))
    .select([sql<number>`count(*)`.as('items'), sql<number | null>`min("arrivedAt")`.as('oldest')])
    .executeTakeFirstOrThrow();
}

export const countGlobalTotals = (kysely: Db) =>
  kysely
    .selectNoFrom([
      sql<number>`(select count(*) from workspaces)`.as('workspaces'),
      sql<number>`(select count(*) from events where "parkedAt" is not null)`.as('parked'),
    ])
    .executeTakeFirstOrThrow();
