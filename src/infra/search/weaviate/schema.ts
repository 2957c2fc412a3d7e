import { createHash } from 'node:crypto';
import type { WeaviateClass } from 'weaviate-client';
import { SECOND } from '../../../core/util/time.js';

/** An object has one of these vectors. A flat index is exact, and is faster to write, load and search while it is small. */
export const [FLAT_VECTOR_NAME, GRAPH_VECTOR_NAME] = ['meaning', 'graph'];

/** Part of the collection name: increment it when the properties change, so that every workspace is reindexed. */
const SCHEMA_VERSION = 4;

export const getCollectionPrefix = (storeId: string) => `Memory_${storeId}_`;

/**
 * One collection per `contentVersion`, because Weaviate cannot distinguish the vectors of two models with the same dimension, and per
 * configured `replicationFactor`, because it refuses to raise the factor of a collection that has tenants.
 */
export function getCollectionName(storeId: string, contentVersion: string, replicationFactor: number | undefined): string {
  const version = replicationFactor ? `${contentVersion} ${replicationFactor}` : contentVersion;
  return getCollectionPrefix(storeId) + createHash('sha256').update(`${SCHEMA_VERSION} ${version}`).digest('hex').slice(0, 12);
}

/** The smallest replication factor with which a quorum survives the loss of one node. */
export const FAULT_TOLERANT_REPLICATION_FACTOR = 3;

/**
 * A search reads one replica, so a node that was down must receive the writes that it missed through asynchronous replication. A removed
 * document can be added again under the same id, so the later operation must win.
 */
const createReplicationConfig = (factor: number | undefined) => ({
  asyncEnabled: (factor ?? 1) > 1,
  ...(factor && { factor, asyncConfig: { propagationDelay: 5 * SECOND } }),
  deletionStrategy: 'TimeBasedResolution' as const,
});

export const getTenantName = (workspaceId: number) => `workspace-${workspaceId}`;
export const parseTenantName = (name: string) => Number(name.slice('workspace-'.length));

/** If `replicationFactor` is undefined, the server's default applies. */
export const createCollectionSchema = (name: string, replicationFactor: number | undefined): WeaviateClass => ({
  class: name,
  replicationConfig: createReplicationConfig(replicationFactor),
  description: 'memoryd search index. memoryd rebuilds it if it is deleted.',
  // With `autoTenantCreation`, a late write would recreate a deleted tenant.
  multiTenancyConfig: { enabled: true, autoTenantActivation: true, autoTenantCreation: false },
  invertedIndexConfig: { stopwords: { preset: 'none' } },
  properties: [
    { name: 'terms', dataType: ['text'], tokenization: 'whitespace', indexFilterable: false },
    { name: 'labels', dataType: ['text[]'], tokenization: 'field', indexSearchable: false },
    { name: 'time', dataType: ['number'], indexFilterable: false, indexRangeFilters: true },
  ],
  // Weaviate's `dynamic` index type requires asynchronous indexing, with which an acknowledged write is not yet searchable.
  vectorConfig: {
    [FLAT_VECTOR_NAME]: {
      vectorizer: { none: {} },
      vectorIndexType: 'flat',
      vectorIndexConfig: { distance: 'cosine', rq: { enabled: true, bits: 8, cache: true } },
    },
    [GRAPH_VECTOR_NAME]: {
      vectorizer: { none: {} },
      vectorIndexType: 'hnsw',
      vectorIndexConfig: {
        distance: 'cosine',
        maxConnections: 16,
        efConstruction: 64,
        ef: 640,
        // A filter that matches fewer vectors than this is searched exactly.
        flatSearchCutoff: 15_000,
        // Rescoring reads each candidate from disk, and 8 bits are about what the vectors have.
        rq: { enabled: true, bits: 8, rescoreLimit: 0 },
      },
    },
  },
});
