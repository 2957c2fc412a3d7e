// Contract tests for every SearchIndex implementation.
import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { resolveKindFilter } from '../../src/core/domain/kinds.js';
import { readSettings } from '../../src/infra/config/settings.js';
import { openIndex } from '../../src/infra/search/open-index.js';
import { MIN_APPROXIMATE_SIZE } from '../../src/infra/search/search-index.js';
import { createTestBackend } from '../support/backend.js';
import { createServiceEnv } from '../support/service-process.mjs';

const DEFAULT_FILTER = { scopes: [0, 7], kinds: ['message', 'decision'] };
const createVector = (...values) => Int8Array.from({ length: 64 }, (_, i) => values[i] ?? 0);
const formatId = (seq) => `${seq}.1.0.10`;
const createDocument = (seq, words, fields = {}) => ({
  id: formatId(seq),
  scope: 0,
  kind: 'message',
  time: 1000,
  tags: [],
  channelSeqs: [],
  getTerms: () => words.split(' '),
  ...fields,
});
const getHitSeqs = (hits) => hits.map((hit) => Number.parseInt(hit.id, 10));

async function createTestIndex(...documents) {
  const { settings } = readSettings(createServiceEnv(await createTestBackend()));
  const index = await openIndex(settings, randomBytes(6).toString('hex'), { key: 'test', dimension: 64 });
  onTestFinished(() => index.destroy().finally(() => index.close()));
  await index.create(1);
  await index.upsert(1, documents);
  return index;
}

test('an empty index returns no hits and no ids', async () => {
  const index = await createTestIndex();
  expect(
    await Promise.all([
      index.searchKeywords(1, ['a'], DEFAULT_FILTER, 5),
      index.searchVectors(1, createVector(1), DEFAULT_FILTER, 5),
      index.listIds(1),
    ]),
  ).toEqual([[], [], []]);
});

test('keyword search ranks rare terms first and respects the limit', async () => {
  const common = Array.from({ length: 30 }, (_, i) => createDocument(i + 10, 'tea cup'));
  const index = await createTestIndex(
    createDocument(1, 'tea jasmin'),
    createDocument(2, 'jasmin cup'),
    createDocument(3, 'other'),
    ...common,
  );
  const hits = await index.searchKeywords(1, ['tea', 'jasmin'], DEFAULT_FILTER, 20);
  expect(getHitSeqs(hits).slice(0, 2)).toEqual([1, 2]);
  expect(hits.filter(({ score }) => score > 0)).toHaveLength(20);
  expect(await index.searchKeywords(1, [], DEFAULT_FILTER, 5)).toEqual([]);
});

test('repeated searches for one array of terms follow the filter, the workspace and later writes', async () => {
  const index = await createTestIndex(createDocument(1, 'tea'), createDocument(2, 'tea', { scope: 7 }));
  await index.create(2);
  await index.upsert(2, [createDocument(5, 'cup'), createDocument(6, 'cup'), createDocument(9, 'tea cup')]);
  const terms = ['tea'];
  const searchSeqs = async (workspaceId, scopes) =>
    getHitSeqs(await index.searchKeywords(workspaceId, terms, { ...DEFAULT_FILTER, scopes }, 5)).sort();
  expect([await searchSeqs(1, [0]), await searchSeqs(1, [7]), await searchSeqs(2, [0]), await searchSeqs(1, [0])]).toEqual([
    [1],
    [2],
    [9],
    [1],
  ]);
  await index.upsert(1, [createDocument(3, 'tea')]);
  expect(await searchSeqs(1, [0])).toEqual([1, 3]);
});

test('terms match exactly, and none is treated as an operator or a stop word', async () => {
  const terms = ['猫', '東京', '/src/auth', 'src', 'c++', 'err_conn_4471', 'the', 'or', 'near'];
  const index = await createTestIndex(...terms.map((term, i) => createDocument(i + 1, term)));
  for (const [i, term] of terms.entries()) expect(getHitSeqs(await index.searchKeywords(1, [term], DEFAULT_FILTER, 5))).toEqual([i + 1]);
});

