import type { Settings } from '../../config/settings.js';
import { initializeModelMetrics } from '../../telemetry/metrics.js';
import type { RerankBackend } from '../reranking/reranker.js';
import { PURPOSES_BY_OPERATION, type UsageMeter } from '../usage-meter.js';
import { OnnxModel } from './onnx-model.js';

export function createOnnxRerankBackend(settings: Settings, meter: UsageMeter): RerankBackend {
  const model = new OnnxModel(settings, 'LOCAL_RERANK_MODEL');
  const { name } = model;
  initializeModelMetrics(name, PURPOSES_BY_OPERATION.rerank);

  return {
    name,
    // Calls run sequentially: interleaved on one thread, they would all miss their deadlines.
    concurrency: 1,
    load: () => model.load((worker) => worker.call('score', 'warm-up', 'warm-up')),
    close: () => model.close(),
    scoreTexts: (query, texts, context) =>
      meter.measureCall(context, { operation: 'rerank', model: name, provider: 'onnxruntime' }, (usage) =>
        model.enqueueTask(
          async (worker) => {
            const scores: number[] = [];
            for (const text of texts) {
              context.signal?.throwIfAborted();
              const { score, tokenCount } = await worker.call('score', query, text);
              usage.inputTokens += tokenCount;
              scores.push(score);
            }
            return scores;
          },
          { signal: context.signal },
        ),
      ),
  };
}
