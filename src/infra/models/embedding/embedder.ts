import { createHash } from 'node:crypto';
import { ServiceError } from '../../../core/api/errors.js';
import { detectScript } from '../../../core/text/script-detection.js';
import { type Clock, MINUTE } from '../../../core/util/time.js';
import { quantizeVector, subtractFromUnitVector } from '../../../core/util/vector-math.js';
import { getCalibration, saveCalibration } from '../../store/queries/vectors.js';
import type { Store } from '../../store/store.js';
import type { Logger } from '../../telemetry/logger.js';
import { GuardedModel, type ModelBackend } from '../model-health.js';
import { isAmbiguousFailure, isTimeout } from '../remote/provider-errors.js';
import { type ModelCallContext, SELF_TEST_CONTEXT } from '../usage-meter.js';
import { AdaptiveBatcher } from './adaptive-batcher.js';
import { CALIBRATION_VERSION, type Calibration, calibrateModel, type ScriptCalibration } from './calibration.js';
import { getCachedCalibration } from './calibration-cache.js';
import { computeClassScore } from './centroid-classifier.js';

/** A local or remote implementation of text embedding. */
export interface EmbeddingBackend extends ModelBackend {
  /** Identifies the model and every option that affects its vectors. */
  readonly fingerprint: string;
  /** The expected vector dimension, or undefined to accept any. */
  readonly dimension: number | undefined;
  /** Prefix of the path of the file in which all stores share the model's calibration. Undefined for a remote model. */
  readonly cacheBasePath?: string;
  /** Returns the size of text in UTF-8 that keeps the model busy without delaying the next call. Undefined for a remote model. */
  getPreferredCallBytes?(): number;
  /** Returns one vector per text, in input order. */
  embedTexts(texts: string[], context: ModelCallContext): Promise<ArrayLike<number>[]>;
}

type EmbeddingPrefixes = Record<'query' | 'document', string>;

/** Known-good input. If the model fails on it, the model is at fault, not the input. */
const CONTROL_TEXT = 'The meeting is on Monday.';
/** Longer than a job's maximum backoff, so that a failure that persists is reported without gaps. */
const DOCUMENT_FAILURE_TTL_MS = 6 * MINUTE;

/** An embedding model with calibration and a circuit breaker. */
export class Embedder extends GuardedModel<Calibration> {
  /** Identifies the vector space: a hash of the backend's fingerprint and the prefixes. Vectors with different keys are never compared. */
  readonly key: string;
  protected readonly logLabels = { kind: 'embedding model', degradedBehavior: 'answering from keywords only' };
  readonly #batcher: AdaptiveBatcher;
  /** Vectors of calibration texts, keyed by text. Under a rate limit, calibration may need several attempts. */
  readonly #calibrationVectors = new Map<string, Int8Array>();
  #documentFailureExpiresAt = 0;

  constructor(
    protected readonly backend: EmbeddingBackend,
    private readonly prefixes: EmbeddingPrefixes,
    private readonly deps: { store: Store; clock: Clock; log: Logger },
  ) {
    super(deps);
    this.#batcher = new AdaptiveBatcher(deps.clock);
    this.key = createHash('sha256')
      .update(JSON.stringify([backend.fingerprint, prefixes]))
      .digest('hex')
      .slice(0, 16);
  }

  /** The dimension measured during calibration, not the configured one, which may be wrong. Undefined until the model is loaded. */
  get dimension(): number | undefined {
    return this.loadResult?.dimension;
  }

  /** Also false while documents fail to embed. That does not open the circuit breaker, because queries may still succeed. */
  override get isHealthy(): boolean {
    return super.isHealthy && this.deps.clock() >= this.#documentFailureExpiresAt;
  }

  /** The maximum number of texts in one request, as learned from the provider's errors. */
  get maxBatchSize(): number {
    return this.#batcher.maxBatchSize;
  }

  /** The size of text in UTF-8 above which a caller that has new texts arriving should split a call. */
  get preferredCallBytes(): number {
    return this.backend.getPreferredCallBytes?.() ?? Infinity;
  }

  /**
   * Returns the calibration for the script of `text`, or undefined if the model does not support that script and its vector would be noise.
   */
  getScriptCalibration(text: string): ScriptCalibration | undefined {
    return this.loadResult?.scripts[detectScript(text)];
  }

  /**
   * Removes the language component from the vector of `text`. The store keeps vectors as the model returned them, and the index and every
   * comparison use centered ones.
   */
  centerVector(vector: Int8Array | undefined, text: string): Int8Array | undefined {
    const centroid = vector && this.getScriptCalibration(text)?.centroid;
    return centroid && subtractFromUnitVector(vector, centroid);
  }

  /** Scores a centered `query` from 0 (a typical request) to 1 (typical small talk). */
  computeSmallTalkScore(query: Int8Array): number {
    return this.loadResult?.smallTalk ? computeClassScore(this.loadResult.smallTalk, query) : 0;
  }