test('vector search scores by cosine similarity and skips documents without a vector', async () => {
  const index = await createTestIndex(
    createDocument(1, 'a', { vector: createVector(0, 127) }),
    createDocument(2, 'a', { vector: createVector(90, 90) }),
    createDocument(3, 'a'),
    createDocument(4, 'a', { vector: createVector(50) }),
  );
  expect(await index.searchVectors(1, createVector(127), DEFAULT_FILTER, 5)).toEqual([
    { id: formatId(4), score: expect.closeTo(1) },
    { id: formatId(2), score: expect.closeTo(Math.SQRT1_2) },
    { id: formatId(1), score: expect.closeTo(0) },
  ]);
});

test.each([
  ['scope', { scope: 8 }, {}],
  ['kind', { kind: 'event' }, {}],
  ['start', { time: 1_700_000_000_000 }, { from: 1_700_000_000_001 }],
  ['end', { time: 1_700_000_000_002 }, { to: 1_700_000_000_002 }],
])('the filter on %s applies before the limit', async (_, fields, timeRange) => {
  const higherScoring = Array.from({ length: 50 }, (_, i) => createDocument(i + 2, 'tea', { vector: createVector(127), ...fields }));
  const index = await createTestIndex(
    createDocument(1, 'tea and more', { scope: 7, time: 1_700_000_000_001, vector: createVector(1, 99) }),
    ...higherScoring,
  );
  expect(getHitSeqs(await index.searchKeywords(1, ['tea'], { ...DEFAULT_FILTER, ...timeRange }, 3))).toEqual([1]);
  expect(getHitSeqs(await index.searchVectors(1, createVector(127), { ...DEFAULT_FILTER, ...timeRange }, 3))).toEqual([1]);
});

test.each([0, 1, 50])('with only a scope filter, %i higher-scoring private documents do not count toward the limit', async (count) => {
  const privateDocuments = Array.from({ length: count }, (_, i) => createDocument(i + 10, 'tea', { scope: 8 }));
  const index = await createTestIndex(
    createDocument(1, 'tea a'),
    createDocument(2, 'tea a b'),
    createDocument(3, 'tea a b c'),
    createDocument(4, 'tea a b c d'),
    ...privateDocuments,
  );
  expect(getHitSeqs(await index.searchKeywords(1, ['tea'], { scopes: [0], kinds: resolveKindFilter([]) }, 3))).toEqual([1, 2, 3]);
});

test('equal scores are ordered newest first, before the limit applies', async () => {
  // Neither the first nor the last documents written are the newest.
  const documents = Array.from({ length: 200 }, (_, i) =>
    createDocument(i + 1, 'tea', { time: 1000 + ((i + 100) % 200), vector: createVector(127) }),
  );
  const index = await createTestIndex(...documents);
  for (const filter of [DEFAULT_FILTER, { scopes: [0], kinds: resolveKindFilter([]) }]) {
    expect(getHitSeqs(await index.searchKeywords(1, ['tea'], filter, 3))).toEqual([100, 99, 98]);
    expect(getHitSeqs(await index.searchVectors(1, createVector(127), filter, 3))).toEqual([100, 99, 98]);
  }
});

test('hits have their template key, and excludedTemplateKeys applies before the limit', async () => {
  const floodKey = 2 ** 32 - 1;
  const flood = Array.from({ length: 50 }, (_, i) => createDocument(i + 3, 'tea', { templateKey: floodKey, vector: createVector(127) }));
  const index = await createTestIndex(
    createDocument(2, 'tea', { templateKey: 5, vector: createVector(127) }),
    ...flood,
    createDocument(1, 'tea and more', { templateKey: 9, vector: createVector(1, 99) }),
  );
  const filter = { scopes: [0], kinds: resolveKindFilter([]), excludedTemplateKeys: [floodKey, 77] };
  await index.searchVectors(1, createVector(127), filter, 3);
  await index.remove(1, [formatId(2)]);
  const expected = [{ id: formatId(1), templateKey: 9 }];
  expect(await index.searchKeywords(1, ['tea'], filter, 3)).toMatchObject(expected);
  expect(await index.searchVectors(1, createVector(127), filter, 3)).toMatchObject(expected);
});

