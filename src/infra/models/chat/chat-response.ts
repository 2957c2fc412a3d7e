import type { ChatCompletion } from 'openai/resources/chat/completions';
import { estimateTokens } from '../../../core/domain/usage.js';
import type { ModelReport } from '../../telemetry/span-attributes.js';
import { parseTokenCount } from '../usage-meter.js';

interface ReplyMessage {
  content?: unknown;
  reasoning_content?: unknown;
  reasoning?: unknown;
}

/** `content` is a string, or a list of parts in which reasoning has a type other than `text`. */
function joinTextParts(content: unknown): string {
  if (!Array.isArray(content)) return typeof content === 'string' ? content : '';
  return content.map((part) => joinTextParts(/^(?:output_)?text$/.test(part?.type ?? 'text') ? (part?.text ?? part) : '')).join('');
}

/** A server that misses the end of the reasoning returns the answer as part of it. That is used if the reasoning ends with JSON. */
export function getReplyText({ choices: [choice] }: ChatCompletion): string {
  const message: ReplyMessage = choice?.message ?? {};
  const content = joinTextParts(message.content);
  if (content.trim()) return content;
  const reasoning = joinTextParts(message.reasoning_content ?? message.reasoning).trimEnd();
  return /[}\]][\s`.]{0,8}$/.test(reasoning.slice(-9)) ? reasoning : '';
}

export function createChatReport(reply: ChatCompletion, estimatedInputTokens: number): ModelReport {
  const { usage } = reply;
  const inputTokens = parseTokenCount(usage?.prompt_tokens);
  const completionTokens = parseTokenCount(usage?.completion_tokens);
  // Gemini and xAI count reasoning tokens in `total_tokens` but not in `completion_tokens`, and bill them as output.
  const unlistedTokens = Math.max(0, (parseTokenCount(usage?.total_tokens) ?? 0) - (inputTokens ?? Infinity) - (completionTokens ?? 0));
  return {
    inputTokens: inputTokens ?? estimatedInputTokens,
    outputTokens: (completionTokens ?? 0) + unlistedTokens || (completionTokens ?? estimateTokens(getReplyText(reply))),
    cachedTokens: parseTokenCount(usage?.prompt_tokens_details?.cached_tokens),
    reasoningTokens: parseTokenCount(usage?.completion_tokens_details?.reasoning_tokens) ?? (unlistedTokens || undefined),
    responseId: reply.id,
    responseModel: reply.model,
    finishReason: reply.choices[0]?.finish_reason,
  };
}
