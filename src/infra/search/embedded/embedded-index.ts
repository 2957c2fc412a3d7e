import { access, constants, mkdir, rm } from 'node:fs/promises';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { ServiceError } from '../../../core/api/errors.js';
import { mapInTimeSlices } from '../../../core/util/time-slicing.js';
import { startWorkerThread, type WorkerProxy } from '../../../core/util/worker-thread.js';
import { scrubUntilDone } from '../../store/dialects/sqlite-scrubber.js';
import {
  type Hit,
  MIN_APPROXIMATE_SIZE,
  type SearchDocument,
  type SearchFilter,
  type SearchIndex,
  searchWithTieBreak,
} from '../search-index.js';
import { toDocumentRow, toSqlCondition } from './document-row.js';
import { IndexFiles, SCHEMA_VERSION, translateIndexError } from './index-file.js';
import type { IndexWorker } from './index-worker.js';
import { searchTerms } from './keyword-search.js';
import { loadVectors } from './load-vectors.js';
import { VectorIndex } from './vector-index.js';

/** Scans `documents`. Only queries that meet a flood run it, whereas an index on `templateKey` would slow every write. */
const createNewestIdsQuery = (condition: string) => `
  select d.id from documents d not indexed where d.templateKey = ? and ${condition} order by d.time desc, cast(d.id as integer) desc limit +?`;
const IDS_PER_REMOVAL = 100;

/**
 * A local index: SQLite FTS5 for keywords and usearch for vectors. A worker thread writes the index files, and searches read them on the
 * main thread so that they never wait for a write.
 */
export class EmbeddedIndex implements SearchIndex {
  readonly shared = false;
  readonly identity: string;
  readonly #writer: WorkerProxy<IndexWorker>;
  readonly #files: IndexFiles;
  readonly #pendingLoads = new Map<number, Promise<VectorIndex>>();
  readonly #vectorCache: LRUCache<number, { vectorIndex: VectorIndex }>;

