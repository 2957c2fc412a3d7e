import { createInvalidFieldError, createNoChatModelError, hasErrorReason } from '../../core/api/errors.js';
import { addCounts, createEmptyUsage, toProtoUsage, type Usage } from '../../core/domain/usage.js';
import { HOUR, MINUTE } from '../../core/util/time.js';
import type { ConsolidateRequest } from '../../gen/memory/v1/memory_pb.js';
import { getLookbackStart } from '../../infra/config/settings.js';
import { assertMemoryEnabled } from '../../infra/config/workspace-settings.js';
import type { Job, JobRunner } from '../../infra/jobs/job-runner.js';
import { waitUntilAllSearchable, waitUntilSearchable } from '../../infra/jobs/wait-until-searchable.js';
import type { ChatModel } from '../../infra/models/chat/chat-model.js';
import { listOldestBatches, saveBatch } from '../../infra/store/queries/batches.js';
import {
  listUnconsolidatedEvents,
  listWorkspacesDueForConsolidation,
  releaseQuarantinedEvents,
  requestUnconsolidatedEvents,
} from '../../infra/store/queries/consolidation-queue.js';
import { countWorkspaceItems } from '../../infra/store/queries/counters.js';
import type { StoredEvent } from '../../infra/store/queries/events.js';
import { listPendingMemories } from '../../infra/store/queries/index-state.js';
import { countQueuedLiveMemories, listWorkspacesDueForReconciliation } from '../../infra/store/queries/reconciliation-queue.js';
import { getWorkspace, incrementDroppedCount, requireWorkspace } from '../../infra/store/queries/workspaces.js';
import type { Logger } from '../../infra/telemetry/logger.js';
import {
  type ConsolidationContext,
  type ConsolidationCounts,
  type ConsolidationDependencies,
  createConsolidationContext,
  createEmptyConsolidationCounts,
  quarantineEvents,
} from '../../memory/consolidation-context.js';
import { MAX_BATCH_MESSAGES, planBatches } from '../../memory/extraction/batching.js';
import { extractBatch } from '../../memory/extraction/extract.js';
import { assertModelRecovered } from '../../memory/extraction/recovery-probe.js';
import { reconcileBatches } from '../../memory/reconciliation/reconcile.js';
import { reconcileQueuedMemories } from '../../memory/reconciliation/reconcile-queued.js';
import { estimateConsolidation } from './estimate-consolidation.js';
import { refreshStaleSummaries } from './refresh-summaries.js';

/** A conversation is considered finished after this long without a new message. */
const CONVERSATION_IDLE_MS = 10 * MINUTE;
/** Consolidate waits for at most this many new memories to become searchable. */
const MAX_AWAITED_MEMORIES = 1000;
const MIN_EXTRA_PASSES = 3;

interface ConsolidationRun {
  workspaceId: number;
  /** Events dated before this time are deferred. */
  since: number;
  upToSeq: number;
  signal: AbortSignal;
  counts: ConsolidationCounts;
  usageAccumulator?: Usage;
}

/** How full a pass's page of events was, or `queue` if it had none and reconciled queued memories. */
type PassOutcome = 'none' | 'some' | 'full' | 'queue';

type ConsolidationJobDependencies = ConsolidationContext & { runner: JobRunner; evaluation?: object };

const getPageSize = ({ primary }: ChatModel) => MAX_BATCH_MESSAGES * primary.settings.CONCURRENCY;

async function extractAndStore(deps: ConsolidationJobDependencies, run: ConsolidationRun, batch: StoredEvent[]): Promise<void> {
  const extraction = await extractBatch(deps, batch, run);
  if (!extraction) return;
  await deps.store.write(run.workspaceId, async (tx) => {
    if (!(await extraction.isStillValid(tx))) return;
    await quarantineEvents(tx, extraction.refusalReasonsByEvent, deps.clock());
    await incrementDroppedCount(tx, extraction.droppedCount);
    await saveBatch(tx, extraction.batch);
    addCounts(run.counts, {
      ...createEmptyConsolidationCounts(),
      dropped: extraction.droppedCount,
      parked: extraction.refusalReasonsByEvent.size,
    });
  });
}

