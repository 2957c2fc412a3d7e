import type { HiddenReason } from '../../core/domain/event-state.js';
import type { MemoryKind } from '../../core/domain/kinds.js';
import type { Scope } from '../../core/domain/scope.js';
import type { LedgerCounts, Usage } from '../../core/domain/usage.js';

/** A boolean column. SQLite has no boolean type. */
export type Flag = 0 | 1;

export interface WorkspaceRow {
  id: number;
  name: string;
  createdAt: number;
  /** The last sequence number (`seq`) assigned. Channels, events, memories and batches share this counter. */
  lastSeq: number;
  consolidatedAt: number;
  droppedProposals: number;
  /** The `SearchIndex.identity` that `indexedRevision` and `embeddedRevision` refer to. Empty if the index must be created. */
  indexIdentity: string;
  /** The index is being repopulated after data loss or an identity change. Recall reports it as degraded. */
  refilling: Flag;
  auditedAt: number;
  prunedAt: number;
  enabled: Flag;
  timeZone: string | null;
  messageThreshold: number | null;
  timeThresholdMs: number | null;
  instructions: string;
  tokenBudget: number | null;
  costBudget: number | null;
  /** Triggers change these with the rows that `RowCache` holds. */
  eventRevision: number;
  memoryRevision: number;
}

export interface ChannelRow {
  workspaceId: number;
  seq: number;
  channel: string;
  name: string;
  scope: Scope;
  /** Empty if the channel has no owner. */
  ownerId: string;
}

interface IndexedRow {
  workspaceId: number;
  seq: number;
  revision: number;
  /** Whether the row should be in the search index. */
  recallable: Flag;
  indexedRevision: number;
  embeddedRevision: number;
  text: string;
  /** When the message was sent, or when the memory was first stated. */
  time: number;
  arrivedAt: number;
  /** In the form of `serializeTags`. A memory's are maintained by `refreshMemoryLabels`. */
  tags: string;
  /** In the form of `serializeMetadata`. */
  metadata: string;
}

export type EventRole = 'user' | 'assistant' | 'system' | 'tool' | 'task';

export interface EventRow extends IndexedRow {
  channelSeq: number;
  sourceId: string;
  role: EventRole;
  author: string;
  authorId: string;
  thread: string;
  /** For a task result, the task description. Its conclusion is in `text`. */
  task: string;
  failed: Flag;
  editTime: number;
  consolidatedRevision: number;
  /** Consolidate regardless of age. Set on release from quarantine, or when its memories were erased along with another source. */
  requested: Flag;
  /** When the event was quarantined because the model failed on it. Consolidation skips it until it is released. */
  parkedAt: number | null;
  parkedReason: string;
  hidden: HiddenReason;
  /** JSON of the passages that are blanked in `text`: see `HiddenPassage`. Empty if there are none. */
  hiddenPassages: string;
  /** `computeTextChecksum` of the text that expired, if it is known. */
  expiredTextChecksum?: number | null;
  /** The message has decayed: its vectors were deleted, so only keyword search finds it. */
  faded: Flag;
  /** The trace context of the span that stored this revision, if it was sampled. */
  span: string;
}

export type MemoryState = 'current' | 'replaced' | 'archived';

export type ArchiveCause = 'person' | 'prune' | 'rebuild' | 'consolidation' | 'privacy' | 'erasure';

export interface MemoryRow extends IndexedRow {
  id: string;
  kind: MemoryKind;
  /** `task`: a provisional copy of a task result. `written`: created through the API. `edited`: its text was changed through the API. */
  origin: 'extracted' | 'task' | 'written' | 'edited';
  archivedBy: ArchiveCause | '';
  /** When the memory was last edited manually, or 0. */
  curatedAt: number;
  state: MemoryState;
  scope: Scope;
  subjectId: string | null;
  /** Marks a persistent preference, which applies to every reply to `subjectId`. */
  standing: Flag;
  pinned: Flag;
  importance: number;
  /** When the memory was superseded, and the `seq` of the memory that superseded it. Both are null if it has not been. */
  validTo: number | null;
  successor: number | null;
  /** The prompt that `text` was extracted from. 0 if it was not extracted, or by a release that recorded no prompts. */
  promptSeq: number;
  /** JSON, while `archivedBy` is `erasure`: see `Withholding`. Otherwise empty. */
  withholding: string;
  /** Retrieval cues, in the form of `serializeCues`. They are derived from the same events as `text`, and are never returned. */
  cues: string;
  /** When `text` was last replaced by a new extraction, or 0. */
  restoredAt: number;
  /** The `channel` of the CreateMemory request, if it had one. The memory becomes private with that channel. */
  creationChannel: string | null;
  /** If `text` was merged from other memories and this one's own statement, that statement and its cues. Otherwise empty. */
  changeText: string;
  changeCues: string;
  /** The memory is queued for reconciliation: it was written or edited through the API, or must be merged again. */
  unreconciled: Flag;
  /** The tags of the CreateMemory request. */
  writtenTags: string;
  /** The channels that the memory cites or was created in, in the form of `serializeChannelSeqs`. */
  channelSeqs: string;
}

export interface MemorySourceRow {
  workspaceId: number;
  memorySeq: number;
  eventSeq: number;
  eventRevision: number;
  /** 1 if the memory cites the event; 0 if the model only saw it as context. */
  cited: Flag;
  /** The `time` of the proposal that added this source. */
  statedAt: number;
}

