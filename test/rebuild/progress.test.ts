import { expect, onTestFinished, test } from 'vitest';
import { Mode, Phase } from '../../src/client/connect.js';
import { createMessage } from '../support/workspace.js';
import {
  collectProgress,
  createFillerMessages,
  createRebuildClient,
  KEY_FACT,
  MYSQL_FACT,
  POSTGRES_FACT,
  setUpSharedService,
  waitForProgress,
} from './support.js';

const setUp = setUpSharedService({ MODEL_GROUP_CHAT_INPUT_PRICE: 1, MODEL_GROUP_CHAT_OUTPUT_PRICE: 5 });

test('reports the message count and model usage in its progress', async () => {
  const { model, ws, createDatedMessage } = setUp();
  await ws.ingest(createDatedMessage(MYSQL_FACT, 'my', 2), createDatedMessage(POSTGRES_FACT, 'pg'), ...createFillerMessages());
  const updates = await collectProgress(ws.streamRebuild());
  const callCount = model.calls.length;
  expect(model.calls.map(({ purpose }) => purpose)).toContain('reconcile');
  expect(updates.at(-1)).toMatchObject({
    ...{ workspace: ws.name, phase: Phase.DONE, done: 123, total: 123, memories: 2 },
    usage: {
      calls: callCount,
      inputTokens: BigInt(100 * callCount),
      outputTokens: BigInt(20 * callCount),
      costUsd: expect.closeTo(callCount * 0.0002, 8),
    },
  });
  const doneCounts = updates.map((progress) => progress.done);
  expect(doneCounts).toEqual(doneCounts.toSorted((a, b) => a - b));
});

test('joins an identical request to the running job and rejects a different one, while watchers disconnect, reconnect or stall', async () => {
  const { ws, runDuringRebuild } = setUp();
  await ws.ingest(createMessage(KEY_FACT), ...createFillerMessages());
  const stalledWatcher = new AbortController();
  onTestFinished(() => stalledWatcher.abort());
  let jobId = '';
  const finalProgress = await runDuringRebuild(async () => {
    const currentProgress = await waitForProgress(ws.watchRebuild());
    expect(currentProgress).toMatchObject({ phase: Phase.EXTRACTING, done: 120, total: 122, memories: 1, eta: expect.anything() });
    jobId = currentProgress.jobId;
    await ws.watchRebuild({ jobId }, { signal: stalledWatcher.signal })[Symbol.asyncIterator]().next();
    expect(await ws.startRebuild({ lookbackDays: 30, mode: Mode.EXTRACT })).toMatchObject({ jobId });
    for (const otherOptions of [{ mode: Mode.RESET }, { lookbackDays: 7 }, { allHistory: true }]) {
      await expect(ws.startRebuild(otherOptions)).rejects.toThrow(new RegExp(`failed_precondition.*${jobId}`));
    }
  });
  expect(finalProgress).toMatchObject({ jobId, phase: Phase.DONE });
  expect(await collectProgress(ws.watchRebuild({ jobId }))).toEqual([finalProgress]);
});

test('paginates ListRebuilds over all workspaces, newest first, and rejects the jobId of another workspace', async () => {
  const [{ service, ws }, { ws: otherWs }] = [setUp(), setUp()];
  await Promise.all([ws, otherWs].map((client) => client.ingest(createMessage(KEY_FACT))));
  const jobs = [await ws.rebuild(), await otherWs.rebuild(), await ws.rebuild({ mode: Mode.REINDEX })];
  const firstPage = await service.admin.listRebuilds({ pageSize: 2 });
  const secondPage = await service.admin.listRebuilds({ pageSize: 2, pageToken: firstPage.nextPageToken });
  expect([firstPage.rebuilds, secondPage.rebuilds, secondPage.nextPageToken]).toEqual([[jobs[2], jobs[1]], [jobs[0]], '']);
  await expect(otherWs.cancelRebuild({ jobId: jobs[0].jobId })).rejects.toThrow(/not_found.*jobId/);
  await expect(collectProgress(otherWs.watchRebuild({ jobId: jobs[0].jobId }))).rejects.toThrow(/not_found.*jobId/);
});

test.each([Mode.EXTRACT, Mode.RESET])('estimates the call count in mode %i without calling a model or changing data', async (mode) => {
  const { model, ws, createDatedMessage } = setUp();
  await ws.ingestAndConsolidate(
    createDatedMessage(MYSQL_FACT, 'my', 2),
    createDatedMessage(POSTGRES_FACT, 'pg'),
    createDatedMessage('<|endoftext|>', 'token'),
    ...createFillerMessages(),
  );
  await ws.waitUntilIndexed();
  model.calls = [];
  const [before, embeddedCount] = [await ws.snapshotMemories(), model.embeddedCount];
  const [estimate, ...extraUpdates] = await collectProgress(ws.streamRebuild({ mode, validateOnly: true }));
  expect([extraUpdates, model.calls, model.embeddedCount, await ws.listAllMemories()]).toEqual([[], [], embeddedCount, before]);
  await expect(ws.waitForRebuildEnd()).rejects.toThrow(/has no rebuild jobs/);

  const { total, usage } = await ws.rebuild({ mode });
  expect(estimate).toMatchObject({ jobId: '', total, usage: { calls: usage.calls, unpricedCalls: 0 } });
  expect(estimate.usage.costUsd).toBeGreaterThan(0);
});

test('rejects an invalid request, names the field and starts no job', async () => {
  const { service, ws } = setUp();
  await expect(ws.rebuild()).rejects.toThrow(/not_found/);
  await expect(createRebuildClient(service, '').rebuild()).rejects.toThrow(/invalid_argument.*workspace/);
  await ws.ingest(createMessage(KEY_FACT));
  for (const fields of [{ lookbackDays: -1 }, { lookbackDays: 36_501 }, { lookbackDays: 7, allHistory: true }, { mode: 9 }]) {
    await expect(ws.rebuild(fields)).rejects.toThrow(new RegExp(`invalid_argument.*${Object.keys(fields)[0]}`));
  }
  await expect(service.admin.listRebuilds({ pageToken: 'nonsense' })).rejects.toThrow(/invalid_argument.*pageToken/);
  await service.admin.updateWorkspace({ workspace: ws.name, enabled: false });
  await expect(ws.rebuild()).rejects.toThrow(/failed_precondition/);
  await expect(ws.cancelRebuild()).rejects.toThrow(/not_found.*has no rebuild jobs/);
});
