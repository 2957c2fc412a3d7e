import type { WeaviateClient } from 'weaviate-client';
import { getErrorMessage } from '../../../core/api/errors.js';
import { formatDocumentId } from '../../../core/domain/document-id.js';
import { SHARED_SCOPE } from '../../../core/domain/scope.js';
import { mapInTimeSlices } from '../../../core/util/time-slicing.js';
import {
  type Hit,
  MIN_APPROXIMATE_SIZE,
  type SearchDocument,
  type SearchFilter,
  type SearchIndex,
  searchWithTieBreak,
  selectTopHits,
  type TimedHit,
} from '../search-index.js';
import type { WeaviateConnection } from './connection.js';
import { type DocumentProperties, GRAPH_LABEL, listLabels, type Tenant, toIdLabel, toTemplateLabel, toWeaviateFilters } from './labels.js';
import { parseUuid, toUuid } from './object-id.js';
import {
  createCollectionSchema,
  FAULT_TOLERANT_REPLICATION_FACTOR,
  FLAT_VECTOR_NAME,
  GRAPH_VECTOR_NAME,
  getCollectionName,
  getCollectionPrefix,
  getTenantName,
  parseTenantName,
} from './schema.js';

/** Kept small because each batch is serialized to JSON synchronously, on the thread that serves Recall. */
const WRITE_BATCH_SIZE = 125;
const REMOVAL_BATCH_SIZE = 500;
const ID_PAGE_SIZE = 5000;
/** Weaviate's limit on the number of tenants in one status update. */
const STATUS_BATCH_SIZE = 100;

/** A tenant that is deactivated while in use stays ACTIVE with its shard shut down. Deactivating it again repairs it. */
const SHARD_SHUTDOWN_PATTERN = /get\/init local shard .*no shutdown/;

const splitIntoChunks = <T>(items: T[], size: number) =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));

/** Only the search that resolves a tie reads `time`. In the others, the item's seq takes its place. */
const listHitProperties = (isTieSearch: boolean): 'time'[] => (isTieSearch ? ['time'] : []);

function toTimedHit({ uuid, properties }: { uuid: string; properties: Partial<DocumentProperties> }, score: number): TimedHit {
  const { id, seq, templateKey } = parseUuid(uuid);
  return { id, score, time: properties.time ?? seq, templateKey };
}

async function selectReplicationFactor({ cluster }: WeaviateClient): Promise<number | undefined> {
  // An API key may lack the permission to list nodes.
  const nodes = await cluster
    .nodes()
    .catch((error) => (error.name === 'WeaviateInsufficientPermissionsError' ? [] : Promise.reject(error)));
  return nodes.length >= FAULT_TOLERANT_REPLICATION_FACTOR ? FAULT_TOLERANT_REPLICATION_FACTOR : undefined;
}

/** Uses one collection per embedding model and one tenant per workspace. Stores terms and vectors, but not the original text. */
export class WeaviateIndex implements SearchIndex {
  readonly shared = true;
  readonly identity: string;
  readonly #collectionName: string;
  readonly #pendingDeactivations = new Map<string, Promise<unknown>>();
  #usedWorkspaceIds = new Set<number>();

  constructor(
    private readonly connection: WeaviateConnection,
    private readonly storeId: string,
    contentVersion: string,
    /** Returns undefined until the embedding model's dimension is known. */
    private readonly getDimension: () => number | undefined,
  ) {
    this.#collectionName = getCollectionName(storeId, contentVersion, connection.settings.WEAVIATE_REPLICATION_FACTOR);
    this.identity = `weaviate ${this.#collectionName}`;
  }

