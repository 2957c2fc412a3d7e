import { afterAll, expect, test } from 'vitest';
import { startService } from '../support/service.js';
import { createDeletion, createMessage, createTaskResult, createWorkspaceClient } from '../support/workspace.js';

const service = await startService({ EMBEDDING_MODEL_GROUP: 'none' });
afterAll(service.stop);

test('stores a duplicate event once, even across concurrent requests', async () => {
  const ws = createWorkspaceClient(service);
  const event = createMessage('The office is in Kobe.', { id: 'm' });
  const responses = await Promise.all([ws.ingest(event, event), ws.ingest(event), ws.ingest(event)]);
  expect(responses.map(({ accepted }) => accepted).sort()).toEqual([0, 0, 1]);
  expect(responses.every(({ searchable }) => searchable)).toBe(true);
  expect((await ws.getStatus()).messages).toBe(1);
  expect(await ws.ingest(createMessage('The office is in Kobe.', { id: 'm', channel: 'other' }))).toMatchObject({ accepted: 1 });
});

test('a message in an existing channel takes one sequence number', async () => {
  const ws = createWorkspaceClient(service);
  for (const city of ['Kobe', 'Nara', 'Uji']) await ws.ingest(createMessage(`An office is in ${city}.`, { ownerId: 'alice' }));
  const { items } = await ws.recall('office', { ownerId: 'alice' });
  expect(items.map(({ id }) => id).sort()).toEqual(['message-3', 'message-4', 'message-5']);
});

test('accepts a later edit, counts an earlier one as a duplicate, and counts different text with the same editTime as a conflict', async () => {
  const ws = createWorkspaceClient(service);
  const createEdit = (city, editTime) => createMessage(`The office is in ${city}.`, { id: 'm', editTime });
  await ws.ingest(createEdit('Kobe', 1000));
  expect(await ws.ingest(createEdit('Nara', 3000))).toMatchObject({ accepted: 1 });
  expect(await ws.ingest(createEdit('Kyoto', 2000), createEdit('Osaka', 3000))).toMatchObject({ duplicates: 1, conflicts: 1 });
  expect(await ws.recallTexts('office')).toEqual(['The office is in Nara.']);
  expect(await ws.recallTexts('Kobe')).toEqual([]);
});

test('applies a deletion whether it arrives before or after its event', async () => {
  const ws = createWorkspaceClient(service);
  const events = [createMessage('The safe code is 1234.', { id: 'a' }), createTaskResult('The safe is open.', { id: 'b' })];
  await ws.ingest(...events, createDeletion('late'));
  await ws.ingest(createDeletion('a'), createDeletion('b'));
  expect(await ws.ingest(...events, createMessage('The safe is blue.', { id: 'late' }))).toMatchObject({ accepted: 0, skipped: 3 });
  expect(await ws.recallTexts('safe')).toEqual([]);
  expect(await ws.getStatus()).toMatchObject({ messages: 0, memories: 0 });
});

test('sanitizes NUL and lone surrogates, and skips blank text', async () => {
  const ws = createWorkspaceClient(service);
  const events = ['nul\0byte', 'half \ud83d emoji', '   ', '\u200b\n', ''].map((text) => createMessage(text));
  expect(await ws.ingest(...events, createTaskResult('x\0y', { task: '\0' }))).toMatchObject({ accepted: 3, skipped: 3 });
  expect(await ws.recallTexts('byte\0')).toEqual(['nul byte']);
  expect(await ws.recallTexts('emoji \ud83d')).toEqual(['half \ufffd emoji']);
});

test('maximum-length names and ids fit in every SQL index', async () => {
  const createLongString = (seed, length) =>
    Array.from({ length }, (_, i) => String.fromCodePoint(0x20000 + ((i * seed) % 40_000))).join('');
  const ws = createWorkspaceClient(service, createLongString(7919, 128));
  const fields = {
    id: createLongString(104_729, 256),
    channel: createLongString(1_299_709, 256),
    author: createLongString(611_953, 256),
    thread: createLongString(224_737, 256),
  };
  expect(await ws.ingest(createMessage('A long name.', fields))).toMatchObject({ accepted: 1 });
  expect(await ws.ingest(createDeletion(fields.id, fields.channel))).toMatchObject({ accepted: 1 });
});

test('paginates list results, and rejects a page token from another list RPC', async () => {
  const ws = createWorkspaceClient(service);
  await ws.ingest(...['a', 'b', 'c'].map((name) => createTaskResult(`Task ${name} is done.`)));
  const first = await service.admin.listMemories({ workspace: ws.name, pageSize: 2 });
  const second = await service.admin.listMemories({ workspace: ws.name, pageSize: 2, pageToken: first.nextPageToken });
  expect([...first.memories, ...second.memories].map(({ text }) => text[5])).toEqual(['c', 'b', 'a']);
  expect(second.nextPageToken).toBe('');
  await expect(service.admin.listWorkspaces({ pageToken: first.nextPageToken })).rejects.toThrow(/pageToken/);
  await expect(service.admin.getMemory({ workspace: 'other', id: first.memories[0].id })).rejects.toThrow(/not_found/);
});
