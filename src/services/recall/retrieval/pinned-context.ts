import { isValidAt, type ReadScope } from '../../../core/domain/scope.js';
import { compareOldestFirst } from '../../../core/util/time.js';
import type { WorkspaceDb } from '../../../infra/store/dialects/sql-helpers.js';
import { listPersistentPreferences, listPinnedMemories, type StoredMemory } from '../../../infra/store/queries/memories.js';
import { type Candidate, createMemoryCandidate, isRecallable } from './candidate.js';

/** Bounds the work of each Recall. The length of the block determines how many of them it contains. */
const MAX_PINNED_ITEMS = 200;

/** Loads the pinned context: the persistent preferences of `authorId`, then the pinned memories, each newest first. */
export async function loadPinnedContext(db: WorkspaceDb, authorId: string, readScope: ReadScope): Promise<Candidate[]> {
  const groups = [authorId ? await listPersistentPreferences(db, authorId) : [], await listPinnedMemories(db, readScope.scopes)];
  // A memory without tags applies everywhere.
  const isApplicable = (memory: StoredMemory) =>
    isRecallable(memory, { ...readScope, channelSeqs: undefined, tags: memory.tags ? readScope.tags : undefined }) &&
    isValidAt(memory, readScope);
  return groups
    .flatMap((group) => group.filter(isApplicable).sort((a, b) => compareOldestFirst(b, a)))
    .slice(0, MAX_PINNED_ITEMS)
    .map(createMemoryCandidate);
}
