import { expect, test } from 'vitest';
import { Kind, Mode, Phase, State } from '../../src/client/connect.js';
import { DAY } from '../../src/core/util/time.js';
import { createLookupExtractor } from '../support/model-scripts.js';
import { createTaskResult } from '../support/workspace.js';
import { extractFacts, isPaused, KEY_FACT, MYSQL_FACT, POSTGRES_FACT, setUpSharedService, WIFI_FACT, waitForProgress } from './support.js';

const setUp = setUpSharedService();
const PROJECT_FILTER = { kinds: [Kind.PROJECT] };

test('archives memories that extraction does not reproduce, and makes new ones recallable immediately', async () => {
  const { model, ws, createDatedMessage } = setUp();
  model.extract = createLookupExtractor({ [KEY_FACT]: { text: 'Nobody has a boat.' } });
  await ws.ingestAndConsolidate(createDatedMessage(KEY_FACT, 'key'));
  model.extract = extractFacts;
  expect(await ws.rebuild()).toMatchObject({ mode: Mode.EXTRACT, phase: Phase.DONE, done: 1, total: 1, memories: 1, error: '' });
  expect(await ws.recallTexts('spare key boat', PROJECT_FILTER)).toEqual([KEY_FACT]);
  expect(await ws.listMemories({ state: State.ARCHIVED })).toMatchObject([{ text: 'Nobody has a boat.', archivedBy: 'rebuild' }]);
});

test('keeps a memory older than the 30-day window and an edited memory, without duplicates', async () => {
  const { ws, createDatedMessage } = setUp();
  await ws.ingestAndConsolidate(
    createDatedMessage(KEY_FACT, 'old', 90),
    createDatedMessage(WIFI_FACT, 'wifi', 5),
    createDatedMessage(WIFI_FACT, 'again', 4),
  );
  const wifi = (await ws.listMemories()).find(({ text }) => text === WIFI_FACT);
  await ws.updateMemory({ id: wifi.id, text: 'Visitors connect to Lighthouse.' });
  const before = await ws.snapshotMemories();
  expect(await ws.rebuild()).toMatchObject({ phase: Phase.DONE, total: 2 });
  expect(await ws.listAllMemories()).toEqual(before);
  expect(before).toHaveLength(2);
});

test('refuses a reset whose window has no messages, and names the window and the number of memories', async () => {
  const { ws, createDatedMessage } = setUp();
  await ws.ingestAndConsolidate(createDatedMessage(KEY_FACT, 'key', 90), createDatedMessage(WIFI_FACT, 'wifi', 80));
  for (const validateOnly of [true, false])
    await expect(ws.rebuild({ mode: Mode.RESET, validateOnly })).rejects.toThrow(
      /failed_precondition.* 30-day window since \d{4}-.* archive 2 memories .*allHistory/,
    );
  expect(await ws.listMemories()).toHaveLength(2);
  expect(await ws.rebuild({ mode: Mode.RESET, allHistory: true })).toMatchObject({ phase: Phase.DONE, memories: 2 });
});

test('archives every unpinned memory in a reset, regardless of age and origin', async () => {
  const { service, ws, createDatedMessage } = setUp();
  await ws.ingestAndConsolidate(
    createDatedMessage(KEY_FACT, 'old', 90),
    createDatedMessage(WIFI_FACT, 'wifi'),
    createDatedMessage(MYSQL_FACT, 'db'),
  );
  await service.admin.createMemory({ workspace: ws.name, text: 'Lunch is at noon.' });
  const pinned = (await ws.listMemories()).find(({ text }) => text === MYSQL_FACT);
  await ws.updateMemory({ id: pinned.id, pinned: true });
  service.advanceClock(1);
  expect(await ws.rebuild({ mode: Mode.RESET })).toMatchObject({ phase: Phase.DONE, memories: 2 });
  expect(await ws.listMemories()).toMatchObject([{ text: WIFI_FACT }, { id: pinned.id }]);
  expect(await ws.listMemorySources(State.ARCHIVED)).toEqual([[WIFI_FACT, 'wifi'], ['Lunch is at noon.'], [KEY_FACT, 'old']]);
});