async function reconcileStoredBatches(deps: ConsolidationJobDependencies, run: ConsolidationRun): Promise<void> {
  const listStoredBatches = () =>
    listOldestBatches(deps.store.getWorkspaceDb(run.workspaceId), 'consolidation', deps.chat.primary.settings.CONCURRENCY);
  for (let batches = await listStoredBatches(); batches.length > 0; batches = await listStoredBatches()) {
    for (const [scope, scopeBatches] of Map.groupBy(batches, (batch) => batch.scope)) {
      run.signal.throwIfAborted();
      // The candidates, and therefore the prompts, of an evaluation must not depend on the indexer's progress.
      if (deps.evaluation) await waitUntilAllSearchable(deps, run.workspaceId, run.signal);
      addCounts(run.counts, { ...createEmptyConsolidationCounts(), ...(await reconcileBatches(deps, scope, scopeBatches, run)) });
      deps.runner.scheduleStep('keywords', run.workspaceId);
    }
  }
}

/** Reconciles one page of the queued memories. Returns false if there are none. */
async function reconcileQueue(deps: ConsolidationJobDependencies, run: ConsolidationRun): Promise<boolean> {
  if (deps.evaluation) await waitUntilAllSearchable(deps, run.workspaceId, run.signal);
  const counts = await reconcileQueuedMemories(deps, run);
  if (!counts) return false;
  addCounts(run.counts, { ...createEmptyConsolidationCounts(), ...counts });
  deps.runner.scheduleStep('keywords', run.workspaceId);
  return true;
}

/** Extracts one page of pending events and reconciles it. */
async function runPass(deps: ConsolidationJobDependencies, run: ConsolidationRun): Promise<PassOutcome> {
  const { store, chat } = deps;
  try {
    await assertModelRecovered(deps, run);
    // Reconcile the batches left by an earlier pass first, or their events would be extracted again.
    await reconcileStoredBatches(deps, run);
    const pendingEvents = await listUnconsolidatedEvents(store.getWorkspaceDb(run.workspaceId), run.since, run.upToSeq, getPageSize(chat));
    if (pendingEvents.length === 0) return (await reconcileQueue(deps, run)) ? 'queue' : 'none';
    const results = await Promise.allSettled(planBatches(pendingEvents).map((batch) => extractAndStore(deps, run, batch)));
    await reconcileStoredBatches(deps, run);
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    chat.resume();
    return pendingEvents.length === getPageSize(chat) ? 'full' : 'some';
  } catch (error) {
    if (hasErrorReason(error, 'MODEL_UNAVAILABLE')) chat.pause(error);
    throw error;
  }
}

/** Creates the job that consolidates a workspace when it reaches the message or time threshold, or has a new task result. */
export function createConsolidationJob(deps: ConsolidationDependencies & { chat: ChatModel; runner: JobRunner }): Job {
  const { settings, store, chat, clock } = deps;
  // A workspace stays due until its backlog is empty, even if the remaining events are below the thresholds.
  const unfinishedWorkspaceIds = new Set<number>();
  const listDueWorkspaces = (onlyWorkspaceId?: number) => {
    const now = clock();
    const triggers = {
      since: getLookbackStart(settings, now),
      messageThreshold: settings.CONSOLIDATION_MSG_THRESHOLD,
      timeThresholdMs: Math.round(settings.CONSOLIDATION_TIME_THRESHOLD_HOURS * HOUR),
      now,
      quietSince: now - CONVERSATION_IDLE_MS,
    };
    return listWorkspacesDueForConsolidation(store.kysely, triggers, onlyWorkspaceId);
  };
  const isExtractionDue = async (workspaceId: number) =>
    unfinishedWorkspaceIds.has(workspaceId) || (await listDueWorkspaces(workspaceId)).length > 0;
  const isQueueDue = async (workspaceId: number) => (await listWorkspacesDueForReconciliation(store.kysely, workspaceId)).length > 0;
  const isDue = async (workspaceId: number) => (await isExtractionDue(workspaceId)) || isQueueDue(workspaceId);
  return {
    name: 'consolidate',
    concurrency: chat.primary.settings.CONCURRENCY,
    listDueWorkspaces: async () => [
      ...unfinishedWorkspaceIds,
      ...(await listDueWorkspaces()),
      ...(await listWorkspacesDueForReconciliation(store.kysely)),
    ],
    isDue,
    async runStep(workspaceId, signal) {
      // Another replica may have consolidated it before this one acquired the lease.
      if (!(await isDue(workspaceId))) return false;
      if (chat.pauseCause) throw chat.pauseCause;
      const shouldExtract = await isExtractionDue(workspaceId);
      unfinishedWorkspaceIds.delete(workspaceId);
      const workspace = await getWorkspace(store.getWorkspaceDb(workspaceId));
      if (!workspace.enabled) return false;
      if (shouldExtract) unfinishedWorkspaceIds.add(workspaceId);
      const run = {
        workspaceId,
        since: getLookbackStart(settings, clock()),
        // A queued memory does not start the extraction of messages that are below the thresholds.
        upToSeq: shouldExtract ? Number.MAX_SAFE_INTEGER : 0,
        signal,
        counts: createEmptyConsolidationCounts(),
      };
      const outcome = await runPass(createConsolidationContext(deps, workspace), run);
      if (outcome === 'full' || outcome === 'queue') return true;
      unfinishedWorkspaceIds.delete(workspaceId);
      return isQueueDue(workspaceId);
    },
  };
}

