import type { Scope } from '../../core/domain/scope.js';
import { compareOldestFirst } from '../../core/util/time.js';
import { type Batch, listOldestBatches, saveBatch } from '../../infra/store/queries/batches.js';
import type { StoredEvent } from '../../infra/store/queries/events.js';
import { listUnstagedEventSeqs, listWindowEvents, stageEvents } from '../../infra/store/queries/rebuild-staging.js';
import { listUnreconciledMemories } from '../../infra/store/queries/reconciliation-queue.js';
import type { RebuildRow } from '../../infra/store/schema.js';
import { getTargetScope, isStaged, toStagedRow } from '../../infra/store/staged-rows.js';
import { awaitAllOrThrow, type ConsolidationContext } from '../../memory/consolidation-context.js';
import { MAX_BATCH_MESSAGES, planBatches } from '../../memory/extraction/batching.js';
import { extractBatch } from '../../memory/extraction/extract.js';
import { applyReconciliation, classifyBatches, getRefusalReasonsByEvent } from '../../memory/reconciliation/classify-relations.js';
import type { CandidateFilter } from '../../memory/reconciliation/find-candidates.js';
import { consumeBatches } from '../../memory/reconciliation/reconcile.js';
import { applyQueuedReconciliation, classifyQueuedMemories, QUEUE_PAGE_SIZE } from '../../memory/reconciliation/reconcile-queued.js';
import { canBeReproduced, deleteStaleChanges, hasMemoryWithoutPrompt } from './deferred-changes.js';
import type { RebuildStepContext } from './job-context.js';
import { StagedSupersessionChain } from './staged-supersession.js';

/** Without a limit, a job would never end in a workspace whose messages are edited or deleted during every pass. */
const MAX_RESCANS = 2;

/** The maximum number of messages in a round: one full batch for each concurrent model call. */
export const getRoundSize = ({ chat }: ConsolidationContext) => MAX_BATCH_MESSAGES * chat.primary.settings.CONCURRENCY;

/**
 * Limits a round to CONCURRENCY batches, since one more would double its duration. `remainingEvents` are left for the next round. `events`
 * must be ordered by `seq`. The round includes the first of them, so that the cursor always advances.
 */
export function planRound({ chat }: ConsolidationContext, events: StoredEvent[]) {
  const batches = planBatches(events.toSorted(compareOldestFirst));
  const { CONCURRENCY } = chat.primary.settings;
  const firstBatchIndex = batches.findIndex((batch) => batch.some(({ seq }) => seq === events[0]?.seq));
  if (firstBatchIndex >= CONCURRENCY) batches.splice(CONCURRENCY - 1, 0, ...batches.splice(firstBatchIndex, 1));
  const remainingEvents = batches.splice(CONCURRENCY).flat();
  return { batches, remainingEvents: remainingEvents.sort((a, b) => a.seq - b.seq) };
}

export const createRebuildCandidateFilter = (
  job: Pick<RebuildRow, 'workspaceId' | 'mode' | 'recordsPrompts'>,
  scope: Scope,
): CandidateFilter => ({
  workspaceId: job.workspaceId,
  scope,
  accepts: (memory) => isStaged(memory) || canBeReproduced(job, memory),
});

async function extractAndStage(deps: ConsolidationContext, step: RebuildStepContext, batch: StoredEvent[]): Promise<void> {
  const extraction = await extractBatch(deps, batch, step.callContext);
  await step.commit(async (tx) => {
    if (!extraction || !(await extraction.isStillValid(tx))) return;
    const { events } = extraction.batch;
    await saveBatch(tx, toStagedRow(extraction.batch));
    // The last argument is the `refused` flag: 1 if the chat model failed on the events.
    await stageEvents(tx, events, 0);
    await stageEvents(tx, [...extraction.refusalReasonsByEvent.keys()], 1);
    await step.recordProgress(tx, {}, { done: events.length, refused: extraction.refusalReasonsByEvent.size });
  });
}

async function reconcileAndStage(deps: ConsolidationContext, step: RebuildStepContext, scope: Scope, batches: Batch[]): Promise<void> {
  const reconciliation = await classifyBatches(deps, createRebuildCandidateFilter(step.job, scope), batches, step.callContext);
  await step.commit(async (tx) => {
    if (!(await consumeBatches(tx, batches, reconciliation))) return;
    const refusedEvents = [...getRefusalReasonsByEvent(reconciliation).keys()];
    await stageEvents(tx, refusedEvents, 1);
    const chain = new StagedSupersessionChain(tx, scope, deps.clock());
    await applyReconciliation(tx, deps, chain, reconciliation);
    await step.recordProgress(tx, {}, { memories: chain.counts.created + chain.reproducedCount, refused: refusedEvents.length });
  });
}

/** Reconciles one page of the staged changes that are queued. Returns false if there are none. */
async function mergeStagedChanges(deps: ConsolidationContext, step: RebuildStepContext): Promise<boolean> {
  const page = await listUnreconciledMemories(deps.store.getWorkspaceDb(step.job.workspaceId), 'rebuild', QUEUE_PAGE_SIZE);
  for (const [scope, memories] of Map.groupBy(page, getTargetScope)) {
    const reconciliation = await classifyQueuedMemories(deps, createRebuildCandidateFilter(step.job, scope), memories, step.callContext);
    await step.commit((tx) => applyQueuedReconciliation(tx, new StagedSupersessionChain(tx, scope, deps.clock()), reconciliation));
  }
  return page.length > 0;
}

/** Resets the cursor and returns true, if an edit or a deletion has unstaged events and the job has a rescan left. */
async function startRescan(step: RebuildStepContext): Promise<boolean> {
  const { job } = step;
  if (job.rescanCount >= MAX_RESCANS && !job.recordsPrompts) return false;
  return step.commit(async (tx) => {
    await deleteStaleChanges(tx, job);
    const unstagedSeqs = await listUnstagedEventSeqs(tx, job);
    if (unstagedSeqs.length === 0) return false;
    if (job.rescanCount >= MAX_RESCANS && !(await hasMemoryWithoutPrompt(tx, job, unstagedSeqs))) return false;
    await step.recordProgress(tx, { cursor: 0, rescanCount: job.rescanCount + 1 });
    return true;
  });
}

/** Reconciles the stored batches or, if there are none, extracts the next round. Returns false if the job is ready for the swap. */
export async function stageNextRound(deps: ConsolidationContext, step: RebuildStepContext): Promise<boolean> {
  const { job } = step;
  const db = deps.store.getWorkspaceDb(job.workspaceId);
  const batches = await listOldestBatches(db, 'rebuild', getRoundSize(deps));
  if (batches.length > 0) {
    await awaitAllOrThrow(
      Array.from(Map.groupBy(batches, getTargetScope), ([scope, scopeBatches]) => reconcileAndStage(deps, step, scope, scopeBatches)),
    );
    return true;
  }

  const events = await listWindowEvents(db, job, job.cursor, getRoundSize(deps));
  const lastEvent = events.at(-1);
  if (!lastEvent) return (await startRescan(step)) || mergeStagedChanges(deps, step);
  const round = planRound(deps, events);
  await awaitAllOrThrow(round.batches.map((batch) => extractAndStage(deps, step, batch)));
  await step.commit((tx) =>
    step.recordProgress(tx, { cursor: round.remainingEvents[0] ? round.remainingEvents[0].seq - 1 : lastEvent.seq }),
  );
  return true;
}
