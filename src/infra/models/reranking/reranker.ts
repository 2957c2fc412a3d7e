import { ServiceError } from '../../../core/api/errors.js';
import { truncateText } from '../../../core/text/strings.js';
import { raceWithAbort } from '../../../core/util/abort.js';
import type { Clock } from '../../../core/util/time.js';
import type { Logger } from '../../telemetry/logger.js';
import { GuardedModel, type ModelBackend } from '../model-health.js';
import { type ModelCallContext, SELF_TEST_CONTEXT } from '../usage-meter.js';

/** A local or remote implementation of relevance scoring. */
export interface RerankBackend extends ModelBackend {
  /** Maximum number of concurrent calls. */
  readonly concurrency: number;
  /** Returns one logit per text, in input order. */
  scoreTexts(query: string, texts: string[], context: ModelCallContext): Promise<number[]>;
}

/** In code points. The limits bound the cost of a call, and roughly match the context length of a small model. */
const [MAX_QUERY_LENGTH, MAX_TEXT_LENGTH] = [1000, 2000];
/**
 * Limit on running and queued calls, per unit of concurrency. A call queued beyond it would exceed its deadline, so it is rejected
 * immediately.
 */
const MAX_PENDING_CALLS_PER_SLOT = 4;

/** A reranking model with a bounded queue and a circuit breaker. */
export class Reranker extends GuardedModel<true> {
  protected readonly logLabels = { kind: 'reranker', degradedBehavior: 'answering without the reranker' };
  #pendingCallCount = 0;

  constructor(
    protected readonly backend: RerankBackend,
    deps: { clock: Clock; log: Logger },
  ) {
    super(deps);
  }

  /** Returns one logit per text, in input order: 0 means a 50% probability that the text is relevant. Waits for the model to load. */
  async scoreTexts(query: string, texts: string[], context: ModelCallContext): Promise<number[]> {
    if (texts.length === 0) return [];
    if (this.#pendingCallCount >= MAX_PENDING_CALLS_PER_SLOT * this.backend.concurrency) {
      throw new ServiceError('MODEL_UNAVAILABLE', `the reranker ${this.name} is busy: ${this.#pendingCallCount} calls are pending`);
    }
    const signal = AbortSignal.any([this.closeController.signal, ...(context.signal ? [context.signal] : [])]);
    const truncatedTexts = texts.map((text) => truncateText(text, MAX_TEXT_LENGTH));
    this.#pendingCallCount++;
    try {
      return await raceWithAbort(signal, async () => {
        await this.ensureLoaded();
        signal.throwIfAborted();
        return this.runGuarded(
          () => this.backend.scoreTexts(truncateText(query, MAX_QUERY_LENGTH), truncatedTexts, { ...context, signal }),
          signal,
        );
      });
    } finally {
      this.#pendingCallCount--;
    }
  }

  /** Calls the model, and returns whether it scores a relevant text above an unrelated one. */
  async runSelfTest(signal: AbortSignal): Promise<boolean> {
    const texts = ['Bananas are yellow.', 'The meeting is on Monday.'];
    const [unrelatedScore = 0, relevantScore = 0] = await this.scoreTexts('When is the meeting?', texts, { ...SELF_TEST_CONTEXT, signal });
    return relevantScore > unrelatedScore;
  }

  protected async finishLoading(): Promise<true> {
    return true;
  }
}
