import { hasErrorReason } from '../../../core/api/errors.js';
import { ExpiringLimit } from '../../../core/util/expiring-limit.js';
import type { Clock } from '../../../core/util/time.js';
import { isAmbiguousFailure, isTimeout, parseBatchLimit } from '../remote/provider-errors.js';

/** A text is skipped after this many timeouts or server errors, if the model embeds a known-good text after each. */
const MAX_ATTEMPTS_PER_TEXT = 3;

interface BatchOperations {
  embed(texts: string[]): Promise<Int8Array[]>;
  /** Embeds a known-good text. If that throws, the model is at fault, and no text may be skipped. */
  checkModel(): Promise<unknown>;
}

/** Splits texts into the batches that a provider accepts, and isolates the texts that it fails on. */
export class AdaptiveBatcher {
  /** The limit that an error message stated. */
  #statedLimit = Infinity;
  /** The size at which a batch succeeded after it had been rejected or had timed out. */
  readonly #inferredLimit: ExpiringLimit;

  constructor(clock: Clock) {
    this.#inferredLimit = new ExpiringLimit(clock);
  }

  get maxBatchSize(): number {
    return Math.min(this.#statedLimit, this.#inferredLimit.value);
  }

  /** Returns one entry per text, which is undefined if the model fails on that text alone. */
  async embedTexts(texts: string[], operations: BatchOperations, maxSize = Infinity): Promise<(Int8Array | undefined)[]> {
    const vectors: (Int8Array | undefined)[] = [];
    while (vectors.length < texts.length) {
      const batch = texts.slice(vectors.length, vectors.length + Math.min(maxSize, this.maxBatchSize));
      vectors.push(...(await this.#embedBatch(batch, operations)));
    }
    return vectors;
  }

  async #embedBatch(texts: string[], operations: BatchOperations, attemptNumber = 1): Promise<(Int8Array | undefined)[]> {
    try {
      return await operations.embed(texts);
    } catch (error) {
      const isRefused = hasErrorReason(error, 'MODEL_REFUSED');
      if (!isRefused && !isAmbiguousFailure(error)) throw error;
      const statedLimit = parseBatchLimit(error, texts);
      if (statedLimit) {
        this.#statedLimit = Math.min(this.#statedLimit, statedLimit);
        return this.embedTexts(texts, operations);
      }

      if (!isRefused || texts.length === 1) await operations.checkModel();
      if (texts.length === 1)
        return isRefused || attemptNumber === MAX_ATTEMPTS_PER_TEXT ? [undefined] : this.#embedBatch(texts, operations, attemptNumber + 1);
      const halfSize = Math.ceil(texts.length / 2);
      const vectors = await this.embedTexts(texts, operations, halfSize);
      // If no single text failed, the size of the batch was the cause.
      if ((isRefused || isTimeout(error)) && vectors.every(Boolean)) this.#inferredLimit.lowerTo(halfSize);
      return vectors;
    }
  }
}
