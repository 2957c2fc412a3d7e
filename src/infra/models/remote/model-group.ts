import { AsyncResource } from 'node:async_hooks';
import type { Agent } from 'node:http';
import PQueue from 'p-queue';
import { ServiceError } from '../../../core/api/errors.js';
import { type Clock, SECOND } from '../../../core/util/time.js';
import type { ModelGroupSettings } from '../../config/settings.js';
import { initializeModelMetrics } from '../../telemetry/metrics.js';
import type { ModelReport, ModelTarget } from '../../telemetry/span-attributes.js';
import type { BudgetEnforcer } from '../budget.js';
import { type ModelCallContext, PURPOSES_BY_OPERATION, type UsageMeter } from '../usage-meter.js';
import { createAgent, HttpStatusError, postJson } from './http-client.js';
import { findProviderId, lookUpPrice } from './price-table.js';
import { isUnbilled, RateLimitError, toServiceError } from './provider-errors.js';

export interface ModelRequest<Reply> {
  /** The request body, without the model name and EXTRA_BODY. */
  fields: object;
  /** The estimated input tokens, and the output token limit. */
  maxUsage: TokenCounts;
  parseReply(json: unknown): Reply;
  createReport(reply: Reply): ModelReport;
}

type TokenCounts = Pick<ModelReport, 'inputTokens' | 'outputTokens' | 'cachedTokens'>;

/** Maps price table provider ids to OpenTelemetry `gen_ai.provider.name` values, where they differ. */
const OTEL_PROVIDER_NAMES: Record<string, string> = {
  aws: 'aws.bedrock',
  azure: 'azure.ai.openai',
  google: 'gcp.gemini',
  mistral: 'mistral_ai',
  'x-ai': 'x_ai',
};

/** INPUT_PRICE and OUTPUT_PRICE are per million tokens. */
const TOKENS_PER_PRICE_UNIT = 1e6;

const ENDPOINT_PATHS = { chat: 'chat/completions', embeddings: 'embeddings', rerank: 'rerank' };

/**
 * One model at one OpenAI-compatible endpoint. Applies the concurrency limit and budgets to its calls, and records their usage and cost.
 */
export class ModelGroup {
  readonly #url: URL;
  readonly #headers: Record<string, string>;
  readonly #agent: Agent;
  readonly #queue: PQueue;
  /** The latest response with Retry-After, keyed by whether the call was a Recall's query embedding. */
  readonly #rateLimits = new Map<boolean, { cause: HttpStatusError; retryAt: number }>();
  readonly #target: ModelTarget;
  /** Cached because a price table miss is slow, and would repeat on every call. */
  readonly #isInPriceTable: boolean;
  readonly envPrefix: string;
  /** The provider's id in the price table, if BASE_URL is a known one. */
  readonly providerId: string | undefined;