/**
 * Runs passes until nothing is pending. An edit or a deletion queues its batch again, and memories can be queued at any time, so the passes
 * are limited in proportion to the initial work. The background job completes the rest.
 */
async function runBoundedPasses(createContext: () => ConsolidationJobDependencies, run: ConsolidationRun, callerSignal: AbortSignal) {
  const { store, chat } = createContext();
  const db = store.getWorkspaceDb(run.workspaceId);
  /** Returns whether the last of `2 * expectedCount + MIN_EXTRA_PASSES` passes still had one of `outcomes`. */
  async function repeatPass(expectedCount: number, upToSeq: number, outcomes: PassOutcome[]): Promise<boolean> {
    for (let i = 0; i < 2 * expectedCount + MIN_EXTRA_PASSES; i++)
      if (callerSignal.aborted || !outcomes.includes(await runPass(createContext(), { ...run, upToSeq }))) return false;
    return true;
  }
  const pageCount = Math.ceil((await countWorkspaceItems(db, run.since)).unconsolidated / getPageSize(chat));
  if (await repeatPass(pageCount, run.upToSeq, ['some', 'full']))
    await store.write(run.workspaceId, (tx) => requestUnconsolidatedEvents(tx, run.since, run.upToSeq));
  // A page of the queue has one scope, so each memory may need its own pass.
  await repeatPass(await countQueuedLiveMemories(db), 0, ['queue']);
}

/** Consolidates the events that are pending at the time of the call. If `callerSignal` aborts, stops after the current pass. */
export async function consolidate(
  deps: ConsolidationDependencies & { runner: JobRunner; log: Logger },
  request: ConsolidateRequest,
  callerSignal: AbortSignal,
) {
  const { settings, store, runner, chat, clock } = deps;
  if (request.validateOnly && request.retryParked) throw createInvalidFieldError('validateOnly', 'and retryParked must not both be set');
  assertMemoryEnabled(settings);
  if (!chat) throw createNoChatModelError();
  const workspace = await requireWorkspace(store.kysely, request.workspace);
  assertMemoryEnabled(settings, workspace);
  const { id: workspaceId, lastSeq } = workspace;
  const since = request.allHistory ? 0 : getLookbackStart(settings, clock());
  if (request.validateOnly) return estimateConsolidation(createConsolidationContext({ ...deps, chat }, workspace), workspaceId, since);
  const [counts, usageAccumulator] = [createEmptyConsolidationCounts(), createEmptyUsage()];
  await runner.runExclusively('consolidate', workspaceId, async (signal) => {
    // Release them under the lease, or the background job could consolidate them and this response would omit their usage.
    if (request.retryParked) await store.write(workspaceId, (tx) => releaseQuarantinedEvents(tx, 'all'));
    const run = { workspaceId, since, upToSeq: lastSeq, signal, counts, usageAccumulator };
    await runBoundedPasses(() => createConsolidationContext({ ...deps, chat }, workspace), run, callerSignal);
    await refreshStaleSummaries(createConsolidationContext({ ...deps, chat }, workspace), run, callerSignal);
  });
  // Wait until the new memories are searchable, because callers often call Recall next.
  // The stages are disjoint, and a memory moves from keywords to vectors, so they are read in that order.
  const db = store.getWorkspaceDb(workspaceId);
  const unindexedMemories = await listPendingMemories(db, 'keywords', MAX_AWAITED_MEMORIES);
  if (deps.embedder) unindexedMemories.push(...(await listPendingMemories(db, 'vectors', MAX_AWAITED_MEMORIES)));
  await waitUntilSearchable(
    deps,
    workspaceId,
    unindexedMemories.map(({ seq }) => seq),
  );
  return { ...counts, usage: toProtoUsage(usageAccumulator) };
}
