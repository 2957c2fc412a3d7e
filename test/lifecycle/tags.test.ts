import { Code } from '@connectrpc/connect';
import { expect, test } from 'vitest';
import { Kind, State } from '../../src/client/connect.js';
import { createSource, startSharedService } from '../support/lifecycle.js';
import { createPatternReconciler, createSettingsReconciler } from '../support/model-scripts.js';
import { createMessage, createTaskResult } from '../support/workspace.js';
import { exportRecords, importRecords } from '../transfer/support.js';

const summarize = ({ memories }) => memories.map(({ n, text }) => ({ text, topic: 'stack', memories: [n] }));
const { model, service, createWorkspace } = await startSharedService({ CONSOLIDATION_MSG_THRESHOLD: 100_000 }, { summarize });

const listTagsByText = async (ws, fields) => Object.fromEntries((await ws.listMemories(fields)).map(({ text, tags }) => [text, tags]));

test('tag and channel filters apply before the limit, and to neighbors and listings', async () => {
  const ws = createWorkspace();
  const target = 'Someone in the kitchen mentioned a deploy window, in passing.';
  await ws.ingestAndIndex([
    ...Array.from({ length: 150 }, (_, i) => createMessage(`Deploy window, deploy window ${i.toString(26)}x`, { tags: ['a'] })),
    createMessage(target, { channel: 'ops', tags: ['a', 'b'] }),
    createMessage('Which day is that?', { channel: 'ops', tags: ['b'] }),
  ]);
  for (const query of ['deploy window', '', 'What happened today?'])
    for (const filter of [{ tags: ['b', 'a'] }, { tags: ['a'], channels: ['ops', 'missing'] }])
      expect(await ws.recallTexts(query, filter), query).toEqual([target]);
  for (const filter of [{ tags: ['A', 'b'] }, { channels: ['missing'] }]) expect(await ws.recallTexts('deploy window', filter)).toEqual([]);
  expect((await service.admin.listMessages({ workspace: ws.name, tags: ['a', 'b'] })).messages).toMatchObject([
    { text: target, tags: ['a', 'b'] },
  ]);
});

test('a tag is matched as text, exactly', async () => {
  const ws = createWorkspace();
  const tags = ['a', 'a b', 'x"a', '"a"', 'a\n"a"', '%', '_', '\\', 'a,b', '日本語', '日本', "'", '*', ' a'];
  await ws.ingestAndConsolidate(...tags.map((tag, i) => createTaskResult(`Report ${i}.`, { tags: [tag] })));
  for (const [i, tag] of tags.entries()) {
    expect((await ws.recall('report', { tags: [tag] })).items).toMatchObject([{ text: `Report ${i}.`, tags: [tag] }]);
    expect(await ws.listMemoryTexts({ tags: [tag] })).toEqual([`Report ${i}.`]);
  }
});

test('statements with disjoint tags neither supersede nor merge with each other', async () => {
  model.reconcile = createPatternReconciler(/port is (\d+)/);
  const ws = createWorkspace();
  const createPort = (port, day, ...tags) => createMessage(`The port is ${port}.`, { tags, time: Date.UTC(2024, 0, day) });
  await ws.ingestAndConsolidate(createPort(80, 1, 'shop'), createPort(81, 2, 'blog'));
  await ws.ingestAndConsolidate(createPort(80, 3, 'wiki'));
  await ws.createMemory('The port is 82.', { tags: ['mail'] });
  await ws.ingestAndConsolidate(createPort(90, 4, 'shop', 'urgent'));
  expect(await listTagsByText(ws)).toEqual({
    ...{ 'The port is 81.': ['blog'], 'The port is 80.': ['wiki'], 'The port is 82.': ['mail'], 'The port is 90.': ['shop', 'urgent'] },
  });
  expect(await listTagsByText(ws, { state: State.REPLACED })).toEqual({ 'The port is 80.': ['shop'] });
  const { summaries } = await ws.getSummary({ tags: ['shop'] });
  expect(summaries.flatMap(({ lines }) => lines.map(({ text }) => text))).toEqual(['The port is 90.']);
  await ws.rebuild();
  expect((await ws.listMemories()).length).toBe(4);
});

test('statements about two repositories do not supersede each other, although they share another tag', async () => {
  model.reconcile = createPatternReconciler(/port is (\d+)/);
  const ws = createWorkspace();
  await ws.ingestAndConsolidate(createMessage('The port is 80.', { tags: ['repo:shop', 'web'], time: '2024-01-01' }));
  await ws.ingestAndConsolidate(createMessage('The port is 81.', { tags: ['repo:blog', 'web'] }));
  expect(Object.keys(await listTagsByText(ws)).sort()).toEqual(['The port is 80.', 'The port is 81.']);
});

test('a tagged restatement leaves a pinned memory without tags in every filter', async () => {
  const ws = createWorkspace();
  await ws.createMemory('Always use pnpm.', { pinned: true });
  await ws.ingestAndConsolidate(createMessage('Always use pnpm.', { tags: ['repo:shop'] }));
  expect(await ws.recallTexts('anything', { tags: ['repo:blog'] })).toEqual(['Always use pnpm.']);
});

test.each([{ tags: ['agent', 'second'] }, { tags: ['agent', 'first'], metadata: { ticket: '7' } }])(
  'a created memory with %j is not replaced by an equal one that lacks them',
  async (fields) => {
    const ws = createWorkspace();
    await ws.createMemory('Always use pnpm.', { tags: ['agent', 'first'] });
    await ws.consolidate();
    await ws.createMemory('Always use pnpm.', fields);
    await ws.consolidate();
    expect(await ws.listMemories({ tags: fields.tags })).toContainEqual(expect.objectContaining(fields));
  },
);

