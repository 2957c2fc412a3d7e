import { encodeChat } from 'gpt-tokenizer/model/gpt-4o';

/** Computes the `usage` that a mock chat model reports: o200k_base token counts, including the per-message overhead. */
export const countTokenUsage = ({ body }, reply) => ({
  prompt_tokens: encodeChat(body.messages).length,
  completion_tokens: encodeChat([reply]).length,
});
