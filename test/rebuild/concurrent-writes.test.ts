import { expect, test } from 'vitest';
import { Kind, Mode, Phase, State } from '../../src/client/connect.js';
import { createDeletion, createMessage } from '../support/workspace.js';
import {
  blockLastRound,
  collectProgress,
  createFillerMessages,
  extractFacts,
  KEY_FACT,
  MYSQL_FACT,
  POSTGRES_FACT,
  setUpSharedService,
  WIFI_FACT,
} from './support.js';

const setUp = setUpSharedService();
const PROJECT_FILTER = { kinds: [Kind.PROJECT] };
const testEachMode = test.each([
  ['an extraction', Mode.EXTRACT],
  ['a reset', Mode.RESET],
]);

testEachMode('keeps exactly one copy of each memory consolidated during %s', async (_, mode) => {
  const { ws, createDatedMessage, runDuringRebuild } = setUp();
  await ws.ingest(createDatedMessage(KEY_FACT, 'key', 3), createDatedMessage(MYSQL_FACT, 'my', 3), ...createFillerMessages());
  let expectedMemories = [];
  await runDuringRebuild(
    async () => {
      await ws.ingestAndConsolidate(
        createDatedMessage(WIFI_FACT, 'wifi'),
        createDatedMessage(KEY_FACT, 'again'),
        createDatedMessage(POSTGRES_FACT, 'pg'),
      );
      expectedMemories = await ws.snapshotMemories();
    },
    { mode },
  );
  expect(await ws.listAllMemories()).toEqual(expectedMemories);
  expect(await ws.listMemorySources()).toEqual([
    [WIFI_FACT, 'wifi'],
    [POSTGRES_FACT, 'pg'],
    [KEY_FACT, 'key', 'again'],
  ]);
});

test('inserts a concurrently consolidated memory into a staged supersession chain', async () => {
  const { ws, createDatedMessage, runDuringRebuild } = setUp();
  await ws.ingest(createDatedMessage(MYSQL_FACT, 'first', 90), createDatedMessage(MYSQL_FACT, 'back', 60), ...createFillerMessages());
  await runDuringRebuild(
    async () => {
      await ws.ingest(createDatedMessage(POSTGRES_FACT, 'later', 2));
      await ws.consolidate({});
    },
    { allHistory: true },
  );
  expect(await ws.listMemorySources()).toEqual([[POSTGRES_FACT, 'later']]);
  expect(await ws.listMemorySources(State.REPLACED)).toEqual([[MYSQL_FACT, 'first', 'back']]);
});

test('keeps a staged restatement current when an earlier change is consolidated concurrently', async () => {
  const { model, ws, createDatedMessage, runDuringRebuild } = setUp();
  await ws.ingestAndConsolidate(createDatedMessage(MYSQL_FACT, 'first', 20));
  model.extract = () => [];
  await ws.ingestAndConsolidate(createDatedMessage(MYSQL_FACT, 'back', 5), ...createFillerMessages());
  model.extract = extractFacts;
  await runDuringRebuild(() => ws.ingestAndConsolidate(createDatedMessage(POSTGRES_FACT, 'moved', 10)));
  expect(await ws.listMemorySources()).toEqual([[MYSQL_FACT, 'back']]);
  expect(await ws.listMemorySources(State.REPLACED)).toEqual([
    [MYSQL_FACT, 'first'],
    [POSTGRES_FACT, 'moved'],
  ]);
});

testEachMode('removes the memories of messages deleted during %s, and keeps those with other sources', async (_, mode) => {
  const { ws, createDatedMessage, runDuringRebuild } = setUp();
  await ws.ingestAndConsolidate(
    createDatedMessage(KEY_FACT, 'key', 4),
    createDatedMessage(KEY_FACT, 'again', 3),
    createDatedMessage(WIFI_FACT, 'wifi', 2),
    ...createFillerMessages(),
  );
  const sources = ['key', 'wifi'].map((id) => ({ channel: 'general', id }));
  await runDuringRebuild(() => ws.ingest(...sources.map(({ id }) => createDeletion(id))), { mode });
  expect(await ws.listMemorySources()).toEqual([[KEY_FACT, 'again']]);
  expect(await ws.recallTexts('wifi Harbour')).not.toContain(WIFI_FACT);
});

