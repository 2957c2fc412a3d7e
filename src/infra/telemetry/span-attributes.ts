// Span names and attributes. RPC, messaging and database spans follow OpenTelemetry semantic conventions 1.45, and GenAI spans follow 1.41.
// Attributes that no convention covers have the prefix `memoryd.`.
import { type Attributes, SpanKind, type SpanOptions } from '@opentelemetry/api';

type SpanDefinition = [name: string, options: SpanOptions];

export const ATTR_WORKSPACE = 'memoryd.workspace';
export const ATTR_CALLER = 'memoryd.caller';
export const ATTR_RPC_STATUS = 'rpc.status_code';
export const ATTR_RETURNED_ROWS = 'db.response.returned_rows';

export const describeRpcSpan = (method: string, isGrpc: boolean): SpanDefinition => [
  method,
  { kind: SpanKind.SERVER, attributes: { 'rpc.system.name': isGrpc ? 'grpc' : 'connectrpc', 'rpc.method': method } },
];

const EVENT_SUBJECT_TEMPLATE = 'memory.events.{workspace}';

export const describeMessagingSpan = (subject: string, consumer: string, details: { count: number } | { id: string }): SpanDefinition => [
  `process ${EVENT_SUBJECT_TEMPLATE}`,
  {
    kind: SpanKind.CONSUMER,
    attributes: {
      'messaging.system': 'nats',
      'messaging.operation.name': 'process',
      'messaging.operation.type': 'process',
      'messaging.destination.name': subject,
      'messaging.destination.template': EVENT_SUBJECT_TEMPLATE,
      'messaging.consumer.group.name': consumer,
      ...('id' in details ? { 'messaging.message.id': details.id } : { 'messaging.batch.message_count': details.count }),
    },
  },
];

export const describeSearchSpan = (operation: 'keyword' | 'nearest', isWeaviate: boolean): SpanDefinition => [
  `search ${operation}`,
  {
    kind: isWeaviate ? SpanKind.CLIENT : SpanKind.INTERNAL,
    attributes: { 'db.system.name': isWeaviate ? 'weaviate' : 'embedded', 'db.operation.name': operation },
  },
];

export const describeJobSpan = (job: string): SpanDefinition => [`job ${job}`, { attributes: { 'memoryd.job': job } }];

export const describeExtractionSpan = (messageCount: number): SpanDefinition => [
  'consolidate batch',
  { attributes: { 'memoryd.messages': messageCount } },
];

export const createRecallAttributes = (itemCount: number, degradedComponents: string[]): Attributes => ({
  'memoryd.recall.items': itemCount,
  'memoryd.recall.degraded': degradedComponents,
});

export interface ModelTarget {
  operation: 'chat' | 'embeddings' | 'rerank';
  model: string;
  provider: string;
  /** The endpoint of a remote model. Absent for a local model. */
  url?: URL;
}

export const describeModelSpan = ({ operation, model, provider, url }: ModelTarget, purpose: string): SpanDefinition => [
  `${operation} ${model}`,
  {
    kind: url ? SpanKind.CLIENT : SpanKind.INTERNAL,
    attributes: {
      'gen_ai.operation.name': operation,
      'gen_ai.provider.name': provider,
      'gen_ai.request.model': model,
      'server.address': url?.hostname,
      'server.port': url && (Number(url.port) || (url.protocol === 'https:' ? 443 : 80)),
      'memoryd.purpose': purpose,
    },
  },
];

/** Usage and metadata reported in a model response. */
export interface ModelReport {
  inputTokens: number;
  outputTokens: number;
  cachedTokens?: number | undefined;
  reasoningTokens?: number | undefined;
  responseId?: string | undefined;
  responseModel?: string | undefined;
  finishReason?: string | undefined;
  dimension?: number | undefined;
  /** The prompt and reply text. Present only if TRACE_CONTENT is enabled. */
  content?: { system: string; user: string; reply: string } | undefined;
}

const toTextParts = (content: string) => [{ type: 'text', content }];

export const createModelAttributes = ({ content, finishReason, ...report }: ModelReport, costUsd: number | undefined): Attributes => ({
  'gen_ai.usage.input_tokens': report.inputTokens,
  'gen_ai.usage.output_tokens': report.outputTokens,
  'gen_ai.usage.cache_read.input_tokens': report.cachedTokens,
  'gen_ai.usage.reasoning.output_tokens': report.reasoningTokens,
  'gen_ai.response.id': report.responseId,
  'gen_ai.response.model': report.responseModel,
  'gen_ai.response.finish_reasons': finishReason && [finishReason],
  'gen_ai.embeddings.dimension.count': report.dimension,
  ...(costUsd === undefined ? { 'memoryd.cost.unpriced': true } : { 'memoryd.cost.usd': costUsd }),
  ...(content && {
    'gen_ai.input.messages': JSON.stringify((['system', 'user'] as const).map((role) => ({ role, parts: toTextParts(content[role]) }))),
    'gen_ai.output.messages': JSON.stringify([{ role: 'assistant', parts: toTextParts(content.reply), finish_reason: finishReason }]),
  }),
});
