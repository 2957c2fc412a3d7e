// Estimates the chat usage of extraction and reconciliation by tokenizing prompts. Calls no model.
import { estimateTokenCount } from 'tokenx';
import { SHARED_SCOPE } from '../../core/domain/scope.js';
import { createEmptyUsage, type Usage } from '../../core/domain/usage.js';
import type { Prompt } from '../../infra/models/chat/chat-model.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import type { StoredEvent } from '../../infra/store/queries/events.js';
import type { ConsolidationContext } from '../consolidation-context.js';
import { createReconciliationTask } from '../reconciliation/reconciliation-prompt.js';
import { loadCueLanguages } from './cue-languages.js';
import { createExtractionTask, loadTranscript } from './extract.js';

const MAX_SAMPLED_BATCHES = 20;
/** Formatting tokens per request, in addition to its text. */
const REQUEST_OVERHEAD_TOKENS = 10;
/** Reconciliation input tokens and total output tokens per transcript token, for batches that were never consolidated. */
const DEFAULT_TOKEN_RATIOS = { reconcileInput: 0.2, output: 0.2 };

type BatchUsage = Pick<Usage, 'calls' | 'inputTokens' | 'outputTokens'>;

export const countPromptTokens = ({ system, user }: Prompt) =>
  estimateTokenCount(system) + estimateTokenCount(user) + REQUEST_OVERHEAD_TOKENS;

export async function buildExtractionPrompt(deps: ConsolidationContext, db: WorkspaceDb, events: StoredEvent[]): Promise<Prompt> {
  const { transcript } = await loadTranscript(db, events);
  const cueLanguages = await loadCueLanguages(db, deps.settings, events[0]?.scope ?? SHARED_SCOPE, transcript.lines);
  return createExtractionTask(deps, cueLanguages).buildPrompt(transcript);
}

/** Estimates the usage of a batch that was never consolidated, from its extraction `prompt`. */
export function estimateNewBatchUsage({ calendar }: ConsolidationContext, prompt: Prompt): BatchUsage {
  const transcriptTokens = estimateTokenCount(prompt.user);
  const reconciliationTokens = countPromptTokens(createReconciliationTask(calendar).buildPrompt([]));
  return {
    calls: 2,
    inputTokens: countPromptTokens(prompt) + reconciliationTokens + transcriptTokens * DEFAULT_TOKEN_RATIOS.reconcileInput,
    outputTokens: transcriptTokens * DEFAULT_TOKEN_RATIOS.output,
  };
}

/** Estimates up to MAX_SAMPLED_BATCHES of `batches`, evenly spaced by size, and scales the result to `totalBatchCount` batches. */
export async function extrapolateUsage<Batch extends { tokenCount: number }>(
  { chat }: ConsolidationContext,
  batches: Batch[],
  estimateBatchUsage: (batch: Batch) => Promise<BatchUsage>,
  totalBatchCount = batches.length,
): Promise<Usage> {
  if (batches.length === 0) return createEmptyUsage();
  const batchesBySize = batches.toSorted((a, b) => a.tokenCount - b.tokenCount);
  const sampleCount = Math.min(MAX_SAMPLED_BATCHES, batches.length);
  const sample = Array.from(
    { length: sampleCount },
    (_, i) => batchesBySize[Math.floor(((i + 0.5) * batches.length) / sampleCount)] as Batch,
  );
  const usages = await Array.fromAsync(sample, estimateBatchUsage);
  const scaleTotal = (key: keyof BatchUsage) =>
    Math.round((usages.reduce((sum, usage) => sum + usage[key], 0) * totalBatchCount) / sampleCount);
  const [calls, inputTokens, outputTokens] = [scaleTotal('calls'), scaleTotal('inputTokens'), scaleTotal('outputTokens')];
  // Price an average call instead of the totals, because some models charge a higher rate for longer prompts.
  const costPerCall = chat.primary.computeCost({
    inputTokens: Math.round(inputTokens / calls),
    outputTokens: Math.round(outputTokens / calls),
  });
  return { calls, inputTokens, outputTokens, costUsd: (costPerCall ?? 0) * calls, unpricedCalls: costPerCall === undefined ? calls : 0 };
}
