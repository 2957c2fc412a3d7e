import { matchesStoredLabels } from '../../../core/domain/labels.js';
import type { ReadScope } from '../../../core/domain/scope.js';
import { NO_MEMBER_ID, type SummaryLine } from '../../../core/domain/summary.js';
import type { WorkspaceDb } from '../../../infra/store/dialects/sql-helpers.js';
import { getMemories, type StoredMemory } from '../../../infra/store/queries/memories.js';
import { listSummaries } from '../../../infra/store/queries/summaries.js';

/** A line with the memories that it cites. */
export interface ServedLine extends Omit<SummaryLine, 'memorySeqs'> {
  memberId: string;
  memories: [StoredMemory, ...StoredMemory[]];
}

/** Bounds the queries that follow chains of superseded memories. */
const MAX_SUCCESSOR_DEPTH = 8;

/** Returns a line that is the text of `memory`. */
export const toVerbatimLine = (memory: StoredMemory, memberId = NO_MEMBER_ID, topic: SummaryLine['topic'] = ''): ServedLine => ({
  text: memory.text,
  topic,
  memberId,
  memories: [memory],
});

/** The time of the newest memory that `line` cites. */
export const getLineTime = (line: ServedLine): number => Math.max(...line.memories.map(({ time }) => time));

async function loadWithSuccessors(db: WorkspaceDb, seqs: number[], depth: number): Promise<StoredMemory[]> {
  const memories = await getMemories(db, seqs);
  const successorSeqs = depth > 0 ? memories.flatMap(({ successor }) => successor ?? []) : [];
  return successorSeqs.length === 0 ? memories : [...memories, ...(await loadWithSuccessors(db, successorSeqs, depth - 1))];
}

export interface LineFilter {
  readScope: ReadScope;
  /** Default: all summaries. */
  memberId?: string | undefined;
  /** Default: all topics. */
  topic?: SummaryLine['topic'];
  /** Replaces a line that can no longer be served with the current versions of the memories that it cites. */
  withSuccessors?: boolean;
}

/**
 * Returns the visible lines whose cited memories are all current, those of the shared scope first. A change to a memory's text or scope
 * needs no check here, because it deletes the summary.
 */
export async function loadServedLines(db: WorkspaceDb, { readScope, memberId, topic, withSuccessors }: LineFilter): Promise<ServedLine[]> {
  const storedLines = (await listSummaries(db, readScope.scopes, memberId))
    .flatMap((summary) => summary.lines.map((line) => ({ ...line, summary })))
    .filter((line) => topic === undefined || line.topic === topic);
  const citedSeqs = [...new Set(storedLines.flatMap(({ memorySeqs }) => memorySeqs))];
  const loadedMemories = await loadWithSuccessors(db, citedSeqs, withSuccessors ? MAX_SUCCESSOR_DEPTH : 0);
  const memoriesBySeq = new Map(loadedMemories.map((memory) => [memory.seq, memory]));
  function findCurrentVersion(seq: number | null, depth = 0): StoredMemory | undefined {
    const memory = memoriesBySeq.get(seq ?? 0);
    if (!memory || depth > MAX_SUCCESSOR_DEPTH) return undefined;
    return memory.state === 'current' ? memory : findCurrentVersion(memory.successor, depth + 1);
  }

  return storedLines.flatMap(({ summary, memorySeqs, ...line }): ServedLine[] => {
    const memories = memorySeqs
      .flatMap((seq) => findCurrentVersion(seq) ?? [])
      .filter((memory) => memory.scope === summary.scope && matchesStoredLabels(memory, readScope));
    const [firstMemory, ...otherMemories] = memories;
    if (firstMemory && memorySeqs.every((seq, i) => memories[i]?.seq === seq))
      return [{ ...line, memberId: summary.memberId, memories: [firstMemory, ...otherMemories] }];
    return withSuccessors ? memories.map((memory) => toVerbatimLine(memory, summary.memberId, line.topic)) : [];
  });
}
