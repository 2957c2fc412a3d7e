// The parts of the embedded index that the contract tests do not reach: its BM25, and approximate search in a large workspace.
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createSeededRandom } from '../../bench/lib/corpus.mjs';
import { EmbeddedIndex } from '../../src/infra/search/embedded/embedded-index.js';
import { VECTOR_PAGE_QUERY } from '../../src/infra/search/embedded/load-vectors.js';
import { VectorGraph } from '../../src/infra/search/embedded/vector-graph.js';
import { createTestDirectory } from '../support/backend.js';

const FILTER = { scopes: [0], kinds: ['message'] };
const MIN_APPROXIMATE_SIZE = 1000;
const getIds = (hits) => hits.map(({ id }) => id);

/** Returns two indexes of the same documents. `exactIndex` never approximates. */
async function createIndexPair(documentFields, cacheBytes = 2 ** 30) {
  const directory = createTestDirectory();
  const index = new EmbeddedIndex(directory, 'test', cacheBytes, MIN_APPROXIMATE_SIZE);
  const exactIndex = new EmbeddedIndex(createTestDirectory(), 'test', 2 ** 30, Infinity);
  const applyToBoth = (work) => Promise.all([index, exactIndex].map(work));
  onTestFinished(() => applyToBoth((each) => each.close()));
  const createDocument = ({ terms = [], ...fields }, i) => ({
    ...{ id: `${i}`, scope: 0, kind: 'message', time: i, tags: [], channelSeqs: [], getTerms: () => terms },
    ...fields,
  });
  const upsert = (fieldsList) => applyToBoth((each) => each.upsert(1, fieldsList.map(createDocument)));
  await applyToBoth((each) => each.create(1));
  await upsert(documentFields);
  return { index, exactIndex, directory, upsert, applyToBoth };
}

test('loading a page of vectors does not sort the remaining rows', async () => {
  const { directory } = await createIndexPair([]);
  const database = new Database(join(directory, '1.db'));
  onTestFinished(() => void database.close());
  const plan = database
    .prepare(`explain query plan ${VECTOR_PAGE_QUERY}`)
    .all(0)
    .map(({ detail }) => detail)
    .join('\n');
  expect(plan).toContain('SEARCH vectors USING INTEGER PRIMARY KEY (rowid>?)');
  expect(plan).not.toContain('FOR ORDER BY');
});

test('keyword scores equal those of FTS5, also after removals and under a selective filter', async () => {
  const random = createSeededRandom(1);
  const documents = Array.from({ length: 900 }, (_, i) => ({
    terms: Array.from({ length: 1 + random() * 20 }, () => `w${Math.floor(60 ** random())}`),
    tags: i % 50 === 0 ? ['rare'] : [],
    scope: i % 70 === 0 ? 7 : 0,
  }));
  const { index, directory } = await createIndexPair(documents);
  await index.remove(1, ['3', '50', '899']);
  const database = new Database(join(directory, '1.db'));
  onTestFinished(() => void database.close());
  // The prior of the statistics, as real rows.
  const insertFiller = database.exec('begin').prepare(`insert into terms (rowid, body) values (cast(? as integer), '${'@ '.repeat(12)}')`);
  for (let key = -64; key < 0; key++) insertFiller.run(key);
  const reference = database.prepare(`
    select id, -bm25(terms) as score from terms join documents on key = terms.rowid where terms match ? order by score desc, time desc`);

  for (const terms of [['w7'], ['w2', 'w30', 'w9', 'absent']]) {
    for (const [fields, isIncluded] of [
      [{}, ({ scope }) => scope === 0],
      [{ tags: ['rare'] }, ({ scope, tags }) => scope === 0 && tags.length > 0],
      [{ scopes: [7] }, ({ scope }) => scope === 7],
    ]) {
      const expected = reference.all(terms.join(' OR ')).filter(({ id }) => isIncluded(documents[id]));
      expect(await index.searchKeywords(1, terms, { ...FILTER, ...fields }, 20)).toEqual(
        expected.slice(0, 20).map(({ id, score }) => ({ id, score: expect.closeTo(score, 9) })),
      );
    }
  }
});

