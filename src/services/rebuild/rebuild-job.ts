import { createNoChatModelError, type ErrorReason, hasErrorReason, ServiceError } from '../../core/api/errors.js';
import { toStoredFailure } from '../../core/api/stored-failure.js';
import { assertMemoryEnabled } from '../../infra/config/workspace-settings.js';
import type { Job, JobRunner } from '../../infra/jobs/job-runner.js';
import { waitUntilSearchable } from '../../infra/jobs/wait-until-searchable.js';
import { countPendingItems, listRecallableSeqs } from '../../infra/store/queries/index-state.js';
import { findRebuild, listCurrentRebuilds, updateRebuild } from '../../infra/store/queries/rebuilds.js';
import { getWorkspace } from '../../infra/store/queries/workspaces.js';
import { type ConsolidationDependencies, createConsolidationContext } from '../../memory/consolidation-context.js';
import { assertModelRecovered } from '../../memory/extraction/recovery-probe.js';
import { reindexItems } from '../../memory/revisions.js';
import { RebuildStepContext } from './job-context.js';
import { reconcileConcurrentWrites } from './reconcile-concurrent.js';
import { stageNextRound } from './stage.js';
import { discardStaging, swapStagedMemories } from './swap.js';

const REINDEX_PAGE_SIZE = 200;
/** Errors that concern this replica or a deleted workspace. They are not recorded on the job. */
const REPLICA_ERROR_REASONS: ErrorReason[] = ['SHUTTING_DOWN', 'LEASE_LOST', 'STORE_UNAVAILABLE', 'NOT_FOUND'];

export type RebuildDependencies = ConsolidationDependencies & { runner: JobRunner };

/** Returns whether every item up to `job.cursor` is searchable, after waiting briefly for the indexer. */
async function isIndexed(deps: RebuildDependencies, { job }: RebuildStepContext): Promise<boolean> {
  const { store, runner, embedder } = deps;
  if (runner.isPaused('keywords')) throw new ServiceError('INDEX_UNAVAILABLE', 'the search index is unavailable');
  runner.scheduleStep('keywords', job.workspaceId);
  const isSearchable = await waitUntilSearchable(deps, job.workspaceId, job.cursor);
  if (job.mode !== 'reindex' || !embedder) return isSearchable;
  const isEmbedded = (await countPendingItems(store.getWorkspaceDb(job.workspaceId), ['keywords', 'vectors'], job.cursor)) === 0;
  if (!isEmbedded && !embedder.isHealthy) throw new ServiceError('MODEL_UNAVAILABLE', 'the embedding model is unavailable');
  return isEmbedded;
}

/** A reindex queues one page at a time, so that the other vectors stay searchable and cancelling stops further embedding costs. */
async function indexNextPage(deps: RebuildDependencies, step: RebuildStepContext): Promise<void> {
  const { job } = step;
  if (!(await isIndexed(deps, step))) return;
  await step.commit(async (tx) => {
    const seqs = job.mode === 'reindex' ? await listRecallableSeqs(tx, job.cursor, job.upToSeq, REINDEX_PAGE_SIZE) : [];
    const cursor = seqs.at(-1);
    if (!cursor) return step.recordProgress(tx, { phase: 'done', done: job.total, endedAt: deps.clock() });
    await reindexItems(tx, seqs, { hasEmbedder: deps.embedder !== undefined });
    await step.recordProgress(tx, { cursor }, { done: seqs.length });
  });
}

async function runRebuildPhase(deps: RebuildDependencies, step: RebuildStepContext): Promise<void> {
  const { store, runner, chat, clock } = deps;
  const { job } = step;
  const workspace = await getWorkspace(store.getWorkspaceDb(job.workspaceId));
  assertMemoryEnabled(deps.settings, workspace);
  if (job.phase === 'queued')
    return step.commit((tx) => step.recordProgress(tx, { phase: job.mode === 'reindex' ? 'indexing' : 'extracting' }));
  if (job.phase === 'indexing') return indexNextPage(deps, step);

  if (!chat) throw createNoChatModelError();
  const consolidationContext = createConsolidationContext({ ...deps, chat }, workspace);
  await assertModelRecovered(consolidationContext, step.callContext);
  if (await stageNextRound(consolidationContext, step)) return runner.scheduleStep('keywords', job.workspaceId);
  await step.commit((tx) => step.recordProgress(tx, { phase: 'reconciling' }));
  await runner.runWithJobSuspended('consolidate', job.workspaceId, async () => {
    const concurrentWrites = await reconcileConcurrentWrites(consolidationContext, step);
    await step.commit(async (tx) => {
      if (await swapStagedMemories(tx, job, concurrentWrites, clock()))
        await step.recordProgress(tx, { phase: 'indexing', cursor: (await getWorkspace(tx)).lastSeq });
    });
  });
}

/** Pauses the job if `error` may be transient or the swap has already happened. Otherwise fails it, since a retry would fail again. */
async function recordFailure({ clock, chat }: RebuildDependencies, step: RebuildStepContext, error: unknown): Promise<void> {
  if (REPLICA_ERROR_REASONS.some((reason) => hasErrorReason(error, reason))) return;
  if (hasErrorReason(error, 'MODEL_UNAVAILABLE') && step.job.phase !== 'indexing') chat?.recordFailure(error);
  const isServiceError = error instanceof ServiceError;
  const message = toStoredFailure(error);
  const hasSwapped = step.job.phase === 'indexing' && step.job.mode !== 'reindex';
  await step.commit(async (tx) => {
    if (hasSwapped || (isServiceError && error.reason !== 'NO_CHAT_MODEL')) return updateRebuild(tx, step.job, { error: message });
    await discardStaging(tx);
    return updateRebuild(tx, step.job, { error: message, phase: 'failed', endedAt: clock() });
  });
}

export function createRebuildJob(deps: RebuildDependencies): Job {
  const { store } = deps;
  return {
    name: 'rebuild',
    concurrency: 4,
    listDueWorkspaces: async () => (await listCurrentRebuilds(store.kysely)).map(({ workspaceId }) => workspaceId),
    async runStep(workspaceId, signal) {
      const job = await findRebuild(store.getWorkspaceDb(workspaceId));
      if (!job || job.endedAt !== null) return false;
      const step = new RebuildStepContext(store, job, signal);
      try {
        await runRebuildPhase(deps, step);
      } catch (error) {
        if (step.hasEnded) return true;
        if (!signal.aborted) await recordFailure(deps, step, error);
        throw error;
      } finally {
        await step.close();
      }
      return true;
    },
  };
}