  embedQueries(texts: string[], context: ModelCallContext): Promise<Int8Array[]> {
    const embed = () =>
      this.#embedTexts(texts, 'query', context).catch(async (cause) => {
        if (!isAmbiguousFailure(cause) || isTimeout(cause)) throw cause;
        // If the model can embed another text, this query must not open the circuit breaker for all workspaces.
        await this.#embedTexts([CONTROL_TEXT], 'query', context);
        throw new ServiceError('MODEL_REFUSED', `the embedding model ${this.name} failed on this query`, { cause });
      });
    return this.runGuarded(embed, context.signal);
  }

  /** Returns one entry per text. It is undefined if the model does not support the text's script, or fails on that text alone. */
  async embedDocuments(texts: string[], context: ModelCallContext): Promise<(Int8Array | undefined)[]> {
    if (texts.length === 0) return [];
    await this.ensureLoaded();
    const supportedTexts = [...new Set(texts.filter((text) => this.getScriptCalibration(text)))];
    if (supportedTexts.length === 0) return texts.map(() => undefined);
    const vectors = await this.#embedInBatches(supportedTexts, (batch) => this.#embedTexts(batch, 'document', context)).catch((error) => {
      if (this.isModelFailure(error, context.signal)) this.#documentFailureExpiresAt = this.deps.clock() + DOCUMENT_FAILURE_TTL_MS;
      throw error;
    });
    this.#documentFailureExpiresAt = 0;
    const vectorsByText = new Map(supportedTexts.map((text, i) => [text, vectors[i]]));
    return texts.map((text) => vectorsByText.get(text));
  }

  /** Loads the model and embeds a test query. Throws if either fails. */
  async runSelfTest(signal: AbortSignal): Promise<Calibration> {
    const calibration = await this.ensureLoaded();
    await this.embedQueries([CONTROL_TEXT], { ...SELF_TEST_CONTEXT, signal });
    return calibration;
  }

  protected async finishLoading(): Promise<Calibration> {
    const { kysely } = this.deps.store;
    const calibrationKey = `${this.key}.${CALIBRATION_VERSION}`;
    let calibrationJson = await getCalibration(kysely, calibrationKey);
    if (!calibrationJson) {
      const calibrate = () => calibrateModel((texts, textType) => this.#embedCalibrationTexts(texts, textType));
      const { cacheBasePath } = this.backend;
      calibrationJson = JSON.stringify(
        await (cacheBasePath ? getCachedCalibration(`${cacheBasePath}.calibration.${calibrationKey}.json`, calibrate) : calibrate()),
      );
      await saveCalibration(kysely, calibrationKey, calibrationJson);
      this.#calibrationVectors.clear();
    }
    const calibration: Calibration = JSON.parse(calibrationJson);
    this.#checkDimension(calibration.dimension);
    return calibration;
  }

  async #embedCalibrationTexts(texts: string[], textType: keyof EmbeddingPrefixes): Promise<Int8Array[]> {
    const cache = this.#calibrationVectors;
    const embedAndCache = async (batch: string[]) => {
      const vectors = await this.#embedTexts(batch, textType, { ...SELF_TEST_CONTEXT, signal: this.closeController.signal });
      for (const [i, vector] of vectors.entries()) cache.set(batch[i] ?? '', vector);
      return vectors;
    };
    await this.#embedInBatches(
      texts.filter((text) => !cache.has(text)),
      embedAndCache,
    );
    const vectors = texts.flatMap((text) => cache.get(text) ?? []);
    if (vectors.length < texts.length)
      throw new ServiceError('MODEL_UNAVAILABLE', `the embedding model ${this.name} failed on a calibration text`);
    return vectors;
  }

  #embedInBatches(texts: string[], embed: (batch: string[]) => Promise<Int8Array[]>): Promise<(Int8Array | undefined)[]> {
    return this.#batcher.embedTexts(texts, { embed, checkModel: () => embed([CONTROL_TEXT]) });
  }

  async #embedTexts(texts: string[], textType: keyof EmbeddingPrefixes, context: ModelCallContext): Promise<Int8Array[]> {
    const rawVectors = await this.backend.embedTexts(
      texts.map((text) => this.prefixes[textType] + text),
      context,
    );
    const vectors = rawVectors.map((rawVector) => quantizeVector(rawVector ?? []));
    // A vector of zeros, NaN or infinities quantizes to all zeros.
    if (vectors.length !== texts.length || !vectors.every((vector) => vector.some(Boolean))) {
      throw new ServiceError(
        vectors.length === texts.length ? 'MODEL_REFUSED' : 'MODEL_UNAVAILABLE',
        `the embedding model ${this.name} did not return a usable vector for each text`,
      );
    }
    for (const vector of vectors) this.#checkDimension(vector.length);
    return vectors;
  }

  #checkDimension(actualDimension: number): void {
    const expectedDimension = this.backend.dimension ?? this.dimension ?? actualDimension;
    if (actualDimension === expectedDimension) return;
    const expectationSource = this.backend.dimension ? 'MEMORY_EMBEDDING_DIMENSION is' : 'its stored calibration has dimension';
    throw new ServiceError(
      'WRONG_DIMENSION',
      `the embedding model ${this.name} returns vectors of dimension ${actualDimension}, but ${expectationSource} ${expectedDimension}`,
      { remedy: `set ${this.backend.dimension ? 'it' : 'MEMORY_EMBEDDING_DIMENSION'} to ${actualDimension}` },
    );
  }
}
