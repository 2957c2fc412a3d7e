import { Code } from '@connectrpc/connect';
import { expect, test } from 'vitest';
import { Kind, Role } from '../../src/client/connect.js';
import { findDataResidue } from '../support/data-residue.js';
import { startSharedService } from '../support/lifecycle.js';
import { createMessage, createTaskResult, toJsonText } from '../support/workspace.js';
import { exportRecords, getRecordValues, importRecords } from '../transfer/support.js';

const { service, createWorkspace } = await startSharedService({ CONSOLIDATION_MSG_THRESHOLD: 100_000 });

const recallSorted = async (ws, query, fields) => [...new Set(await ws.recallTexts(query, fields))].sort();

test("an owner's conversations share one memory, beside the shared one", async () => {
  const ws = createWorkspace();
  await ws.ingest(
    createMessage('Travel policy: economy.'),
    createMessage('Travel: I like aisle seats.', { channel: 'monday', ownerId: 'alice', authorId: 'alice' }),
    createMessage('Travel preference noted.', { channel: 'monday', role: Role.ASSISTANT }),
    createTaskResult('Travel booked.', { channel: '', ownerId: 'alice' }),
    createMessage('Travel by train only.', { channel: '', ownerId: 'bob' }),
  );
  await ws.consolidate();
  const expected = ['Travel booked.', 'Travel policy: economy.', 'Travel preference noted.', 'Travel: I like aisle seats.'];
  for (const request of [{ ownerId: 'alice', channel: 'tuesday' }, { ownerId: 'alice', channel: '' }, { channel: 'monday' }])
    expect(await recallSorted(ws, 'travel', request)).toEqual(expected);
  for (const request of [{ authorId: 'alice' }, { channel: '' }, { ownerId: 'Alice' }])
    expect(await recallSorted(ws, 'travel', request)).toEqual(['Travel policy: economy.']);
});

test.each([false, true])('a channel (private: %s) that gets an owner takes its messages and memories along', async (isPrivate) => {
  const ws = createWorkspace();
  await ws.ingest(createMessage('Hello.', { channel: 'first', ownerId: 'alice' }));
  await ws.ingestAndConsolidate(createMessage('The locker code is 12.', { channel: 'dm', private: isPrivate }));
  const { id } = await ws.createMemory('The locker is blue.', { channel: 'dm' });
  await ws.ingest(createMessage('', { channel: 'dm', ownerId: 'alice' }));
  await ws.waitUntilIndexed();
  await ws.expectNotRecalled('locker');
  expect(await recallSorted(ws, 'locker', { ownerId: 'alice' })).toEqual(['The locker code is 12.', 'The locker is blue.']);
  expect(await ws.listMemoryTexts({ ownerId: 'alice', query: 'locker' })).toEqual(['The locker code is 12.', 'The locker is blue.']);
  expect((await ws.getMemory(id)).memory.ownerId).toBe('alice');
});

test("a request with an event for another owner's channel stores nothing", async () => {
  const ws = createWorkspace();
  await ws.ingest(createMessage('Mine.', { channel: 'chat', ownerId: 'alice' }));
  const request = ws.ingest(createMessage('Valid.'), createMessage('Also mine.', { channel: 'chat', ownerId: 'bob' }));
  await expect(request).rejects.toMatchObject({ code: Code.FailedPrecondition });
  expect((await ws.getStatus()).messages).toBe(1);
});

test('two owners can use one idempotency key', async () => {
  const ws = createWorkspace();
  await ws.ingest(createMessage('Hello.'));
  for (const ownerId of ['alice', 'bob', 'alice'])
    await ws.createMemory(`Note of ${ownerId}.`, { ownerId, channel: 'general', idempotencyKey: 'k' });
  expect(await ws.listMemoryTexts()).toEqual(['Note of alice.', 'Note of bob.']);
});