test('listNewestIds returns the newest documents of a template that pass the filter', async () => {
  const index = await createTestIndex(
    ...[3, 1, 5, 5, 2].map((time, i) => createDocument(i + 1, 'tea', { templateKey: 4, time })),
    createDocument(6, 'tea', { templateKey: 4, scope: 8 }),
    createDocument(7, 'tea', { templateKey: 6 }),
  );
  expect(await index.listNewestIds(1, 4, DEFAULT_FILTER, 3)).toEqual([4, 3, 1].map(formatId));
  expect(await index.listNewestIds(1, 4, { ...DEFAULT_FILTER, to: 3 }, 3)).toEqual([5, 2].map(formatId));
});

/** Returns the sorted seqs that each of the three searches finds among documents from `createTeaDocument`. */
async function searchEveryWay(index, filterFields, limit = 100) {
  const filter = { ...DEFAULT_FILTER, ...filterFields };
  const results = [
    await index.searchKeywords(1, ['tea'], filter, limit),
    await index.searchVectors(1, createVector(127), filter, limit),
    (await index.listNewestIds(1, 4, filter, limit)).map((id) => ({ id })),
  ];
  return results.map((hits) => getHitSeqs(hits).sort((a, b) => a - b));
}

const createTeaDocument = (seq, fields) => createDocument(seq, 'tea', { templateKey: 4, vector: createVector(127), ...fields });
const expectSeqs = async (index, filterFields, seqs, limit = undefined) =>
  expect(await searchEveryWay(index, filterFields, limit), JSON.stringify(filterFields)).toEqual([seqs, seqs, seqs]);

test('a document must have all of the tags, any of the channels and any of three scopes, and these apply before the limit', async () => {
  const weakFields = { time: 1, getTerms: () => ['tea', 'and', 'more'], vector: createVector(1, 99) };
  const index = await createTestIndex(
    createTeaDocument(1, { ...weakFields, tags: ['a', 'b'], channelSeqs: [1] }),
    createTeaDocument(2, { ...weakFields, tags: ['a'], channelSeqs: [2, 3], scope: 7 }),
    createTeaDocument(3, { ...weakFields, tags: ['c', 'b', 'a'], channelSeqs: [], scope: 9 }),
    ...Array.from({ length: 50 }, (_, i) => createTeaDocument(i + 10, { tags: ['b'], channelSeqs: [11] })),
  );
  for (const [filterFields, seqs] of [
    [{ tags: ['a'] }, [1, 2]],
    [{ tags: ['a'], scopes: [0, 7, 9] }, [1, 2, 3]],
    [{ tags: ['b', 'a', 'b'], scopes: [0, 7, 9] }, [1, 3]],
    [{ tags: ['a', 'unused'] }, []],
    [{ channelSeqs: [3] }, [2]],
    [{ channelSeqs: [1, 2, 3, ...Array.from({ length: 97 }, (_, i) => i + 100)] }, [1, 2]],
    [{ channelSeqs: [] }, []],
    [{ tags: ['b'], channelSeqs: [1, 2] }, [1]],
    [{ tags: [], to: 2 }, [1, 2]],
  ])
    await expectSeqs(index, filterFields, seqs, 3);
});

test('tags match exactly, whatever characters they contain', async () => {
  const tags = ['repo', 'Repo', 'repo ', 'repo:a b', 'a', 'the', '*', '%', '"', '\0', ' ', '\u00e9', 'e\u0301', '東京', '🍵'.repeat(128)];
  const index = await createTestIndex(
    ...tags.map((tag, i) => createTeaDocument(i + 1, { tags: [tag] })),
    createTeaDocument(99, { tags: [...tags, 'sixteenth'] }),
  );
  for (const [i, tag] of tags.entries()) await expectSeqs(index, { tags: [tag] }, [i + 1, 99]);
  await expectSeqs(index, { tags: [...tags, 'sixteenth'] }, [99]);
});

test('upsert changes the tags and channels of an indexed document, and remove keeps those of the others', async () => {
  const index = await createTestIndex(...[1, 2, 3, 4].map((seq) => createTeaDocument(seq, { tags: [`t${seq}`], channelSeqs: [seq] })));
  await expectSeqs(index, { tags: ['t1'] }, [1]);
  await index.upsert(1, [
    createTeaDocument(1, { tags: ['t4'], channelSeqs: [4, 5], isIndexed: true }),
    createTeaDocument(2, { isIndexed: true }),
  ]);
  await index.remove(1, [formatId(3)]);
  for (const seq of [1, 2, 3, 4]) {
    const seqs = seq === 4 ? [1, 4] : [];
    await expectSeqs(index, { tags: [`t${seq}`] }, seqs);
    await expectSeqs(index, { channelSeqs: [seq] }, seqs);
  }
});

