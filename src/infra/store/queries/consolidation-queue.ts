import { sql } from 'kysely';
import { compareOldestFirst } from '../../../core/util/time.js';
import { hideColumnFromIndexes, isFlagSet } from '../dialects/planner-hints.js';
import { type Db, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import { matchLiveRows } from '../staged-rows.js';
import { joinEventsWithChannel, type StoredEvent, selectEventsWithChannel, updateEvents } from './events.js';

/** Must match the condition of the partial index `eventsWaiting`. */
export const IS_UNCONSOLIDATED = sql<boolean>`e."consolidatedRevision" < e.revision and e."parkedAt" is null`;

/**
 * Returns the next events to consolidate, oldest first. Excludes events after `upToSeq`, and deferred events: those dated before
 * `lookbackStart` that are not `requested`.
 */
export async function listUnconsolidatedEvents(
  db: WorkspaceDb,
  lookbackStart: number,
  upToSeq: number,
  limit: number,
): Promise<StoredEvent[]> {
  const listOldest = (requested: 0 | 1, minTime: number) =>
    selectEventsWithChannel(db)
      .where(IS_UNCONSOLIDATED)
      .where('e.requested', '=', requested)
      .where('e.time', '>=', minTime)
      .where(hideColumnFromIndexes('e.seq'), '<=', upToSeq) // A primary key scan would read every consolidated row.
      .orderBy('e.time')
      .orderBy('e.seq')
      .limit(limit)
      .execute();
  const events = [...(await listOldest(1, 0)), ...(await listOldest(0, lookbackStart))];
  return events.sort(compareOldestFirst).slice(0, limit);
}

/** Makes the pending events from `lookbackStart` and up to `upToSeq` due, regardless of the thresholds and the job's lookback window. */
export const requestUnconsolidatedEvents = (db: WorkspaceDb, lookbackStart: number, upToSeq: number) =>
  sql`update events as e set requested = 1 where e."workspaceId" = ${db.workspaceId} and ${IS_UNCONSOLIDATED}
    and e.requested = 0 and e.time >= ${lookbackStart} and ${hideColumnFromIndexes('e.seq')} <= ${upToSeq}`.execute(db.kysely);

export interface ConsolidationTriggers {
  /** The start of the lookback window. */
  since: number;
  now: number;
  /** This and `timeThresholdMs` are defaults, for workspaces without an override. */
  messageThreshold: number;
  timeThresholdMs: number;
  /** `now` minus the idle period that ends a conversation. */
  quietSince: number;
}

/** Returns the ids of the workspaces that are due for consolidation. If `workspaceId` is given, checks only that workspace. */
export async function listWorkspacesDueForConsolidation(
  kysely: Db,
  triggers: ConsolidationTriggers,
  workspaceId?: number,
): Promise<number[]> {
  const unconsolidatedQuery = sql`select 1 from events e where e."workspaceId" = w.id and ${IS_UNCONSOLIDATED}`;
  const inLookbackQuery = sql`${unconsolidatedQuery} and e.requested = 0 and e.time >= ${triggers.since}`;
  const overdueBefore = sql`(cast(${triggers.now} as bigint) - coalesce(w."timeThresholdMs", ${triggers.timeThresholdMs}))`;
  const rows = await kysely
    .selectFrom('workspaces as w')
    .select('w.id')
    .where(isFlagSet('w.enabled'))
    .$if(workspaceId !== undefined, (query) => query.where('w.id', '=', workspaceId ?? 0))
    .where(sql<boolean>`(
      exists (select 1 from batches b where b."workspaceId" = w.id and ${matchLiveRows(sql`b.scope`)})
      or exists (${unconsolidatedQuery} and e.requested = 1)
      or (select count(*) from (${inLookbackQuery} limit ${triggers.messageThreshold}) as counted) >= coalesce(w."messageThreshold", ${triggers.messageThreshold})
      or (w."messageThreshold" > ${triggers.messageThreshold} and (select count(*) from (${inLookbackQuery}) as counted) >= w."messageThreshold")
      or exists (${inLookbackQuery} and (e.role = 'task' or e."arrivedAt" <= ${overdueBefore}))
      or (w."consolidatedAt" <= ${overdueBefore} and exists (${inLookbackQuery})
        and not exists (${inLookbackQuery} and e."arrivedAt" > ${triggers.quietSince})))`)
    .execute();
  return rows.map(({ id }) => id);
}

export const markConsolidated = (db: WorkspaceDb, seqs: number[]) =>
  db.kysely
    .updateTable('events')
    .set((eb) => ({ consolidatedRevision: eb.ref('revision'), requested: 0, parkedAt: null }))
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'seq', seqs))
    .execute();

export const listQuarantinedEvents = (db: WorkspaceDb, afterSeq: number, limit: number) =>
  joinEventsWithChannel(db)
    .select(['e.seq', 'e.sourceId', 'e.parkedAt', 'e.parkedReason', 'c.channel', 'c.scope'])
    .where('e.parkedAt', 'is not', null)
    .where('e.seq', '>', afterSeq)
    .orderBy('e.seq')
    .limit(limit)
    .execute();

export async function releaseQuarantinedEvents(db: WorkspaceDb, seqs: number[] | 'all'): Promise<number> {
  const update = db.kysely
    .updateTable('events')
    .set({ parkedAt: null, parkedReason: '', requested: 1 })
    .where('workspaceId', '=', db.workspaceId)
    .where('parkedAt', 'is not', null);
  const result = await (seqs === 'all' ? update : update.where(matchAnyOf(db, 'seq', seqs))).executeTakeFirst();
  return Number(result.numUpdatedRows);
}

/** Queues these events for consolidation again, even if they are older than the lookback window. Skips hidden events. */
export const requeueExtraction = (db: WorkspaceDb, eventSeqs: number[]) =>
  updateEvents(db, eventSeqs, { consolidatedRevision: 0, requested: 1 }, { unlessHidden: true });
