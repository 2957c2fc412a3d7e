import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { deleteBatches, listOldestBatches } from '../../infra/store/queries/batches.js';
import { requeueExtraction } from '../../infra/store/queries/consolidation-queue.js';
import { updateMemories } from '../../infra/store/queries/memories.js';
import * as staging from '../../infra/store/queries/rebuild-staging.js';
import type { RebuildRow } from '../../infra/store/schema.js';
import { getTargetScope } from '../../infra/store/staged-rows.js';
import { deleteMemoriesCascading } from '../../memory/erasure/cascade-delete.js';
import { matchReproductions, resolveWithheldMemories, restoreMemories } from '../../memory/erasure/restoration.js';
import { finalizeConsolidatedEvents } from '../../memory/reconciliation/reconcile.js';
import { archiveMemories } from '../../memory/revisions.js';
import { unlinkMemories } from '../../memory/successor-links.js';
import { deleteRebuildState } from '../../memory/table-registry.js';
import { deleteStaleChanges, hasMemoryWithoutPrompt, isEligibleForRebuild, needsNewPrompt } from './deferred-changes.js';
import { StagedMerge } from './merge-staged.js';
import { type ConcurrentWrites, dropOutdatedRelations } from './reconcile-concurrent.js';
import { applyStagedCues } from './staged-cues.js';

/**
 * Makes the staged memories live, in the caller's transaction, and queues the unstaged events of the window for consolidation. Returns
 * false, with no memory changed, if the job must extract one of those itself.
 */
export async function swapStagedMemories(
  db: WorkspaceDb,
  job: RebuildRow,
  concurrentWrites: ConcurrentWrites,
  now: number,
): Promise<boolean> {
  await deleteStaleChanges(db, job);
  const unstagedSeqs = await staging.listUnstagedEventSeqs(db, job);
  if (await hasMemoryWithoutPrompt(db, job, unstagedSeqs)) return false;
  await requeueExtraction(db, unstagedSeqs);
  const validWrites = await dropOutdatedRelations(db, concurrentWrites);
  const stagedMemories = await staging.listStagedMemories(db);
  const memoriesWithoutPrompt = (await staging.listLiveMemoriesWithoutPrompt(db)).filter(
    (memory) => needsNewPrompt(job, memory) && isEligibleForRebuild(job, memory),
  );
  const reproductions = await matchReproductions(db, memoriesWithoutPrompt, stagedMemories);
  const reproducedSeqs = new Set(reproductions.map(({ originalSeq }) => originalSeq));
  const obsoleteMemories = (
    await (job.mode === 'reset' ? staging.listUnpinnedMemories(db, job) : staging.listUnreproducedMemories(db, job))
  ).filter(({ seq }) => !reproducedSeqs.has(seq));
  await unlinkMemories(db, obsoleteMemories);
  await archiveMemories(db, obsoleteMemories, 'rebuild');

  await applyStagedCues(db);
  const stagedMerge = new StagedMerge(db, now);
  await stagedMerge.applyDeferredChanges();
  await stagedMerge.mergeDuplicates(validWrites);
  // Staged memories are already indexed under their target scope, so they are searchable as soon as the transaction commits.
  for (const [scope, memories] of Map.groupBy(await staging.listStagedMemories(db), getTargetScope)) {
    await updateMemories(db, getSeqs(memories), { scope });
  }
  await stagedMerge.applyContradictions();
  await restoreMemories(db, reproductions, now);
  const consolidatedEvents = await staging.listStagedUnconsolidatedEvents(db);
  await finalizeConsolidatedEvents(db, consolidatedEvents);
  await resolveWithheldMemories(db, getSeqs(consolidatedEvents), getSeqs(stagedMemories), now);
  await deleteRebuildState(db);
  return true;
}

export async function discardStaging(db: WorkspaceDb): Promise<void> {
  await deleteMemoriesCascading(db, await staging.listStagedMemories(db));
  await deleteBatches(db, getSeqs(await listOldestBatches(db, 'rebuild', Number.MAX_SAFE_INTEGER)));
  await deleteRebuildState(db);
}
