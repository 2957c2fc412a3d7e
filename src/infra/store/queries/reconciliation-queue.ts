import { sql } from 'kysely';
import { hideColumnFromIndexes, isFlagSet } from '../dialects/planner-hints.js';
import type { Db, WorkspaceDb } from '../dialects/sql-helpers.js';
import { matchLiveRows, matchStagedRows } from '../staged-rows.js';
import { selectMemoriesWithStrength, updateMemories } from './memories.js';

export const queueReconciliation = (db: WorkspaceDb, seqs: number[]) => updateMemories(db, seqs, { unreconciled: 1 });

/** Live memories are queued for consolidation, and staged ones for the rebuild. */
type QueueOwner = 'consolidation' | 'rebuild';

const selectQueuedMemories = (db: WorkspaceDb, owner: QueueOwner) =>
  selectMemoriesWithStrength(db)
    .where(isFlagSet('m.unreconciled'))
    .where((owner === 'rebuild' ? matchStagedRows : matchLiveRows)(hideColumnFromIndexes('m.scope')));

export const listUnreconciledMemories = (db: WorkspaceDb, owner: QueueOwner, limit: number) =>
  selectQueuedMemories(db, owner).orderBy('m.seq').limit(limit).execute();

export const countQueuedLiveMemories = async (db: WorkspaceDb): Promise<number> =>
  (await selectQueuedMemories(db, 'consolidation').clearSelect().select(sql<number>`count(*)`.as('count')).executeTakeFirstOrThrow()).count;

/** Returns the ids of the enabled workspaces that have a queued live memory. If `workspaceId` is given, checks only that workspace. */
export async function listWorkspacesDueForReconciliation(kysely: Db, workspaceId?: number): Promise<number[]> {
  const rows = await kysely
    .selectFrom('workspaces as w')
    .select('w.id')
    .where(isFlagSet('w.enabled'))
    .$if(workspaceId !== undefined, (query) => query.where('w.id', '=', workspaceId ?? 0))
    .where(sql<boolean>`exists (select 1 from memories m where m."workspaceId" = w.id and m.unreconciled = 1
      and ${matchLiveRows(hideColumnFromIndexes('m.scope'))})`)
    .execute();
  return rows.map(({ id }) => id);
}
