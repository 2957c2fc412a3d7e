import { setImmediate } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { ServiceError } from '../../core/api/errors.js';
import { parseDocumentId, splitIntoDocuments } from '../../core/domain/document-id.js';
import { MEMORY_KINDS } from '../../core/domain/kinds.js';
import { parseTags } from '../../core/domain/labels.js';
import type { Scope } from '../../core/domain/scope.js';
import { hasChangeWording } from '../../core/text/change-phrases.js';
import { normalizeForComparison } from '../../core/text/strings.js';
import { analyzeQuery } from '../../core/text/tokenizer.js';
import { MINUTE } from '../../core/util/time.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { listPendingMemories } from '../../infra/store/queries/index-state.js';
import { getMemories, listLatestMemories, listPredecessors } from '../../infra/store/queries/memories.js';
import { listSourceLinksOfEvents } from '../../infra/store/queries/memory-sources.js';
import { getVectors } from '../../infra/store/queries/vectors.js';
import { getWorkspace } from '../../infra/store/queries/workspaces.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { getTargetScope } from '../../infra/store/staged-rows.js';
import type { ConsolidationContext } from '../consolidation-context.js';
import type { Proposal } from '../extraction/proposal.js';
import { getStatementTime, isSupersededDuplicate } from '../supersession.js';

const MAX_SEARCH_HITS = 20;
const MAX_TAG_SEARCHES = 3;
const MAX_SUCCESSOR_DEPTH = 8;
const MAX_UNINDEXED_MEMORIES = 500;
const MAX_CACHED_CHARACTERS = 2 ** 20;
/** A change often shares no terms with the fact it supersedes, so it is also compared with this many latest memories of its kind. */
export const LATEST_MEMORY_COUNT = 3;

/** A stored memory (if `memory` is set) or a proposal, with the features used to compare it. */
export interface Statement extends Pick<Proposal, 'text' | 'kind' | 'time' | 'subjectId' | 'promptSeq'> {
  normalizedText: string;
  terms: Set<string>;
  tags: Set<string>;
  /** Centered, for comparisons. */
  vector: Int8Array | undefined;
  /** As the model returned it, which is the form that the store keeps. */
  rawVector?: Int8Array | undefined;
  memory?: MemoryRow;
  /** The order in which the proposals of one pass are stored. */
  proposalIndex?: number;
}

/** Written memories have no `changes` flag, and some models omit it. */
export const isChange = ({ changes, text }: Proposal) => changes || hasChangeWording(text);

/** Selects the memories to compare proposals with: live or staged memories of `scope` for which `accepts` returns true. */
export interface CandidateFilter {
  workspaceId: number;
  scope: Scope;
  accepts(memory: MemoryRow): boolean;
}

/** The same memories are candidates in each round, and segmenting Japanese or Chinese text takes longer than comparing it. */
const joinedTermsByText = new LRUCache<string, string>({
  maxSize: MAX_CACHED_CHARACTERS,
  // Erased text must not stay in memory.
  ttl: 5 * MINUTE,
  ttlAutopurge: true,
  sizeCalculation: (joinedTerms, text) => 1 + joinedTerms.length + text.length,
  memoMethod: (text) => analyzeQuery(text).terms.join('\n'),
});

export const toStatement = (
  { embedder }: ConsolidationContext,
  { text, kind, time, subjectId, promptSeq = 0, tags = '' }: Proposal | MemoryRow,
  vector: Int8Array | undefined,
  sourceTags: string[] = [],
): Statement => ({
  ...{ text, kind, time, subjectId, promptSeq },
  vector: embedder?.centerVector(vector, text),
  rawVector: vector,
  normalizedText: normalizeForComparison(text),
  terms: new Set(joinedTermsByText.memo(text).match(/.+/g)),
  tags: new Set([...parseTags(tags), ...sourceTags]),
});

export async function getMemoryVectors({ store, embedder }: ConsolidationContext, workspaceId: number, memories: MemoryRow[]) {
  const vectors = embedder && (await getVectors(store.getWorkspaceDb(workspaceId), embedder.key, getSeqs(memories)));
  return memories.map((memory) => vectors?.get(splitIntoDocuments(memory)[0]?.id ?? ''));
}

/** Returns the memories `seqs` and their successors, which a search can miss because a change shares few terms with what it superseded. */
async function getMemoriesWithSuccessors(db: WorkspaceDb, seqs: number[]): Promise<Map<number, MemoryRow>> {
  const memoriesBySeq = new Map<number, MemoryRow>();
  for (let depth = 0, pendingSeqs = seqs; depth <= MAX_SUCCESSOR_DEPTH && pendingSeqs.length > 0; depth++) {
    const memories = await getMemories(db, [...new Set(pendingSeqs)]);
    for (const memory of memories) memoriesBySeq.set(memory.seq, memory);
    pendingSeqs = memories.flatMap(({ successor }) => (successor && !memoriesBySeq.has(successor) ? successor : []));
  }
  return memoriesBySeq;
}

