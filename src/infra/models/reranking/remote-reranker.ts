import { z } from 'zod';
import { ServiceError } from '../../../core/api/errors.js';
import { estimateTokens } from '../../../core/domain/usage.js';
import type { ModelGroup } from '../remote/model-group.js';
import { parseBatchLimit } from '../remote/provider-errors.js';
import { type ModelCallContext, parseTokenCount } from '../usage-meter.js';
import type { RerankBackend } from './reranker.js';

const rankingSchema = z.array(z.object({ index: z.int(), relevance_score: z.number() }));

/** Voyage returns `data` where other providers return `results`. Cohere reports no token usage. */
const replySchema = z
  .object({
    results: rankingSchema.optional().catch(undefined),
    data: rankingSchema.optional().catch(undefined),
    usage: z.object({ total_tokens: z.unknown() }).optional().catch(undefined),
  })
  .catch({});

/** Keeps the logit of a probability of 0 or 1 finite. */
const PROBABILITY_EPSILON = 1e-9;
const toLogit = (probability: number) => Math.log((probability + PROBABILITY_EPSILON) / (1 - probability + PROBABILITY_EPSILON));

/** Calls `POST {BASE_URL}/rerank`, the API implemented by Cohere, Jina, Voyage, vLLM and llama.cpp. */
export function createRemoteRerankBackend(group: ModelGroup): RerankBackend {
  // Most providers return probabilities, but llama.cpp returns logits. The flag persists across calls, because the logits in one response
  // may all fall between 0 and 1.
  let returnsLogits = false;
  let maxBatchSize = Infinity;

  function extractScores({ results, data }: z.infer<typeof replySchema>, documentCount: number): number[] {
    const sortedResults = (results ?? data ?? []).toSorted((a, b) => a.index - b.index);
    if (sortedResults.length !== documentCount || sortedResults.some(({ index }, i) => index !== i)) {
      const remedy = `check that ${group.envPrefix}_BASE_URL serves /rerank, and that ${group.envPrefix}_EXTRA_BODY does not limit the results`;
      throw new ServiceError('MODEL_UNAVAILABLE', `model group "${group.settings.name}" did not return one score for each text`, {
        remedy,
      });
    }
    const scores = sortedResults.map((result) => result.relevance_score);
    returnsLogits ||= scores.some((score) => score < 0 || score > 1);
    return scores;
  }

  async function requestScores(query: string, documents: string[], context: ModelCallContext): Promise<number[]> {
    // The provider processes and bills the query once per document.
    const inputTokens = estimateTokens(query) * documents.length + estimateTokens(documents.join(' '));
    const reply = await group.sendRequest(context, {
      // No result limit is sent: the parameter name differs between providers, and all of them return every document by default.
      fields: { query, documents },
      maxUsage: { inputTokens, outputTokens: 0 },
      parseReply: (json) => replySchema.parse(json),
      createReport: ({ usage }) => ({ inputTokens: parseTokenCount(usage?.total_tokens) ?? inputTokens, outputTokens: 0 }),
    });
    return extractScores(reply, documents.length);
  }

  return {
    name: group.settings.MODEL,
    concurrency: group.settings.CONCURRENCY,
    load: async () => {},
    close: async () => {},
    scoreTexts: (query, documents, context) =>
      group.enqueueCall(context, async () => {
        const scores: number[] = [];
        while (scores.length < documents.length) {
          const batch = documents.slice(scores.length, scores.length + maxBatchSize);
          try {
            scores.push(...(await requestScores(query, batch, context)));
          } catch (error) {
            const statedBatchLimit = parseBatchLimit(error, batch);
            if (!statedBatchLimit) throw error;
            maxBatchSize = statedBatchLimit;
          }
        }
        return returnsLogits ? scores : scores.map(toLogit);
      }),
  };
}
