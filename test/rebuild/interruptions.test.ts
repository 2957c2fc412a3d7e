import { expect, test } from 'vitest';
import { Kind, Mode, Phase } from '../../src/client/connect.js';
import { createTestBackend } from '../support/backend.js';
import { spawnService } from '../support/cli.js';
import { startTestModel } from '../support/model.js';
import { startTestService } from '../support/service.js';
import { createMessage } from '../support/workspace.js';
import {
  blockLastRound,
  collectProgress,
  createFillerMessages,
  createModelScripts,
  createRebuildClient,
  extractFacts,
  isPaused,
  KEY_FACT,
  REBUILD_SETTINGS,
  setUpSharedService,
  WIFI_FACT,
  waitForProgress,
} from './support.js';

const setUp = setUpSharedService();
const recallFacts = (ws) => ws.recallTexts('spare key wifi', { kinds: [Kind.PROJECT], peek: true });

/** Stores the memory KEY_FACT, and scripts `model` so that a rebuild replaces it with WIFI_FACT. */
async function seedOutdatedMemory(model, ws) {
  model.extract = (call) => extractFacts(call).map((memory) => ({ ...memory, text: KEY_FACT }));
  await ws.ingestAndConsolidate(createMessage(WIFI_FACT, { id: 'wifi' }), ...createFillerMessages());
  Object.assign(model, { extract: extractFacts, calls: [] });
}

test('pauses during a model outage, sends heartbeats and serves the old memories, then resumes', async () => {
  const { model, service, ws } = setUp();
  await seedOutdatedMemory(model, ws);
  model.extract = () => ({ status: 500 });
  const paused = await waitForProgress(ws.streamRebuild(), isPaused);
  expect(paused).toMatchObject({ done: 0, error: expect.stringContaining('HTTP 500') });
  expect(await recallFacts(ws)).toEqual([KEY_FACT]);
  let previous = null;
  const isHeartbeat = (progress) => {
    const hasSameCallCount = progress.usage.calls === previous?.usage.calls;
    previous = progress;
    return hasSameCallCount;
  };
  // Moving the clock back postpones the retry, so any further progress message is a heartbeat.
  service.advanceClock(-600_000);
  expect(await waitForProgress(ws.watchRebuild(), isHeartbeat)).toMatchObject({ phase: Phase.PAUSED });

  model.extract = extractFacts;
  service.advanceClock(1_200_000);
  expect(await ws.waitForRebuildEnd()).toMatchObject({ phase: Phase.DONE, error: '' });
  expect(await recallFacts(ws)).toEqual([WIFI_FACT]);
});

test('changes nothing and leaves no staged data when cancelled midway', async () => {
  const { model, ws, runDuringRebuild } = setUp();
  await seedOutdatedMemory(model, ws);
  await ws.ingest(createMessage('chatter that waits', { channel: 'lounge' }));
  const before = await ws.snapshotMemories();
  const expectNoChange = async () => {
    await ws.waitUntilIndexed();
    expect(await recallFacts(ws)).toEqual([KEY_FACT]);
    expect(await ws.listAllMemories()).toEqual(before);
    expect(await ws.getStatus()).toMatchObject({ memories: 1, unconsolidated: 1 });
  };
  const cancelAfterCheck = async () => {
    await expectNoChange();
    expect(await ws.cancelRebuild()).toMatchObject({ phase: Phase.CANCELLED, done: 120, memories: 1 });
  };
  expect(await runDuringRebuild(cancelAfterCheck, { mode: Mode.RESET })).toMatchObject({ phase: Phase.CANCELLED });
  await expectNoChange();

  model.extract = () => [];
  expect(await ws.rebuild()).toMatchObject({ phase: Phase.DONE, done: 123 });
  expect(await ws.cancelRebuild()).toMatchObject({ phase: Phase.DONE });
  expect(await ws.listMemories()).toEqual([]);
});

test('resumes after SIGKILL without extracting a finished batch again', async () => {
  const model = await startTestModel(createModelScripts());
  const settings = {
    ...(await createTestBackend()),
    ...model.chatSettings,
    ...REBUILD_SETTINGS,
    EMBEDDING_MODEL_GROUP: 'none',
    LEASE_SECONDS: 2,
  };
  const firstProcess = await spawnService(settings);
  await seedOutdatedMemory(model, createRebuildClient(firstProcess, 'w'));
  const lastRoundReached = blockLastRound(model);
  const { jobId } = await createRebuildClient(firstProcess, 'w').startRebuild();
  await lastRoundReached;
  await firstProcess.kill();

  model.calls = [];
  const lastRoundReachedAgain = blockLastRound(model);
  const ws = createRebuildClient(await spawnService(settings), 'w');
  const release = await lastRoundReachedAgain;
  expect(await recallFacts(ws)).toEqual([KEY_FACT]);
  release();
  expect(await ws.waitForRebuildEnd()).toMatchObject({ jobId, phase: Phase.DONE, done: 122 });
  expect(model.calls).toMatchObject([{ lines: { length: 2 } }]);
  expect(await recallFacts(ws)).toEqual([WIFI_FACT]);
});

test('ends progress streams on shutdown, and fails with no changes after a restart without a chat model', async () => {
  const model = await startTestModel(createModelScripts());
  const service = await startTestService({ ...model.chatSettings, ...REBUILD_SETTINGS, EMBEDDING_MODEL_GROUP: 'none' });
  const ws = createRebuildClient(service);
  await seedOutdatedMemory(model, ws);
  const before = await ws.snapshotMemories();
  const lastRoundReached = blockLastRound(model);
  // The message shows that shutdown ended the stream. A connection destroyed after the grace period gives a different error.
  const watcher = expect(collectProgress(ws.streamRebuild())).rejects.toThrow(/unavailable.*shutting down/);
  await lastRoundReached;
  await service.restart({ CONSOLIDATION_MODEL_GROUP: '' });
  await watcher;

  expect(await ws.waitForRebuildEnd()).toMatchObject({
    phase: Phase.FAILED,
    error: expect.stringContaining('MEMORY_CONSOLIDATION_MODEL_GROUP'),
  });
  expect(await ws.listAllMemories()).toEqual(before);
  await expect(ws.rebuild({ mode: Mode.EXTRACT })).rejects.toThrow(/failed_precondition/);
  expect(await ws.rebuild()).toMatchObject({ mode: Mode.REINDEX, phase: Phase.DONE });
});
