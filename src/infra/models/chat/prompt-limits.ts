import { estimateTokens } from '../../../core/domain/usage.js';
import { ExpiringLimit } from '../../../core/util/expiring-limit.js';
import type { Clock } from '../../../core/util/time.js';
import { OUTPUT_CONTEXT_RATIO, type Prompt } from './chat-request.js';

/** Slightly more than half, so that both halves of a prompt that timed out are accepted. */
const TIMEOUT_SHRINK_FACTOR = 0.6;
/** Below this size the system prompt dominates, so smaller batches would add cost and save little time. */
const MIN_USER_TOKENS = 200;

/** The prompt sizes that a server has been found unable to process. */
export class PromptLimits {
  #context: { tokens: number; isTruncating: boolean } | undefined;
  readonly #maxUserTokens: ExpiringLimit;

  constructor(clock: Clock) {
    this.#maxUserTokens = new ExpiringLimit(clock);
  }

  get contextTokens(): number | undefined {
    return this.#context?.tokens;
  }

  /** Describes a context length that has been exceeded, for Diagnose. */
  get notice(): { detail: string; remedy: string } | undefined {
    if (!this.#context) return undefined;
    const { tokens, isTruncating } = this.#context;
    return {
      detail: `the server ${isTruncating ? 'truncates' : 'rejects'} prompts longer than its context of ${tokens} tokens, so batches are smaller`,
      remedy: "for fewer calls, raise the server's context length to 16384 (OLLAMA_CONTEXT_LENGTH for Ollama), and restart memoryd",
    };
  }

  acceptsPrompt({ system, user }: Prompt): boolean {
    const maxPromptTokens = (this.contextTokens ?? Infinity) * (1 - OUTPUT_CONTEXT_RATIO);
    return estimateTokens(system + user) <= maxPromptTokens && estimateTokens(user) <= this.#maxUserTokens.value;
  }

  recordContextLength(tokens: number, { isTruncating }: { isTruncating: boolean }): void {
    this.#context = { tokens, isTruncating };
  }

  /** Call it only if the server answers a smaller prompt in time. */
  recordTimeout({ user }: Prompt): void {
    this.#maxUserTokens.lowerTo(Math.max(MIN_USER_TOKENS, estimateTokens(user) * TIMEOUT_SHRINK_FACTOR));
  }
}
