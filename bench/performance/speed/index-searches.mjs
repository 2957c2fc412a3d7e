// Unfiltered searches of workspace 1 that bypass the service. `searchVectors` returns ids, and `readVectors` yields `{ ids, matrix }` pages.
import { globSync } from 'node:fs';
import { dirname, join } from 'node:path';
import Database from 'better-sqlite3';
import { readSettings } from '../../../dist/infra/config/settings.js';
import { EmbeddedIndex } from '../../../dist/infra/search/embedded/embedded-index.js';
import { WeaviateConnection } from '../../../dist/infra/search/weaviate/connection.js';
import { FLAT_VECTOR_NAME, GRAPH_VECTOR_NAME } from '../../../dist/infra/search/weaviate/schema.js';
import { createServiceEnv } from '../../../test/support/service-process.mjs';
import { waitUntilIdle } from '../../lib/measurement.mjs';

const KEYWORD_HIT_COUNT = 100;
const PAGE_SIZE = 2000;

export async function openEmbeddedSearches(directory, dimension) {
  const [file] = globSync(join(directory, 'index/*/1.db'));
  const index = new EmbeddedIndex(dirname(file), '', Number.MAX_SAFE_INTEGER);
  const filter = { scopes: [0], kinds: ['message'] };
  const searchVectors = async (vector, limit) => (await index.searchVectors(1, vector, filter, limit)).map(({ id }) => id);
  // In a large workspace, this starts to build the graph.
  await searchVectors(new Int8Array(dimension).fill(1), 1);
  await waitUntilIdle(process.pid);
  return {
    searchKeywords: (terms) => index.searchKeywords(1, terms, filter, KEYWORD_HIT_COUNT),
    searchVectors,
    *readVectors() {
      const db = new Database(file, { readonly: true });
      const rows = db.prepare('select id, vector from vectors join documents using (key)').all();
      db.close();
      yield { ids: rows.map(({ id }) => id), matrix: new Int8Array(Buffer.concat(rows.map(({ vector }) => vector))) };
    },
    close: () => index.close(),
  };
}

export async function openWeaviateSearches(settings) {
  const connection = new WeaviateConnection(readSettings(createServiceEnv(settings)).settings);
  const { query } = await connection.call(async ({ collections }) => {
    const { name } = (await collections.listAll()).find((collection) => collection.name.startsWith('Memory_'));
    return collections.use(name).withTenant('workspace-1');
  });
  const searchNamedVector = async (targetVector, vector, limit) =>
    (await query.nearVector(Array.from(vector), { targetVector, limit, returnProperties: [], returnMetadata: ['distance'] })).objects;
  let vectorNames = [FLAT_VECTOR_NAME, GRAPH_VECTOR_NAME];
  return {
    searchKeywords: (terms) => query.bm25(terms.join(' '), { queryProperties: ['terms'], limit: KEYWORD_HIT_COUNT, returnProperties: [] }),
    async searchVectors(vector, limit) {
      const results = await Promise.all(vectorNames.map((name) => searchNamedVector(name, vector, limit)));
      // An empty index is searched only once.
      vectorNames = vectorNames.filter((_, i) => results[i].length > 0);
      const objects = results.flat().sort((a, b) => a.metadata.distance - b.metadata.distance);
      return objects.slice(0, limit).map(({ uuid }) => uuid);
    },
    async *readVectors() {
      for (let after; ;) {
        const { objects } = await query.fetchObjects({ limit: PAGE_SIZE, returnProperties: [], includeVector: true, after });
        if (objects.length === 0) return;
        const vectors = objects.map(({ vectors }) => vectors[FLAT_VECTOR_NAME] ?? vectors[GRAPH_VECTOR_NAME]);
        const matrix = new Int8Array(vectors.length * vectors[0].length);
        for (const [row, vector] of vectors.entries()) matrix.set(vector, row * vector.length);
        yield { ids: objects.map(({ uuid }) => uuid), matrix };
        after = objects.at(-1).uuid;
      }
    },
    close: () => connection.close(),
  };
}