  constructor(
    readonly settings: ModelGroupSettings,
    operation: ModelTarget['operation'],
    private readonly deps: { meter: UsageMeter; budget: BudgetEnforcer; clock: Clock },
  ) {
    this.providerId = findProviderId(settings);
    const provider = this.providerId ?? 'openai';
    this.#target = {
      operation,
      model: settings.MODEL,
      provider: OTEL_PROVIDER_NAMES[provider] ?? provider,
      url: new URL(settings.BASE_URL),
    };
    initializeModelMetrics(settings.MODEL, PURPOSES_BY_OPERATION[operation]);
    this.#headers = {
      'content-type': 'application/json',
      accept: 'application/json',
      'user-agent': 'memoryd',
      ...(settings.API_KEY && { authorization: `Bearer ${settings.API_KEY}` }),
    };
    this.#isInPriceTable = lookUpPrice({ input_tokens: 1 }, settings) !== null;
    this.envPrefix = `MEMORY_MODEL_GROUP_${settings.name.toUpperCase()}`;
    this.#queue = new PQueue({ concurrency: settings.CONCURRENCY });
    this.#url = new URL(settings.BASE_URL);
    this.#url.pathname = `${this.#url.pathname.replace(/\/$/, '')}/${ENDPOINT_PATHS[operation]}`;
    this.#agent = createAgent(this.#url);
  }

  /** Runs `work` under the group's concurrency limit. */
  enqueueCall<T>({ signal }: ModelCallContext, work: () => Promise<T>): Promise<T> {
    // Without the bind, the queue would run the task in the async context, and therefore the trace, of the previous call.
    return this.#queue.add(
      AsyncResource.bind(() => {
        signal?.throwIfAborted();
        return work();
      }),
    );
  }

  /**
   * Sends one request within the workspace's budgets, and records its usage. A query embedding is exempt from the budgets, and from a
   * Retry-After delay that other calls caused, so that Recall is not degraded by them.
   */
  async sendRequest<Reply>(context: ModelCallContext, request: ModelRequest<Reply>): Promise<Reply> {
    const isQuery = context.purpose === 'query';
    const rateLimit = this.#rateLimits.get(isQuery);
    const remainingMs = rateLimit ? rateLimit.retryAt - this.deps.clock() : 0;
    if (rateLimit && remainingMs > 0) throw new RateLimitError(this.settings.name, remainingMs, rateLimit.cause);
    if (isQuery) return this.#sendMetered(context, request);

    const { maxUsage } = request;
    const expectedUsage = {
      chatTokens: this.#target.operation === 'chat' ? maxUsage.inputTokens + maxUsage.outputTokens : 0,
      costUsd: this.computeCost(maxUsage) ?? this.createUnknownPriceError(),
      timeoutMs: this.settings.TIMEOUT_SECONDS * SECOND,
    };
    return this.deps.budget.runWithinBudget(context, expectedUsage, () => this.#sendMetered(context, request));
  }

  /** Returns the cost in US dollars. INPUT_PRICE and OUTPUT_PRICE override the price table. Undefined if neither provides a price. */
  computeCost({ inputTokens, outputTokens, cachedTokens = 0 }: TokenCounts): number | undefined {
    const { INPUT_PRICE, OUTPUT_PRICE = outputTokens === 0 ? 0 : undefined } = this.settings;
    const usage = { input_tokens: inputTokens, output_tokens: outputTokens, cache_read_tokens: Math.min(cachedTokens, inputTokens) };
    const needsPriceTable = this.#isInPriceTable && (INPUT_PRICE === undefined || OUTPUT_PRICE === undefined);
    const tablePrice = needsPriceTable ? lookUpPrice(usage, this.settings) : null;
    const inputCost = INPUT_PRICE === undefined ? tablePrice?.input_price : (inputTokens * INPUT_PRICE) / TOKENS_PER_PRICE_UNIT;
    const outputCost = OUTPUT_PRICE === undefined ? tablePrice?.output_price : (outputTokens * OUTPUT_PRICE) / TOKENS_PER_PRICE_UNIT;
    return inputCost === undefined || outputCost === undefined ? undefined : inputCost + outputCost;
  }

  /** Returns the minimum cost in US dollars of a call with `inputTokens`, or undefined if the price is unknown. */
  estimateMinimumCost(inputTokens: number): number | undefined {
    return this.computeCost({ inputTokens, outputTokens: Number(this.#target.operation === 'chat') });
  }

  createUnknownPriceError(): ServiceError {
    const priceVariables = `${this.envPrefix}_INPUT_PRICE${this.#target.operation === 'chat' ? ' and _OUTPUT_PRICE' : ''}`;
    return new ServiceError('PRICE_UNKNOWN', `cannot enforce the daily cost budget: model "${this.settings.MODEL}" has an unknown price`, {
      remedy: `set ${priceVariables} (0 if free)`,
    });
  }

  /** Merges the model name, `fields` and EXTRA_BODY. A null value in EXTRA_BODY removes a field. */
  #buildRequestBody(fields: object): object {
    const entries = Object.entries({ model: this.settings.MODEL, ...fields, ...this.settings.EXTRA_BODY });
    return Object.fromEntries(entries.filter(([, value]) => value !== null));
  }

  #sendMetered<Reply>(context: ModelCallContext, { fields, maxUsage, parseReply, createReport }: ModelRequest<Reply>): Promise<Reply> {
    const { signal, purpose } = context;
    signal?.throwIfAborted();
    const body = this.#buildRequestBody(fields);
    return this.deps.meter.measureCall(context, this.#target, async (usage) => {
      try {
        const options = { headers: this.#headers, agent: this.#agent, timeoutSeconds: this.settings.TIMEOUT_SECONDS, signal };
        const reply = parseReply(await postJson(this.#url, body, options));
        const report = createReport(reply);
        Object.assign(usage, report, { costUsd: this.computeCost(report) });
        return reply;
      } catch (cause) {
        // The provider may bill a call that was interrupted or whose response is invalid, so its input counts toward the budgets.
        if (!isUnbilled(cause)) {
          usage.inputTokens = maxUsage.inputTokens;
          usage.costUsd = this.estimateMinimumCost(maxUsage.inputTokens);
          usage.isCostIncomplete = !signal?.aborted;
        }
        signal?.throwIfAborted();
        const now = this.deps.clock();
        const error = toServiceError(cause, { groupName: this.settings.name, envPrefix: this.envPrefix, body, now });
        if (error instanceof RateLimitError && cause instanceof HttpStatusError)
          this.#rateLimits.set(purpose === 'query', { cause, retryAt: now + error.retryAfterMs });
        throw error;
      }
    });
  }
}
