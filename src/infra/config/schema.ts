// `npm run generate` generates the tables in docs/settings.md from these schemas. `whenUnset` describes a default that is not a constant.
import { homedir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { DEFAULT_HTTP_PORT } from '../../core/util/http-values.js';
import { isTimeZone } from '../../core/util/time.js';
import { tokenListSchema } from './auth-tokens.js';
import {
  apiKeySchema,
  booleanSchema,
  commaListSchema,
  createEnumSchema,
  createIntegerSchema,
  createNumberSchema,
  groupNameSchema,
  httpUrlSchema,
  jsonObjectSchema,
  originSchema,
  timeZoneSchema,
} from './value-parsers.js';

const memory = {
  ENABLE_SYSTEM: booleanSchema
    .default(false)
    .describe(
      'Enables the memory system. When false, Ingest is rejected, Recall returns an empty `degraded` response, and stored data is kept.',
    ),
  CONTEXT_MAX_LENGTH: createIntegerSchema(1, 100_000)
    .default(1200)
    .describe('Default maximum length of the context block that Recall returns, in Unicode code points.'),
  RETRIEVAL_DEFAULT_LIMIT: createIntegerSchema(1, 100).default(10).describe('Default maximum number of items that Recall returns.'),
  RETRIEVAL_MIN_SIMILARITY: createNumberSchema(0, 1)
    .default(0.5)
    .describe(
      'Default minimum similarity for a vector search match, on the [calibrated scale](architecture.md#recall) where 0.5 is the threshold between related and unrelated text. A higher value excludes weaker matches, and a lower one raises the confidence.',
    ),
  RETRIEVAL_MIN_CONFIDENCE: createEnumSchema('low', 'high')
    .default('low')
    .describe(
      'Default minimum [confidence](recall.md#confidence) of search results. With `high`, Recall returns none when the evidence is weak.',
    ),
  CONSOLIDATION_MODEL_GROUP: groupNameSchema
    .optional()
    .describe(
      'Name of the [model group](#model-groups) of the chat model (LLM) that extracts memories. If unset, messages stay pending and are not consolidated.',
    ),
  CONSOLIDATION_MSG_THRESHOLD: createIntegerSchema(1, 1_000_000)
    .default(50)
    .describe('Number of pending messages that triggers consolidation.'),
  CONSOLIDATION_TIME_THRESHOLD_HOURS: createNumberSchema(0, 8760)
    .default(2)
    .describe('Maximum time in hours that a message stays pending before consolidation is triggered.'),
  CONSOLIDATION_CUE_LANGUAGES: commaListSchema
    .optional()
    .describe(
      'Comma-separated list of the languages in which [retrieval cues](lifecycle.md#retrieval-cues) are written, such as `English,Japanese`. If unset, they are detected from the messages.',
    ),
  ENABLE_SUMMARIES: booleanSchema
    .default(true)
    .describe('Enables [summaries](summaries.md), which the chat model writes. When false, none is written or served.'),
  SUMMARY_INTERVAL_HOURS: createNumberSchema(0, 24)
    .default(4)
    .describe('Minimum time in hours between background refreshes of a summary. Consolidate refreshes regardless of it.'),
  SUMMARY_MAX_LENGTH: createIntegerSchema(1, 100_000)
    .default(6000)
    .describe('Default maximum length of the context block that GetSummary returns, in Unicode code points.'),
  REBUILD_LOOKBACK_DAYS: createIntegerSchema(1, 36_500)
    .default(30)
    .describe('Default lookback window of a rebuild, in days. Messages older than this are consolidated only on request.'),
  PRUNE_ENABLED: booleanSchema
    .default(true)
    .describe('Enables scheduled pruning. When false, items are pruned only by an explicit [Prune](lifecycle.md#prune) call.'),
  PRUNE_THRESHOLD: createNumberSchema(0.001, 0.9)
    .default(0.1)
    .describe('Strength threshold for pruning: Prune applies to items whose strength has decayed below this value.'),
  RETENTION_DAYS: createIntegerSchema(1, 36_500)
    .optional()
    .describe(
      'Message retention period in days. Older messages are permanently deleted, and the memories extracted from them are kept. If unset, messages are kept indefinitely.',
    ),
  MASK_SECRETS: booleanSchema
    .default(true)
    .describe('Redacts [API keys, tokens and passwords in URLs](lifecycle.md#secrets) before text is stored or sent to a model.'),
  TIME_ZONE: timeZoneSchema
    .default(() => [Temporal.Now.timeZoneId()].find(isTimeZone) ?? 'UTC')
    .meta({
      description:
        'IANA time zone name, such as `Asia/Tokyo`. Used to resolve relative dates such as "yesterday", and for the day boundaries of usage and budgets.',
      whenUnset: 'the system time zone',
    }),
  DAILY_TOKEN_BUDGET: createIntegerSchema(0, Number.MAX_SAFE_INTEGER)
    .default(10_000_000)
    .describe('Maximum chat model tokens (input plus output) per workspace per day. See [Budgets](cost.md#budgets).'),
  DAILY_COST_BUDGET: createNumberSchema(0, 1_000_000)
    .optional()
    .describe('Maximum model cost in US dollars per workspace per day. If unset, cost is not limited.'),
};

const service = {
  HOST: z
    .string()
    .default('127.0.0.1')
    .describe('Bind address of the HTTP and gRPC listeners. A non-loopback address requires authentication tokens or `TRUST_NETWORK`.'),
  HTTP_PORT: createIntegerSchema(0, 65_535).default(DEFAULT_HTTP_PORT).describe('Port of the HTTP/1.1 listener. 0 selects any free port.'),
  GRPC_PORT: createIntegerSchema(0, 65_535).default(8471).describe('Port of the HTTP/2 (gRPC) listener. 0 selects any free port.'),
  AUTH_TOKENS: tokenListSchema
    .optional()
    .describe('JSON array of [bearer tokens](access.md#tokens) for authentication, each with its role and workspaces.'),
  AUTH_TOKENS_FILE: z
    .string()
    .optional()
    .describe('Path to a JSON file with additional tokens in the format of `AUTH_TOKENS`. It is reloaded every second.'),
  TRUST_NETWORK: booleanSchema
    .default(false)
    .describe('Allows a non-loopback `HOST` without tokens. Set it only if a service mesh or reverse proxy authenticates callers.'),
  TLS_CERT_FILE: z
    .string()
    .optional()
    .describe('Path to the PEM server certificate that enables [TLS](access.md#tls-and-cors) on both listeners. Requires `TLS_KEY_FILE`.'),
  TLS_KEY_FILE: z.string().optional().describe('Path to the PEM private key for `TLS_CERT_FILE`.'),
  CORS_ORIGINS: commaListSchema
    .pipe(z.array(originSchema))
    .default([])
    .describe('Comma-separated list of origins that may make cross-origin (CORS) requests from a browser.'),
  DATA_DIR: z
    .string()
    .default('.memoryd')
    .describe('Directory of the embedded SQLite database and search index. Only one process can use it at a time.'),
  LOG_LEVEL: createEnumSchema('debug', 'info', 'warn', 'error', 'silent')
    .default('info')
    .describe('Minimum log level. Logs are JSON lines on stderr, and never contain message text.'),
  TRACE_CONTENT: booleanSchema
    .default(false)
    .describe('Records chat model prompts and replies in OpenTelemetry [spans](operations.md#traces).'),
  MAX_CALLS: createIntegerSchema(8, 1_000_000)
    .default(1024)
    .describe(
      'Concurrency limit per replica for each request class (such as reads, writes or long-running calls). Requests above it are [rejected as overloaded](operations.md#overload).',
    ),
  SHUTDOWN_SECONDS: createNumberSchema(0, 3600)
    .default(25)
    .describe('Graceful shutdown timeout: the time in seconds that in-flight requests have to finish after SIGTERM.'),
  URL: httpUrlSchema
    .optional()
    .meta({ description: 'URL of the memoryd server that the CLI connects to.', whenUnset: '`HTTP_PORT` on this host' }),
  TOKEN: apiKeySchema.optional().describe('Bearer token that the CLI sends to the server.'),
  AUTHOR_ID: z.string().optional().describe('Author id of the user, for `memoryd mcp` and its hooks.'),
  OWNER_ID: z.string().optional().describe('[Owner](mcp.md#owner) of what `memoryd mcp` and its hooks store.'),
};

const cluster = {
  DATABASE_URL: z
    .url({ protocol: /^postgres(?:ql)?$/, error: 'must be a postgres:// URL' })
    .optional()
    .describe('PostgreSQL connection URL. If unset, the embedded SQLite database is used. For TLS, append `?sslmode=verify-full`.'),
  DATABASE_CA_FILE: z
    .string()
    .optional()
    .describe(
      'Path to the PEM certificate of the [private CA](cluster.md#tls) that signed the PostgreSQL server certificate. Enables TLS.',
    ),
  DATABASE_TIMEOUT_SECONDS: createNumberSchema(0.1, 600)
    .default(5)
    .describe(
      'Time in seconds without a response after which a PostgreSQL statement [fails](cluster.md#timeouts), unless the server is still running it.',
    ),
  LEASE_SECONDS: createNumberSchema(2, 600)
    .default(15)
    .describe(
      'Duration of background job leases in seconds: the failover delay before another replica takes over the jobs of a failed one.',
    ),
  WEAVIATE_URL: httpUrlSchema
    .optional()
    .describe('URL of the Weaviate HTTP endpoint. If unset, the embedded search index is used. Use `https://` for TLS.'),
  WEAVIATE_GRPC_URL: httpUrlSchema
    .optional()
    .meta({ description: 'URL of the Weaviate gRPC endpoint.', whenUnset: 'the `WEAVIATE_URL` host, port 50051' }),
  WEAVIATE_API_KEY: apiKeySchema.optional().describe('Weaviate API key.'),
  WEAVIATE_REPLICATION_FACTOR: createIntegerSchema(1, 9).optional().meta({
    description:
      'Number of Weaviate nodes that [store each tenant](cluster.md#replication). Changing it rebuilds the index, without model calls.',
    whenUnset: "3 with three or more nodes, otherwise the server's default",
  }),
  WEAVIATE_CONSISTENCY_LEVEL: createEnumSchema('ONE', 'QUORUM', 'ALL')
    .default('QUORUM')
    .describe("Number of a tenant's replicas that must acknowledge a write or a deletion: `ONE`, `QUORUM` or `ALL`."),
  WEAVIATE_TIMEOUT_SECONDS: createNumberSchema(0.1, 600).default(30).describe('Timeout in seconds for each call to Weaviate.'),
  WEAVIATE_IDLE_MINUTES: createNumberSchema(0.01, 525_600)
    .default(30)
    .describe("Idle time in minutes after which a workspace's Weaviate tenant is deactivated."),
  NATS_URL: commaListSchema
    .pipe(z.array(z.url({ protocol: /^(?:nats|tls)$/, error: 'must be nats:// or tls:// URLs, separated by commas' })))
    .optional()
    .describe(
      'Comma-separated list of NATS server URLs (`nats://` or `tls://`), optionally with `user:password@` or `token@` credentials.',
    ),
  NATS_CREDS_FILE: z.string().optional().describe('Path to a NATS `.creds` credentials file. It is read on every connection attempt.'),
  NATS_CA_FILE: z.string().optional().describe('Path to the PEM CA certificate used to verify the NATS server.'),
  NATS_CERT_FILE: z.string().optional().describe('Path to the PEM client certificate for mutual TLS with NATS.'),
  NATS_KEY_FILE: z.string().optional().describe('Path to the PEM private key for `NATS_CERT_FILE`.'),
  NATS_STREAM_REPLICAS: createIntegerSchema(1, 5)
    .default(1)
    .describe('Replication factor of the JetStream streams that the service creates.'),
  NATS_STREAM_MAX_MB: createIntegerSchema(1, 100_000_000).optional().meta({
    description: 'Size limit (`max_bytes`) in MB of each JetStream stream that the service creates.',
    whenUnset: 'none, unless the [account requires one](cluster.md#jetstream)',
  }),
};

const embeddings = {
  EMBEDDING_MODEL_GROUP: groupNameSchema
    .default('local')
    .describe(
      'Embedding model for vector search: the name of a [model group](#model-groups), `local` for `LOCAL_MODEL`, or `none` for keyword search only.',
    ),
  EMBEDDING_DIMENSION: createIntegerSchema(1, 16_384).optional().meta({
    description: 'Expected dimension of the embedding vectors. Startup fails if the model returns a different dimension.',
    whenUnset: 'detected',
  }),
  EMBEDDING_QUERY_PREFIX: z.string().optional().meta({
    description: 'Prefix added to each query before it is embedded.',
    whenUnset: 'by [model name](providers.md#embedding-prefixes)',
  }),
  EMBEDDING_DOCUMENT_PREFIX: z.string().optional().meta({
    description: 'Prefix added to each message or memory before it is embedded.',
    whenUnset: 'by [model name](providers.md#embedding-prefixes)',
  }),
  ROW_CACHE_MB: createIntegerSchema(1, 100_000)
    .default(64)
    .describe('Size in MB of the cache of the messages and memories that Recall reads from the store.'),
  INDEX_CACHE_MB: createIntegerSchema(1, 1_000_000)
    .default(256)
    .describe(
      'Size in MB of the in-memory vector cache of the embedded index, which holds the most recently searched workspaces. A workspace larger than this is cached alone. A large workspace gets a graph for approximate search only if that fits too.',
    ),
  LOCAL_MODEL: z
    .string()
    .default('ibm-granite/granite-embedding-97m-multilingual-r2@d0638e6c9b1f30388df3fd3187951b547c422883')
    .describe('Local embedding model: `owner/name[@revision]` on the Hugging Face Hub, or the path to a directory with the same files.'),
  LOCAL_MODEL_FILE: z
    .string()
    .default('model.safetensors')
    .describe('Weights file within `LOCAL_MODEL`, in `.onnx` or [`.safetensors`](#local-models) format.'),
  LOCAL_MODEL_POOLING: createEnumSchema('mean', 'cls')
    .default('mean')
    .describe(
      'Pooling method that combines the token vectors of `LOCAL_MODEL` into one embedding. It has no effect on a model that pools them itself, as the default does.',
    ),
  LOCAL_MODEL_THREADS: createIntegerSchema(0, 256).optional().meta({
    description:
      'Maximum number of [threads](#local-models) that embed a backlog with `LOCAL_MODEL`. With 0, the thread that embeds queries does it.',
    whenUnset: 'by cores and memory',
  }),
  LOCAL_MODEL_HUB_URL: httpUrlSchema
    .default(() => process.env.HF_ENDPOINT || 'https://huggingface.co')
    .meta({
      description: 'Base URL of the Hugging Face Hub, or of a mirror, from which local models are downloaded. `HF_TOKEN` is sent to it.',
      whenUnset: '`HF_ENDPOINT`, or `https://huggingface.co`',
    }),
  LOCAL_MODEL_CACHE_DIR: z
    .string()
    .default(() => join(homedir(), '.cache', 'memoryd', 'models'))
    .meta({
      description: 'Cache directory for downloaded and converted local embedding and reranking models.',
      whenUnset: '`~/.cache/memoryd/models`',
    }),
};

const enhanced = {
  ENABLE_ENHANCED_RETRIEVAL: booleanSchema
    .default(false)
    .describe('Enables query rewriting and reranking for Recall requests that do not set `enhanced`.'),
  ENHANCED_RETRIEVAL_TIMEOUT_SECONDS: createNumberSchema(0.05, 600)
    .default(3)
    .describe('Timeout in seconds for query rewriting and reranking in one Recall.'),
  RERANK_MODEL_GROUP: groupNameSchema
    .default('local')
    .describe(
      'Reranking model: the name of a [model group](#model-groups), `local` for `LOCAL_RERANK_MODEL`, or `none` to disable reranking.',
    ),
  LOCAL_RERANK_MODEL: z
    .string()
    .default('cross-encoder/mmarco-mMiniLMv2-L12-H384-v1@1427fd652930e4ba29e8149678df786c240d8825')
    .describe(
      'Local reranking model, a cross-encoder that outputs a single score: `owner/name[@revision]` on the Hugging Face Hub, or the path to a directory.',
    ),
  LOCAL_RERANK_MODEL_FILE: z
    .string()
    .default('model.safetensors')
    .describe('Weights file within `LOCAL_RERANK_MODEL`, in `.onnx` or [`.safetensors`](#local-models) format.'),
  REWRITE_MODEL_GROUP: groupNameSchema.optional().meta({
    description:
      'Name of the [model group](#model-groups) of the chat model that rewrites queries, or `none` to disable rewriting. Use a low-latency model.',
    whenUnset: '`CONSOLIDATION_MODEL_GROUP`',
  }),
};

/** The settings, grouped by their section in docs/settings.md. */
export const SECTIONS = { memory, service, cluster, embeddings, enhanced };

/** Each key is read from the environment variable `MEMORY_<name>`. */
export const settingsSchema = z.object({ ...memory, ...service, ...cluster, ...embeddings, ...enhanced });

/** Each key is read from the environment variable `MEMORY_MODEL_GROUP_<group>_<name>`. */
export const modelGroupSchema = z.object({
  BASE_URL: z
    .string({ error: 'is required' })
    .pipe(httpUrlSchema)
    .meta({ description: 'Base URL of the OpenAI-compatible API, such as `https://api.openai.com/v1`.', whenUnset: 'required' }),
  MODEL: z
    .string({ error: 'is required' })
    .meta({ description: 'Model name, sent as the `model` field of each request.', whenUnset: 'required' }),
  API_KEY: apiKeySchema.optional().describe('API key of the provider, sent as a bearer token.'),
  INPUT_PRICE: createNumberSchema(0, 10_000).optional().meta({
    description: 'Price in US dollars per million input tokens. A call whose price is unknown is counted as unpriced.',
    whenUnset: 'from the bundled price table',
  }),
  OUTPUT_PRICE: createNumberSchema(0, 10_000)
    .optional()
    .meta({ description: 'Price in US dollars per million output tokens.', whenUnset: 'from the bundled price table' }),
  EXTRA_BODY: jsonObjectSchema
    .default({})
    .describe('JSON object merged into each request body. A `null` value removes a field, such as `response_format` or `max_tokens`.'),
  CONCURRENCY: createIntegerSchema(1, 256).default(4).describe('Maximum number of concurrent requests to the model.'),
  TIMEOUT_SECONDS: createNumberSchema(0.1, 3600).default(120).describe('Timeout in seconds for each request to the model.'),
  FALLBACK: groupNameSchema.optional().describe('Name of the model group that receives chat requests when this group is unavailable.'),
});
