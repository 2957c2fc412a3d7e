// fixtures/mem0-export.json holds the results of four get_all calls of mem0ai 2.2.1, with a scripted model and a local Qdrant store.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { timestampDate } from '@bufbuild/protobuf/wkt';
import { expect, onTestFinished, test, vi } from 'vitest';
import { uploadFiles } from '../../src/cli/importers/upload.js';
import { Kind } from '../../src/client/messages.js';
import { startImportFixture, writeDirectory, writeTestFile } from './ingest-support.js';

const EXPORT_PATH = join(import.meta.dirname, 'fixtures', 'mem0-export.json');
const { results } = JSON.parse(readFileSync(EXPORT_PATH, 'utf8'));
const [osaka, coffee] = results.slice(2);
const { service, runIngest, importFiles } = await startImportFixture();

async function listMemories(workspace) {
  const { memories } = await service.admin.listMemories({ workspace });
  return memories
    .map(({ text, ownerId, kind, tags, metadata, validFrom }) => ({
      text,
      ownerId,
      kind,
      tags: tags.toSorted(),
      metadata,
      time: timestampDate(validFrom).toISOString(),
    }))
    .sort((a, b) => (a.text < b.text ? -1 : 1));
}

/** A value other than a string is written as JSON. */
const writeExport = (content, name = 'mem0.json') => writeTestFile(name, typeof content === 'string' ? content : JSON.stringify(content));

async function importExport(path, options = {}) {
  const { workspace = randomUUID() } = options;
  const spy = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  const { counts, skips } = await uploadFiles(service, [{ path, name: path }], { ...options, workspace });
  return { workspace, counts, skips, notices: spy.mock.calls.join('\n'), memories: await listMemories(workspace) };
}

test("imports mem0's export with its dates, owners and metadata, and a second run stores nothing", async () => {
  const workspace = randomUUID();
  const { stdout, stderr } = await runIngest(['-w', workspace, EXPORT_PATH]);
  expect(stdout).toBe('5 records stored in 1 workspace; 0 duplicates, 0 conflicts, 1 skipped\n');
  expect(stderr).toContain(`Skipped 1 record: expired in mem0; first at ${EXPORT_PATH} memory 1`);
  const memories = await listMemories(workspace);
  expect(memories.map(({ text, ownerId, kind, tags }) => [text, ownerId, kind, tags])).toEqual([
    ['Mina is allergic to peanuts', 'mina', Kind.MEMBER, []],
    ['Mina lives in Osaka', 'mina', Kind.MEMBER, ['agent:travel', 'run:trip-7']],
    ["Refunds need a manager's approval", '', Kind.PROJECT, ['agent:support']],
    ["The caller's order number is 4417", 'run:call-12', Kind.PROJECT, ['run:call-12']],
    ['毎朝コーヒーを飲みます。', 'omar', Kind.MEMBER, []],
  ]);
  expect(memories[0].metadata).toEqual({
    ...{ source: 'onboarding', confidence: '0.9', verified: 'true', labels: '["health","food"]', ticket: '12345678901234567890' },
    ...{ 'mem0.id': results[1].id, 'mem0.attributed_to': 'user' },
  });
  expect(memories[1]).toMatchObject({ time: '2025-03-01T17:30:00.123Z', metadata: { 'mem0.updated_at': osaka.updated_at } });

  const recallContext = async (ownerId) => (await service.memory.recall({ workspace, ownerId, query: 'allergic to peanuts' })).context;
  expect(await recallContext('mina')).toContain('peanuts');
  expect((await recallContext('omar')) + (await recallContext(''))).not.toContain('peanuts');
  expect(await importExport(EXPORT_PATH, { workspace })).toMatchObject({ counts: { accepted: 0, duplicates: 5 }, memories });
});

const toCamelCase = (record) =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key.replace(/_(.)/g, (_, letter) => letter.toUpperCase()), value]));
const toJsonLines = (values) => values.map((value) => `${JSON.stringify(value)}\r\n`).join('');
const pages = [osaka, coffee].map((record, i) => ({ count: 2, next: i ? null : '?page=2', previous: null, results: [record] }));

test.each([
  ['a list', () => writeExport([osaka, coffee])],
  ['a list of pages', () => writeExport(pages)],
  ['responses keyed by user', () => writeExport({ mina: { results: [osaka] }, omar: [coffee], wei: { results: [] } })],
  ['a wrapper object', () => writeExport({ exported_at: '2026-01-01', memories: [osaka, coffee] })],
  ['a user_id beside the results', () => writeExport([osaka, coffee].map(({ user_id, ...rest }) => ({ user_id, results: [rest] })))],
  ['one memory on each line', () => writeExport(toJsonLines([osaka, coffee]), 'mem0.jsonl')],
  ['one page on each line', () => writeExport(toJsonLines(pages))],
  ['camelCase keys', () => writeExport({ results: [osaka, coffee].map(toCamelCase) })],
  ['a directory', () => writeDirectory({ 'page-1.json': JSON.stringify(pages[0]), 'page-2.json': JSON.stringify(pages[1]) })],
])('reads %s', async (_, writeInput) => {
  expect((await importExport(writeInput())).memories).toMatchObject([
    { text: osaka.memory, ownerId: 'mina', tags: ['agent:travel', 'run:trip-7'], time: '2025-03-01T17:30:00.123Z' },
    { text: coffee.memory, ownerId: 'omar' },
  ]);
});

