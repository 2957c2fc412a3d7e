import type { ChatCompletion } from 'openai/resources/chat/completions';
import { ServiceError } from '../../../core/api/errors.js';
import { estimateTokens } from '../../../core/domain/usage.js';
import type { Clock } from '../../../core/util/time.js';
import type { Settings } from '../../config/settings.js';
import type { ModelGroup } from '../remote/model-group.js';
import { parseContextLength } from '../remote/provider-errors.js';
import { RequestAdapter } from '../remote/request-adapter.js';
import { type ModelCallContext, parseTokenCount } from '../usage-meter.js';
import {
  buildChatFields,
  type ChatOptions,
  findChatOptionChanges,
  getInitialChatOptions,
  getOutputLimit,
  type Prompt,
} from './chat-request.js';
import { createChatReport, getReplyText } from './chat-response.js';
import { PromptLimits } from './prompt-limits.js';

export interface ChatReply {
  text: string;
  /** True if generation stopped at the output token limit. */
  isTruncated: boolean;
}

/** Context lengths are usually a multiple of `CONTEXT_LENGTH_STEP`. A truncated prompt is within `TOKEN_TOLERANCE` of the limit. */
const CONTEXT_LENGTH_STEP = 1024;
const TOKEN_TOLERANCE = 8;
/** Appended to a prompt to see whether its token count grows. It has several times `TOKEN_TOLERANCE` tokens in any tokenizer. */
const PROBE_PADDING = ' 1 a'.repeat(4 * TOKEN_TOLERANCE);
const PROBE_MAX_OUTPUT_TOKENS = 16;
/** A reported token count below this fraction of the estimate suggests truncation. */
const MIN_REPORTED_TOKEN_RATIO = 0.6;

/** Returns whether a prompt's reported token count is close to a usual context length, or implausibly far below the estimate. */
const mayBeTruncated = (reportedTokens: number, estimatedTokens: number) =>
  (reportedTokens > CONTEXT_LENGTH_STEP / 2 && (reportedTokens + TOKEN_TOLERANCE) % CONTEXT_LENGTH_STEP <= 2 * TOKEN_TOLERANCE) ||
  (reportedTokens > 1.5 * CONTEXT_LENGTH_STEP && reportedTokens < MIN_REPORTED_TOKEN_RATIO * estimatedTokens);

/** The chat API of one model group. It learns which request fields and prompt sizes the server accepts. */
export class ChatEndpoint {
  readonly limits: PromptLimits;
  readonly #adapter: RequestAdapter<ChatOptions>;

  constructor(
    readonly group: ModelGroup,
    private readonly deps: { settings: Settings; clock: Clock },
  ) {
    this.limits = new PromptLimits(deps.clock);
    this.#adapter = new RequestAdapter(getInitialChatOptions(group), findChatOptionChanges);
  }

  /** Throws MODEL_REFUSED if the server has truncated `prompt`, because the model has then not seen the instructions or all the input. */
  requestCompletion(prompt: Prompt, context: ModelCallContext): Promise<ChatReply> {
    const groupLabel = `model group "${this.group.settings.name}"`;
    return this.group.enqueueCall(context, async () => {
      const reply = await this.#sendPrompt(prompt, context).catch((error) => {
        const contextLength = parseContextLength(error, prompt.user);
        if (contextLength) this.limits.recordContextLength(contextLength, { isTruncating: false });
        throw error;
      });
      const [choice] = reply.choices;
      if (choice?.finish_reason === 'content_filter' || choice?.message?.refusal)
        throw new ServiceError('MODEL_REFUSED', `${groupLabel} refused to answer (content filter or refusal)`);
      const promptTokens = parseTokenCount(reply.usage?.prompt_tokens) ?? 0;
      if (await this.#isPromptTruncated(prompt, promptTokens, context)) {
        this.limits.recordContextLength(promptTokens, { isTruncating: true });
        throw new ServiceError('MODEL_REFUSED', `${groupLabel} truncated the prompt to its context of ${promptTokens} tokens`);
      }
      return { text: getReplyText(reply), isTruncated: choice?.finish_reason === 'length' };
    });
  }

  /** Ollama truncates without an error. A suspicious count is confirmed if a longer prompt gets no higher count. */
  async #isPromptTruncated(prompt: Prompt, promptTokens: number, context: ModelCallContext): Promise<boolean> {
    const { system, user } = prompt;
    if (Math.abs(promptTokens - (this.limits.contextTokens ?? Infinity)) <= TOKEN_TOLERANCE) return true;
    if (!mayBeTruncated(promptTokens, estimateTokens(system + user))) return false;
    const { usage } = await this.#sendPrompt(
      { ...prompt, user: `${user}\n${PROBE_PADDING}`, maxOutputTokens: PROBE_MAX_OUTPUT_TOKENS },
      context,
    );
    return Math.abs((parseTokenCount(usage?.prompt_tokens) ?? Infinity) - promptTokens) <= TOKEN_TOLERANCE;
  }

  #sendPrompt(prompt: Prompt, context: ModelCallContext): Promise<ChatCompletion> {
    const { system, user } = prompt;
    const inputTokens = estimateTokens(system + user);
    return this.#adapter.sendAdapted((options) =>
      this.group.sendRequest(context, {
        fields: buildChatFields(prompt, options),
        maxUsage: { inputTokens, outputTokens: getOutputLimit(prompt, options) },
        parseReply: (json) => json as ChatCompletion,
        createReport: (reply) => ({
          ...createChatReport(reply, inputTokens),
          content: this.deps.settings.TRACE_CONTENT ? { system, user, reply: getReplyText(reply) } : undefined,
        }),
      }),
    );
  }
}
