import { randomUUID } from 'node:crypto';
import { createInvalidFieldError, createNoChatModelError, ServiceError } from '../../core/api/errors.js';
import { fetchPage } from '../../core/api/pagination.js';
import type { Caller } from '../../core/domain/caller.js';
import { createEmptyUsage } from '../../core/domain/usage.js';
import { DAY } from '../../core/util/time.js';
import {
  type CancelRebuildRequest,
  type ListRebuildsRequest,
  Mode,
  type RebuildRequest,
  type WatchRebuildRequest,
} from '../../gen/memory/v1/rebuild_pb.js';
import { assertMemoryEnabled } from '../../infra/config/workspace-settings.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { countRecallableItems } from '../../infra/store/queries/index-state.js';
import { clearJobError } from '../../infra/store/queries/job-errors.js';
import { countWindowEvents, listUnpinnedMemories } from '../../infra/store/queries/rebuild-staging.js';
import { findRebuild, insertRebuild, listRebuildsBefore, updateRebuild } from '../../infra/store/queries/rebuilds.js';
import { getWorkspace, requireWorkspace, updateWorkspace } from '../../infra/store/queries/workspaces.js';
import type { RebuildRow } from '../../infra/store/schema.js';
import { createConsolidationContext } from '../../memory/consolidation-context.js';
import { estimateRebuildUsage } from './estimate-cost.js';
import { requireRebuild, streamProgress, toRebuildProgress } from './progress.js';
import type { RebuildDependencies } from './rebuild-job.js';
import { discardStaging } from './swap.js';

const MODE_BY_PROTO_MODE = { [Mode.EXTRACT]: 'extract', [Mode.REINDEX]: 'reindex', [Mode.RESET]: 'reset' } as const;

type RebuildOptions = Pick<RebuildRow, 'mode' | 'lookbackDays'>;

function parseRebuildOptions({ settings, chat }: RebuildDependencies, request: RebuildRequest): RebuildOptions {
  if (request.allHistory && request.lookbackDays) throw createInvalidFieldError('lookbackDays', 'and allHistory must not both be set');
  const mode = MODE_BY_PROTO_MODE[request.mode || (chat ? Mode.EXTRACT : Mode.REINDEX)];
  if (mode !== 'reindex' && !chat) throw createNoChatModelError();
  return { mode, lookbackDays: request.allHistory || mode === 'reindex' ? 0 : request.lookbackDays || settings.REBUILD_LOOKBACK_DAYS };
}

/** A reset replaces the memories with those extracted from its window, so an empty window would only archive them. */
async function createEmptyWindowError(db: WorkspaceDb, job: Omit<RebuildRow, 'number'>): Promise<ServiceError> {
  const { length: memoryCount } = await listUnpinnedMemories(db, { ...job, number: 0 });
  const windowDescription = job.lookbackDays
    ? `the ${job.lookbackDays}-day window since ${new Date(job.since).toISOString()}`
    : 'the entire history';
  return new ServiceError(
    'EMPTY_WINDOW',
    `${windowDescription} has no messages to extract, so MODE_RESET would archive ${memoryCount} ${memoryCount === 1 ? 'memory' : 'memories'} and create none`,
    { remedy: job.lookbackDays ? 'set a larger lookbackDays, or allHistory' : 'ingest the messages first' },
  );
}

async function planJob(db: WorkspaceDb, options: RebuildOptions, now: number): Promise<Omit<RebuildRow, 'number'>> {
  const eventWindow = { since: options.lookbackDays ? now - options.lookbackDays * DAY : 0, upToSeq: (await getWorkspace(db)).lastSeq };
  const job: Omit<RebuildRow, 'number'> = {
    ...{ ...options, ...eventWindow, ...createEmptyUsage(), workspaceId: db.workspaceId, id: randomUUID(), createdAt: now, endedAt: null },
    ...{ phase: 'queued', error: '', cursor: 0, rescanCount: 0, done: 0, memories: 0, refused: 0, workedMs: 0 },
    recordsPrompts: eventWindow.since === 0 ? 1 : 0,
    total: await (options.mode === 'reindex' ? countRecallableItems(db) : countWindowEvents(db, eventWindow)),
  };
  if (job.mode === 'reset' && job.total === 0) throw await createEmptyWindowError(db, job);
  return job;
}