test('embeds everything again in a reindex with no chat call, and pauses while the embedding model is down', async () => {
  const { model, service, ws, createDatedMessage } = setUp();
  await ws.ingestAndConsolidate(createDatedMessage(KEY_FACT, 'old', 90), createDatedMessage(WIFI_FACT, 'wifi'));
  await ws.waitUntilIndexed();
  const [before, embed, embeddedTexts] = [await ws.snapshotMemories(), model.embed, []];
  model.calls = [];
  model.embed = () => ({ status: 500 });
  expect(await waitForProgress(ws.streamRebuild({ mode: Mode.REINDEX }), isPaused)).toMatchObject({
    error: expect.stringContaining('embedding model'),
  });
  model.embed = (texts) => {
    embeddedTexts.push(...texts);
    return embed(texts);
  };
  service.advanceClock(60_000);
  expect(await ws.waitForRebuildEnd()).toMatchObject({ phase: Phase.DONE, done: 4, total: 4, usage: { calls: 0 } });
  for (const text of [KEY_FACT, WIFI_FACT]) expect(embeddedTexts.join()).toContain(text);
  expect(await ws.getStatus()).toMatchObject({ unindexed: 0 });
  expect(await ws.listAllMemories()).toEqual(before);
  expect(model.calls).toEqual([]);
});

test('keeps the id, strength and state of a reproduced memory, whether identical, paraphrased or superseded', async () => {
  const { model, service, ws, createDatedMessage } = setUp();
  await ws.ingestAndConsolidate(
    createDatedMessage(KEY_FACT, 'key'),
    createDatedMessage(MYSQL_FACT, 'my', 3),
    createDatedMessage(POSTGRES_FACT, 'pg', 2),
  );
  service.advanceClock(20 * DAY);
  const before = await ws.snapshotMemories();
  expect(await ws.listMemorySources(State.REPLACED)).toEqual([[MYSQL_FACT, 'my']]);
  await ws.rebuild();
  expect(await ws.listAllMemories()).toEqual(before);

  model.extract = (call) =>
    extractFacts(call).map((memory) => ({ ...memory, text: memory.text.replace('The database', 'Our chosen database') }));
  expect(await ws.rebuild()).toMatchObject({ phase: Phase.DONE, memories: 3 });
  expect(await ws.listAllMemories()).toEqual(before);
});

test('adds a newly cited source to a memory without strengthening it', async () => {
  const { model, service, ws, createDatedMessage } = setUp();
  await ws.ingestAndConsolidate(createDatedMessage(KEY_FACT, 'key', 2), createDatedMessage('chatter: yes, it is', 'yes'));
  service.advanceClock(20 * DAY);
  const [{ id, strength }] = await ws.snapshotMemories();
  model.extract = () => [{ text: KEY_FACT, kind: 'project', sources: [1, 2] }];
  await ws.rebuild();
  expect(await ws.listAllMemories()).toMatchObject([{ id, strength, sources: [{ id: 'key' }, { id: 'yes' }] }]);
});

test('does not recreate a pruned memory unless a new message restates it', async () => {
  const { model, service, ws, createDatedMessage } = setUp();
  model.extract = (call) => extractFacts(call).map((memory) => ({ ...memory, kind: 'event', importance: 1 }));
  await ws.ingestAndConsolidate(createDatedMessage(KEY_FACT, 'key'));
  service.advanceClock(200 * DAY);
  await service.memory.prune({ workspace: ws.name });
  const before = await ws.snapshotMemories();
  expect(before).toMatchObject([{ archivedBy: 'prune' }]);
  await ws.rebuild({ allHistory: true });
  expect(await ws.listAllMemories()).toEqual(before);

  await ws.ingest(createDatedMessage(KEY_FACT, 'again'));
  await ws.rebuild({ allHistory: true });
  expect(await ws.listMemorySources()).toEqual([[KEY_FACT, 'again']]);
});

