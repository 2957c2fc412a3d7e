import { toProtoUsage } from '../../core/domain/usage.js';
import { listUnconsolidatedEvents } from '../../infra/store/queries/consolidation-queue.js';
import { countWorkspaceItems } from '../../infra/store/queries/counters.js';
import type { ConsolidationContext } from '../../memory/consolidation-context.js';
import { estimateLineTokens, planBatches } from '../../memory/extraction/batching.js';
import { buildExtractionPrompt, estimateNewBatchUsage, extrapolateUsage } from '../../memory/extraction/estimate-usage.js';

const MAX_SAMPLED_EVENTS = 1000;

/** The dry run of Consolidate. Extrapolates from the oldest MAX_SAMPLED_EVENTS pending events that are dated at or after `since`. */
export async function estimateConsolidation(deps: ConsolidationContext, workspaceId: number, since: number) {
  const db = deps.store.getWorkspaceDb(workspaceId);
  const events = await listUnconsolidatedEvents(db, since, Number.MAX_SAFE_INTEGER, MAX_SAMPLED_EVENTS);
  const messages = events.length < MAX_SAMPLED_EVENTS ? events.length : (await countWorkspaceItems(db, since)).unconsolidated;
  const batches = planBatches(events).map((batch) => ({ batch, tokenCount: estimateLineTokens(batch) }));
  const usage = await extrapolateUsage(
    deps,
    batches,
    async ({ batch }) => estimateNewBatchUsage(deps, await buildExtractionPrompt(deps, db, batch)),
    batches.length * Math.max(1, messages / events.length),
  );
  return { messages, usage: toProtoUsage(usage) };
}
