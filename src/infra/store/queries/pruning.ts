import { sql } from 'kysely';
import { hideFromPlanner } from '../dialects/planner-hints.js';
import { type Db, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import { selectEventsWithChannel } from './events.js';
import { NEXT_UNRECALLABLE_REVISION } from './index-state.js';
import { IS_UNREFERENCED_EVENT } from './memory-sources.js';

/** Includes a workspace whose `prunedAt` is in the future, which would otherwise not be pruned until the clock reaches that time again. */
export async function listWorkspacesDueForPrune(kysely: Db, now: number, intervalMs: number): Promise<number[]> {
  const isDue = sql<boolean>`"prunedAt" <= ${now - intervalMs} or "prunedAt" >= ${now + intervalMs}`;
  return (await kysely.selectFrom('workspaces').select('id').where(isDue).execute()).map(({ id }) => id);
}

/** Returns a page of consolidated messages that have not decayed yet and arrived at or before `maxArrivalTime`. */
export const listDecayableMessages = (db: WorkspaceDb, maxArrivalTime: number, afterSeq: number, limit: number) =>
  selectEventsWithChannel(db)
    .leftJoin('strengths as s', (join) => join.onRef('s.workspaceId', '=', 'e.workspaceId').onRef('s.seq', '=', 'e.seq'))
    .select([sql<number>`coalesce(s."touchedAt", e."arrivedAt")`.as('touchedAt'), sql<number>`coalesce(s.uses, 0)`.as('uses')])
    .where(
      hideFromPlanner(
        sql`e.recallable = 1 and e.faded = 0 and e."consolidatedRevision" = e.revision and e."arrivedAt" <= ${maxArrivalTime}`,
      ),
    )
    .where('e.seq', '>', afterSeq)
    .orderBy('e.seq')
    .limit(limit)
    .execute();

export const listMessagesOlderThan = (db: WorkspaceDb, time: number, afterSeq: number, limit: number) =>
  selectEventsWithChannel(db)
    .where(hideFromPlanner(sql`e.time < ${time} and e.hidden != 'expired'`))
    .where('e.seq', '>', afterSeq)
    .orderBy('e.seq')
    .limit(limit)
    .execute();

export const deleteVectorsOfOtherModels = (db: WorkspaceDb, modelKey: string) =>
  db.kysely.deleteFrom('vectors').where('workspaceId', '=', db.workspaceId).where('model', '!=', modelKey).execute();

/** Erases the text of the events. A row is kept only if it is a source of a memory, so that Forget can still find that memory. */
export async function expireEvents(db: WorkspaceDb, seqs: number[]): Promise<void> {
  const revisionColumns = { ...NEXT_UNRECALLABLE_REVISION, consolidatedRevision: NEXT_UNRECALLABLE_REVISION.revision };
  await db.kysely
    .updateTable('events')
    .set({ ...revisionColumns, text: '', task: '', metadata: '', hiddenPassages: '', hidden: 'expired', parkedAt: null, parkedReason: '' })
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'seq', seqs))
    .execute();
  await db.kysely
    .deleteFrom('events')
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'seq', seqs))
    .where(IS_UNREFERENCED_EVENT)
    .execute();
}

/** Deletes the expired events after `afterSeq` that are not a source of any memory. Returns the number of rows deleted. */
export async function deleteUnreferencedExpiredEvents({ kysely, workspaceId }: WorkspaceDb, afterSeq: number): Promise<number> {
  const { numDeletedRows } = await kysely
    .deleteFrom('events')
    .where('workspaceId', '=', workspaceId)
    .where('seq', '>', afterSeq)
    .where('hidden', '=', 'expired')
    .where(IS_UNREFERENCED_EVENT)
    .executeTakeFirst();
  return Number(numDeletedRows);
}
