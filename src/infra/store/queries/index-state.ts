import { sql } from 'kysely';
import { splitIntoDocuments } from '../../../core/domain/document-id.js';
import type { ItemKind } from '../../../core/domain/kinds.js';
import type { Scope } from '../../../core/domain/scope.js';
import { hideColumnFromIndexes, hideFromPlanner, isFlagSet } from '../dialects/planner-hints.js';
import { type Db, getSeqs, insertMany, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import { joinEventsWithChannel } from './events.js';
import { loadLongTexts, SHORT_TEXT_SQL } from './long-texts.js';
import { updateWorkspace } from './workspaces.js';

/** The fields of a message or memory that indexing needs. */
export interface IndexableItem {
  seq: number;
  revision: number;
  kind: ItemKind;
  scope: Scope;
  time: number;
  text: string;
  tags: string;
  channelSeqs: string;
  /** 1 if the message has decayed, so that it gets no vectors. */
  faded: 0 | 1;
  /** Set only for a message that is pending indexing. */
  authorId?: string;
  /** Set only for a memory. */
  cues?: string;
}

/** Indexing has two stages: an item first becomes searchable by keyword, and then gets its vectors. */
export type IndexStage = 'keywords' | 'vectors';

const ITEM_TABLES = ['memories', 'events'] as const;
const REVISION_COLUMNS = { keywords: 'indexedRevision', vectors: 'embeddedRevision' } as const;
export const IS_PENDING = {
  keywords: sql<boolean>`"indexedRevision" < revision`,
  vectors: sql<boolean>`"embeddedRevision" < "indexedRevision"`,
};

const nextRevision = sql<number>`revision + 1`;

/** `createRevisionState` as SQL, for an update that gives many rows a next revision that is not recallable. */
export const NEXT_UNRECALLABLE_REVISION = {
  revision: nextRevision,
  recallable: 0,
  indexedRevision: nextRevision,
  embeddedRevision: nextRevision,
} as const;

const selectMessageMetadata = (db: WorkspaceDb) =>
  joinEventsWithChannel(db).select([
    'e.seq',
    'e.revision',
    'c.scope',
    'e.time',
    sql<ItemKind>`'message'`.as('kind'),
    'e.faded',
    'e.tags',
    sql<string>`cast(e."channelSeq" as text)`.as('channelSeqs'),
  ]);
const selectIndexableMessages = (db: WorkspaceDb) => selectMessageMetadata(db).select(['e.text', 'e.authorId']);
const selectMessagesWithShortTexts = (db: WorkspaceDb) =>
  selectMessageMetadata(db).select(sql.raw<string | null>(SHORT_TEXT_SQL).as('text'));
const selectIndexableMemories = (db: WorkspaceDb) =>
  db.kysely
    .selectFrom('memories')
    .select(['seq', 'revision', 'scope', 'time', 'text', 'cues', 'kind', sql<0>`0`.as('faded'), 'tags', 'channelSeqs'])
    .where('workspaceId', '=', db.workspaceId);

export const listPendingMemories = (db: WorkspaceDb, stage: IndexStage, limit: number): Promise<IndexableItem[]> =>
  selectIndexableMemories(db).where(IS_PENDING[stage]).orderBy('seq', 'desc').limit(limit).execute();

/**
 * Returns how many pending messages to fetch: up to the first that exceeds `maxBytes` in total, plus one so that the caller can tell that
 * more remain. `octet_length` does not read the text.
 */
async function countMessagesWithinBytes(db: WorkspaceDb, stage: IndexStage, limit: number, maxBytes: number): Promise<number> {
  const sizes = await db.kysely
    .selectFrom('events')
    .select(sql<number>`octet_length(text)`.as('size'))
    .where('workspaceId', '=', db.workspaceId)
    .where(IS_PENDING[stage])
    .orderBy('seq', 'desc')
    .limit(limit)
    .execute();
  let remainingBytes = maxBytes;
  const overflowIndex = sizes.findIndex(({ size }) => {
    remainingBytes -= size;
    return remainingBytes < 0;
  });
  return overflowIndex < 0 ? limit : Math.min(limit, overflowIndex + 2);
}

/**
 * Returns the items pending `stage`: memories, then messages up to slightly over `maxBytes` of text. Each group is newest first, so that a
 * new message does not wait behind a bulk import.
 */
export async function listPendingItems(db: WorkspaceDb, stage: IndexStage, limit: number, maxBytes: number): Promise<IndexableItem[]> {
  const pendingMemories = await listPendingMemories(db, stage, limit);
  const count = await countMessagesWithinBytes(db, stage, limit - pendingMemories.length, maxBytes);
  return [
    ...pendingMemories,
    ...(await selectIndexableMessages(db).where(IS_PENDING[stage]).orderBy('e.seq', 'desc').limit(count).execute()),
  ];
}

export async function listNewestItems(db: WorkspaceDb, limit: number): Promise<IndexableItem[]> {
  return [
    ...(await selectIndexableMemories(db).where(isFlagSet('recallable')).orderBy('seq', 'desc').limit(limit).execute()),
    ...(await loadLongTexts(
      db,
      await selectMessagesWithShortTexts(db).where(isFlagSet('recallable')).orderBy('e.seq', 'desc').limit(limit).execute(),
    )),
  ];
}

/** Returns the current metadata of those `items` that still exist. */
export async function getIndexMetadata(db: WorkspaceDb, items: IndexableItem[]): Promise<Omit<IndexableItem, 'text'>[]> {
  const messageSeqs = items.filter(({ kind }) => kind === 'message').map(({ seq }) => seq);
  const memorySeqs = items.filter(({ kind }) => kind !== 'message').map(({ seq }) => seq);
  const messageQuery = selectMessageMetadata(db).where(matchAnyOf(db, 'e.seq', messageSeqs));
  const memoryQuery = selectIndexableMemories(db)
    .clearSelect()
    .select(['seq', 'revision', 'scope', 'time', 'kind', sql<0 | 1>`0`.as('faded'), 'tags', 'channelSeqs'])
    .where(matchAnyOf(db, 'seq', memorySeqs));
  return messageQuery.unionAll(memoryQuery).execute();
}

export async function markStageComplete(db: WorkspaceDb, stage: IndexStage, seqs: number[]): Promise<void> {
  for (const table of ITEM_TABLES) {
    await db.kysely
      .updateTable(table)
      .set(REVISION_COLUMNS[stage], sql<number>`revision`)
      .where('workspaceId', '=', db.workspaceId)
      .where(matchAnyOf(db, 'seq', seqs))
      .execute();
  }
}

/** Marks the recallable items among `seqs` as pending in both stages. */
export async function markUnindexed(db: WorkspaceDb, seqs: number[] | 'all'): Promise<void> {
  for (const table of ITEM_TABLES) {
    const update = db.kysely
      .updateTable(table)
      .set({ indexedRevision: 0, embeddedRevision: 0 })
      .where('workspaceId', '=', db.workspaceId)
      .where(hideFromPlanner(isFlagSet('recallable')));
    await (seqs === 'all' ? update : update.where(matchAnyOf(db, 'seq', seqs))).execute();
  }
}

/** Returns a page of the `seq` values of recallable items in (`afterSeq`, `upToSeq`]. */
export async function listRecallableSeqs(db: WorkspaceDb, afterSeq: number, upToSeq: number, limit: number): Promise<number[]> {
  const seqs: number[] = [];
  for (const table of ITEM_TABLES) {
    const rows = db.kysely
      .selectFrom(table)
      .select('seq')
      .where('workspaceId', '=', db.workspaceId)
      .where(hideFromPlanner(isFlagSet('recallable')));
    seqs.push(...getSeqs(await rows.where('seq', '>', afterSeq).where('seq', '<=', upToSeq).orderBy('seq').limit(limit).execute()));
  }
  return seqs.sort((a, b) => a - b).slice(0, limit);
}

export async function countRecallableItems(db: WorkspaceDb): Promise<number> {
  const countQueries = ITEM_TABLES.map(
    (table) => sql`(select count(*) from ${sql.table(table)} where "workspaceId" = ${db.workspaceId} and recallable = 1)`,
  );
  return (await db.kysely.selectNoFrom(sql<number>`${sql.join(countQueries, sql` + `)}`.as('count')).executeTakeFirstOrThrow()).count;
}

/** Marks the items as pending in the `vectors` stage. Their existing vectors remain searchable until then. */
export async function markUnembedded(db: WorkspaceDb, seqs: number[]): Promise<void> {
  for (const table of ITEM_TABLES) {
    await db.kysely
      .updateTable(table)
      .set({ embeddedRevision: 0 })
      .where('workspaceId', '=', db.workspaceId)
      .where(matchAnyOf(db, 'seq', seqs))
      .execute();
  }
}

/** Counts the items pending any of `stages`. `seqs` is a list of sequence numbers or an inclusive upper bound. */
export async function countPendingItems(
  db: WorkspaceDb,
  stages: IndexStage[],
  seqs: number[] | number = Number.MAX_SAFE_INTEGER,
): Promise<number> {
  const seqCondition =
    typeof seqs === 'number'
      ? sql`and ${hideColumnFromIndexes('seq')} <= cast(${seqs} as bigint)`
      : sql`and ${matchAnyOf(db, 'seq', seqs)}`;
  const countQueries = ITEM_TABLES.flatMap((table) =>
    stages.map(
      (stage) =>
        sql`(select count(*) from ${sql.table(table)} where "workspaceId" = ${db.workspaceId} and ${IS_PENDING[stage]} ${seqCondition})`,
    ),
  );
  const row = await db.kysely.selectNoFrom(sql<number>`${sql.join(countQueries, sql` + `)}`.as('count')).executeTakeFirstOrThrow();
  return row.count;
}

export async function listWorkspacesPendingIndexing(kysely: Db, stage: IndexStage, indexIdentity: string): Promise<number[]> {
  const hasPendingItems = ITEM_TABLES.map(
    (table) => sql`exists (select 1 from ${sql.table(table)} where "workspaceId" = w.id and ${IS_PENDING[stage]})`,
  );
  const hasQueuedRemovals = sql`exists (select 1 from "indexRemovals" where "workspaceId" = w.id)`;
  const pendingConditions =
    stage === 'keywords'
      ? [sql`w."indexIdentity" != ${indexIdentity}`, sql`w.refilling = 1`, hasQueuedRemovals, ...hasPendingItems]
      : hasPendingItems;
  const rows = await kysely
    .selectFrom('workspaces as w')
    .select('id')
    .where(sql<boolean>`${sql.join(pendingConditions, sql` or `)}`)
    .execute();
  return rows.map(({ id }) => id);
}

export async function listWorkspacesAuditedBefore(kysely: Db, time: number): Promise<number[]> {
  return (await kysely.selectFrom('workspaces').select('id').where('auditedAt', '<', time).execute()).map(({ id }) => id);
}

/** Makes every workspace due for an audit. Updates row by row, because a single statement would lock all workspaces at once. */
export async function scheduleAllAudits(kysely: Db): Promise<void> {
  for (const { id } of await kysely.selectFrom('workspaces').select('id').where('auditedAt', '>', 0).execute())
    await kysely.updateTable('workspaces').set({ auditedAt: 0 }).where('id', '=', id).execute();
}

/** Returns `revision` and `indexedRevision` for every recallable item. */
export async function listIndexedRevisions(db: WorkspaceDb) {
  const [memoryRows, eventRows] = ITEM_TABLES.map((table) =>
    db.kysely
      .selectFrom(table)
      .select(['seq', 'revision', 'indexedRevision'])
      .where('workspaceId', '=', db.workspaceId)
      .where(isFlagSet('recallable'))
      .execute(),
  );
  return (await Promise.all([memoryRows ?? [], eventRows ?? []])).flat();
}

/** Schedules recreation of the workspace's index. Recall reports the index as degraded until it is repopulated. */
export const markIndexLost = (db: WorkspaceDb) => updateWorkspace(db, { indexIdentity: '', refilling: 1 });

export const queueRemovals = (db: WorkspaceDb, documentIds: string[]) =>
  insertMany(
    db,
    'indexRemovals',
    documentIds.map((documentId) => ({ workspaceId: db.workspaceId, documentId })),
    'on conflict do nothing',
  );

export const getDocumentIds = (items: Pick<IndexableItem, 'seq' | 'revision' | 'text'>[]) =>
  items.flatMap(splitIntoDocuments).map(({ id }) => id);

export async function listQueuedRemovals(db: WorkspaceDb, limit: number): Promise<string[]> {
  const rows = await db.kysely
    .selectFrom('indexRemovals')
    .select('documentId')
    .where('workspaceId', '=', db.workspaceId)
    .limit(limit)
    .execute();
  return rows.map(({ documentId }) => documentId);
}

export const clearRemovals = (db: WorkspaceDb, documentIds: string[]) =>
  db.kysely
    .deleteFrom('indexRemovals')
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'documentId', documentIds))
    .execute();