test("Forget by channel leaves the owner's other data, and Forget by owner leaves none", async () => {
  const ws = createWorkspace();
  const createEvent = (channel, fields) =>
    createMessage(`Quokka in ${channel}.`, { channel, ownerId: 'alice', time: '2024-01-01', ...fields });
  await ws.ingestAndConsolidate(
    createEvent('one'),
    createEvent('two', { tags: ['quokkatag'], metadata: { note: 'quokkavalue' } }),
    createEvent('three', { channelName: 'Quokka room' }),
    createMessage('Wombat.', { channel: '', ownerId: 'bob' }),
  );
  for (const channel of ['one', '']) await ws.createMemory(`Quokka note for [${channel}].`, { ownerId: 'alice', channel });
  const oldRecords = await exportRecords(service, ws.name);
  await ws.forget({ channel: 'one' });
  expect(await ws.listMemoryTexts({ query: 'note' })).toEqual(['Quokka note for [].']);

  await ws.consolidate();
  const counts = { messages: 2, memories: 3 };
  for (const validateOnly of [true, false]) expect(await ws.forget({ ownerId: 'alice', validateOnly })).toMatchObject(counts);
  expect(await ws.ingest(createEvent('late'), createEvent('two', { ownerId: '' }))).toMatchObject({ skipped: 2 });
  await importRecords(service, ws.name, oldRecords);
  expect(await ws.listMemoryTexts()).toEqual(['Wombat.']);
  expect(await findDataResidue(service, 'quokka')).toEqual([]);
  expect(await ws.ingest(createEvent('two', { time: service.now() + 60_000 }))).toMatchObject({ accepted: 1 });
});

test("an owner's memory from a shared channel survives Forget of that channel, also through export and import", async () => {
  const [ws, copy] = [createWorkspace(), createWorkspace()];
  await ws.ingest(createMessage('Hello.'));
  await ws.createMemory('Window seats.', { channel: 'general', ownerId: 'alice' });
  await ws.forget({ channel: 'general' });
  await importRecords(service, copy.name, await exportRecords(service, ws.name));
  for (const workspace of [ws, copy]) expect(await workspace.listMemories({ ownerId: 'alice' })).toMatchObject([{ text: 'Window seats.' }]);
});

test("one person's export has what is by and about them, nobody else's private data, and can be imported", async () => {
  const ws = createWorkspace();
  const createEvent = (authorId, channel, fields) =>
    createMessage(`[${authorId} in ${channel}]`, { id: authorId, authorId, channel, ...fields });
  await ws.ingestAndConsolidate(
    ...['ken', 'mina'].flatMap((authorId) => [
      createEvent(authorId, 'general'),
      createEvent(authorId, 'hr', { private: true, channelName: 'Layoffs' }),
    ]),
    createEvent('ken', 'dm', { private: true }),
    createEvent('bot', 'dm', { role: Role.ASSISTANT }),
    createEvent('ken', 'visit', { ownerId: 'carol' }),
  );
  await ws.createMemory('[about ken]', { kind: Kind.MEMBER, subjectId: 'ken' });
  await ws.createMemory('[private about ken]', { kind: Kind.MEMBER, subjectId: 'ken', ownerId: 'carol' });
  await ws.createMemory('[owned by ken]', { ownerId: 'user-7' });
  const records = await exportRecords(service, ws.name, { authorId: 'ken', ownerId: 'user-7' });
  const listTexts = (kind) =>
    getRecordValues(records, kind)
      .map(({ text }) => text)
      .sort();
  expect(listTexts('event')).toEqual(['[bot in dm]', '[ken in dm]', '[ken in general]', '[ken in hr]', '[ken in visit]']);
  expect(listTexts('memory')).toEqual(['[about ken]', '[bot in dm]', '[ken in dm]', '[ken in general]', '[owned by ken]']);
  expect(toJsonText(records)).not.toMatch(/Layoffs|carol|mina in/);

  const copy = createWorkspace();
  expect((await importRecords(service, copy.name, records)).events.added).toBe(5);
  expect(await copy.listMemoryTexts({ ownerId: 'user-7' })).toEqual(['[owned by ken]']);
  await copy.waitUntilIndexed();
  await copy.expectNotRecalled('visit');
});

test("an overview among many owners lists the owner's and the shared messages, newest first", async () => {
  const ws = createWorkspace();
  const createReport = (name, day, fields) => createMessage(`The ${name} report is ready.`, { time: Date.UTC(2024, 0, day), ...fields });
  await ws.ingest(
    createReport('first', 1, { channel: 'one', ownerId: 'alice' }),
    createReport('shared', 2),
    createReport('third', 3, { channel: 'two', ownerId: 'alice' }),
    ...Array.from({ length: 450 }, (_, i) => createMessage('', { channel: '', ownerId: `user-${i}` })),
    createReport('foreign', 4, { channel: '', ownerId: 'user-7' }),
  );
  const listNames = async (fields) => (await ws.recallTexts('', { kinds: [Kind.MESSAGE], ...fields })).map((text) => text.split(' ')[1]);
  expect(await listNames({ ownerId: 'alice' })).toEqual(['third', 'shared', 'first']);
  expect(await listNames({ ownerId: 'alice', channels: ['one', 'owner:user-7'] })).toEqual(['first']);
});
