import { estimateTokenCount } from 'tokenx';
import { SHARED_SCOPE } from '../../core/domain/scope.js';
import type { Usage } from '../../core/domain/usage.js';
import { getSeqs } from '../../infra/store/dialects/sql-helpers.js';
import { getEvents, type StoredEvent } from '../../infra/store/queries/events.js';
import { listSourcesOfMemories } from '../../infra/store/queries/memory-sources.js';
import { listWindowEvents } from '../../infra/store/queries/rebuild-staging.js';
import type { MemoryRow, RebuildRow } from '../../infra/store/schema.js';
import { isStaged } from '../../infra/store/staged-rows.js';
import type { ConsolidationContext } from '../../memory/consolidation-context.js';
import { listDerivedMemories } from '../../memory/erasure/cascade-delete.js';
import { estimateLineTokens } from '../../memory/extraction/batching.js';
import {
  buildExtractionPrompt,
  countPromptTokens,
  estimateNewBatchUsage,
  extrapolateUsage,
} from '../../memory/extraction/estimate-usage.js';
import { getMemoryVectors } from '../../memory/reconciliation/find-candidates.js';
import { createReconciliationTask } from '../../memory/reconciliation/reconciliation-prompt.js';
import { compareProposals } from '../../memory/reconciliation/similar-memories.js';
import { toProposal } from './reconcile-concurrent.js';
import { createRebuildCandidateFilter, getRoundSize, planRound } from './stage.js';

/** Formatting tokens per extracted memory and per classified relation, in addition to their text. */
const OVERHEAD_TOKENS = { memory: 20, relation: 5 };

type RebuildPlan = Pick<RebuildRow, 'workspaceId' | 'mode' | 'since' | 'upToSeq' | 'recordsPrompts'>;

/** Estimates the usage of one batch, assuming that extraction will propose the memories previously derived from `eventSeqs`. */
async function estimateBatchUsage(deps: ConsolidationContext, plan: RebuildPlan, eventSeqs: number[]) {
  const db = deps.store.getWorkspaceDb(plan.workspaceId);
  const events = await getEvents(db, eventSeqs);
  const prompt = await buildExtractionPrompt(deps, db, events);
  if (events.every(({ consolidatedRevision }) => consolidatedRevision === 0)) return estimateNewBatchUsage(deps, prompt);

  const derivedMemories = (await listDerivedMemories(db, eventSeqs)).filter(
    (memory) => memory.origin !== 'task' && memory.archivedBy !== 'rebuild' && !isStaged(memory),
  );
  const citationLinks = (await listSourcesOfMemories(db, getSeqs(derivedMemories))).filter(
    ({ cited, eventSeq }) => cited && eventSeqs.includes(eventSeq),
  );
  const linkGroups = Map.groupBy(citationLinks, ({ memorySeq, statedAt }) => `${memorySeq} ${statedAt}`).values();
  const assertions = [...linkGroups].flatMap((assertionLinks) =>
    derivedMemories.filter(({ seq }) => seq === assertionLinks[0]?.memorySeq).map((memory) => ({ memory, assertionLinks })),
  );
  const proposals = assertions.map(({ memory, assertionLinks }) =>
    toProposal(
      memory,
      assertionLinks.map(({ eventSeq }) => eventSeq),
    ),
  );
  const vectors = await getMemoryVectors(
    deps,
    plan.workspaceId,
    assertions.map(({ memory }) => memory),
  );
  const jobFilter = createRebuildCandidateFilter(plan, events[0]?.scope ?? SHARED_SCOPE);
  // A reset compares with the staged memories of earlier batches. Approximate those with the live memories dated before this batch.
  const meanTime = events.reduce((sum, { time }) => sum + time / events.length, 0);
  const isStagedMemoryProxy = ({ seq, archivedBy, time }: MemoryRow) =>
    archivedBy === '' && time >= plan.since && time < meanTime && !citationLinks.some(({ memorySeq }) => memorySeq === seq);
  const filter = {
    ...jobFilter,
    accepts: (memory: MemoryRow) => !isStaged(memory) && (jobFilter.accepts(memory) || isStagedMemoryProxy(memory)),
  };
  const comparisonsToClassify = (await compareProposals(deps, filter, proposals, vectors)).filter(({ similar }) => similar.length > 0);
  return {
    calls: comparisonsToClassify.length > 0 ? 2 : 1,
    inputTokens:
      countPromptTokens(prompt) +
      (comparisonsToClassify.length > 0
        ? countPromptTokens(createReconciliationTask(deps.calendar).buildPrompt(comparisonsToClassify))
        : 0),
    outputTokens:
      proposals.reduce((sum, { text }) => sum + estimateTokenCount(text) + OVERHEAD_TOKENS.memory, 0) +
      comparisonsToClassify.length * OVERHEAD_TOKENS.relation,
  };
}

/** Returns the batches that the rebuild job would create for `plan`. */
async function planAllBatches(deps: ConsolidationContext, plan: RebuildPlan, signal: AbortSignal) {
  const db = deps.store.getWorkspaceDb(plan.workspaceId);
  const batches: { seqs: number[]; tokenCount: number }[] = [];
  let remainingEvents: StoredEvent[] = [];
  for (let afterSeq = 0; ;) {
    signal.throwIfAborted();
    const nextEvents = await listWindowEvents(db, plan, afterSeq, getRoundSize(deps) - remainingEvents.length, { unstagedOnly: false });
    const round = planRound(deps, [...remainingEvents, ...nextEvents]);
    if (round.batches.length === 0) return batches;
    batches.push(...round.batches.map((batch) => ({ seqs: getSeqs(batch), tokenCount: estimateLineTokens(batch) })));
    remainingEvents = round.remainingEvents;
    afterSeq = nextEvents.at(-1)?.seq ?? afterSeq;
  }
}

export async function estimateRebuildUsage(deps: ConsolidationContext, plan: RebuildPlan, signal: AbortSignal): Promise<Usage> {
  return extrapolateUsage(deps, await planAllBatches(deps, plan, signal), ({ seqs }) => estimateBatchUsage(deps, plan, seqs));
}