async function startOrJoinJob(db: WorkspaceDb, options: RebuildOptions, now: number): Promise<string> {
  const latestJob = await findRebuild(db);
  if (latestJob?.endedAt === null) {
    if (latestJob.mode === options.mode && latestJob.lookbackDays === options.lookbackDays) return latestJob.id;
    throw new ServiceError('REBUILD_RUNNING', `rebuild ${latestJob.id} is already running with a different mode or lookback window`, {
      remedy: 'wait for it to finish, or cancel it',
    });
  }
  const job = await planJob(db, options, now);
  await insertRebuild(db, job);
  if (job.mode === 'reindex') await updateWorkspace(db, { auditedAt: 0 });
  return job.id;
}

export async function* rebuild(deps: RebuildDependencies, request: RebuildRequest, signal: AbortSignal) {
  const { settings, store, runner, chat, clock } = deps;
  assertMemoryEnabled(settings);
  const options = parseRebuildOptions(deps, request);
  const workspace = await requireWorkspace(store.kysely, request.workspace);
  assertMemoryEnabled(settings, workspace);

  if (request.validateOnly) {
    const plan = await planJob(store.getWorkspaceDb(workspace.id), options, clock());
    const usage =
      chat && plan.mode !== 'reindex'
        ? await estimateRebuildUsage(createConsolidationContext({ ...deps, chat }, workspace), plan, signal)
        : createEmptyUsage();
    yield { progress: toRebuildProgress({ ...plan, ...usage, id: '', number: 0, workspace: workspace.name, phase: 'done' }) };
    return;
  }
  const jobId = await store.write(workspace.id, (tx) => startOrJoinJob(tx, options, clock()));
  const job = await requireRebuild(store, workspace.id, jobId);
  runner.resetBackoff(workspace.id);
  runner.scheduleStep('rebuild', workspace.id);
  yield* streamProgress(store, job, signal);
}

export async function* watchRebuild({ store }: RebuildDependencies, request: WatchRebuildRequest, signal: AbortSignal) {
  const { id } = await requireWorkspace(store.kysely, request.workspace);
  yield* streamProgress(store, await requireRebuild(store, id, request.jobId), signal);
}

export async function cancelRebuild({ store, runner, clock }: RebuildDependencies, request: CancelRebuildRequest) {
  const { id } = await requireWorkspace(store.kysely, request.workspace);
  const { id: jobId } = await requireRebuild(store, id, request.jobId);
  await store.write(id, async (tx) => {
    const job = await findRebuild(tx, jobId);
    if (!job || (job.phase === 'indexing' && job.mode !== 'reindex')) return;
    if (!(await updateRebuild(tx, job, { phase: 'cancelled', error: '', endedAt: clock() }))) return;
    await discardStaging(tx);
    await clearJobError(tx, 'rebuild');
  });
  runner.scheduleStep('keywords', id);
  return { progress: toRebuildProgress(await requireRebuild(store, id, jobId)) };
}

export async function listRebuilds({ store }: RebuildDependencies, request: ListRebuildsRequest, caller: Caller) {
  const { rows, nextPageToken } = await fetchPage({
    request,
    queryKey: ['rebuilds'],
    fetchRows: (beforeNumber = Number.MAX_SAFE_INTEGER, limit) => listRebuildsBefore(store, caller.workspaces, beforeNumber, limit),
    getCursor: ({ number }) => number,
  });
  return { rebuilds: rows.map(toRebuildProgress), nextPageToken };
}
