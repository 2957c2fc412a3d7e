import { AffectedItems, type AffectedReasonCode } from '../../core/api/affected-items.js';
import { ServiceError } from '../../core/api/errors.js';
import { SHARED_SCOPE } from '../../core/domain/scope.js';
import { getEventSource, type Source, toSourceKey } from '../../core/domain/source-id.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { findChannels, listOwnerChannels, saveChannels } from '../../infra/store/queries/channels.js';
import { deleteSpeakersWithoutEvents, listEventsByColumn, listMemoriesByColumn, type SeqPage } from '../../infra/store/queries/deletion.js';
import { queueErasure, saveErasureCursor } from '../../infra/store/queries/erasures.js';
import { findEvents, getEvents, type StoredEvent } from '../../infra/store/queries/events.js';
import { findMemories } from '../../infra/store/queries/memories.js';
import { findTombstonesByKey, insertSourceTombstones, insertTombstones } from '../../infra/store/queries/tombstones.js';
import { getWorkspace } from '../../infra/store/queries/workspaces.js';
import type { ChannelRow, ErasureRow, MemoryRow } from '../../infra/store/schema.js';
import { isStaged } from '../../infra/store/staged-rows.js';
import type { Store } from '../../infra/store/store.js';
import {
  deleteEventsCascading,
  deleteMemoriesCascading,
  listCitedEventSeqs,
  listDerivedMemories,
} from '../../memory/erasure/cascade-delete.js';
import { runInPages, type TransactionRunner } from '../../memory/erasure/paging.js';
import { hideSourceEvents, listHideableSourceEvents } from '../../memory/erasure/source-suppression.js';
import { planErasure } from '../../memory/erasure/withholding.js';
import { planSuccessorLinks } from '../../memory/successor-links.js';
import { addRepeatedMemories } from './repeated-memories.js';

type PagedErasure = Omit<ErasureRow, 'workspaceId'>;

const listErasedChannels = async (db: WorkspaceDb, { kind, key }: PagedErasure): Promise<ChannelRow[]> =>
  kind === 'author' ? [] : kind === 'owner' ? listOwnerChannels(db, key) : findChannels(db, [key]);

/** One Forget call. A dry run performs the same reads and skips the writes. */
export class ForgetOperation {
  readonly messages = new AffectedItems();
  readonly memories = new AffectedItems();
  readonly #countedSeqs = new Set<number>();
  readonly #withheldSeqs = new Set<number>();
  readonly #successorsByDeletedSeq = new Map<number, number | null>();

  readonly #runInTransaction: TransactionRunner = (work) =>
    this.isDryRun ? work(this.store.getWorkspaceDb(this.workspaceId)) : this.store.write(this.workspaceId, work);

  constructor(
    private readonly store: Store,
    private readonly workspaceId: number,
    private readonly isDryRun: boolean,
    private readonly now: number,
  ) {}

  /** The number of memories that were not deleted, but are hidden until they are extracted again without the forgotten text. */
  get withheldMemoryCount(): number {
    return this.#withheldSeqs.difference(this.#countedSeqs).size;
  }