/**
 * Returns, for each proposal, the stored memories that may be similar (`candidates`), and those that cite one of its sources (`citing`).
 * Throws INDEX_BEHIND while the index is incomplete, because a memory that the search misses would never be superseded.
 */
export async function findStoredCandidates(
  deps: ConsolidationContext,
  { workspaceId, scope, accepts }: CandidateFilter,
  inputs: { proposal: Proposal; statement: Statement }[],
) {
  const { store, index, embedder } = deps;
  const db = store.getWorkspaceDb(workspaceId);
  // Read these before searching, so that a memory indexed in between is still found by one of the two.
  const unindexedMemories = await listPendingMemories(db, 'keywords', MAX_UNINDEXED_MEMORIES);
  const unembeddedMemories = embedder ? await listPendingMemories(db, 'vectors', MAX_UNINDEXED_MEMORIES) : [];
  const { indexIdentity, refilling, lastSeq } = await getWorkspace(db);
  const isIndexCurrent = indexIdentity === index.identity;
  if (unindexedMemories.length === MAX_UNINDEXED_MEMORIES || (!isIndexCurrent && (indexIdentity || refilling))) {
    throw new ServiceError('INDEX_BEHIND', 'reconciliation is postponed until the search index has caught up');
  }

  const sharedCandidateSeqs = getSeqs([...unindexedMemories, ...unembeddedMemories]);
  for (const kind of new Set(inputs.filter(({ proposal }) => isChange(proposal)).map(({ proposal }) => proposal.kind))) {
    sharedCandidateSeqs.push(...getSeqs(await listLatestMemories(db, kind, scope, LATEST_MEMORY_COUNT)));
  }
  const linksByEvent = Map.groupBy(
    (
      await listSourceLinksOfEvents(
        db,
        inputs.flatMap(({ proposal }) => proposal.sources),
      )
    ).filter(({ cited }) => cited),
    ({ eventSeq }) => eventSeq,
  );
  const predecessors = await listPredecessors(
    db,
    inputs.flatMap(({ statement }) => statement.memory?.seq ?? []),
  );
  sharedCandidateSeqs.push(...getSeqs(predecessors));
  // A pruned memory is still the base of the change that superseded it.
  const prunedBaseSeqs = new Set(getSeqs(predecessors.filter(({ archivedBy }) => archivedBy === 'prune')));
  const filter = { scopes: [scope], kinds: [...MEMORY_KINDS], lastSeq };
  const candidateSeqs = await Array.fromAsync(inputs, async ({ proposal, statement: { terms, vector, tags } }) => {
    // Yield to the event loop: the embedded index searches on this thread, and would otherwise block Recall.
    await setImmediate();
    const searches = isIndexCurrent
      ? [
          index.searchKeywords(workspaceId, [...terms], filter, MAX_SEARCH_HITS),
          vector ? index.searchVectors(workspaceId, vector, filter, MAX_SEARCH_HITS) : [],
          // Similar statements with other tags could fill the hit limit.
          ...tags
            .values()
            .take(MAX_TAG_SEARCHES)
            .map((tag) => index.searchKeywords(workspaceId, [...terms], { ...filter, tags: [tag] }, MAX_SEARCH_HITS)),
        ]
      : [];
    const hitSeqs = (await Promise.all(searches)).flat().map(({ id }) => parseDocumentId(id).seq);
    const citing = proposal.sources.flatMap((seq) => linksByEvent.get(seq) ?? []).map(({ memorySeq }) => memorySeq);
    return { citing, candidates: [...citing, ...hitSeqs, ...sharedCandidateSeqs] };
  });

  const memoriesBySeq = await getMemoriesWithSuccessors(
    db,
    candidateSeqs.flatMap(({ candidates }) => candidates),
  );
  const memories = [...memoriesBySeq.values()].filter(
    (memory) =>
      getTargetScope(memory) === scope &&
      memory.origin !== 'task' &&
      !isSupersededDuplicate(memory) &&
      (accepts(memory) || prunedBaseSeqs.has(memory.seq)),
  );
  const vectors = await getMemoryVectors(deps, workspaceId, memories);
  const statementsBySeq = new Map(
    memories.map((memory, i): [number, Statement] => [
      memory.seq,
      { ...toStatement(deps, memory, vectors[i]), time: getStatementTime(memory), memory },
    ]),
  );
  // A queued memory can also be the candidate of another. With one object for both roles, a prompt lists it once.
  for (const { statement } of inputs) if (statement.memory) statementsBySeq.set(statement.memory.seq, statement);
  const toStatements = (seqs: number[]) => [...new Set(seqs)].sort((a, b) => a - b).flatMap((seq) => statementsBySeq.get(seq) ?? []);
  function addSuccessorSeqs(seqs: number[]): number[] {
    const allSeqs = new Set(seqs);
    for (const seq of allSeqs) allSeqs.add(memoriesBySeq.get(seq)?.successor ?? seq);
    return [...allSeqs];
  }
  return inputs.map((input, i) => ({
    ...input,
    citing: toStatements(candidateSeqs[i]?.citing ?? []),
    candidates: toStatements(addSuccessorSeqs(candidateSeqs[i]?.candidates ?? [])),
  }));
}
