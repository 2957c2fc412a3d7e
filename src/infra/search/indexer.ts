import { hasErrorReason, ServiceError } from '../../core/api/errors.js';
import { parseDocumentId, splitIntoDocuments } from '../../core/domain/document-id.js';
import { parseLabels } from '../../core/domain/labels.js';
import { extractIndexTerms } from '../../core/text/tokenizer.js';
import { type Clock, DAY } from '../../core/util/time.js';
import type { Embedder } from '../models/embedding/embedder.js';
import type { WorkspaceDb } from '../store/dialects/sql-helpers.js';
import { clearDroppedIndex, listDroppedIndexes } from '../store/queries/deletion.js';
import * as indexing from '../store/queries/index-state.js';
import { saveVectors, type Vectors } from '../store/queries/vectors.js';
import { getWorkspace, updateWorkspace } from '../store/queries/workspaces.js';
import type { WorkspaceRow } from '../store/schema.js';
import { getTargetScope } from '../store/staged-rows.js';
import type { Store } from '../store/store.js';
import { computeTemplateKey } from './document-template.js';
import { embedBatch, limitBatchSize, MAX_BATCH_BYTES } from './index-batches.js';
import { RecentTextRegistry } from './recent-texts.js';
import { type SearchIndex, toAuthorTerm } from './search-index.js';

/** Batches are tokenized on the main thread, so they are small enough not to delay a concurrent Recall. */
const KEYWORD_BATCH_SIZE = 250;
const VECTOR_BATCH_SIZE = 500;
const REMOVAL_BATCH_SIZES = { initial: 10, purge: 1000 };
/** A step starts no further removal batch after this time, because newly ingested messages wait for the step to end. */
const REMOVAL_TIME_BUDGET_MS = 50;

/** Synchronizes a workspace's search index with the store, one batch per step. A step returns true if more work may remain. */
export class Indexer {
  readonly #recentTexts = new RecentTextRegistry();

  constructor(private readonly deps: { store: Store; index: SearchIndex; embedder: Embedder | undefined; clock: Clock }) {}

  /** The indexing stages that every item goes through. */
  get stages(): indexing.IndexStage[] {
    return this.deps.embedder ? ['keywords', 'vectors'] : ['keywords'];
  }

  /** Whether the workspace's `indexedRevision` and `embeddedRevision` values refer to the index that this process uses. */
  isIndexCurrent({ indexIdentity }: WorkspaceRow): boolean {
    return indexIdentity === this.deps.index.identity;
  }

  listPendingWorkspaces(stage: indexing.IndexStage): Promise<number[]> {
    return indexing.listWorkspacesPendingIndexing(this.deps.store.kysely, stage, this.deps.index.identity);
  }

  listWorkspacesDueForAudit(): Promise<number[]> {
    return indexing.listWorkspacesAuditedBefore(this.deps.store.kysely, this.deps.clock() - DAY);
  }