export interface RebuildRow extends Usage {
  workspaceId: number;
  /** A sequence number that is unique across all workspaces. */
  number: number;
  id: string;
  mode: 'extract' | 'reindex' | 'reset';
  phase: 'queued' | 'extracting' | 'reconciling' | 'indexing' | 'done' | 'failed' | 'cancelled';
  /** The cause of failure if the job has ended; otherwise the reason that it is paused. */
  error: string;
  /** The requested lookback. 0 means all history. */
  lookbackDays: number;
  since: number;
  /** Whether the job extracts new text for memories that have no recorded prompt. That needs a window over all history. */
  recordsPrompts: Flag;
  /** The workspace's `lastSeq` when the job started. */
  upToSeq: number;
  cursor: number;
  /** How often `cursor` was reset, to extract the events that an edit or a deletion had unstaged. */
  rescanCount: number;
  done: number;
  total: number;
  memories: number;
  refused: number;
  workedMs: number;
  createdAt: number;
  endedAt: number | null;
}

export interface ErasureRow {
  workspaceId: number;
  /** Forget by author, channel or owner, a channel that became private, or DeleteWorkspace. */
  kind: 'author' | 'channel' | 'owner' | 'privacy' | 'workspace';
  /** The id of the author, channel or owner, or the workspace's name. */
  key: string;
  /** The `seq` of the last event that was processed. */
  cursor: number;
  /** The workspace's `lastSeq` when the erasure was requested. Later items are not affected. */
  upToSeq: number;
}

export interface TombstoneRow {
  workspaceId: number;
  kind: 'source' | 'author' | 'channel' | 'owner' | 'memory';
  key: string;
  channel: string;
  time: number;
  /** Replaces `time` while that is in the future, because the clock was set back after the Forget. */
  correctedTime?: number | null;
}

export interface SummaryRow {
  workspaceId: number;
  seq: number;
  scope: Scope;
  /** The member's `authorId`, or NO_MEMBER_ID. */
  memberId: string;
  /** Identifies the memories that the summary could have been written from. It is refreshed when they differ. */
  fingerprint: string;
  /** JSON: a list of `SummaryLine`. */
  lines: string;
}

/** When the summaries of one scope are refreshed. */
export interface SummaryScheduleRow {
  workspaceId: number;
  scope: Scope;
  /** A memory has changed since the last successful refresh. */
  isStale: Flag;
  /** A summary was deleted with one of its inputs, so the refresh does not wait for the full interval. */
  isErased: Flag;
  /** The time of the next background refresh, UNPLANNED_DUE_TIME, SUSPENDED_DUE_TIME, or null if there is none. */
  dueAt: number | null;
  attemptedAt: number;
  failureCount: number;
}

export interface Tables {
  store: { id: string; lastWorkspaceId: number; lastRebuild: number; running: Flag };
  workspaces: WorkspaceRow;
  channels: ChannelRow;
  speakers: { workspaceId: number; term: string; name: string };
  events: EventRow;
  memories: MemoryRow;
  memorySources: MemorySourceRow;
  /** Finds the memories that may have an alias, by a 16-bit hash of each of its terms. A row may be stale. */
  aliasKeys: { workspaceId: number; termHash: number; memorySeq: number };
  /** The memories that a merged text may be derived from. A base is one that it updates, directly or not, and whose sources it cites. */
  mergeInputs: { workspaceId: number; memorySeq: number; inputSeq: number; isBase: Flag };
  tombstones: TombstoneRow;
  erasures: ErasureRow;
  workspaceTombstones: { name: string; time: number };
  batches: { workspaceId: number; seq: number; scope: Scope; proposals: string };
  batchEvents: { workspaceId: number; batchSeq: number; eventSeq: number; isContext: Flag };
  promptEvents: { workspaceId: number; promptSeq: number; eventSeq: number; isContext: Flag };
  vectors: { workspaceId: number; seq: number; documentId: string; model: string; vector: Uint8Array };
  indexRemovals: { workspaceId: number; documentId: string };
  strengths: { workspaceId: number; seq: number; touchedAt: number; uses: number };
  usage: { workspaceId: number; day: string; model: string; purpose: string } & LedgerCounts;
  calibrations: { model: string; profile: string };
  rebuilds: RebuildRow;
  stagedEvents: { workspaceId: number; eventSeq: number; refused: Flag };
  /**
   * Changes to a memory that a rebuild defers until its staged rows become live. For `rivals` (a contradiction), `detail` is the other
   * memory's `seq`. For `reproduced` (a duplicate) and `restated` (a duplicate with new sources), it is an `Assertion` as JSON.
   * For `updates` (a change that must be merged), it is empty.
   */
  stagedNotes: { workspaceId: number; memorySeq: number; relation: 'reproduced' | 'restated' | 'rivals' | 'updates'; detail: string };
  /** The cues that a rebuild wrote for a live memory. `eventSeqs` is a JSON list of the events in their prompt. */
  stagedCues: { workspaceId: number; memorySeq: number; cues: string; eventSeqs: string; firstEventSeq: number; lastEventSeq: number };
  summaries: SummaryRow;
  /** The memories in the prompt that a summary was written from. */
  summaryInputs: { workspaceId: number; summarySeq: number; memorySeq: number };
  summarySchedules: SummaryScheduleRow;
  /** Maintained by triggers. `waiting` counts the unconsolidated events that are neither requested nor parked, by the `day` of their time. */
  counters: { workspaceId: number; name: 'messages' | 'memories' | 'waiting'; day: number; count: number };
  droppedIndexes: { workspaceId: number };
  leases: { workspaceId: number; job: string; token: string; expiresAt: number };
  indexUses: { workspaceId: number; usedAt: number };
  jobErrors: { workspaceId: number; job: string; message: string; time: number };
}

export type WorkspaceTable = { [Name in keyof Tables]: Tables[Name] extends { workspaceId: number } ? Name : never }[keyof Tables];
