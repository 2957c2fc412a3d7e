// An export is read in pages while the workspace accepts writes, and a record that was sent cannot be withdrawn. So the export ends with
// a correction for each record that has changed since.
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import * as pages from '../../infra/store/queries/export-pages.js';
import type { Tombstone } from '../../infra/store/queries/tombstones.js';
import type { ChannelRow, EventRow } from '../../infra/store/schema.js';
import type { Store } from '../../infra/store/store.js';
import {
  type PromptNumbers,
  type RecordContent,
  type RowOf,
  toChannelRecord,
  toEventRecord,
  toMemoryRecord,
  toTombstoneRecord,
} from './export-records.js';

type EventRevision = Pick<EventRow, 'seq' | 'revision' | 'consolidatedRevision'>;

const toTombstoneKey = ({ kind, key, channel, time }: Tombstone) => JSON.stringify([kind, key, channel, time]);
const toChannelKey = ({ scope, ownerId, name }: ChannelRow) => JSON.stringify([scope, ownerId, name]);
const isConsolidated = ({ revision, consolidatedRevision }: EventRevision) => consolidatedRevision === revision;
const toCorrection = (record: RecordContent) => ({ ...record, value: { ...record.value, correction: true } }) as RecordContent;

async function listMatchingRows<Row>(readPage: (last: Row | undefined) => Promise<Row[]>, matches: (row: Row) => boolean): Promise<Row[]> {
  const rows: Row[] = [];
  for (let page = await readPage(undefined); page.length > 0; page = await readPage(page.at(-1))) rows.push(...page.filter(matches));
  return rows;
}

/** Converts rows to records, and tracks the state in which each was exported. */
export class ExportTracker {
  readonly #db: WorkspaceDb;
  readonly #promptNumbers: PromptNumbers = { bySeq: new Map(), lastNumber: 0 };
  readonly #exportedTombstoneKeys = new Set<string>();
  readonly #exportedChannelKeysBySeq = new Map<number, string>();
  /** The exported revisions, indexed by `seq`. An array takes far less memory than a Map. Negative for an unconsolidated event. */
  readonly #eventRevisions: number[] = [];
  readonly #memoryRevisions: number[] = [];

  constructor(
    private readonly store: Store,
    workspaceId: number,
  ) {
    this.#db = store.getWorkspaceDb(workspaceId);
  }

  /** Reads under the workspace's write lock. Otherwise a memory that is being deleted could be read without its sources. */
  listMemoriesAfter(seq: number | undefined, onlySeqs?: number[]) {
    return this.store.write(this.#db.workspaceId, (tx) => pages.listMemoriesAfter(tx, seq, onlySeqs));
  }

  trackTombstone = (tombstone: Tombstone): RecordContent => {
    this.#exportedTombstoneKeys.add(toTombstoneKey(tombstone));
    return toTombstoneRecord(tombstone);
  };

  trackChannel = (channel: ChannelRow): RecordContent => {
    this.#exportedChannelKeysBySeq.set(channel.seq, toChannelKey(channel));
    return toChannelRecord(channel);
  };

  trackEvent = (event: RowOf<typeof pages.listEventsAfter>): RecordContent => {
    this.#eventRevisions[event.seq] = isConsolidated(event) ? event.revision : -event.revision;
    return toEventRecord(event);
  };

  trackMemory = (memory: RowOf<typeof pages.listMemoriesAfter>): RecordContent => {
    this.#memoryRevisions[memory.seq] = memory.revision;
    return toMemoryRecord(memory, this.#promptNumbers);
  };

  /**
   * Yields a correction for each new tombstone, and each channel, event or memory that differs from its last record. A memory that was
   * deleted or withheld because of an event needs none: Import derives that from the event's correction. `emitNewRecords` yields
   * the rows added since its last call, which a correction may reference.
   */
  async *streamCorrections(emitNewRecords: () => AsyncIterable<RecordContent>): AsyncGenerator<RecordContent> {
    yield* this.#streamEventCorrections();
    yield* emitNewRecords();
    yield* this.#streamMemoryCorrections(emitNewRecords);
    const channels = await listMatchingRows<ChannelRow>(
      (last) => pages.listChannelsAfter(this.#db, last?.seq),
      (channel) =>
        this.#exportedChannelKeysBySeq.has(channel.seq) && this.#exportedChannelKeysBySeq.get(channel.seq) !== toChannelKey(channel),
    );
    yield* channels.map(this.trackChannel).map(toCorrection);
    const tombstones = await listMatchingRows<Tombstone>(
      (last) => pages.listTombstonesAfter(this.#db, last),
      (tombstone) => !this.#exportedTombstoneKeys.has(toTombstoneKey(tombstone)),
    );
    yield* tombstones.map(this.trackTombstone).map(toCorrection);
  }

  /** An event that was queued for extraction again also counts: the export may lack its memories, which are withheld until then. */
  #isEventChanged = (event: EventRevision): boolean => {
    const exportedRevision = this.#eventRevisions[event.seq];
    return (
      exportedRevision !== undefined && (Math.abs(exportedRevision) !== event.revision || (exportedRevision > 0 && !isConsolidated(event)))
    );
  };

  async *#streamEventCorrections(): AsyncGenerator<RecordContent> {
    const changedRows = await listMatchingRows((last) => pages.listEventRevisionsAfter(this.#db, last?.seq), this.#isEventChanged);
    while (changedRows.length > 0) {
      const events = await pages.listEventsAfter(this.#db, 0, getSeqs(changedRows.splice(0, pages.PAGE_SIZE)));
      yield* events.map(this.trackEvent).map(toCorrection);
    }
  }

  async *#streamMemoryCorrections(emitNewRecords: () => AsyncIterable<RecordContent>): AsyncGenerator<RecordContent> {
    // Includes a memory that was withheld when its page was read, and has been restored. The array ends at the last exported `seq`.
    const changedRows = await listMatchingRows<RowOf<typeof pages.listMemoryRevisionsAfter>>(
      (last) => pages.listMemoryRevisionsAfter(this.#db, last?.seq),
      ({ seq, revision }) => seq < this.#memoryRevisions.length && this.#memoryRevisions[seq] !== revision,
    );
    while (changedRows.length > 0) {
      const memories = await this.listMemoriesAfter(0, getSeqs(changedRows.splice(0, pages.PAGE_SIZE)));
      yield* emitNewRecords();
      // Export the prompts again, because Import deletes a prompt with its last memory.
      this.#promptNumbers.bySeq.clear();
      yield* memories.map(this.trackMemory).map(toCorrection);
    }
  }
}