test('a memory gains and loses the tags and channels of the messages that it cites', async () => {
  model.reconcile = createSettingsReconciler();
  const ws = createWorkspace();
  const recallMemories = async (filter) => {
    await ws.waitUntilIndexed();
    return ws.recallTexts('queue settings', { kinds: [Kind.PROJECT], ...filter });
  };
  await ws.ingestAndConsolidate(
    createMessage('Queue settings: host=a port=1', { id: 'base', channel: 'ops', tags: ['old', 'queue'], time: '2024-01-01' }),
  );
  await ws.ingestAndConsolidate(createMessage('Queue change: port=2', { tags: ['new', 'queue'], metadata: { ticket: '7' } }));
  const merged = 'Queue settings: host=a port=2';
  const copy = createWorkspace();
  await importRecords(service, copy.name, await exportRecords(service, ws.name));
  for (const workspace of [ws, copy])
    expect(await workspace.listMemories()).toMatchObject([{ text: merged, tags: ['new', 'old', 'queue'], metadata: { ticket: '7' } }]);
  expect(await recallMemories({ tags: ['old', 'new'], channels: ['ops'] })).toEqual([merged]);

  await ws.ingest(
    createMessage('Queue settings: host=a port=1', { id: 'base', channel: 'ops', tags: ['renamed'], editTime: '2024-02-01' }),
  );
  expect([await recallMemories({ tags: ['renamed'] }), await recallMemories({ tags: ['old'] })]).toEqual([[merged], []]);
  await ws.forget({ sources: [createSource('base', 'ops')] });
  expect(await listTagsByText(ws)).toEqual({ 'Queue change: port=2': ['new', 'queue'] });
});

test('pinned context without tags passes a filter, and with other tags does not', async () => {
  const ws = createWorkspace();
  for (const tags of [[], ['shop'], ['blog']]) await ws.createMemory(`Rule for [${tags}].`, { tags, pinned: true });
  expect((await ws.recallTexts('anything', { tags: ['shop'] })).sort()).toEqual(['Rule for [].', 'Rule for [shop].']);
});

test('metadata comes back unchanged and is never searched, and an edit keeps it unless it sets its own', async () => {
  const ws = createWorkspace();
  const metadata = { url: 'https://example.com/?a="b"', 鍵: 'platypus\n😀', constructor: '', 1: 'one' };
  await ws.ingest(createMessage('The audit is in May.', { id: 'm', tags: ['t'], metadata }));
  await ws.createMemory('The auditor is Ada.', { metadata });
  const copy = createWorkspace();
  await importRecords(service, copy.name, await exportRecords(service, ws.name));
  await copy.waitUntilIndexed();
  for (const workspace of [ws, copy])
    expect((await workspace.recall('audit auditor')).items.map((item) => item.metadata)).toEqual([metadata, metadata]);
  await ws.expectNotRecalled('platypus');
  await ws.consolidate();
  expect(JSON.stringify(model.calls)).not.toContain('platypus');

  const editMessage = async (day, text, fields) => {
    await ws.ingest(createMessage(text, { id: 'm', editTime: Date.UTC(2024, 0, day), ...fields }));
    const [{ value }] = (await exportRecords(service, ws.name)).flatMap(({ record }) => (record.case === 'event' ? record : []));
    return [value.tags, value.metadata];
  };
  expect(await editMessage(1, 'The audit is in June.')).toEqual([['t'], metadata]);
  expect(await editMessage(2, 'The audit is in June.', { metadata: { a: 'b' } })).toEqual([['t'], { a: 'b' }]);
  expect(await editMessage(3, '')).toEqual([['t'], {}]);
});

const createEntries = (count, value) => Object.fromEntries(Array.from({ length: count }, (_, i) => [`k${i}`, value]));

test.each([
  [{ ownerId: 'o'.repeat(251) }, /ownerId is longer than 250/],
  [{ tags: [''] }, /tags\[0\] is required/],
  [{ tags: ['t'.repeat(129)] }, /longer than 128/],
  [{ tags: Array(17).fill('t') }, /more than 16/],
  [{ metadata: createEntries(33, '') }, /more than 32/],
  [{ metadata: createEntries(1, 'v'.repeat(2001)) }, /longer than 2000/],
  [{ metadata: createEntries(4, 'v'.repeat(2000)) }, /more than 8000 characters/],
  [{ metadata: { key: 'a\0' } }, /NUL/],
])('rejects a field beyond its limit: %#', async (fields, message) => {
  await expect(createWorkspace().ingest(createMessage('Hello.', fields))).rejects.toMatchObject({
    code: Code.InvalidArgument,
    message: expect.stringMatching(message),
  });
});

test('accepts 1,000 events with the most tags and metadata entries', async () => {
  const fields = { ownerId: 'o'.repeat(250), channel: '', tags: Object.keys(createEntries(16, '')), metadata: createEntries(32, 'v') };
  const events = Array.from({ length: 1000 }, () => createMessage('Hello.', fields));
  const ws = createWorkspace();
  expect(await service.memory.ingest({ workspace: ws.name, events, async: true })).toMatchObject({ accepted: 1000 });
  await ws.deleteWorkspace();
});