test('keeps what fits the limits, and reports the rest', async () => {
  const sentences = Array.from({ length: 150 }, (_, i) => `Step ${String(i).padStart(3, '0')} is done.`);
  const categories = Array.from({ length: 17 }, (_, i) => `c${i}`);
  const metadata = { transcript: 'x'.repeat(2001), nested: { a: null }, memory_type: 'procedural_memory' };
  const record = { id: 'm1', memory: sentences.join(' '), user_id: 42, categories, metadata, expiration_date: '9999-01-01' };
  const { memories, notices } = await importExport(writeExport({ next: '?page=2', results: [record], relations: [{ source: 'a' }] }));
  expect(memories.map(({ text }) => text).join(' ')).toBe(record.memory);
  expect(memories).toMatchObject(Array(2).fill({ ownerId: '42', kind: Kind.EXPERIENCE, tags: { length: 16 } }));
  expect(memories[1].metadata).toEqual({
    ...{ nested: '{"a":null}', memory_type: 'procedural_memory' },
    ...{ 'mem0.id': 'm1', 'mem0.categories': JSON.stringify(categories), 'mem0.expiration_date': '9999-01-01' },
  });
  for (const expected of ['(m1): the metadata entry "transcript"', 'is split', 'no created_at', 'has no effect', 'relations', 'every page'])
    expect(notices).toContain(expected);
});

test("warns about a result that get_all's default limit may have truncated", async () => {
  const { notices, counts } = await importExport(writeExport({ results: Array(20).fill(osaka) }));
  expect(notices).toContain('pass a larger top_k');
  expect(counts).toMatchObject({ accepted: 1, duplicates: 19 });
});

test('a later import neither restores a forgotten owner nor overwrites a memory', async () => {
  const { workspace } = await importExport(writeExport([osaka, coffee]));
  await service.memory.forget({ workspace, ownerId: 'omar' });
  const { memories, skips } = await importExport(writeExport([{ ...osaka, memory: 'Mina lives in Nara' }, coffee]), { workspace });
  expect(memories.map(({ text }) => text)).toEqual([osaka.memory]);
  expect(skips.map(({ reason }) => reason).sort()).toEqual([
    'already imported with a different text, which is kept',
    'forgotten since an earlier import',
  ]);
});

test.each([
  [{ ownerId: 'wei' }, ['wei', 'mina']],
  [{ public: true }, ['', 'mina']],
])('the option %o applies only to memories without a user_id', async (options, expectedOwnerIds) => {
  const { memories } = await importExport(writeExport([{ id: 'm1', memory: 'Likes tea' }, osaka]), options);
  expect(memories.map(({ ownerId }) => ownerId)).toEqual(expectedOwnerIds);
});

test.each([
  ['memory 2: has no user_id: pass --owner', [osaka, { id: 'm1', memory: 'Likes tea' }], {}],
  ['memory 2: has no user_id', [osaka, results[4]], { private: true }],
  ['memory 2: ownerId', [osaka, { ...coffee, user_id: 'u'.repeat(251) }], {}],
  ['memory 2: user_id: must be a string or a number', [osaka, { ...coffee, user_id: ['omar'] }], {}],
  ['memory 2: memory: ', [osaka, { id: 'm1', user_id: 'omar' }], {}],
  ['memory 2: "yesterday" is not a valid timestamp', [osaka, { ...coffee, created_at: 'yesterday' }], {}],
  ['with json.dump, not print', "{'results': [{'id': 'm1', 'memory': 'Likes tea', 'metadata': None}]}", {}],
  ['is truncated', JSON.stringify([osaka, coffee]).slice(0, -20), {}],
])('fails with "%s", and stores nothing', async (expected, content, options) => {
  const workspace = randomUUID();
  await expect(importExport(writeExport(content), { ...options, workspace })).rejects.toThrow(expected);
  await expect(listMemories(workspace)).rejects.toThrow('[not_found]');
});

test('a message line with a `memory` key is still a message', async () => {
  const { messages } = await importFiles(writeExport({ id: 'm1', text: 'The server is slow.', memory: '16 GB' }, 'messages.jsonl'));
  expect(messages).toMatchObject([{ id: 'm1', text: 'The server is slow.' }]);
});