test('links a supersession chain across the window boundary, and relinks it when a memory is archived', async () => {
  const { model, ws, createDatedMessage } = setUp();
  await ws.ingestAndConsolidate(createDatedMessage(MYSQL_FACT, 'first', 90));
  await ws.ingest(createDatedMessage(MYSQL_FACT, 'back', 5), createDatedMessage(POSTGRES_FACT, 'moved', 10));
  await ws.rebuild();
  const [back, first, moved] = await ws.listAllMemories();
  expect([first, moved, back]).toMatchObject([
    { sources: [{ id: 'first' }], state: State.REPLACED, successorId: moved.id, validTo: moved.validFrom },
    { sources: [{ id: 'moved' }], state: State.REPLACED, successorId: back.id, validTo: back.validFrom },
    { sources: [{ id: 'back' }], state: State.CURRENT },
  ]);

  model.extract = () => [];
  await ws.rebuild();
  expect(await ws.listMemories()).toMatchObject([{ id: first.id, successorId: '' }]);
  expect(await ws.listMemorySources(State.REPLACED)).toEqual([]);
});

test('consolidates pending messages, and deferred messages inside the window', async () => {
  const { model, ws, createDatedMessage } = setUp();
  await ws.ingest(createDatedMessage(KEY_FACT, 'old', 90), createDatedMessage(WIFI_FACT, 'wifi'));
  await ws.rebuild();
  expect(await ws.getStatus()).toMatchObject({ memories: 1, unconsolidated: 0, deferred: 1 });
  await ws.rebuild({ lookbackDays: 100 });
  expect(await ws.getStatus()).toMatchObject({ memories: 2, deferred: 0 });
  model.calls = [];
  expect(await ws.consolidate()).toMatchObject({ messages: 0 });
  expect(model.calls).toEqual([]);
});

test('keeps the experience extracted from a task result, and does not restore the provisional one', async () => {
  const { model, ws } = setUp();
  model.extract = () => [{ text: 'Auth is in /src/auth/.', kind: 'experience', sources: [1] }];
  await ws.ingestAndConsolidate(createTaskResult('Found it in /src/auth/.', { id: 'task' }));
  for (const mode of [Mode.EXTRACT, Mode.RESET]) {
    await ws.rebuild({ mode });
    expect(await ws.listMemorySources()).toEqual([['Auth is in /src/auth/.', 'task']]);
  }
});

test('keeps the existing memory of a message that the model refuses', async () => {
  const { model, ws, createDatedMessage } = setUp();
  await ws.ingestAndConsolidate(createDatedMessage(KEY_FACT, 'key', 2), createDatedMessage(WIFI_FACT, 'wifi'));
  model.extract = ({ user }) => (user.includes(KEY_FACT) ? { status: 400 } : []);
  expect(await ws.rebuild()).toMatchObject({ phase: Phase.DONE, refused: 1 });
  expect(await ws.listMemorySources()).toEqual([[KEY_FACT, 'key']]);
});

test('sends a private channel in separate model calls, and supersedes no shared memory from it', async () => {
  const { model, ws, createDatedMessage } = setUp();
  await ws.ingest(
    createDatedMessage(MYSQL_FACT, 'open', 2),
    createDatedMessage(POSTGRES_FACT, 'secret', 1, { channel: 'dm', private: true }),
  );
  await ws.rebuild();
  expect(await ws.recallTexts('database', PROJECT_FILTER)).toEqual([MYSQL_FACT]);
  expect(await ws.recallTexts('database', { ...PROJECT_FILTER, channel: 'dm' })).toContain(POSTGRES_FACT);
  expect(await ws.listMemorySources(State.REPLACED)).toEqual([]);
  expect(model.calls.filter(({ user }) => user.includes(MYSQL_FACT) && user.includes(POSTGRES_FACT))).toEqual([]);
});
