import { setTimeout as sleep } from 'node:timers/promises';
import { create } from '@bufbuild/protobuf';
import { durationFromMs, timestampFromMs } from '@bufbuild/protobuf/wkt';
import { ServiceError } from '../../core/api/errors.js';
import { parseStoredFailure } from '../../core/api/stored-failure.js';
import { toProtoUsage } from '../../core/domain/usage.js';
import { type Clock, MINUTE, SECOND } from '../../core/util/time.js';
import { Mode, Phase, type RebuildProgress, RebuildProgressSchema } from '../../gen/memory/v1/rebuild_pb.js';
import type { JobRunner } from '../../infra/jobs/job-runner.js';
import { findRebuild, listCurrentRebuilds, type Rebuild } from '../../infra/store/queries/rebuilds.js';
import type { Store } from '../../infra/store/store.js';

const POLL_INTERVAL_MS = 200;
const HEARTBEAT_INTERVAL_MS = 2 * SECOND;
const PUBLISH_INTERVAL_MS = 2 * POLL_INTERVAL_MS;
/** The publisher still lists a job for this long after it has ended, so that its final state is published. */
const ENDED_JOB_WINDOW_MS = MINUTE;

export const PROTO_MODES = { extract: Mode.EXTRACT, reindex: Mode.REINDEX, reset: Mode.RESET } as const;
const PROTO_PHASES = {
  queued: Phase.QUEUED,
  extracting: Phase.EXTRACTING,
  reconciling: Phase.RECONCILING,
  indexing: Phase.INDEXING,
  done: Phase.DONE,
  failed: Phase.FAILED,
  cancelled: Phase.CANCELLED,
};

export function toRebuildProgress(job: Rebuild): RebuildProgress {
  const { workspace, total, memories, refused, inputTokens, outputTokens, calls, costUsd, unpricedCalls } = job;
  const { reason: errorReason, message: error } = parseStoredFailure(job.error);
  // `job.done` can exceed `total`, because events that an edit invalidated are processed and counted again.
  const done = Math.min(job.done, total);
  const isPaused = job.endedAt === null && error !== '';
  const hasEta = job.endedAt === null && !isPaused && done > 0;
  return create(RebuildProgressSchema, {
    ...{ workspace, done, total, memories, refused, error, errorReason },
    jobId: job.id,
    mode: PROTO_MODES[job.mode],
    phase: isPaused ? Phase.PAUSED : PROTO_PHASES[job.phase],
    usage: toProtoUsage({ inputTokens, outputTokens, calls, costUsd, unpricedCalls }),
    eta: hasEta ? durationFromMs(Math.round((job.workedMs * (total - done)) / done)) : undefined,
    createTime: timestampFromMs(job.createdAt),
  });
}

/** Creates a filter that passes a job's state when it has changed, and every HEARTBEAT_INTERVAL_MS while the job runs. */
function createChangeFilter() {
  const lastEmissionByJobId = new Map<string, { state: string; emittedAt: number }>();
  return {
    shouldEmit(job: Rebuild): boolean {
      const [state, emittedAt, previous] = [JSON.stringify(job), performance.now(), lastEmissionByJobId.get(job.id)];
      if (previous?.state === state && (job.endedAt !== null || emittedAt - previous.emittedAt < HEARTBEAT_INTERVAL_MS)) return false;
      lastEmissionByJobId.set(job.id, { state, emittedAt });
      return true;
    },
    retainJobs(jobs: Rebuild[]): void {
      for (const id of lastEmissionByJobId.keys()) if (!jobs.some((job) => job.id === id)) lastEmissionByJobId.delete(id);
    },
  };
}

export async function requireRebuild(store: Store, workspaceId: number, jobId: string): Promise<Rebuild> {
  const job = await findRebuild(store.getWorkspaceDb(workspaceId), jobId);
  if (!job)
    throw new ServiceError('NOT_FOUND', jobId ? 'jobId does not match a rebuild of this workspace' : 'the workspace has no rebuild jobs');
  return job;
}

/** Polls SQL, so any replica can serve the stream. It polls only when the consumer reads, so a slow client does not block the job. */
export async function* streamProgress(store: Store, initialJob: Rebuild, signal: AbortSignal) {
  const { shouldEmit } = createChangeFilter();
  for (let job = initialJob; ; job = await requireRebuild(store, job.workspaceId, job.id)) {
    if (shouldEmit(job)) yield { progress: toRebuildProgress(job) };
    if (job.endedAt !== null) return;
    await sleep(POLL_INTERVAL_MS, undefined, { signal }).catch(() => Promise.reject(signal.reason));
  }
}

export function startProgressPublisher(
  { store, runner, clock }: { store: Store; runner: JobRunner; clock: Clock },
  publishProgress: (progress: RebuildProgress) => void,
): void {
  const { shouldEmit, retainJobs } = createChangeFilter();
  runner.addSingletonTask('announce', PUBLISH_INTERVAL_MS, async () => {
    const jobs = await listCurrentRebuilds(store.kysely, clock() - ENDED_JOB_WINDOW_MS);
    retainJobs(jobs);
    for (const job of jobs.filter(shouldEmit)) publishProgress(toRebuildProgress(job));
  });
}
