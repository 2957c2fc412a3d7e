import { ServiceError } from '../../core/api/errors.js';
import { type Scope, SHARED_SCOPE } from '../../core/domain/scope.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getEvents } from '../../infra/store/queries/events.js';
import * as pages from '../../infra/store/queries/export-pages.js';
import { getMemories } from '../../infra/store/queries/memories.js';
import { listSummaries } from '../../infra/store/queries/summaries.js';
import type { Store } from '../../infra/store/store.js';
import { type RecordContent, toChannelRecord, toEventRecord, toMemoryRecord, toSupersessionRecord } from './export-records.js';
import { type Person, selectPersonData } from './person-selection.js';
import { toSummaryRecord } from './summary-records.js';

type ItemVersion = { seq: number; revision: number; scope: Scope };

const toVersionKey = ({ seq, revision, scope }: ItemVersion) => `${seq} ${revision} ${scope}`;

const splitIntoPages = (seqs: number[]) => Map.groupBy(seqs, (_, i) => Math.floor(i / pages.PAGE_SIZE)).values();

/** A record that was sent cannot be withdrawn, so an export fails, without its footer, if an item has been erased or changed since. */
async function assertUnchanged(db: WorkspaceDb, exportedKeysBySeq: Map<number, string>): Promise<void> {
  for (const seqs of splitIntoPages([...exportedKeysBySeq.keys()])) {
    const currentKeys = new Set([...(await getEvents(db, seqs)), ...(await getMemories(db, seqs))].map(toVersionKey));
    if (!seqs.every((seq) => currentKeys.has(exportedKeysBySeq.get(seq) ?? '')))
      throw new ServiceError('EXPORT_OUTDATED', 'a message or memory changed during the export', { remedy: 'export again' });
  }
}

/** Yields the channels, events, memories and summaries of one person. */
export async function* streamPersonRecords(store: Store, workspaceId: number, person: Person): AsyncGenerator<RecordContent> {
  const db = store.getWorkspaceDb(workspaceId);
  const { personalScopes, channels, eventSeqs, memorySeqs } = await selectPersonData(db, person);
  const isOwnOrShared = ({ scope }: { scope: Scope }) => scope === SHARED_SCOPE || personalScopes.has(scope);
  const exportedKeysBySeq = new Map<number, string>();
  function trackVersion<Item extends ItemVersion>(item: Item): Item {
    exportedKeysBySeq.set(item.seq, toVersionKey(item));
    return item;
  }

  // The name and owner of a private channel that the person only wrote in are someone else's data.
  for (const channel of channels) yield toChannelRecord(isOwnOrShared(channel) ? channel : { ...channel, name: '', ownerId: '' });
  for (const seqs of splitIntoPages(eventSeqs))
    for (const event of await pages.listEventsAfter(db, 0, seqs))
      yield toEventRecord(isOwnOrShared(trackVersion(event)) ? event : { ...event, ownerId: '' });
  const promptNumbers = { bySeq: new Map(), lastNumber: 0 };
  const supersededSeqs: number[] = [];
  for (const seqs of splitIntoPages(memorySeqs)) {
    const memories = (await store.write(workspaceId, (tx) => pages.listMemoriesAfter(tx, 0, seqs))).filter(isOwnOrShared);
    yield* memories.map((memory) => toMemoryRecord(trackVersion(memory), promptNumbers));
    supersededSeqs.push(...getSeqs(memories.filter(({ successor }) => successor !== null)));
  }
  for (const seqs of splitIntoPages(supersededSeqs)) yield* (await pages.listSupersessionsAfter(db, 0, seqs)).map(toSupersessionRecord);
  yield* await store.write(workspaceId, async (tx) => {
    const summaries = [
      ...(person.authorId ? await listSummaries(tx, [SHARED_SCOPE], person.authorId) : []),
      ...(personalScopes.size > 0 ? await listSummaries(tx, [...personalScopes]) : []),
    ];
    return Array.fromAsync(
      summaries.filter(({ lines }) => lines.length > 0),
      (summary) => toSummaryRecord(tx, summary),
    );
  });
  await assertUnchanged(db, exportedKeysBySeq);
}
