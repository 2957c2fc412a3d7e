import { isBudgetError } from '../../core/api/errors.js';
import { appendCues } from '../../core/domain/cues.js';
import { splitIntoDocuments } from '../../core/domain/document-id.js';
import { maskSecretsIfEnabled } from '../../infra/config/secret-masking.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getMemories } from '../../infra/store/queries/memories.js';
import { listMergeBases } from '../../infra/store/queries/merge-inputs.js';
import { deleteUnusedPrompts } from '../../infra/store/queries/prompts.js';
import { saveVectors } from '../../infra/store/queries/vectors.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { awaitAllOrThrow, type ConsolidationContext, type WorkspaceCallContext } from '../consolidation-context.js';
import { requestWithBisection } from '../extraction/bisecting-request.js';
import type { Proposal } from '../extraction/proposal.js';
import type { SupersessionChain } from '../supersession.js';
import { UpdateMerger } from './apply-updates.js';
import type { CandidateFilter, Statement } from './find-candidates.js';
import { createReconciliationTask, type PairRelation } from './reconciliation-prompt.js';
import { type Comparison, compareProposals } from './similar-memories.js';

export interface ReconciliationResult {
  comparisons: Comparison[];
  relations: Map<Statement, PairRelation[]>;
  /** The statements that the model failed to classify, each with the failure message. */
  refusalReasonsByStatement: Map<Statement, string>;
}

/** Sends one request for each batch that has similar statements. They run concurrently, since each pair is classified independently. */
export async function classifyRelations(
  { chat, calendar, settings }: ConsolidationContext,
  comparisonsByBatch: Comparison[][],
  callContext: WorkspaceCallContext,
): Promise<Omit<ReconciliationResult, 'comparisons'>> {
  const groupsToClassify = comparisonsByBatch
    .map((group) => group.filter(({ similar }) => similar.length > 0))
    .filter(({ length }) => length > 0);
  const outcomes = await awaitAllOrThrow(
    groupsToClassify.map((group) =>
      requestWithBisection(chat, createReconciliationTask(calendar), group, { ...callContext, purpose: 'reconcile' }),
    ),
  );
  const rejectedInputs = outcomes.flatMap((outcome) => outcome.rejectedInputs);
  const relations = outcomes.flatMap(({ results }) => results.flat());
  for (const relation of relations)
    if (relation.mergedText) [relation.mergedText] = await maskSecretsIfEnabled(settings, relation.mergedText);
  return {
    relations: Map.groupBy(relations, ({ newStatement }) => newStatement),
    refusalReasonsByStatement: new Map(rejectedInputs.flatMap(({ input, reason }) => input.map(({ statement }) => [statement, reason]))),
  };
}

export async function embedProposals({ embedder }: ConsolidationContext, proposals: Proposal[], callContext: WorkspaceCallContext) {
  if (!embedder?.checkAvailability()) return [];
  // If the embedding model is unavailable, fall back to term overlap, as Recall does. Only a budget error is rethrown.
  return embedder
    .embedDocuments(
      proposals.map(({ text, cues }) => appendCues(text, cues)),
      { ...callContext, purpose: 'compare', usageAccumulator: undefined },
    )
    .catch((error) => (isBudgetError(error) ? Promise.reject(error) : []));
}

/** Finds the duplicates and contradictions of the proposals in `batches`, among stored memories and among the proposals themselves. */
export async function classifyBatches(
  deps: ConsolidationContext,
  filter: CandidateFilter,
  batches: { seq: number; proposals: string }[],
  callContext: WorkspaceCallContext,
): Promise<ReconciliationResult> {
  const proposalsByBatch = batches.map(
    (batch) => new Set((JSON.parse(batch.proposals) as Proposal[]).map((proposal): Proposal => ({ ...proposal, promptSeq: batch.seq }))),
  );
  const proposals = proposalsByBatch
    .flatMap((group) => [...group])
    .sort((a, b) => a.time - b.time || Math.max(...a.sources) - Math.max(...b.sources));
  const comparisons = await compareProposals(deps, filter, proposals, await embedProposals(deps, proposals, callContext));
  const comparisonsByBatch = proposalsByBatch.map((group) => comparisons.filter(({ proposal }) => group.has(proposal)));
  return { comparisons, ...(await classifyRelations(deps, comparisonsByBatch, callContext)) };
}