  constructor(
    private readonly directory: string,
    contentVersion: string,
    /** Size limit of the vector cache. Above it, the least recently searched workspaces are evicted. */
    cacheBytes: number,
    /** The number of vectors of one scope and kind, or of documents for a keyword search, from which a search is approximate. */
    private readonly minApproximateSize = MIN_APPROXIMATE_SIZE,
  ) {
    this.#vectorCache = new LRUCache({
      maxSize: cacheBytes,
      sizeCalculation: ({ vectorIndex }) => Math.min(vectorIndex.bytes, cacheBytes),
      dispose: ({ vectorIndex }, _, reason) => reason !== 'set' && vectorIndex.close(),
    });
    this.identity = `embedded/${SCHEMA_VERSION} ${contentVersion}`;
    this.#writer = startWorkerThread(new URL('./index-worker.js', import.meta.url), directory);
    this.#files = new IndexFiles(directory, { readonly: true });
  }

  async create(workspaceId: number): Promise<void> {
    await this.#callWorker('create', workspaceId);
    await this.#evictWorkspace(workspaceId);
  }

  async drop(workspaceId: number): Promise<void> {
    await this.#callWorker('drop', workspaceId);
    await this.#evictWorkspace(workspaceId);
  }

  async upsert(workspaceId: number, documents: SearchDocument[]): Promise<void> {
    const rows = await mapInTimeSlices(documents, (document) => ({
      ...toDocumentRow(document),
      body: document.isIndexed ? undefined : document.getTerms().join(' '),
      vector: document.vector,
    }));
    await this.#callWorker('upsert', workspaceId, rows);
    await this.#updateCachedVectors(workspaceId, (vectorIndex) => {
      for (const row of rows) vectorIndex.set(row, row.vector);
    });
  }

  async remove(workspaceId: number, ids: string[]): Promise<void> {
    for (let start = 0; start < ids.length;)
      start += await this.#callWorker('remove', workspaceId, ids.slice(start, start + IDS_PER_REMOVAL));
    await this.#updateCachedVectors(workspaceId, (vectorIndex) => {
      for (const id of ids) vectorIndex.delete(id);
    });
    await this.#tryScrub(workspaceId);
  }

  async searchKeywords(workspaceId: number, terms: string[], filter: SearchFilter, limit: number): Promise<Hit[]> {
    if (terms.length === 0) return [];
    // The search blocks this thread. Yield first, so that the caller's embedding request is sent and runs concurrently.
    await yieldToEventLoop();
    try {
      return searchTerms(this.#files.get(workspaceId), terms, filter, limit, this.minApproximateSize);
    } catch (error) {
      throw translateIndexError(error);
    }
  }

  async searchVectors(workspaceId: number, vector: Int8Array, filter: SearchFilter, limit: number): Promise<Hit[]> {
    const vectorIndex = this.#vectorCache.get(workspaceId)?.vectorIndex ?? (await this.#loadVectorIndex(workspaceId));
    // A graph takes only free space in the cache. Otherwise large workspaces that fit without graphs would keep evicting each other.
    const cache = this.#vectorCache;
    const isCached = cache.peek(workspaceId)?.vectorIndex === vectorIndex;
    if (isCached && vectorIndex.ensureGraphs(filter, cache.maxSize - cache.calculatedSize)) cache.set(workspaceId, { vectorIndex });
    return searchWithTieBreak((hitLimit) => vectorIndex.search(vector, filter, hitLimit), limit);
  }

  async listNewestIds(workspaceId: number, templateKey: number, filter: SearchFilter, limit: number): Promise<string[]> {
    try {
      const { sql, parameters } = toSqlCondition(filter);
      const statement = this.#files.get(workspaceId).prepareCached<string>(createNewestIdsQuery(sql));
      return statement.pluck().all(templateKey, ...parameters, limit);
    } catch (error) {
      throw translateIndexError(error);
    }
  }

  listIds(workspaceId: number): Promise<string[]> {
    return this.#callWorker('listIds', workspaceId);
  }

  async scrub(workspaceId: number): Promise<void> {
    if (!(await this.#tryScrub(workspaceId)))
      throw new ServiceError('INDEX_BEHIND', 'another program has a read transaction on the index file');
  }

  async ping(): Promise<void> {
    await mkdir(this.directory, { recursive: true, mode: 0o700 });
    await access(this.directory, constants.W_OK);
  }

  destroy(): Promise<void> {
    this.#files.close();
    this.#vectorCache.clear();
    return rm(this.directory, { recursive: true, force: true });
  }

  async close(): Promise<void> {
    this.#files.close();
    this.#vectorCache.clear();
    await this.#writer.call('close');
    await this.#writer.close();
  }

  readonly #callWorker: WorkerProxy<IndexWorker>['call'] = (method, ...args) =>
    this.#writer.call(method, ...args).catch((error) => Promise.reject(translateIndexError(error)));

  #tryScrub(workspaceId: number): Promise<boolean> {
    return scrubUntilDone(() => this.#callWorker('scrub', workspaceId));
  }

  #loadVectorIndex(workspaceId: number): Promise<VectorIndex> {
    const loadPromise =
      this.#pendingLoads.get(workspaceId) ??
      loadVectors(() => this.#files.get(workspaceId), new VectorIndex(this.minApproximateSize))
        .catch((error) => Promise.reject(translateIndexError(error)))
        .then((vectorIndex) => {
          this.#vectorCache.set(workspaceId, { vectorIndex });
          return vectorIndex;
        })
        .finally(() => this.#pendingLoads.delete(workspaceId));
    this.#pendingLoads.set(workspaceId, loadPromise);
    return loadPromise;
  }

  /** Waits for a load in progress, which may have read the file before the latest write. Its errors go to the search that started it. */
  #waitForLoad(workspaceId: number) {
    return this.#pendingLoads.get(workspaceId)?.catch(() => {});
  }

  async #updateCachedVectors(workspaceId: number, applyChange: (vectorIndex: VectorIndex) => void): Promise<void> {
    await this.#waitForLoad(workspaceId);
    const vectorIndex = this.#vectorCache.peek(workspaceId)?.vectorIndex;
    if (!vectorIndex) return;
    applyChange(vectorIndex);
    // A new wrapper object makes the cache recompute the entry's size.
    this.#vectorCache.set(workspaceId, { vectorIndex });
  }

  async #evictWorkspace(workspaceId: number): Promise<void> {
    await this.#waitForLoad(workspaceId);
    this.#files.release(workspaceId);
    this.#vectorCache.delete(workspaceId);
  }
}