  indexKeywords(workspaceId: number): Promise<boolean> {
    return this.#runWithRecovery(workspaceId, async () => {
      const db = this.deps.store.getBackgroundReadDb(workspaceId);
      const workspace = await getWorkspace(db);
      if (!this.isIndexCurrent(workspace)) await this.#recreateIndex(workspaceId, workspace.indexIdentity !== '');

      const hasMoreRemovals = await this.#applyRemovalsWithinBudget(db);
      const pendingItems = await indexing.listPendingItems(db, 'keywords', KEYWORD_BATCH_SIZE, MAX_BATCH_BYTES);
      const items = limitBatchSize(pendingItems);
      if (items.length > 0) await this.#writeItems(workspace, 'keywords', items, new Map());
      if (workspace.refilling && pendingItems.length === 0) await this.#finishRepopulation(workspaceId);
      return (
        hasMoreRemovals ||
        pendingItems.length === KEYWORD_BATCH_SIZE ||
        items.length < pendingItems.length ||
        (workspace.refilling === 1 && items.length > 0)
      );
    });
  }

  indexVectors(workspaceId: number, signal: AbortSignal): Promise<boolean> {
    const { store, embedder } = this.deps;
    return this.#runWithRecovery(workspaceId, async () => {
      const db = store.getBackgroundReadDb(workspaceId);
      const workspace = await getWorkspace(db);
      if (!embedder || !this.isIndexCurrent(workspace)) return false;
      const pendingItems = await indexing.listPendingItems(db, 'vectors', VECTOR_BATCH_SIZE, MAX_BATCH_BYTES);
      const { items, storedVectors, newVectors } = await embedBatch(db, { embedder, recentTexts: this.#recentTexts }, pendingItems, signal);
      if (items.length > 0) {
        // Embedding is slow. Skip the items that were deleted or edited in the meantime, so that they are not written back.
        const revisionsBySeq = new Map((await indexing.getIndexMetadata(db, items)).map(({ seq, revision }) => [seq, revision]));
        const unchangedItems = items.filter(({ seq, revision }) => revisionsBySeq.get(seq) === revision);
        await this.#writeItems(workspace, 'vectors', unchangedItems, new Map([...storedVectors, ...newVectors]), (tx, unchangedSeqs) =>
          saveVectors(
            tx,
            embedder.key,
            [...newVectors].filter(([id]) => unchangedSeqs.has(parseDocumentId(id).seq)),
          ),
        );
      }
      const hasMore = pendingItems.length === VECTOR_BATCH_SIZE || items.length < pendingItems.length;
      if (workspace.refilling && !hasMore) await this.#finishRepopulation(workspaceId);
      return hasMore;
    });
  }

  /** Compares the index with the store. Queues stale documents for removal and missing items for reindexing. */
  auditIndex(workspaceId: number): Promise<boolean> {
    const { store, index, clock } = this.deps;
    return this.#runWithRecovery(workspaceId, async (db) => {
      const workspace = await getWorkspace(db);
      // Another replica may have run the audit already.
      if (!this.isIndexCurrent(workspace) || workspace.auditedAt >= clock() - DAY) return false;
      // Read the store before and after listing the index, so that concurrent writes appear neither missing nor stale.
      const initialRevisions = await indexing.listIndexedRevisions(db);
      const documents = (await index.listIds(workspaceId)).map((id) => ({ id, ...parseDocumentId(id) }));
      const expectedRevisions = new Map((await indexing.listIndexedRevisions(db)).map(({ seq, revision }) => [seq, revision]));
      const indexedSeqs = new Set(documents.filter(({ seq, revision }) => expectedRevisions.get(seq) === revision).map(({ seq }) => seq));
      const missingItems = initialRevisions.filter(
        ({ seq, revision, indexedRevision }) =>
          indexedRevision === revision && expectedRevisions.get(seq) === revision && !indexedSeqs.has(seq),
      );
      await store.write(workspaceId, async (tx) => {
        await indexing.queueRemovals(
          tx,
          documents.filter(({ seq, revision }) => expectedRevisions.get(seq) !== revision).map(({ id }) => id),
        );
        await indexing.markUnindexed(
          tx,
          missingItems.map(({ seq }) => seq),
        );
        await updateWorkspace(tx, { auditedAt: clock(), ...(missingItems.length > 0 && { refilling: 1 }) });
      });
      return false;
    });
  }

  /** Applies all queued removals and erases their bytes from the index. The caller must exclude concurrent steps of the `keywords` job. */
  async purgeRemovals(workspaceId: number): Promise<void> {
    const db = this.deps.store.getWorkspaceDb(workspaceId);
    const workspace = await getWorkspace(db);
    if (workspace.indexIdentity === '' && !workspace.refilling) return;
    if (!this.isIndexCurrent(workspace)) throw new ServiceError('INDEX_BEHIND', "the workspace's index is waiting to be recreated");
    while (await this.#applyRemovalBatch(db, REMOVAL_BATCH_SIZES.purge));
    await this.deps.index.scrub(workspaceId);
  }

  async dropDeletedIndexes(): Promise<void> {
    const { store, index } = this.deps;
    for (const workspaceId of await listDroppedIndexes(store.kysely)) {
      await index.drop(workspaceId);
      await clearDroppedIndex(store.kysely, workspaceId);
    }
  }

  async reportIndexLoss(workspaceId: number): Promise<void> {
    await this.deps.store.write(workspaceId, indexing.markIndexLost);
  }

  async #runWithRecovery(workspaceId: number, step: (db: WorkspaceDb) => Promise<boolean>): Promise<boolean> {
    try {
      return await step(this.deps.store.getWorkspaceDb(workspaceId));
    } catch (error) {
      // The workspace was deleted, possibly just before this step created its index.
      if (hasErrorReason(error, 'NOT_FOUND')) await this.deps.index.drop(workspaceId);
      // The step may have modified the index after another replica acquired the lease, so schedule an audit.
      if (hasErrorReason(error, 'LEASE_LOST')) await this.#writeWithoutLeases(workspaceId, (tx) => updateWorkspace(tx, { auditedAt: 0 }));
      if (!hasErrorReason(error, 'INDEX_LOST')) throw error;
      await this.reportIndexLoss(workspaceId);
      return false;
    }
  }

  /**
   * Returns true if removals may remain. The batch size starts small and doubles, because the cost of a removal varies: in the embedded
   * index it grows with the workspace, to about 10 ms at 50,000 messages.
   */
  async #applyRemovalsWithinBudget(db: WorkspaceDb): Promise<boolean> {
    const deadline = performance.now() + REMOVAL_TIME_BUDGET_MS;
    for (let batchSize = REMOVAL_BATCH_SIZES.initial; await this.#applyRemovalBatch(db, batchSize); batchSize *= 2)
      if (performance.now() >= deadline) return true;
    return false;
  }

  async #applyRemovalBatch(db: WorkspaceDb, batchSize: number): Promise<boolean> {
    const documentIds = await indexing.listQueuedRemovals(db, batchSize);
    if (documentIds.length === 0) return false;
    await this.deps.index.remove(db.workspaceId, documentIds);
    await this.deps.store.write(db.workspaceId, (tx) => indexing.clearRemovals(tx, documentIds));
    return documentIds.length === batchSize;
  }

  async #writeWithoutLeases(workspaceId: number, work: (tx: WorkspaceDb) => Promise<unknown>): Promise<void> {
    const { store } = this.deps;
    await store.runWithoutLeases(() => store.write(workspaceId, work));
  }

  async #recreateIndex(workspaceId: number, hadIndex: boolean): Promise<void> {
    const { store, index, clock } = this.deps;
    await index.create(workspaceId);
    await store.write(workspaceId, async (tx) => {
      await indexing.markUnindexed(tx, 'all');
      await updateWorkspace(tx, { indexIdentity: index.identity, auditedAt: clock(), ...(hadIndex && { refilling: 1 }) });
    });
  }

  async #finishRepopulation(workspaceId: number): Promise<void> {
    await this.deps.store.write(workspaceId, async (tx) => {
      const isComplete = this.isIndexCurrent(await getWorkspace(tx)) && (await indexing.countPendingItems(tx, this.stages)) === 0;
      if (isComplete) await updateWorkspace(tx, { refilling: 0 });
    });
  }

  /** Upserts `items` into the index, and marks `stage` complete only for those that did not change during the write. */
  async #writeItems(
    { id: workspaceId, lastSeq }: WorkspaceRow,
    stage: indexing.IndexStage,
    items: indexing.IndexableItem[],
    vectors: Vectors,
    onCommit?: (tx: WorkspaceDb, unchangedSeqs: Set<number>) => Promise<void>,
  ): Promise<void> {
    const documents = items.flatMap((item) => {
      const { kind, time } = item;
      // A staged memory is indexed under its target scope. Until the rebuild makes it live, the check against the store drops its hits.
      const scope = getTargetScope(item);
      const labels = parseLabels(item);
      return splitIntoDocuments(item).map(({ id, text }) => ({
        id,
        scope,
        kind,
        time,
        ...labels,
        templateKey: computeTemplateKey(item.authorId ?? '', text),
        getTerms: () => extractIndexTerms(text).concat(item.authorId ? toAuthorTerm(item.authorId) : []),
        isIndexed: stage === 'vectors',
        vector: this.deps.embedder?.centerVector(vectors.get(id), text),
      }));
    });
    await this.deps.index.upsert(workspaceId, documents, lastSeq);
    const commit = async (tx: WorkspaceDb) => {
      const metadataBySeq = new Map((await indexing.getIndexMetadata(tx, items)).map((metadata) => [metadata.seq, metadata]));
      const staleItems = items.filter(({ seq, revision }) => metadataBySeq.get(seq)?.revision !== revision);
      const unchangedSeqs = items
        .filter(({ seq, revision, scope, time, kind, faded, tags, channelSeqs }) => {
          const currentMetadata = metadataBySeq.get(seq);
          return (
            currentMetadata?.revision === revision &&
            currentMetadata.scope === scope &&
            currentMetadata.time === time &&
            currentMetadata.kind === kind &&
            currentMetadata.faded === faded &&
            currentMetadata.tags === tags &&
            currentMetadata.channelSeqs === channelSeqs
          );
        })
        .map(({ seq }) => seq);
      await indexing.queueRemovals(tx, indexing.getDocumentIds(staleItems));
      await indexing.markStageComplete(tx, stage, unchangedSeqs);
      await onCommit?.(tx, new Set(unchangedSeqs));
    };
    await this.deps.store.write(workspaceId, commit).catch(async (error) => {
      // This late write may have overwritten a newer vector or scope. An audit compares only ids, so reindex the items.
      if (hasErrorReason(error, 'LEASE_LOST'))
        await this.#writeWithoutLeases(workspaceId, (tx) =>
          indexing.markUnindexed(
            tx,
            items.map(({ seq }) => seq),
          ),
        );
      throw error;
    });
  }
}
