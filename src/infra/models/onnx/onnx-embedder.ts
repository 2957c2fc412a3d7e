import { groupBySize } from '../../../core/util/batching.js';
import type { Settings } from '../../config/settings.js';
import { initializeModelMetrics } from '../../telemetry/metrics.js';
import type { EmbeddingBackend } from '../embedding/embedder.js';
import { type ModelCallContext, PURPOSES_BY_OPERATION, type UsageMeter } from '../usage-meter.js';
import type { Embedding } from './inference-worker.js';
import { OnnxModel } from './onnx-model.js';

/** The fixed cost of a run equals that of this many bytes of text. */
const RUN_OVERHEAD_BYTES = 30;
/** A call of at most this cost does not justify starting a thread of the pool. */
const MAX_SMALL_CALL_COST = 4000;
/** Short texts are sent to the pool in groups of this cost, so that its threads seldom wait for the main thread. */
const POOL_TASK_COST = 600;
/** About a second of work for one thread. */
const CALL_BYTES_PER_THREAD = 8000;
const [QUERY_PRIORITY, TOKENIZATION_PRIORITY] = [2, 1];

/** Estimates the time to embed `text`, in UTF-8 bytes, which predict the token count in any script better than characters do. */
const estimateCost = (text: string) => Buffer.byteLength(text) + RUN_OVERHEAD_BYTES;

/**
 * The model's primary thread embeds queries and small calls, and tokenizes for the pool, which embeds everything else. A text has the
 * same vector on every thread.
 */
export function createOnnxEmbeddingBackend(settings: Settings, meter: UsageMeter): EmbeddingBackend {
  const model = new OnnxModel(settings, 'LOCAL_MODEL');
  const { name } = model;
  const pooling = settings.LOCAL_MODEL_POOLING;
  initializeModelMetrics(name, PURPOSES_BY_OPERATION.embeddings);

  const embedOnPrimaryThread = (texts: string[], signal: AbortSignal | undefined, priority: number) =>
    Promise.all(texts.map((text) => model.enqueueTask((worker) => worker.call('embed', text, pooling), { signal, priority })));

  async function embedInPool(texts: string[], signal: AbortSignal | undefined, priority: number): Promise<Embedding[]> {
    const embeddings: Embedding[] = [];
    // Longest first, so that the threads finish at about the same time.
    const entries = texts.map((text, index) => ({ text, index, cost: estimateCost(text) })).sort((a, b) => b.cost - a.cost);
    async function embedGroup(group: typeof entries): Promise<void> {
      const groupTexts = group.map(({ text }) => text);
      const inputs = await model.enqueueTask((worker) => worker.call('tokenizeTexts', groupTexts), {
        signal,
        priority: TOKENIZATION_PRIORITY,
      });
      const results = await model.enqueuePoolTask((worker) => worker.call('embedInputs', inputs, pooling), { signal, priority });
      for (const [i, embedding] of results.entries()) embeddings[group[i]?.index ?? 0] = embedding;
    }
    await Promise.all([...groupBySize(entries, ({ cost }) => cost, POOL_TASK_COST)].map(embedGroup));
    return embeddings;
  }

  /** The cost of the documents that are queued or running on the primary thread. */
  let primaryBacklogCost = 0;

  async function dispatchTexts(texts: string[], { purpose, signal }: ModelCallContext): Promise<Embedding[]> {
    if (purpose === 'query') return embedOnPrimaryThread(texts, signal, QUERY_PRIORITY);
    const totalCost = texts.reduce((sum, text) => sum + estimateCost(text), 0);
    // Small calls, such as those for new messages, run before large ones such as imports.
    const priority = -totalCost;
    // Calibration, whose purpose is `check`, must not start the pool.
    const isBacklog = purpose !== 'check' && primaryBacklogCost + totalCost > MAX_SMALL_CALL_COST;
    if (isBacklog && model.poolSize > 0) return embedInPool(texts, signal, priority);
    primaryBacklogCost += totalCost;
    return embedOnPrimaryThread(texts, signal, priority).finally(() => {
      primaryBacklogCost -= totalCost;
    });
  }

  return {
    name,
    fingerprint: JSON.stringify([model.files.getVersion(), pooling]),
    dimension: settings.EMBEDDING_DIMENSION,
    cacheBasePath: model.files.cacheBasePath,
    getPreferredCallBytes: () => CALL_BYTES_PER_THREAD * Math.max(1, model.poolSize),
    load: () => model.load((worker) => worker.call('embed', 'warm-up', pooling)),
    close: () => model.close(),
    embedTexts: (texts, context) =>
      meter.measureCall(context, { operation: 'embeddings', model: name, provider: 'onnxruntime' }, async (usage) => {
        const results = await dispatchTexts(texts, context);
        usage.inputTokens = results.reduce((sum, { tokenCount }) => sum + tokenCount, 0);
        usage.dimension = results[0]?.vector.length;
        return results.map(({ vector }) => vector);
      }),
  };
}
