import { getSeqs, indexBySeq, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getMemories } from '../../infra/store/queries/memories.js';
import { listMemoriesChangedDuringRebuild } from '../../infra/store/queries/rebuild-staging.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { isStaged } from '../../infra/store/staged-rows.js';
import type { ConsolidationContext } from '../../memory/consolidation-context.js';
import { listCitedEventSeqs } from '../../memory/erasure/cascade-delete.js';
import type { Proposal } from '../../memory/extraction/proposal.js';
import { classifyRelations, type ReconciliationResult } from '../../memory/reconciliation/classify-relations.js';
import { getMemoryVectors } from '../../memory/reconciliation/find-candidates.js';
import { type Comparison, compareProposals } from '../../memory/reconciliation/similar-memories.js';
import type { RebuildStepContext } from './job-context.js';

const STATEMENTS_PER_CALL = 20;

export interface ConcurrentWrites extends Pick<ReconciliationResult, 'relations'> {
  /** The live memory that each comparison was made for. */
  liveMemories: Map<Comparison, MemoryRow>;
}

export const toProposal = (
  { text, cues, kind, importance, subjectId, standing, time, promptSeq, tags }: MemoryRow,
  sources: number[],
): Proposal => ({
  ...{ text, cues, kind, importance, subjectId, time, promptSeq, tags, sources },
  standing: standing === 1,
  changes: kind === 'decision',
  context: [],
  hearsay: false,
});

/**
 * Consolidation keeps running during a rebuild, and does not see staged memories. Finds the duplicates and contradictions between the
 * memories it wrote and the staged ones.
 */
export async function reconcileConcurrentWrites(
  deps: ConsolidationContext,
  { job, callContext }: RebuildStepContext,
): Promise<ConcurrentWrites> {
  const { workspaceId } = job;
  const liveMemories = new Map<Comparison, MemoryRow>();
  const comparisonGroups: Comparison[][] = [];
  const db = deps.store.getWorkspaceDb(workspaceId);
  for (const [scope, memories] of Map.groupBy(await listMemoriesChangedDuringRebuild(db, job), (memory) => memory.scope)) {
    for (let i = 0; i < memories.length; i += STATEMENTS_PER_CALL) {
      const page = memories.slice(i, i + STATEMENTS_PER_CALL);
      const filter = { workspaceId, scope, accepts: (memory: MemoryRow) => isStaged(memory) };
      const vectors = await getMemoryVectors(deps, workspaceId, page);
      const proposals = await Array.fromAsync(page, async (memory) => toProposal(memory, await listCitedEventSeqs(db, [memory])));
      const pageComparisons = await compareProposals(deps, filter, proposals, vectors, { withEachOther: false });
      for (const [j, memory] of page.entries()) if (pageComparisons[j]) liveMemories.set(pageComparisons[j], memory);
      comparisonGroups.push(pageComparisons);
    }
  }
  return { liveMemories, relations: (await classifyRelations(deps, comparisonGroups, callContext)).relations };
}

/**
 * Removes the relations of each memory that was erased, archived or moved since it was compared. An erased memory is compared again when it
 * is extracted again. A memory that a person has edited keeps its relations, or a staged duplicate would bring back its old text.
 */
export async function dropOutdatedRelations(db: WorkspaceDb, { liveMemories, relations }: ConcurrentWrites): Promise<ConcurrentWrites> {
  const stagedMemories = [...liveMemories.keys()].flatMap(({ similar, identical }) =>
    [...similar, ...identical].flatMap(({ memory }) => memory ?? []),
  );
  const reloadedMemories = indexBySeq(await getMemories(db, [...new Set(getSeqs([...liveMemories.values(), ...stagedMemories]))]));
  function isStillValid(memory: MemoryRow | undefined): boolean {
    const reloaded = memory && reloadedMemories.get(memory.seq);
    if (!memory || !reloaded || reloaded.scope !== memory.scope || reloaded.recallable !== memory.recallable) return false;
    return reloaded.text === memory.text || reloaded.curatedAt > memory.curatedAt;
  }
  const validWrites: ConcurrentWrites = { liveMemories: new Map(), relations: new Map() };
  for (const [comparison, liveMemory] of liveMemories) {
    if (!isStillValid(liveMemory)) continue;
    const { statement, identical } = comparison;
    validWrites.liveMemories.set({ ...comparison, identical: identical.filter(({ memory }) => isStillValid(memory)) }, liveMemory);
    validWrites.relations.set(statement, relations.get(statement)?.filter(({ oldStatement }) => isStillValid(oldStatement.memory)) ?? []);
  }
  return validWrites;
}