  async create(workspaceId: number): Promise<void> {
    await this.drop(workspaceId);
    this.#usedWorkspaceIds.add(workspaceId);
    await this.connection.call(async (client) => {
      const { collections } = client;
      if (!(await collections.exists(this.#collectionName))) {
        const replicationFactor = this.connection.settings.WEAVIATE_REPLICATION_FACTOR ?? (await selectReplicationFactor(client));
        // Another workspace or replica may create the collection concurrently.
        await collections.createFromSchema(createCollectionSchema(this.#collectionName, replicationFactor)).catch(async (error) => {
          if (!(await collections.exists(this.#collectionName))) throw error;
        });
      }
      await collections.use(this.#collectionName).tenants.create({ name: getTenantName(workspaceId) });
    });
    await this.#enableVectorCache(workspaceId);
  }

  /** Removes the workspace's tenant from all of this store's collections, including those of previous embedding models. */
  drop(workspaceId: number): Promise<void> {
    return this.connection.call(async (client) => {
      for (const name of await this.#listCollections(client)) await client.collections.use(name).tenants.remove(getTenantName(workspaceId));
    });
  }

  /** Once a workspace is large, its vectors are written to the graph. Those in the flat index stay there, so nothing is migrated. */
  async upsert(workspaceId: number, documents: SearchDocument[], lastSeq = 0): Promise<void> {
    const isLarge = lastSeq >= MIN_APPROXIMATE_SIZE;
    const toObject = (document: SearchDocument) => {
      const { id, templateKey, getTerms, time, vector } = document;
      return {
        class: this.#collectionName,
        tenant: getTenantName(workspaceId),
        id: toUuid(id, templateKey),
        properties: { terms: getTerms().join(' '), labels: listLabels(document).concat(vector && isLarge ? GRAPH_LABEL : []), time },
        ...(vector && { vectors: { [isLarge ? GRAPH_VECTOR_NAME : FLAT_VECTOR_NAME]: Array.from(vector) } }),
      };
    };
    for (const batch of splitIntoChunks(documents, WRITE_BATCH_SIZE)) {
      const objects = await mapInTimeSlices(batch, toObject);
      await this.#accessTenant(workspaceId, 'call', () => this.connection.putObjects(objects));
    }
  }

  async remove(workspaceId: number, ids: string[]): Promise<void> {
    for (const batch of splitIntoChunks(ids.map(toIdLabel), REMOVAL_BATCH_SIZE)) {
      await this.#accessTenant(workspaceId, 'call', async (tenant) => {
        const { data, filter } = tenant.withConsistency(this.connection.settings.WEAVIATE_CONSISTENCY_LEVEL);
        const { failed } = await data.deleteMany(filter.byProperty('labels').containsAny(batch));
        if (failed > 0) throw new Error(`failed to delete ${failed} of ${batch.length} objects`);
      });
    }
  }

  async searchKeywords(workspaceId: number, terms: string[], filter: SearchFilter, limit: number): Promise<Hit[]> {
    if (terms.length === 0) return [];
    return searchWithTieBreak(async (hitLimit, isTieSearch) => {
      const { objects } = await this.#accessTenant(workspaceId, 'read', (tenant) =>
        tenant.query.bm25(terms.join(' '), {
          queryProperties: ['terms'],
          filters: toWeaviateFilters(tenant, filter),
          limit: hitLimit,
          returnProperties: listHitProperties(isTieSearch),
          returnMetadata: ['score'],
        }),
      );
      return objects.map((object) => toTimedHit(object, object.metadata?.score ?? 0));
    }, limit);
  }

  searchVectors(workspaceId: number, vector: Int8Array, filter: SearchFilter, limit: number): Promise<Hit[]> {
    const { lastSeq = Infinity } = filter;
    const vectorNames = lastSeq >= MIN_APPROXIMATE_SIZE ? [FLAT_VECTOR_NAME, GRAPH_VECTOR_NAME] : [FLAT_VECTOR_NAME];
    return searchWithTieBreak(async (hitLimit, isTieSearch) => {
      const searchNamedVector = async (targetVector: string) => {
        const { objects } = await this.#accessTenant(workspaceId, 'read', (tenant) =>
          tenant.query.nearVector(Array.from(vector), {
            targetVector,
            filters: toWeaviateFilters(tenant, filter, targetVector === GRAPH_VECTOR_NAME ? [GRAPH_LABEL] : []),
            limit: hitLimit,
            returnProperties: listHitProperties(isTieSearch),
            returnMetadata: ['distance'],
          }),
        );
        return objects.map((object) => toTimedHit(object, 1 - (object.metadata?.distance ?? 0)));
      };
      return selectTopHits((await Promise.all(vectorNames.map(searchNamedVector))).flat(), hitLimit);
    }, limit);
  }

  async listNewestIds(workspaceId: number, templateKey: number, filter: SearchFilter, limit: number): Promise<string[]> {
    const { objects } = await this.#accessTenant(workspaceId, 'read', (tenant) =>
      tenant.query.fetchObjects({
        filters: toWeaviateFilters(tenant, filter, [toTemplateLabel(templateKey)]),
        // A UUID starts with the item's seq.
        sort: tenant.sort.byProperty('time', false).byId(false),
        limit,
        returnProperties: [],
      }),
    );
    return objects.map(({ uuid }) => parseUuid(uuid).id);
  }

  /** Does not record a tenant access, so that audits do not keep an idle tenant active. */
  async listIds(workspaceId: number): Promise<string[]> {
    const uuids: string[] = [];
    // Pages manually, because the client's iterator fetches 100 objects for each one that it yields.
    for (;;) {
      const after = uuids.at(-1);
      const { objects } = await this.#withTenant(workspaceId, 'call', ({ query }) =>
        query.fetchObjects({ limit: ID_PAGE_SIZE, returnProperties: [], ...(after && { after }) }),
      );
      uuids.push(...objects.map(({ uuid }) => uuid));
      if (objects.length < ID_PAGE_SIZE) return uuids.map((uuid) => parseUuid(uuid).id);
    }
  }

  /** Returns the ids of the workspaces that were searched or written since the previous call. */
  drainUsedWorkspaceIds(): number[] {
    const workspaceIds = [...this.#usedWorkspaceIds];
    this.#usedWorkspaceIds = new Set();
    return workspaceIds;
  }

  /**
   * Deactivates every tenant that is neither in `activeWorkspaceIds` nor used since the last drain, which frees its memory. Weaviate
   * reactivates a tenant on access. Also deletes the empty collections of previous embedding models.
   */
  async deactivateIdleTenants(activeWorkspaceIds: Set<number>): Promise<void> {
    const { connection } = this;
    for (const collection of await connection.call((client) => this.#listCollections(client))) {
      const allTenants = Object.values(await connection.call(({ collections }) => collections.use(collection).tenants.get()));
      if (allTenants.length === 0 && collection !== this.#collectionName)
        await connection.call(({ collections }) => collections.delete(collection));
      const isInUse = (id: number) => activeWorkspaceIds.has(id) || this.#usedWorkspaceIds.has(id);
      const idleTenants = allTenants.filter(({ name, activityStatus }) => activityStatus === 'ACTIVE' && !isInUse(parseTenantName(name)));
      for (const batch of splitIntoChunks(idleTenants, STATUS_BATCH_SIZE))
        await connection.call(({ collections }) => collections.use(collection).tenants.deactivate(batch.map(({ name }) => name)));
    }
  }

  /** No-op: Weaviate compacts its own files. */
  async scrub(): Promise<void> {}

  ping(): Promise<void> {
    return this.connection.ping();
  }

  destroy(): Promise<void> {
    return this.connection.call(async (client) => {
      for (const name of await this.#listCollections(client)) await client.collections.delete(name);
    });
  }

  async close(): Promise<void> {
    this.connection.close();
  }

  /**
   * Writes and removes a placeholder vector, then reactivates the tenant. Weaviate 1.39 uses the vector cache only in a tenant that
   * received a vector before its last activation. Otherwise each search reads all vectors from disk, which is several times slower.
   */
  async #enableVectorCache(workspaceId: number): Promise<void> {
    const dimension = this.getDimension();
    if (!dimension) return;
    const id = formatDocumentId({ seq: 0, revision: 0, start: 0, end: 0 });
    await this.upsert(workspaceId, [
      {
        id,
        scope: SHARED_SCOPE,
        kind: 'message',
        time: 0,
        tags: [],
        channelSeqs: [],
        getTerms: () => [],
        vector: new Int8Array(dimension).fill(1),
      },
    ]);
    await this.remove(workspaceId, [id]);
    await this.connection.call(async ({ collections }) => {
      const { tenants } = collections.use(this.#collectionName);
      await tenants.deactivate(getTenantName(workspaceId));
      await tenants.activate(getTenantName(workspaceId));
    });
  }

  async #listCollections({ collections }: WeaviateClient): Promise<string[]> {
    return (await collections.listAll()).map(({ name }) => name).filter((name) => name.startsWith(getCollectionPrefix(this.storeId)));
  }

  #withTenant<T>(workspaceId: number, method: 'call' | 'read', work: (tenant: Tenant) => Promise<T>): Promise<T> {
    const name = getTenantName(workspaceId);
    return this.connection[method](({ collections }) => {
      const collection = collections.use<string, DocumentProperties>(this.#collectionName);
      return work(collection.withTenant(name)).catch(async (error) => {
        if (!SHARD_SHUTDOWN_PATTERN.test(getErrorMessage(error))) throw error;
        await this.#pendingDeactivations.getOrInsertComputed(name, () =>
          collection.tenants.deactivate(name).finally(() => this.#pendingDeactivations.delete(name)),
        );
        return work(collection.withTenant(name));
      });
    });
  }

  #accessTenant<T>(workspaceId: number, method: 'call' | 'read', work: (tenant: Tenant) => Promise<T>): Promise<T> {
    this.#usedWorkspaceIds.add(workspaceId);
    return this.#withTenant(workspaceId, method, work);
  }
}