test('the documents from before and after a workspace becomes large are searched, updated and removed together', async () => {
  const index = await createTestIndex(
    ...[1, 3, 5].map((seq) => createTeaDocument(seq, { vector: createVector(127, 20 * seq), tags: [`t${seq}`] })),
  );
  const laterDocuments = [2, 4, 5].map((seq) => createTeaDocument(seq, { vector: createVector(127, 20 * seq), tags: ['later'] }));
  await index.upsert(1, laterDocuments, MIN_APPROXIMATE_SIZE);
  const filter = { ...DEFAULT_FILTER, lastSeq: MIN_APPROXIMATE_SIZE };
  expect(getHitSeqs(await index.searchVectors(1, createVector(127), filter, 4))).toEqual([1, 2, 3, 4]);
  await expectSeqs(index, { tags: ['later'] }, [2, 4, 5]);
  await index.remove(1, [formatId(1), formatId(2)]);
  await index.upsert(1, [createDocument(4, 'tea', { templateKey: 4 })], MIN_APPROXIMATE_SIZE);
  expect(getHitSeqs(await index.searchVectors(1, createVector(127), filter, 9))).toEqual([3, 5]);
});

test('upsert replaces existing documents, and remove deletes them', async () => {
  const index = await createTestIndex(...[1, 2, 3, 4].map((seq) => createDocument(seq, 'tea', { vector: createVector(127) })));
  await index.searchVectors(1, createVector(127), DEFAULT_FILTER, 5);
  await index.upsert(1, [createDocument(1, 'tea', { scope: 8, vector: createVector(127) }), createDocument(2, 'tea')]);
  await index.remove(1, [formatId(3), formatId(99)]);
  expect(getHitSeqs(await index.searchKeywords(1, ['tea'], DEFAULT_FILTER, 5)).sort()).toEqual([2, 4]);
  expect(getHitSeqs(await index.searchVectors(1, createVector(127), DEFAULT_FILTER, 5))).toEqual([4]);
});

test('listIds returns every id unchanged, across several pages', async () => {
  const documents = [
    ...Array.from({ length: 10_100 }, (_, i) => createDocument(i + 1, 'a')),
    createDocument(0, 'a', { id: `${2 ** 47}.70000.199000.200000` }),
  ];
  const index = await createTestIndex(...documents);
  const ids = documents.map((document) => document.id);
  expect((await index.listIds(1)).sort()).toEqual(ids.toSorted());
  await index.remove(1, ids);
  expect(await index.listIds(1)).toEqual([]);
});

test('workspaces share neither documents nor statistics', async () => {
  const index = await createTestIndex(createDocument(1, 'tea'), createDocument(2, 'cup'));
  const before = await index.searchKeywords(1, ['tea'], DEFAULT_FILTER, 5);
  await index.create(2);
  await index.upsert(
    2,
    Array.from({ length: 50 }, (_, i) => createDocument(i + 1, 'tea tea')),
  );
  expect(await index.searchKeywords(1, ['tea'], DEFAULT_FILTER, 5)).toEqual(before);
  await index.create(2);
  expect([(await index.listIds(1)).length, (await index.listIds(2)).length]).toEqual([2, 0]);
});

test.each(['drop', 'destroy'])('after %s, every call fails with INDEX_LOST and none recreates the index', async (method) => {
  const index = await createTestIndex(createDocument(1, 'tea', { vector: createVector(1) }));
  await index[method](1);
  for (const call of [
    () => index.upsert(1, [createDocument(2, 'tea')]),
    () => index.remove(1, [formatId(1)]),
    () => index.searchKeywords(1, ['tea'], DEFAULT_FILTER, 5),
    () => index.searchVectors(1, createVector(1), DEFAULT_FILTER, 5),
    () => index.listNewestIds(1, 4, DEFAULT_FILTER, 5),
    () => index.listIds(1),
  ]) {
    await expect(call()).rejects.toMatchObject({ reason: 'INDEX_LOST' });
  }
});
