import { DOCTOR_REMEDY, hasErrorReason, ServiceError } from '../../core/api/errors.js';
import { formatStoredFailure } from '../../core/api/stored-failure.js';
import type { ChatModel, Prompt } from '../../infra/models/chat/chat-model.js';
import { isTimeout } from '../../infra/models/remote/provider-errors.js';
import type { ModelCallContext } from '../../infra/models/usage-meter.js';

/** A chat model request whose input can be split into smaller inputs. */
export interface ModelTask<Input, Result> {
  buildPrompt(input: Input): Prompt;
  /** Returns undefined if `reply` is invalid. */
  parseReply(reply: string, input: Input): Result | undefined;
  /** Returns undefined if `input` cannot be made smaller. */
  splitInput(input: Input): Input[] | undefined;
  isWithinTokenLimit(input: Input): boolean;
  /** Known-good input. A failure on it means that the model is at fault, not the real input. */
  controlInput: Input;
}

export interface BisectionOutcome<Input, Result> {
  results: Result[];
  rejectedInputs: { input: Input; reason: string }[];
}

type AttemptFailure = { failure: 'refused' | 'truncated' | 'invalid' | 'timeout'; reason: string; error?: ServiceError };

/** Input that cannot be split is rejected after this many retries, each of which follows a successful control request. */
const MAX_RETRY_COUNTS = { refused: 1, truncated: 1, invalid: 1, timeout: 2 };
/** The `Failure.reason_code` of each failure. */
const FAILURE_REASONS = { refused: 'MODEL_REFUSED', truncated: 'OUTPUT_TRUNCATED', invalid: 'INVALID_REPLY', timeout: 'MODEL_TIMEOUT' };

export const splitInHalf = <T>(items: T[]) => [items.slice(0, Math.ceil(items.length / 2)), items.slice(Math.ceil(items.length / 2))];

async function attemptRequest<Input, Result>(
  chat: ChatModel,
  task: ModelTask<Input, Result>,
  input: Input,
  callContext: ModelCallContext,
): Promise<{ value: Result } | AttemptFailure> {
  const groupLabel = `model group "${chat.primary.settings.name}"`;
  try {
    const { text, isTruncated } = await chat.completePrompt(task.buildPrompt(input), callContext);
    if (isTruncated) return { failure: 'truncated', reason: `${groupLabel} reached its output token limit` };
    const value = task.parseReply(text, input);
    if (value === undefined) return { failure: 'invalid', reason: `${groupLabel} did not return the requested JSON` };
    chat.recordValidReply();
    return { value };
  } catch (error) {
    if (error instanceof ServiceError && isTimeout(error)) return { failure: 'timeout', reason: error.message, error };
    if (hasErrorReason(error, 'MODEL_REFUSED')) return { failure: 'refused', reason: error.message };
    throw error;
  }
}

/** Sends a control request: runs `task` on its known-good input. Throws MODEL_UNAVAILABLE if that fails. */
export async function sendControlRequest<Input, Result>(chat: ChatModel, task: ModelTask<Input, Result>, callContext: ModelCallContext) {
  const result = await attemptRequest(chat, task, task.controlInput, callContext);
  if ('value' in result) return void chat.failedControlPurposes.delete(callContext.workspaceId);
  chat.failedControlPurposes.set(callContext.workspaceId, callContext.purpose);
  const remedy = DOCTOR_REMEDY;
  throw result.error ?? new ServiceError('MODEL_UNAVAILABLE', `${result.reason}, even for a known-good input`, { remedy });
}

/**
 * Runs `task` on `fullInput`, and recursively splits input that is too large or that the model fails on. Input that fails and cannot be
 * split is returned in `rejectedInputs`.
 * Throws MODEL_UNAVAILABLE if `task.controlInput` fails too, so that a broken model does not quarantine valid messages.
 */
export async function requestWithBisection<Input, Result>(
  chat: ChatModel,
  task: ModelTask<Input, Result>,
  fullInput: Input,
  callContext: ModelCallContext,
): Promise<BisectionOutcome<Input, Result>> {
  const outcome: BisectionOutcome<Input, Result> = { results: [], rejectedInputs: [] };
  let hasRetried = false;

  /** Returns undefined if `input` must be split. */
  async function requestSplittable(input: Input): Promise<{ value: Result } | undefined> {
    if (!task.isWithinTokenLimit(input) || !chat.promptLimits.acceptsPrompt(task.buildPrompt(input))) return undefined;
    const result = await attemptRequest(chat, task, input, callContext);
    if ('value' in result) return result;
    const shouldRetry = result.failure === 'invalid' && !hasRetried;
    // Check the model before sending it the input again, which may be billed.
    if (shouldRetry || result.failure === 'timeout') await sendControlRequest(chat, task, callContext);
    if (result.failure === 'timeout') chat.promptLimits.recordTimeout(task.buildPrompt(input));
    hasRetried ||= shouldRetry;
    return shouldRetry ? requestSplittable(input) : undefined;
  }

  async function requestUnsplittable(input: Input): Promise<{ value: Result } | AttemptFailure> {
    for (let retryCount = 0; ; retryCount++) {
      const result = await attemptRequest(chat, task, input, callContext);
      if ('value' in result || retryCount >= MAX_RETRY_COUNTS[result.failure]) return result;
      await sendControlRequest(chat, task, callContext);
    }
  }

  async function requestOrSplit(input: Input): Promise<void> {
    const subInputs = task.splitInput(input);
    const result = await (subInputs ? requestSplittable(input) : requestUnsplittable(input));
    if (!result) for (const subInput of subInputs ?? []) await requestOrSplit(subInput);
    else if ('value' in result) outcome.results.push(result.value);
    else outcome.rejectedInputs.push({ input, reason: formatStoredFailure(FAILURE_REASONS[result.failure], result.reason) });
  }

  await requestOrSplit(fullInput);
  return outcome;
}