test('a large workspace skips a common term, unless the other terms find too few documents', async () => {
  const { index, exactIndex } = await createIndexPair(
    Array.from({ length: 4000 }, (_, i) => ({ terms: [i % 3 === 0 ? 'common' : 'other', i < 30 ? 'rare' : 'filler'] })),
  );
  const search = (each, terms, limit, fields = {}) => each.searchKeywords(1, terms, { ...FILTER, ...fields }, limit);
  // The second search uses the cached match count.
  for (const _round of [1, 2]) expect(await search(index, ['common', 'rare'], 10)).toEqual(await search(exactIndex, ['rare'], 10));
  for (const args of [
    [['common', 'rare'], 40],
    [['common', 'rare'], 10, { from: 25 }],
    [['common'], 10],
  ])
    expect(await search(index, ...args)).toEqual(await search(exactIndex, ...args));
});

test.each([
  [2 ** 20, false],
  [2 ** 25, true],
])('with a cache of %i bytes, a large workspace gets a graph: %s', async (cacheBytes, hasGraph) => {
  const vector = Int8Array.of(1, 2, 3, 4);
  const { index, upsert } = await createIndexPair(Array(MIN_APPROXIMATE_SIZE).fill({ vector }), cacheBytes);
  const graphAdd = vi.spyOn(VectorGraph.prototype, 'add');
  onTestFinished(() => graphAdd.mockRestore());
  expect(await index.searchVectors(1, vector, FILTER, 5)).toHaveLength(5);
  await upsert([{ id: 'new', vector }]);
  expect(graphAdd.mock.calls).toEqual(hasGraph ? [['new']] : []);
});

test('a graph takes over vector search without a gap, follows writes and removals, and leaves selective filters exact', async () => {
  const random = createSeededRandom(2);
  const createVector = () => Int8Array.from({ length: 8 }, () => 200 * random() - 100);
  const documents = Array.from({ length: 3000 }, (_, i) => ({
    vector: createVector(),
    channelSeqs: [i % 10],
    tags: i % 100 === 0 ? ['rare'] : [],
  }));
  const { index, exactIndex, upsert, applyToBoth } = await createIndexPair(documents);
  const graphSearch = vi.spyOn(VectorGraph.prototype, 'search');
  onTestFinished(() => graphSearch.mockRestore());
  /** Asserts that the hits are the exact ones. Returns whether the graph was searched. */
  async function compareSearches(vector, fields = {}) {
    graphSearch.mockClear();
    const [hits, expected] = await applyToBoth((each) => each.searchVectors(1, vector, { ...FILTER, ...fields }, 5));
    expect(hits).toEqual(expected);
    return graphSearch.mock.calls.length > 0;
  }
  const query = createVector();
  expect(await compareSearches(query)).toBe(false);
  await vi.waitUntil(() => compareSearches(query), { timeout: 60_000 });
  for (let i = 0; i < 20; i++) expect(await compareSearches(createVector())).toBe(true);
  expect(await compareSearches(query, { channelSeqs: [0, 1, 2, 3, 4, 5, 6, 7, 8] })).toBe(true);
  expect(await compareSearches(query, { tags: ['rare'] })).toBe(false);

  const [nearestId, ...otherIds] = getIds(await exactIndex.searchVectors(1, query, FILTER, 5));
  const addedDocuments = Array.from({ length: 200 }, (_, i) => ({ id: `new${i}`, vector: i === 199 ? query : createVector() }));
  await upsert([{ id: nearestId, vector: createVector() }, ...addedDocuments]);
  expect(await compareSearches(query)).toBe(true);
  await applyToBoth((each) => each.remove(1, otherIds));
  expect(await compareSearches(query)).toBe(true);
  const { nearestIds } = await graphSearch.mock.settledResults[0].value;
  expect(nearestIds.filter((id) => otherIds.includes(id))).toEqual([]);

  // Every candidate near the query is outside the filter.
  const nearIds = getIds(await exactIndex.searchVectors(1, query, FILTER, 100)).filter((id) => documents[id]);
  await upsert(nearIds.map((id) => ({ id, vector: documents[id].vector, time: -1 })));
  expect(await compareSearches(query, { from: 0 })).toBe(true);

  // Replacing most vectors discards the graph.
  await upsert(documents.map(() => ({ vector: createVector() })));
  expect(await compareSearches(query)).toBe(false);
  await vi.waitUntil(() => compareSearches(query), { timeout: 60_000 });
  await index.drop(1);
  expect(await graphSearch.mock.contexts[0].search(query, 5)).toBeUndefined();
});
