import { AsyncResource } from 'node:async_hooks';
import { EventEmitter, once, setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { context, ROOT_CONTEXT } from '@opentelemetry/api';
import PQueue from 'p-queue';
import { createShuttingDownError, hasErrorReason } from '../../core/api/errors.js';
import { toStoredFailure } from '../../core/api/stored-failure.js';
import { type Clock, computeBackoffMs, MINUTE } from '../../core/util/time.js';
import { clearJobError, saveJobError } from '../store/queries/job-errors.js';
import type { Store } from '../store/store.js';
import { StoreFault } from '../store/store-health.js';
import { createThrottledErrorLogger, type Logger } from '../telemetry/logger.js';
import { runWithTelemetry } from './job-telemetry.js';
import { LEASE_UNAVAILABLE, LeaseManager } from './lease-manager.js';

/** Job names are stored in the `leases` and `jobErrors` tables, and appear as the metric label `task`. */
export type JobName = 'keywords' | 'vectors' | 'audit' | 'consolidate' | 'rebuild' | 'prune' | 'erase';

/** Background work that runs per workspace, in bounded steps. Pending work is derived from the store, so it survives a restart. */
export interface Job {
  name: JobName;
  /** Maximum number of workspaces that are processed concurrently. */
  concurrency: number;
  /** While this returns true, no step is scheduled. */
  isPaused?(): boolean;
  listDueWorkspaces(): Promise<number[]>;
  /** Checked before a step, to avoid acquiring a lease and starting a span for a workspace that has no pending work. */
  isDue?(workspaceId: number): Promise<boolean>;
  /** Does a bounded amount of work. Returns true if more may remain; the next step is then queued behind other workspaces. */
  runStep(workspaceId: number, signal: AbortSignal): Promise<boolean>;
}

/** The scheduling state of one job for one workspace. It is deleted when no step is queued or running and `failureCount` is 0. */
interface WorkspaceJobState {
  isQueued: boolean;
  needsRerun: boolean;
  lock: PQueue;
  failureCount: number;
  retryAt: number;
  /** The error of the last step, if it failed. */
  lastError?: unknown;
}

const POLL_INTERVAL_MS = 1000;
/**
 * Maximum fraction of time that a job spends polling. A poll reads every workspace, and new work schedules its step directly, so the
 * interval can grow with the number of workspaces.
 */
const MAX_POLL_TIME_RATIO = 0.05;
const MAX_POLL_INTERVAL_MS = 15_000;
const LEASE_RETRY_INTERVAL_MS = 200;
const RENEWALS_PER_LEASE_DURATION = 5;

export class JobRunner {
  readonly #jobs = new Map<JobName, { job: Job; queue: PQueue }>();
  readonly #periodicTasks: { task: () => Promise<void>; intervalMs: number }[] = [];
  readonly #leases: LeaseManager;
  readonly #logError: ReturnType<typeof createThrottledErrorLogger>;
  readonly #states = new Map<string, WorkspaceJobState>();
  readonly #stepEvents = new EventEmitter().setMaxListeners(0);
  readonly #shutdown = new AbortController();
  #taskLoops: Promise<unknown> | undefined;

  constructor(private readonly deps: { store: Store; clock: Clock; log: Logger; leaseMs: number }) {
    this.#logError = createThrottledErrorLogger(deps.log);
    this.#leases = new LeaseManager(deps.store, deps.leaseMs);
    this.addPeriodicTask(() => this.#leases.renewActiveLeases(), deps.leaseMs / RENEWALS_PER_LEASE_DURATION);
    setMaxListeners(0, this.#shutdown.signal);
  }

  addJob(job: Job): void {
    this.#jobs.set(job.name, { job, queue: new PQueue({ concurrency: job.concurrency }) });
    let nextPollAt = 0;
    this.addPeriodicTask(async () => {
      const startedAt = performance.now();
      if (job.isPaused?.() || startedAt < nextPollAt) return;
      for (const workspaceId of await job.listDueWorkspaces()) this.scheduleStep(job.name, workspaceId);
      nextPollAt = startedAt + Math.min(MAX_POLL_INTERVAL_MS, (performance.now() - startedAt) / MAX_POLL_TIME_RATIO);
    });
  }

  /** Each task runs in a separate loop, so that a task that hangs does not block the others. */
  addPeriodicTask(task: () => Promise<void>, intervalMs = POLL_INTERVAL_MS): void {
    this.#periodicTasks.push({ task, intervalMs });
  }

  /** Adds a periodic task that runs only on the replica that holds the lease `leaseName`. */
  addSingletonTask(name: string, intervalMs: number, task: () => Promise<void>): void {
    this.addPeriodicTask(async () => ((await this.#leases.acquireSingletonLease(name)) ? task() : undefined), intervalMs);
  }

  start(): void {
    const { signal } = this.#shutdown;
    const loops = this.#periodicTasks.map(async ({ task, intervalMs }) => {
      while (!signal.aborted) {
        await task().catch((error) => this.#logError(error));
        await sleep(intervalMs, undefined, { signal }).catch(() => {});
      }
    });
    this.#taskLoops = Promise.all(loops);
  }

  /** Queues a step without waiting for the next poll. Does nothing if the job is unregistered, paused or backing off. */
  scheduleStep(name: JobName, workspaceId: number): void {
    const entry = this.#jobs.get(name);
    if (!entry || this.isPaused(name) || this.#shutdown.signal.aborted) return;
    const state = this.#getState(name, workspaceId);
    if (this.deps.clock() < state.retryAt) return;
    state.needsRerun = state.isQueued;
    if (state.isQueued) return;
    state.isQueued = true;
    const runQueuedStep = async () => {
      state.needsRerun = false;
      const isDue = (await entry.job.isDue?.(workspaceId).catch(() => true)) ?? true;
      // `#tryRunStep` has already logged and stored any error.
      const hasMore =
        isDue && (await this.#tryRunStep(name, workspaceId, (signal) => entry.job.runStep(workspaceId, signal)).catch(() => false));
      state.isQueued = false;
      if (hasMore === true || state.needsRerun) this.scheduleStep(name, workspaceId);
      this.#deleteStateIfIdle(name, workspaceId);
    };
    // The step must not inherit the caller's leases or trace context.
    void entry.queue.add(() => context.with(ROOT_CONTEXT, () => this.deps.store.runWithoutLeases(runQueuedStep)));
  }

  /**
   * Runs `work` as a step of job `jobName`: it excludes that job's other steps on all replicas, and its outcome is recorded as the job's.
   */
  async runExclusively<T>(name: JobName, workspaceId: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    for (;;) {
      const result = await this.#tryRunStep(name, workspaceId, work);
      if (result !== LEASE_UNAVAILABLE) return result;
      await sleep(LEASE_RETRY_INTERVAL_MS);
    }
  }

  isPaused(name: JobName): boolean {
    return this.#jobs.get(name)?.job.isPaused?.() ?? false;
  }

  /** Runs `work` while job `jobName` is suspended for the workspace on all replicas. */
  async runWithJobSuspended(name: JobName, workspaceId: number, work: () => Promise<void>): Promise<void> {
    // `allSettled` keeps a failure of `work` from being recorded as a failure of the job.
    const [outcome] = await this.runExclusively(name, workspaceId, () => Promise.allSettled([work()]));
    if (outcome.status === 'rejected') throw outcome.reason;
  }

  /** Clears the retry delays of `workspaceId`, or of all workspaces if it is omitted. Call it when the cause of failures may be fixed. */
  resetBackoff(workspaceId?: number): void {
    for (const [key, state] of this.#states)
      if (!workspaceId || key.endsWith(` ${workspaceId}`)) state.retryAt = Math.min(state.retryAt, this.deps.clock());
  }

  isBackingOff(name: JobName, workspaceId: number): boolean {
    return this.deps.clock() < (this.#states.get(`${name} ${workspaceId}`)?.retryAt ?? 0);
  }

  /** Returns the errors of the job's workspaces that are failing. One that is overdue for a retry was completed by another replica. */
  listCurrentErrors(name: JobName): unknown[] {
    const overdueBefore = this.deps.clock() - MAX_POLL_INTERVAL_MS;
    return [...this.#states].flatMap(([key, { lastError, isQueued, retryAt }]) =>
      lastError && key.startsWith(`${name} `) && (isQueued || retryAt > overdueBefore) ? [lastError] : [],
    );
  }

  async #tryRunStep<T>(
    name: JobName,
    workspaceId: number,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T | typeof LEASE_UNAVAILABLE> {
    const { store, clock } = this.deps;
    const { signal } = this.#shutdown;
    const state = this.#getState(name, workspaceId);
    const db = store.getWorkspaceDb(workspaceId);
    const reportError = async (error: unknown) => {
      if (!signal.aborted && !hasErrorReason(error, 'NOT_FOUND'))
        this.#logError(error, { job: name, workspace: await store.getWorkspaceName(workspaceId) });
    };
    // Bound to the caller's async context. Otherwise the queue would run it under the leases of the previous task.
    const runWithLease = AsyncResource.bind(() =>
      this.#leases.withLease(workspaceId, name, () => runWithTelemetry(store, name, workspaceId, () => work(signal), reportError)),
    );
    try {
      return await state.lock.add(async () => {
        signal.throwIfAborted();
        const result = await runWithLease();
        if (result === LEASE_UNAVAILABLE) return result;
        Object.assign(state, { failureCount: 0, retryAt: 0, lastError: undefined });
        await clearJobError(db, name);
        return result;
      });
    } catch (error) {
      if (signal.aborted) throw signal.reason;
      if (hasErrorReason(error, 'NOT_FOUND')) {
        state.failureCount = 0;
        throw error;
      }
      void reportError(error);
      if (error instanceof StoreFault) {
        // The poll still succeeds, so without a backoff the step would repeat its model calls every second. The error cannot be stored.
        state.retryAt = clock() + Math.min(computeBackoffMs(++state.failureCount), MINUTE);
        throw error;
      }
      // These errors are not specific to the workspace, so they are not stored, and the poll interval serves as the backoff.
      if (hasErrorReason(error, 'LEASE_LOST') || hasErrorReason(error, 'STORE_UNAVAILABLE')) throw error;
      state.retryAt = clock() + computeBackoffMs(++state.failureCount);
      state.lastError = error;
      await saveJobError(db, name, toStoredFailure(error), clock()).catch((saveError) => this.#logError(saveError));
      throw error;
    } finally {
      this.#stepEvents.emit(String(workspaceId));
      this.#deleteStateIfIdle(name, workspaceId);
    }
  }

  /** Resolves when the next step of any job ends for `workspaceId`, or when `signal` aborts. */
  async waitForNextStep(workspaceId: number, signal: AbortSignal): Promise<void> {
    await once(this.#stepEvents, String(workspaceId), { signal }).catch(() => {});
  }

  /** Aborts in-flight model calls, and waits for running steps to finish their writes. */
  async stop(): Promise<void> {
    this.#shutdown.abort(createShuttingDownError());
    await this.#taskLoops;
    await this.#leases.releaseSingletonLeases();
    for (const { queue } of this.#jobs.values()) await queue.onIdle();
    for (const { lock } of this.#states.values()) await lock.onIdle();
  }

  #getState(name: JobName, workspaceId: number): WorkspaceJobState {
    const createState = () => ({ isQueued: false, needsRerun: false, lock: new PQueue({ concurrency: 1 }), failureCount: 0, retryAt: 0 });
    return this.#states.getOrInsertComputed(`${name} ${workspaceId}`, createState);
  }

  #deleteStateIfIdle(name: JobName, workspaceId: number): void {
    const { isQueued, failureCount, lock } = this.#getState(name, workspaceId);
    if (!isQueued && failureCount === 0 && lock.size + lock.pending === 0) this.#states.delete(`${name} ${workspaceId}`);
  }
}
