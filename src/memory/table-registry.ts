import type { ExportRecord } from '../gen/memory/v1/transfer_pb.js';
import type { WorkspaceDb } from '../infra/store/dialects/sql-helpers.js';
import { deletePageOfWorkspace, deleteRowsByColumn, deleteRowsOfWorkspace } from '../infra/store/queries/deletion.js';
import type { Tables, WorkspaceTable } from '../infra/store/schema.js';

/** What a row can depend on. `revision` is the current text of an event or a memory. */
type ParentKind = 'revision' | 'event' | 'memory';

interface TablePolicy<Row> {
  /** For each parent that the rows are deleted with, the column that holds the parent's `seq`. */
  parents: Partial<Record<ParentKind, keyof Row & string>>;
  /**
   * What keeps a private channel's rows private: their own `scope` column, which `makeEventsPrivate` must update, or a join to
   * an event or a memory on every read. `no-text` rows hold nothing from a message or a memory.
   */
  privacy: Row extends { scope: number } ? 'scope' : 'join' | 'no-text';
  /** True if the rows are the state of a running rebuild, and are deleted when it ends. */
  isRebuildState: boolean;
  /** The export record that carries the rows, or null if they are recomputed or are local to one store. */
  exportRecord: ExportRecord['record']['case'] | null;
  /** True if the rows outlive their workspace. */
  survivesWorkspace: boolean;
}

/** Every table with a `workspaceId` column. A new one does not compile until it has a policy for erasure, privacy, rebuild and export. */
const TABLE_POLICIES = {
  channels: { parents: {}, privacy: 'scope', isRebuildState: false, exportRecord: 'channel', survivesWorkspace: false },
  events: { parents: { event: 'seq' }, privacy: 'join', isRebuildState: false, exportRecord: 'event', survivesWorkspace: false },
  memories: { parents: { memory: 'seq' }, privacy: 'scope', isRebuildState: false, exportRecord: 'memory', survivesWorkspace: false },
  memorySources: {
    parents: { memory: 'memorySeq' },
    privacy: 'no-text',
    isRebuildState: false,
    exportRecord: 'memory',
    survivesWorkspace: false,
  },
  // The rows that name a deleted memory as `inputSeq` are deleted in `revertDerivedMerges`.
  mergeInputs: {
    parents: { memory: 'memorySeq' },
    privacy: 'no-text',
    isRebuildState: false,
    exportRecord: 'memory',
    survivesWorkspace: false,
  },
  // A prompt is also deleted with its last memory, in `deleteUnusedPrompts`.
  promptEvents: {
    parents: { event: 'eventSeq' },
    privacy: 'no-text',
    isRebuildState: false,
    exportRecord: 'memory',
    survivesWorkspace: false,
  },
  strengths: {
    parents: { event: 'seq', memory: 'seq' },
    privacy: 'no-text',
    isRebuildState: false,
    exportRecord: 'event',
    survivesWorkspace: false,
  },
  vectors: { parents: { revision: 'seq' }, privacy: 'join', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  aliasKeys: { parents: { memory: 'memorySeq' }, privacy: 'join', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  // Staged cues are also deleted when any event in their prompt changes, in `discardPendingWork`.
  stagedCues: { parents: { memory: 'memorySeq' }, privacy: 'join', isRebuildState: true, exportRecord: null, survivesWorkspace: false },
  tombstones: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: 'tombstone', survivesWorkspace: false },
  // A speaker is deleted with the last event by that name, in `deleteSpeakersWithoutEvents`.
  speakers: { parents: {}, privacy: 'join', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  // A batch is deleted when any event in its prompt changes, in `discardPendingWork`.
  batches: { parents: {}, privacy: 'scope', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  batchEvents: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  // A summary is deleted when any memory in its prompt is deleted, or changes its text or scope, in `eraseSummariesOfMemories`.
  summaries: { parents: {}, privacy: 'scope', isRebuildState: false, exportRecord: 'summary', survivesWorkspace: false },
  summaryInputs: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: 'summary', survivesWorkspace: false },
  summarySchedules: { parents: {}, privacy: 'scope', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  stagedEvents: { parents: {}, privacy: 'no-text', isRebuildState: true, exportRecord: null, survivesWorkspace: false },
  stagedNotes: { parents: {}, privacy: 'no-text', isRebuildState: true, exportRecord: null, survivesWorkspace: false },
  rebuilds: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  indexRemovals: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  indexUses: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  jobErrors: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  // After `events` and `memories`, whose deletion updates it.
  counters: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: null, survivesWorkspace: false },
  // Leases expire, usage is anonymized, and `erasures` and `droppedIndexes` queue the deletion of the workspace's rows and index.
  erasures: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: null, survivesWorkspace: true },
  leases: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: null, survivesWorkspace: true },
  usage: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: null, survivesWorkspace: true },
  droppedIndexes: { parents: {}, privacy: 'no-text', isRebuildState: false, exportRecord: null, survivesWorkspace: true },
} as const satisfies { [Name in WorkspaceTable]: TablePolicy<Tables[Name]> };

/** The records that an export must have a section for. */
export type ExportedRecordCase = NonNullable<(typeof TABLE_POLICIES)[WorkspaceTable]['exportRecord']>;

const POLICY_ENTRIES = Object.entries(TABLE_POLICIES) as [WorkspaceTable, TablePolicy<Record<string, unknown>>][];

/** Deletes the rows of every table that depend on the `parent` items in `seqs`. For an event or a memory, that includes its own row. */
export async function deleteDependentRows(db: WorkspaceDb, parent: ParentKind, seqs: number[]): Promise<void> {
  for (const [table, { parents }] of POLICY_ENTRIES) {
    const column = parents[parent];
    if (column) await deleteRowsByColumn(db, table, column, seqs);
  }
}

export async function deleteRebuildState(db: WorkspaceDb): Promise<void> {
  for (const [table, { isRebuildState }] of POLICY_ENTRIES) if (isRebuildState) await deleteRowsOfWorkspace(db, table);
}

/** Deletes up to `limit` rows of a deleted workspace. Returns true if more may remain. */
export async function deleteWorkspacePage(db: WorkspaceDb, limit: number): Promise<boolean> {
  let remainingCount = limit;
  for (const [table, { survivesWorkspace }] of POLICY_ENTRIES)
    if (!survivesWorkspace && remainingCount > 0) remainingCount -= await deletePageOfWorkspace(db, table, remainingCount);
  return remainingCount === 0;
}