/** Whether the compared memories and `otherMemories` have kept their revision and scope. */
export async function isReconciliationValid(
  db: WorkspaceDb,
  { comparisons }: ReconciliationResult,
  otherMemories: MemoryRow[] = [],
): Promise<boolean> {
  const comparedMemories = comparisons
    .flatMap(({ similar, identical }) => [...similar, ...identical])
    .flatMap(({ memory }): MemoryRow[] => (memory ? [memory] : []))
    .concat(otherMemories);
  const reloadedMemoriesBySeq = new Map(
    (await getMemories(db, [...new Set(getSeqs(comparedMemories))])).map((memory) => [memory.seq, memory]),
  );
  return comparedMemories.every(
    ({ seq, revision, scope }) => reloadedMemoriesBySeq.get(seq)?.revision === revision && reloadedMemoriesBySeq.get(seq)?.scope === scope,
  );
}

/** Returns the statements that `statement` duplicates, and those that it contradicts in whole or in part. */
export function getRelatedStatements({ relations }: Pick<ReconciliationResult, 'relations'>, { statement, identical }: Comparison) {
  const selectByRelation = (relationName: string) =>
    (relations.get(statement) ?? []).filter(({ relation }) => relation === relationName).map(({ oldStatement }) => oldStatement);
  return {
    // A memory without tags applies everywhere, so it must not gain the tags of a restatement, nor be absorbed by a tagged one.
    duplicates: [...identical, ...selectByRelation('same')].filter(({ tags }) => tags.size > 0 === statement.tags.size > 0),
    contradictions: [...selectByRelation('replaces'), ...selectByRelation('updates')],
  };
}

/** Maps the `seq` of each event cited by a refused proposal to the failure message. */
export const getRefusalReasonsByEvent = ({ comparisons, refusalReasonsByStatement }: ReconciliationResult) =>
  new Map(
    comparisons.flatMap(({ proposal, statement }) =>
      proposal.sources.flatMap((seq) =>
        refusalReasonsByStatement.has(statement) ? [[seq, refusalReasonsByStatement.get(statement) ?? '']] : [],
      ),
    ),
  );

/**
 * Returns the merged memories that already hold the proposal's change, because its sources were extracted before. Applying a relative change
 * again would double it.
 */
async function listMergesOfSameChange(db: WorkspaceDb, { relations }: ReconciliationResult, { statement, citing }: Comparison) {
  const updatedSeqs = (relations.get(statement) ?? []).flatMap(
    ({ relation, oldStatement }) => (relation === 'updates' && oldStatement.memory?.seq) || [],
  );
  if (updatedSeqs.length === 0) return [];
  const mergedSeqs = citing.flatMap(({ memory }) => (memory?.changeText && memory.time >= statement.time ? memory.seq : []));
  return (await listMergeBases(db, mergedSeqs))
    .filter(({ memorySeq, inputSeq }) => updatedSeqs.includes(memorySeq) || updatedSeqs.includes(inputSeq))
    .map(({ memorySeq }) => memorySeq);
}

/** Inserts or merges each classified proposal through `chain`. Returns the number of proposals dropped. */
export async function applyReconciliation(
  db: WorkspaceDb,
  { embedder }: ConsolidationContext,
  chain: SupersessionChain,
  reconciliation: ReconciliationResult,
): Promise<number> {
  const insertedSeqs = new Map<Statement, number>();
  const toMemorySeqs = (statements: Statement[]) =>
    statements.flatMap((statement) => statement.memory?.seq ?? insertedSeqs.get(statement) ?? []);
  let droppedCount = 0;
  for (const comparison of reconciliation.comparisons) {
    const { proposal, statement } = comparison;
    if (reconciliation.refusalReasonsByStatement.has(statement)) continue;
    const relatedStatements = getRelatedStatements(reconciliation, comparison);
    const [duplicateSeqs, contradictionSeqs] = [toMemorySeqs(relatedStatements.duplicates), toMemorySeqs(relatedStatements.contradictions)];
    duplicateSeqs.push(...(await listMergesOfSameChange(db, reconciliation, comparison)));
    // Drop an assistant-only proposal that duplicates or contradicts a memory: it may be repeating recalled or outdated text.
    if (
      proposal.hearsay &&
      duplicateSeqs.length + contradictionSeqs.length > 0 &&
      !(await chain.findMemoryCitingAllSources(duplicateSeqs, proposal))
    ) {
      droppedCount++;
      continue;
    }
    const memory = await chain.insertProposal(proposal, duplicateSeqs, contradictionSeqs);
    insertedSeqs.set(statement, memory.seq);
    // Store the vector so that the indexer does not embed the same text again.
    const [document] = splitIntoDocuments(memory);
    if (embedder && statement.rawVector && memory.recallable && document?.text === appendCues(proposal.text, proposal.cues))
      await saveVectors(db, embedder.key, [[document.id, statement.rawVector]]);
  }
  await new UpdateMerger(db, chain, insertedSeqs).applyRelations([...reconciliation.relations.values()].flat());
  await deleteUnusedPrompts(
    db,
    reconciliation.comparisons.flatMap(({ proposal }) => proposal.promptSeq ?? []),
  );
  return droppedCount;
}