test('does not restore a memory forgotten by id during a reset, or a message forgotten during extraction', async () => {
  const { ws, createDatedMessage, runDuringRebuild } = setUp();
  await ws.ingestAndConsolidate(createDatedMessage(KEY_FACT, 'key'), ...createFillerMessages());
  await ws.ingest(createDatedMessage(WIFI_FACT, 'wifi', 0, { channel: 'lounge' }));
  const [{ id }] = await ws.listMemories();
  const forgetBoth = async () => {
    await ws.forget({ memoryIds: [id] });
    await ws.forget({ sources: [{ channel: 'lounge', id: 'wifi' }] });
  };
  expect(await runDuringRebuild(forgetBoth, { mode: Mode.RESET })).toMatchObject({ phase: Phase.DONE });
  expect(await ws.listAllMemories()).toEqual([]);
  await ws.expectNotRecalled('spare key wifi');
});

test('uses the new text of a message edited during the rebuild', async () => {
  const { service, ws, createDatedMessage, runDuringRebuild } = setUp();
  await ws.ingestAndConsolidate(createDatedMessage(KEY_FACT, 'key', 40));
  await ws.ingest(createDatedMessage(WIFI_FACT, 'edited'), ...createFillerMessages());
  await runDuringRebuild(() => ws.ingest(createDatedMessage(KEY_FACT, 'edited', 1, { editTime: service.now() })));
  expect(await ws.listMemorySources()).toEqual([[KEY_FACT, 'key', 'edited']]);
});

testEachMode('ends %s although a message is edited during every pass, and consolidates the rest afterwards', async (_, mode) => {
  const { model, service, ws, createDatedMessage } = setUp();
  await ws.ingest(createDatedMessage(KEY_FACT, 'key', 40), createDatedMessage('chatter', 'edited', 40));
  let editCount = 0;
  model.extract = async (call) => {
    await ws.ingest(createDatedMessage(`chatter ${++editCount}`, 'edited', 40, { editTime: service.now() + editCount }));
    return extractFacts(call);
  };
  expect(await ws.rebuild({ mode, allHistory: true })).toMatchObject({ phase: Phase.DONE });
  model.extract = extractFacts;
  // The messages are outside the lookback window, so only the rebuild can have queued them.
  await ws.consolidate();
  expect(await ws.listMemorySources()).toEqual([[KEY_FACT, 'key']]);
});

test('does not supersede a staged memory by one that is deleted while the two are compared, and does not compare the others again', async () => {
  const { model, ws, createDatedMessage, runDuringRebuild } = setUp();
  await ws.ingest(createDatedMessage(MYSQL_FACT, 'first', 60), ...createFillerMessages());
  const { reconcile } = model;
  let comparisonCount = 0;
  async function consolidateChanges() {
    await ws.ingestAndConsolidate(createDatedMessage(POSTGRES_FACT, 'later', 2, { channel: 'ops' }));
    await ws.ingestAndConsolidate(createDatedMessage('The MySQL database has a replica.', 'replica', 1, { channel: 'backups' }));
    model.reconcile = async (call) => {
      comparisonCount++;
      await ws.ingest(createDeletion('later', 'ops'));
      return reconcile(call);
    };
  }
  expect(await runDuringRebuild(consolidateChanges, { allHistory: true })).toMatchObject({ phase: Phase.DONE });
  expect(await ws.listMemorySources()).toContainEqual([MYSQL_FACT, 'first']);
  expect(await ws.recallTexts('database')).not.toContain(POSTGRES_FACT);
  expect(comparisonCount).toBe(1);
});

test('does not bring back the old text of a memory that is edited while it is compared with a staged duplicate', async () => {
  const { model, ws, createDatedMessage, runDuringRebuild } = setUp();
  const editedText = 'The spare key is with the porter.';
  await ws.ingest(createDatedMessage(KEY_FACT, 'first', 60), createDatedMessage(MYSQL_FACT, 'my', 60), ...createFillerMessages());
  const { reconcile } = model;
  async function consolidateRestatement() {
    await ws.ingest(createDatedMessage(KEY_FACT, 'again', 2), createDatedMessage(POSTGRES_FACT, 'pg', 2));
    await ws.consolidate({});
    const { id } = (await ws.listMemories()).find(({ text }) => text === KEY_FACT);
    model.reconcile = async (call) => {
      model.reconcile = reconcile;
      await ws.updateMemory({ id, text: editedText });
      return reconcile(call);
    };
  }
  await runDuringRebuild(consolidateRestatement, { allHistory: true });
  expect((await ws.listMemorySources()).map(([text]) => text)).toEqual([POSTGRES_FACT, editedText]);
});