  /** After a dry run, returns a sample of the superseded memories that would become current again. */
  async sampleReinstatedMemories() {
    const links = await planSuccessorLinks(this.store.getWorkspaceDb(this.workspaceId), this.#successorsByDeletedSeq);
    const memories = links.flatMap(({ predecessor, state }) =>
      state === 'current' && !this.#withheldSeqs.has(predecessor.seq) ? predecessor : [],
    );
    const reinstated = new AffectedItems();
    reinstated.add(
      memories.filter((memory) => !isStaged(memory)),
      'REINSTATED',
      () => 'current again: its successor is destroyed',
    );
    return reinstated.sample;
  }

  forgetSources(sources: Source[]): Promise<void> {
    const sourceKeys = new Set(sources.map(toSourceKey));
    return this.#runInTransaction(async (db) => {
      if (!this.isDryRun) await insertSourceTombstones(db, sources, this.now);
      await this.#deleteEvents(
        db,
        (await findEvents(db, sources)).filter((event) => sourceKeys.has(toSourceKey(getEventSource(event)))),
      );
    });
  }

  /** Hides the messages that the memories cite, or with `eraseSources` deletes them. Returns the sources of the deleted messages. */
  forgetMemories(ids: string[], eraseSources = false): Promise<Source[]> {
    return this.#runInTransaction(async (db) => {
      const memories = await addRepeatedMemories(db, await findMemories(db, ids));
      const tombstones = (await findTombstonesByKey(db, ids)).filter(({ kind }) => kind === 'memory');
      const knownIds = new Set([...memories.map(({ id }) => id), ...tombstones.map(({ key }) => key)]);
      const unknownIndex = ids.findIndex((id) => !knownIds.has(id));
      if (unknownIndex >= 0)
        throw new ServiceError(
          'NOT_FOUND',
          `memoryIds[${unknownIndex}] names no memory of this workspace; to forget a message, use sources`,
        );
      if (eraseSources) {
        const citedEvents = await getEvents(db, await listCitedEventSeqs(db, memories));
        await this.#deleteMemoriesWithTombstones(db, memories);
        await this.#deleteEventsWithTombstones(db, citedEvents);
        return citedEvents.map(getEventSource);
      }
      const events = await (this.isDryRun ? listHideableSourceEvents(db, memories) : hideSourceEvents(db, memories, 'forgotten'));
      this.messages.add(this.#redactText(events), 'HIDDEN', () => 'withheld: a forgotten memory cites it');
      // Also delete provisional memories, even archived ones: they are verbatim copies of a task result, and could be restored.
      const provisionalMemories = (await listDerivedMemories(db, getSeqs(events))).filter(
        ({ origin, id }) => origin === 'task' && !ids.includes(id),
      );
      await this.#deleteMemoriesWithTombstones(db, [...memories, ...provisionalMemories]);
      return [];
    });
  }

  /**
   * Inserts the tombstone, so that Ingest rejects older events while the stored ones are deleted, and queues their deletion. The stored
   * events are selected by `seq` and not by time, so that the result does not depend on the clock.
   */
  startErasure(kind: 'author' | 'channel' | 'owner', key: string): Promise<PagedErasure> {
    return this.#runInTransaction(async (db) => {
      const erasure = { kind, key, cursor: 0, upToSeq: (await getWorkspace(db)).lastSeq };
      if (this.isDryRun) return erasure;
      const channels = await listErasedChannels(db, erasure);
      // An event in an owner's channel need not name the owner, so each channel gets a tombstone too.
      const targets = [{ kind, key }, ...channels.map(({ channel }) => ({ kind: 'channel' as const, key: channel }))];
      await insertTombstones(
        db,
        targets.map((target) => ({ ...target, channel: '', time: this.now })),
      );
      await queueErasure(db, erasure, erasure.upToSeq);
      await saveChannels(
        db,
        channels.map((row) => ({ ...row, name: row.channel })),
      );
      return erasure;
    });
  }

  /** Deletes the memories, then the events, of an author, a channel or an owner. The caller removes `erasure` from the queue. */
  async deleteInPages(erasure: PagedErasure, signal?: AbortSignal): Promise<void> {
    const { kind, key, cursor, upToSeq } = erasure;
    const channels = await listErasedChannels(this.store.getWorkspaceDb(this.workspaceId), erasure);
    const [channel] = channels;
    if (kind !== 'author' && !channel) return;
    // An owner's other channels have the same scope.
    const isErasedWithScope = ({ creationChannel }: MemoryRow) => kind !== 'channel' || !channel?.ownerId || creationChannel === key;
    const forEachPage = (startSeq: number, processPage: (db: WorkspaceDb, page: SeqPage) => Promise<{ seq: number }[]>) => {
      let afterSeq = startSeq;
      const processNextPage = async (db: WorkspaceDb, limit: number) => {
        const rows = await processPage(db, { afterSeq, upToSeq, limit });
        afterSeq = rows.at(-1)?.seq ?? afterSeq;
        return rows.length === limit;
      };
      return runInPages(this.store, this.#runInTransaction, processNextPage, signal);
    };

    if (cursor === 0 && channel?.scope !== SHARED_SCOPE)
      await forEachPage(0, async (db, page) => {
        const memories = await listMemoriesByColumn(db, channel ? 'm.scope' : 'm.subjectId', channel?.scope ?? key, page);
        await this.#deleteMemoriesWithTombstones(
          db,
          memories.filter((memory) => memory.isUnlinked && isErasedWithScope(memory)),
        );
        return memories;
      });
    for (const columnValue of channel ? getSeqs(channels) : [key])
      await forEachPage(cursor, async (db, page) => {
        const events = await listEventsByColumn(db, channel ? 'e.channelSeq' : 'e.authorId', columnValue, page);
        const lastEvent = events.at(-1);
        if (lastEvent) await this.#deleteEventsWithTombstones(db, events);
        // One cursor cannot describe several channels, so the erasure of an owner resumes from the start.
        if (lastEvent && !this.isDryRun && kind !== 'owner') await saveErasureCursor(db, erasure, lastEvent.seq);
        return events;
      });
  }

  /** Each source needs its own tombstone: an event resent without a `time` would be newer than an author or channel tombstone. */
  async #deleteEventsWithTombstones(db: WorkspaceDb, events: StoredEvent[]): Promise<void> {
    if (!this.isDryRun) await insertSourceTombstones(db, events.map(getEventSource), this.now);
    await this.#deleteEvents(db, events);
  }

  async #deleteEvents(db: WorkspaceDb, events: StoredEvent[]): Promise<void> {
    this.messages.add(this.#redactText(events), 'DELETED', () => 'destroyed');
    const { withheld, unsupported } = await (this.isDryRun
      ? planErasure(
          db,
          (await listDerivedMemories(db, getSeqs(events))).filter((memory) => !isStaged(memory)),
          events,
        )
      : deleteEventsCascading(db, events));
    const deletedMemories = [...unsupported, ...withheld.filter(({ withholding }) => withholding.hasLostSource)];
    this.#countMemories(
      deletedMemories.map(({ memory }) => memory),
      'SOURCE_DELETED',
      'destroyed: drawn from a forgotten message',
    );
    for (const { memory } of unsupported) this.#successorsByDeletedSeq.set(memory.seq, memory.successor);
    for (const { memory } of withheld) this.#withheldSeqs.add(memory.seq);
    if (!this.isDryRun) await deleteSpeakersWithoutEvents(db, [...new Set(events.map(({ author }) => author))]);
  }

  async #deleteMemoriesWithTombstones(db: WorkspaceDb, memories: MemoryRow[]): Promise<void> {
    this.#countMemories(memories, 'DELETED', 'destroyed');
    for (const { seq, successor } of memories) this.#successorsByDeletedSeq.set(seq, successor);
    if (this.isDryRun) return;
    await insertTombstones(
      db,
      memories.map(({ id }) => ({ kind: 'memory', key: id, channel: '', time: this.now })),
    );
    await deleteMemoriesCascading(db, memories);
  }

  #countMemories(memories: MemoryRow[], reasonCode: AffectedReasonCode, reason: string): void {
    const uncountedMemories = memories.filter((memory) => !isStaged(memory) && !this.#countedSeqs.has(memory.seq));
    for (const { seq } of uncountedMemories) this.#countedSeqs.add(seq);
    this.memories.add(this.#redactText(uncountedMemories), reasonCode, () => reason);
  }

  /** Blanks the text of deleted items, because the response may be logged. A dry run keeps it. */
  #redactText<Item extends { text: string }>(items: Item[]): Item[] {
    return this.isDryRun ? items : items.map((item) => ({ ...item, text: '' }));
  }
}
