import { readdirSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { Role } from '../../src/client/connect.js';
import { startModelServer } from '../support/model-server.mjs';
import { startService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const model = await startModelServer();
const service = await startService(model.embeddingSettings);
afterAll(() => Promise.all([service.stop(), model.stop()]));

test('one private message makes its whole channel private', async () => {
  const ws = createWorkspaceClient(service);
  await ws.ingest(createMessage('The salary review is in May.', { channel: 'dm' }));
  expect(await ws.recallTexts('salary')).toHaveLength(1);
  await ws.ingest(
    createMessage('My salary is 70,000.', { channel: 'dm', private: true }),
    createMessage('Noted: your salary is private.', { channel: 'dm', role: Role.ASSISTANT }),
  );
  expect(await ws.recall('salary')).toMatchObject({ context: '', items: [] });
  expect(await ws.recallTexts('salary', { channel: '' })).toEqual([]);
  expect(await ws.recallTexts('salary', { channel: 'dm' })).toHaveLength(3);
});

test('500 private matches do not displace a shared one', async () => {
  const ws = createWorkspaceClient(service);
  const createPrivateMessage = (i) => createMessage(`Merger plan, merger plan ${i}`, { channel: 'board', private: true });
  const shared = 'There is a rumour in the kitchen of some merger plan, says a visitor.';
  await ws.ingestAndIndex([...Array.from({ length: 500 }, (_, i) => createPrivateMessage(i)), createMessage(shared)]);
  expect(await ws.recallTexts('merger plan')).toEqual([shared]);
});

test('concurrently written workspaces with similar names stay isolated and inside the data directory', async () => {
  const names = ['Acme', 'acme', 'a.b', 'a_b', '../x', '開発'];
  const workspaces = names.map((name) => createWorkspaceClient(service, name));
  await Promise.all(workspaces.map((ws, i) => ws.ingest(createMessage(`The door code is ${i}.`, { id: 'same' }))));
  for (const [i, ws] of workspaces.entries()) expect(await ws.recallTexts('door code')).toEqual([`The door code is ${i}.`]);
  expect(readdirSync(service.directory).filter((name) => name !== 'data')).toEqual([]);
  expect((await service.admin.listWorkspaces({})).workspaces.map(({ name }) => name)).toEqual(expect.arrayContaining(names));
});

test('Recall on an unknown workspace returns nothing and does not create it', async () => {
  const ws = createWorkspaceClient(service);
  expect(await ws.recall('anything')).toMatchObject({ context: '', items: [], degraded: [] });
  await expect(ws.getStatus()).rejects.toThrow(/not_found/);
});

test('an author with many later private messages is still recognized by name and id, and one with no shared message is not', async () => {
  const ws = createWorkspaceClient(service);
  const noor = { author: 'Noor', authorId: 'U4021' };
  await ws.ingestAndIndex([
    createMessage('The staging host is atlas.', { ...noor, time: '2026-01-05' }),
    createMessage('The staging host is slow.', { author: 'Ravi', authorId: 'U7733', channel: 'dm', private: true }),
    ...Array.from({ length: 2100 }, (_, i) => createMessage(`note ${i}`, { ...noor, channel: 'dm', private: true })),
  ]);
  const listSpeakers = async (name) => (await ws.recall(`What did ${name} say about staging?`, { explain: true })).explanation.speakers;
  expect(await Promise.all(['Noor', 'U4021', 'Ravi', 'U7733'].map(listSpeakers))).toEqual([['Noor'], ['Noor'], [], []]);
});
