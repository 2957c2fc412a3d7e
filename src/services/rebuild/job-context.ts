import { hasErrorReason, ServiceError } from '../../core/api/errors.js';
import { addCounts, createEmptyUsage } from '../../core/domain/usage.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { addRebuildUsage, updateRebuild } from '../../infra/store/queries/rebuilds.js';
import type { RebuildRow } from '../../infra/store/schema.js';
import type { Store } from '../../infra/store/store.js';
import type { WorkspaceCallContext } from '../../memory/consolidation-context.js';

const USAGE_FLUSH_INTERVAL_MS = 500;

type RebuildUpdate = Parameters<typeof updateRebuild> extends [unknown, unknown, ...infer Rest] ? Rest : never;

/** The state of one step of a rebuild job. Saves usage periodically, and aborts model calls when the job is cancelled. */
export class RebuildStepContext {
  readonly callContext: WorkspaceCallContext & { signal: AbortSignal };
  readonly #endedController = new AbortController();
  readonly #unsavedUsage = createEmptyUsage();
  readonly #flushTimer = setInterval(() => this.#flushUsage(), USAGE_FLUSH_INTERVAL_MS);
  #savedAt = performance.now();

  constructor(
    private readonly store: Store,
    readonly job: RebuildRow,
    stopSignal: AbortSignal,
  ) {
    this.callContext = {
      workspaceId: job.workspaceId,
      signal: AbortSignal.any([stopSignal, this.#endedController.signal]),
      usageAccumulator: this.#unsavedUsage,
    };
  }

  get hasEnded(): boolean {
    return this.#endedController.signal.aborted;
  }

  /** Runs `work` in a transaction that also saves pending usage. Throws NOT_FOUND instead if the job has ended. */
  commit<T>(work: (tx: WorkspaceDb) => Promise<T>): Promise<T> {
    return this.store.write(this.job.workspaceId, async (tx) => {
      const usage = { ...this.#unsavedUsage };
      const now = performance.now();
      if (!(await updateRebuild(tx, this.job, {}, { ...usage, workedMs: Math.round(now - this.#savedAt) }))) {
        this.#endedController.abort(new ServiceError('NOT_FOUND', `rebuild ${this.job.id} has already ended`));
        throw this.#endedController.signal.reason;
      }
      const result = await work(tx);
      addCounts(this.#unsavedUsage, Object.fromEntries(Object.entries(usage).map(([key, amount]) => [key, -amount])) as typeof usage);
      this.#savedAt = now;
      return result;
    });
  }

  /** Updates the job row and clears `error`, which ends the paused state. */
  async recordProgress(tx: WorkspaceDb, ...[changes, increments]: RebuildUpdate): Promise<void> {
    await updateRebuild(tx, this.job, { error: '', ...changes }, increments);
  }

  /** Saves the remaining usage, also if the job was cancelled or its lease was lost: the ledger has recorded those calls too. */
  async close(): Promise<void> {
    const { store, job } = this;
    clearInterval(this.#flushTimer);
    await this.#flushUsage();
    if (this.#unsavedUsage.calls === 0) return;
    // A failure is ignored, so that it does not replace the step's own error.
    await store.runWithoutLeases(() => store.write(job.workspaceId, (tx) => addRebuildUsage(tx, job, this.#unsavedUsage))).catch(() => {});
  }

  /** Aborts the step on NOT_FOUND (workspace deleted). Other errors are ignored, because the step's own writes will raise them too. */
  #flushUsage(): Promise<void> {
    return this.commit(async () => {}).catch((error) => {
      if (hasErrorReason(error, 'NOT_FOUND')) this.#endedController.abort(error);
    });
  }
}
