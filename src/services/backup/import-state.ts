import { type Timestamp, timestampMs } from '@bufbuild/protobuf/wkt';
import type { Scope } from '../../core/domain/scope.js';
import { getEventSource, type Source, toSourceKey } from '../../core/domain/source-id.js';
import type { ExportedMemory, ExportedSummary, ExportedUse } from '../../gen/memory/v1/transfer_pb.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { findEvents } from '../../infra/store/queries/events.js';
import type { Strength } from '../../infra/store/queries/strengths.js';
import type { Flag } from '../../infra/store/schema.js';

/** The stored form of an extraction prompt: the set of events that the chat model read when it proposed a memory. */
export interface ImportedPrompt {
  promptSeq: number;
  /** False if one of its events is missing from the workspace, or differs from the exported one. */
  isComplete: boolean;
  /** The number of its events that were stored with it. Fewer remain if one is forgotten during the import. */
  eventCount: number;
  /** The scopes of its events. */
  scopes: Scope[];
  /** Its events that have expired. They are linked to each memory as context, which keeps their rows for Forget. */
  expiredSeqs: number[];
}

type ImportedMerge = Pick<ExportedMemory, 'id' | 'text' | 'changeText' | 'baseIds' | 'mergeInputIds' | 'unreconciled'> & { cues: string };

const createEmptyCounts = () => ({ added: 0, existing: 0, skipped: 0 });

/** The state of one Import call. Its size grows only with the number of prompts, of merged memories, and of records that conflict with the workspace. */
export class ImportState {
  /** The ImportResponse. `stillHeld` counts the items that the export marks as forgotten, but that remain in the workspace. */
  readonly result = { events: createEmptyCounts(), memories: createEmptyCounts(), conflicts: 0, stillHeld: 0 };
  /** Sequence numbers of existing events that differ from the export's: their text differs, or they are hidden in this workspace. */
  readonly changedEventSeqs = new Set<number>();
  /** Maps a superseded memory's id to its successor's id, for the links where either memory was not imported. */
  readonly danglingSuccessors = new Map<string, string>();
  /** Maps the export's prompt numbers to what `importPrompts` stored. */
  readonly prompts = new Map<number, ImportedPrompt>();
  /** The merged memories that were added, by id. */
  readonly merges = new Map<string, ImportedMerge>();
  /** The ids of the existing memories whose text or cues differ from their record. */
  readonly changedMemoryIds = new Set<string>();
  /** The summaries that have one of `merges` as an input. */
  readonly deferredSummaries: ExportedSummary[] = [];
  exportedAt = 0;

  constructor(
    /** The workspace's `lastSeq` before the import. Rows with a higher `seq` were added since the import started. */
    readonly startSeq: number,
    /** The start of the retention period. */
    readonly retentionCutoff: number,
  ) {}

  readonly isAdded = ({ seq }: { seq: number }): boolean => seq > this.startSeq;

  /** Counts added rows that were deleted again as skipped. */
  countRemoved(type: 'events' | 'memories', rowCount: number): void {
    const counts = this.result[type];
    const removedCount = Math.min(rowCount, counts.added);
    counts.added -= removedCount;
    counts.skipped += removedCount;
  }
}

export const toEpochMs = (time: Timestamp | undefined) => (time ? timestampMs(time) : 0);

export const toFlag = (value: boolean): Flag => (value ? 1 : 0);

export const toStrengthRows = (seq: number, use: ExportedUse | undefined): Strength[] =>
  use ? [{ seq, touchedAt: toEpochMs(use.lastTime), uses: use.days }] : [];

export const findEventsByKey = async (db: WorkspaceDb, sources: Source[]) =>
  new Map((await findEvents(db, sources)).map((row) => [toSourceKey(getEventSource(row)), row]));