test('ends although the older batches, which were ingested last, are edited during every extraction', async () => {
  const { model, service, ws, createDatedMessage } = setUp();
  const createPrivateMessage = (channel, fields) => createDatedMessage('chatter', 'edited', 50, { channel, private: true, ...fields });
  await ws.ingest(createDatedMessage(KEY_FACT, 'key', 40), createPrivateMessage('a'), createPrivateMessage('b'));
  let editCount = 0;
  model.extract = async (call) => {
    const fields = { text: `chatter ${++editCount}`, editTime: service.now() + editCount };
    await ws.ingest(createPrivateMessage('a', fields), createPrivateMessage('b', fields));
    return extractFacts(call);
  };
  expect(await ws.rebuild({ allHistory: true })).toMatchObject({ phase: Phase.DONE });
  expect(await ws.listMemorySources()).toEqual([[KEY_FACT, 'key']]);
});

test('makes memories private when their channel becomes private during the rebuild, and keeps those of other channels', async () => {
  const { ws, createDatedMessage, runDuringRebuild } = setUp();
  const dm = { channel: 'dm' };
  await ws.ingestAndConsolidate(createDatedMessage(KEY_FACT, 'open', 3), createDatedMessage(KEY_FACT, 'closed', 2, dm));
  await ws.ingest(createDatedMessage(WIFI_FACT, 'wifi', 1, dm), ...createFillerMessages());
  await runDuringRebuild(() => ws.ingest(createMessage('chatter, hush', { ...dm, private: true })));
  expect(await ws.recallTexts('wifi Harbour')).not.toContain(WIFI_FACT);
  expect(await ws.recallTexts('wifi Harbour', { ...PROJECT_FILTER, ...dm })).toEqual([WIFI_FACT]);
  expect((await ws.listMemories()).filter((memory) => !memory.private)).toMatchObject([{ text: KEY_FACT, sources: [{ id: 'open' }] }]);
});

test('keeps exactly one copy of a memory pinned or unpinned during a reset', async () => {
  const { ws, createDatedMessage, runDuringRebuild } = setUp();
  await ws.ingestAndConsolidate(createDatedMessage(KEY_FACT, 'key'), createDatedMessage(WIFI_FACT, 'wifi'), ...createFillerMessages());
  const [initiallyPinned, initiallyUnpinned] = await ws.listMemories();
  await ws.updateMemory({ id: initiallyPinned.id, pinned: true });
  const swapPins = () =>
    Promise.all([ws.updateMemory({ id: initiallyPinned.id, pinned: false }), ws.updateMemory({ id: initiallyUnpinned.id, pinned: true })]);
  await runDuringRebuild(swapPins, { mode: Mode.RESET });
  expect(await ws.listMemories()).toMatchObject([{ id: initiallyPinned.id }, { id: initiallyUnpinned.id }]);
});

test('ends the job when its workspace is deleted, and leaves no state to a new workspace of the same name', async () => {
  const { model, service, ws, createDatedMessage } = setUp();
  await ws.ingest(createDatedMessage(KEY_FACT, 'key'), ...createFillerMessages());
  const lastRoundReached = blockLastRound(model);
  const watcher = expect(collectProgress(ws.streamRebuild())).rejects.toThrow(/not_found/);
  const release = await lastRoundReached;
  await service.admin.deleteWorkspace({ workspace: ws.name });
  await watcher;
  release();
  await ws.ingest(createDatedMessage(WIFI_FACT, 'wifi'));
  await expect(ws.waitForRebuildEnd()).rejects.toThrow(/has no rebuild jobs/);
  await ws.rebuild();
  expect(await ws.listMemorySources()).toEqual([[WIFI_FACT, 'wifi']]);
});
