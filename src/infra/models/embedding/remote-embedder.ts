import type { CreateEmbeddingResponse } from 'openai/resources/embeddings';
import { estimateTokens } from '../../../core/domain/usage.js';
import type { ModelGroup } from '../remote/model-group.js';
import { getRejectionText } from '../remote/provider-errors.js';
import { RequestAdapter } from '../remote/request-adapter.js';
import { parseTokenCount } from '../usage-meter.js';
import type { EmbeddingBackend } from './embedder.js';

/** Stands for a detected dimension in the fingerprint. Changing it would invalidate stored vectors. */
const UNSET_DIMENSION_FINGERPRINT = 1024;

function parseReply(json: unknown) {
  const { data, usage } = json as CreateEmbeddingResponse;
  // A server that serializes protobuf messages omits an `index` of 0.
  return { vectors: data.sort((a, b) => (a.index ?? 0) - (b.index ?? 0)).map(({ embedding }) => embedding), usage };
}

export function createRemoteEmbeddingBackend(group: ModelGroup, dimension: number | undefined): EmbeddingBackend {
  const { MODEL: model, EXTRA_BODY } = group.settings;
  // `float` is the default encoding. Voyage rejects it as an explicit value, so it is sent only to a server that requires the field.
  const adapter = new RequestAdapter<{ encoding_format?: 'float' }>({}, (options, error) =>
    !options.encoding_format && getRejectionText(error).includes('encoding_format') ? { encoding_format: 'float' } : undefined,
  );
  return {
    name: model,
    fingerprint: JSON.stringify([model, dimension ?? UNSET_DIMENSION_FINGERPRINT, EXTRA_BODY]),
    dimension,
    load: async () => {},
    close: async () => {},
    async embedTexts(texts, context) {
      const inputTokens = estimateTokens(texts.join(' '));
      const send = () =>
        adapter.sendAdapted((options) =>
          group.sendRequest(context, {
            fields: { input: texts, ...options },
            maxUsage: { inputTokens, outputTokens: 0 },
            parseReply,
            createReport: ({ usage, vectors }) => ({
              inputTokens: parseTokenCount(usage?.prompt_tokens ?? usage?.total_tokens) ?? inputTokens,
              outputTokens: 0,
              dimension: vectors[0]?.length,
            }),
          }),
        );
      // Query embeddings bypass the queue, so that Recall never waits for bulk indexing.
      return (await (context.purpose === 'query' ? send() : group.enqueueCall(context, send))).vectors;
    },
  };
}
