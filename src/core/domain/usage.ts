export interface Usage {
  inputTokens: number;
  outputTokens: number;
  calls: number;
  costUsd: number;
  /** The number of calls whose price is unknown. */
  unpricedCalls: number;
}

export const createEmptyUsage = (): Usage => ({ inputTokens: 0, outputTokens: 0, calls: 0, costUsd: 0, unpricedCalls: 0 });

/** The counters of a row of the usage ledger (the `usage` table). `cutOffCalls` counts replies truncated at the output token limit. */
export type LedgerCounts = Usage & { failedCalls: number; cutOffCalls: number };

export const createEmptyLedgerCounts = (): LedgerCounts => ({ ...createEmptyUsage(), failedCalls: 0, cutOffCalls: 0 });

export function addCounts<Key extends string>(total: Record<Key, number>, increment: Record<NoInfer<Key>, number>): void {
  for (const key of Object.keys(total) as Key[]) total[key] += increment[key];
}

export const toProtoUsage = (usage: Usage) => ({
  ...usage,
  inputTokens: BigInt(usage.inputTokens),
  outputTokens: BigInt(usage.outputTokens),
});

/** An overestimate: in common tokenizers, a token is about four bytes of English or one three-byte CJK character. */
export const estimateTokens = (text: string) => Math.ceil(Buffer.byteLength(text) / 3);
