import { getErrorMessage, hasErrorReason, isBudgetError } from '../../core/api/errors.js';
import { CircuitBreaker } from '../../core/util/circuit-breaker.js';
import { type Clock, SECOND } from '../../core/util/time.js';
import type { Logger } from '../telemetry/logger.js';

/** Maximum time that the circuit breaker stays open. It is short because every Recall is degraded until the next attempt. */
const MAX_OPEN_MS = 15 * SECOND;

export interface ModelBackend {
  /** Display name for logs and error messages. */
  readonly name: string;
  /** Loads the model, downloading it if necessary. Called again after a failure. */
  load(): Promise<void>;
  close(): Promise<void>;
}

/** Base class of the models that are optional for Recall. It loads the model lazily, and opens a circuit breaker after a failure. */
export abstract class GuardedModel<LoadResult> {
  /** Log wording: the kind of model, and how Recall degrades while it is unavailable. */
  protected abstract readonly logLabels: { kind: string; degradedBehavior: string };
  protected abstract readonly backend: ModelBackend;
  protected loadResult: LoadResult | undefined;
  protected readonly closeController = new AbortController();
  #loadPromise: Promise<LoadResult> | undefined;
  readonly #breaker: CircuitBreaker;
  readonly #log: Logger;

  constructor({ clock, log }: { clock: Clock; log: Logger }) {
    this.#breaker = new CircuitBreaker(clock, MAX_OPEN_MS);
    this.#log = log;
  }

  get name(): string {
    return this.backend.name;
  }

  /** True if the model is loaded and its last call succeeded. */
  get isHealthy(): boolean {
    return this.loadResult !== undefined && this.#breaker.failureCount === 0;
  }

  get isCircuitOpen(): boolean {
    return this.#breaker.isOpen;
  }

  /**
   * Returns whether the model is loaded and its circuit breaker is closed. If it is closed and the model is not loaded, starts loading in
   * the background.
   */
  checkAvailability(): boolean {
    if (this.isCircuitOpen) return false;
    // runGuarded has already recorded the failure.
    if (this.loadResult === undefined) this.ensureLoaded().catch(() => {});
    return this.loadResult !== undefined;
  }

  ensureLoaded(): Promise<LoadResult> {
    this.#loadPromise ??= this.runGuarded(async () => {
      await this.backend.load();
      this.loadResult = await this.finishLoading();
      return this.loadResult;
    }).catch((error) => {
      this.#loadPromise = undefined;
      throw error;
    });
    return this.#loadPromise;
  }

  /** Opens the circuit breaker. Also called by a caller that timed out, so that later callers do not wait for the same timeout. */
  recordFailure(error: unknown): void {
    this.#breaker.recordFailure(error);
    if (this.#breaker.failureCount === 1) this.#log.warn(`${this.logLabels.degradedBehavior}: ${getErrorMessage(error)}`);
  }

  async close(): Promise<void> {
    this.closeController.abort();
    await this.backend.close();
    await this.#loadPromise?.catch(() => {});
  }

  protected abstract finishLoading(): Promise<LoadResult>;

  /** False for an abort, a rejected input, an exhausted budget or a deleted workspace, which affect only one request. */
  protected isModelFailure(error: unknown, signal: AbortSignal = this.closeController.signal): boolean {
    const isRejectedInput = this.loadResult !== undefined && hasErrorReason(error, 'MODEL_REFUSED');
    return !signal.aborted && !isRejectedInput && !isBudgetError(error) && !hasErrorReason(error, 'NOT_FOUND');
  }

  protected async runGuarded<T>(work: () => Promise<T>, signal: AbortSignal = this.closeController.signal): Promise<T> {
    try {
      const result = await work();
      if (this.#breaker.failureCount > 0) this.#log.info(`the ${this.logLabels.kind} ${this.name} has recovered`);
      this.#breaker.recordSuccess();
      return result;
    } catch (error) {
      if (this.isModelFailure(error, signal)) this.recordFailure(error);
      throw error;
    }
  }
}
