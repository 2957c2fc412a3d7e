// The fields of a chat request, and their alternatives for providers that reject them.
import { hasErrorReason } from '../../../core/api/errors.js';
import type { ModelGroup } from '../remote/model-group.js';
import { getRejectionText, parseContextLength } from '../remote/provider-errors.js';

export interface Prompt {
  system: string;
  user: string;
  /** The JSON Schema of the reply, for providers that enforce one. */
  replySchema?: { name: string; schema: object };
  maxOutputTokens?: number;
}

export interface ChatOptions {
  responseFormat: 'json_schema' | 'json_object' | 'none';
  /** The names of the output limit that have not been rejected. The first is sent. */
  outputLimitFields: string[];
  maxOutputTokens: number;
  disablesThinking: boolean;
  hasSystemRole: boolean;
}

/** Default output limit. Reasoning tokens count toward it. */
const DEFAULT_MAX_OUTPUT_TOKENS = 8192;
const MIN_OUTPUT_TOKENS = 512;
/** The fraction of a small context that is left for the reply. */
export const OUTPUT_CONTEXT_RATIO = 1 / 3;
/** `max_tokens` is first, because DeepSeek and Ollama silently ignore the other, whereas OpenAI rejects `max_tokens` with an error. */
const OUTPUT_LIMIT_FIELDS = ['max_tokens', 'max_completion_tokens'];

const FORMAT_REJECTION_PATTERN = /response[_ ]?(?:format|schema|mime)|json[_ ](?:schema|object|mode)|structured[_ -]output|guided|grammar/i;
const OUTPUT_LIMIT_PATTERN = /max[_ ]?(?:completion_|output_?|new_)?tokens|in the completion|output tokens/i;
const RANGE_REJECTION_PATTERN = /too large|range|less than|greater than|at most|exceed|maximum|<=|\d ?>|between/i;
const SYSTEM_ROLE_REJECTION_PATTERN = /system (?:role|message)|developer instruction|roles must alternate|role'? does not support 'system/i;

export function getInitialChatOptions({ providerId, settings: { EXTRA_BODY } }: ModelGroup): ChatOptions {
  const fields = providerId === 'openai' || providerId === 'azure' ? OUTPUT_LIMIT_FIELDS.toReversed() : OUTPUT_LIMIT_FIELDS;
  const configuredLimit = fields.map((field) => EXTRA_BODY[field]).find((value) => typeof value === 'number');
  return {
    responseFormat: 'response_format' in EXTRA_BODY ? 'none' : 'json_schema',
    // OpenAI rejects a request with both fields.
    outputLimitFields: configuredLimit ? [] : fields.filter((field) => !(field in EXTRA_BODY)),
    maxOutputTokens: configuredLimit ?? DEFAULT_MAX_OUTPUT_TOKENS,
    disablesThinking: false,
    hasSystemRole: true,
  };
}

export const getOutputLimit = ({ maxOutputTokens = Infinity }: Prompt, options: ChatOptions) =>
  options.outputLimitFields.length > 0 ? Math.min(maxOutputTokens, options.maxOutputTokens) : options.maxOutputTokens;

export function buildChatFields(prompt: Prompt, options: ChatOptions): object {
  const { system, user, replySchema } = prompt;
  const { responseFormat, outputLimitFields } = options;
  const format =
    responseFormat === 'json_schema' && replySchema
      ? { type: 'json_schema', json_schema: { ...replySchema, strict: true } }
      : { type: 'json_object' };
  return {
    messages: options.hasSystemRole
      ? [
          { role: 'system', content: system },
          { role: 'user', content: user },
        ]
      : [{ role: 'user', content: `${system}\n\n${user}` }],
    ...(responseFormat !== 'none' && { response_format: format }),
    ...(outputLimitFields[0] && { [outputLimitFields[0]]: getOutputLimit(prompt, options) }),
    ...(options.disablesThinking && { enable_thinking: false }),
  };
}

/** Returns a lower output limit if `error` rejects its value: a fraction of the context, the maximum that the error states, or half. */
function findLowerOutputLimit(currentLimit: number, error: unknown): number | undefined {
  const contextLength = parseContextLength(error, '');
  const statedLimits = (getRejectionText(error).match(/\b\d{4}\b(?!-)/g) ?? []).map(Number).filter((limit) => limit < currentLimit);
  const statedOrHalf = statedLimits.length > 0 ? Math.max(...statedLimits) : currentLimit / 2;
  const limit = contextLength ? contextLength * OUTPUT_CONTEXT_RATIO : statedOrHalf;
  return limit >= MIN_OUTPUT_TOKENS && Math.floor(limit) < currentLimit ? Math.floor(limit) : undefined;
}

/** Returns the changes to `options` that may avoid `error`. `hasSucceeded` is whether the provider has accepted any request yet. */
export function findChatOptionChanges(options: ChatOptions, error: unknown, hasSucceeded: boolean): Partial<ChatOptions> | undefined {
  const rejectionText = getRejectionText(error);
  const { responseFormat, outputLimitFields, maxOutputTokens } = options;
  const [outputLimitField, ...otherFields] = outputLimitFields;
  if (!options.disablesThinking && rejectionText.includes('enable_thinking')) return { disablesThinking: true };
  if (responseFormat !== 'none' && FORMAT_REJECTION_PATTERN.test(rejectionText))
    return { responseFormat: responseFormat === 'json_schema' ? 'json_object' : 'none' };
  if (options.hasSystemRole && SYSTEM_ROLE_REJECTION_PATTERN.test(rejectionText)) return { hasSystemRole: false };
  if (outputLimitField && OUTPUT_LIMIT_PATTERN.test(rejectionText) && RANGE_REJECTION_PATTERN.test(rejectionText)) {
    const lowerLimit = findLowerOutputLimit(maxOutputTokens, error);
    return lowerLimit ? { maxOutputTokens: lowerLimit } : undefined;
  }
  if (outputLimitField && rejectionText.includes(outputLimitField)) return { outputLimitFields: otherFields };
  // A gateway may reject a schema without naming the field.
  const mayRejectSchema = !hasSucceeded && responseFormat === 'json_schema' && hasErrorReason(error, 'MODEL_REFUSED');
  return mayRejectSchema && rejectionText && !parseContextLength(error, '') ? { responseFormat: 'json_object' } : undefined;
}
