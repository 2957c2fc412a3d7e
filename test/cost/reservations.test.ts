import { expect, inject, onTestFinished, test } from 'vitest';
import { Phase } from '../../src/client/connect.js';
import { MINUTE } from '../../src/core/util/time.js';
import { openPostgres } from '../../src/infra/store/dialects/postgres.js';
import { addReservation } from '../../src/infra/store/queries/budget-reservations.js';
import { createRebuildClient, isPaused, waitForProgress } from '../rebuild/support.js';
import { createMessage } from '../support/workspace.js';
import { CHAT_PRICE_SETTINGS, startMeteredService } from './support.js';

const MANUAL_CONSOLIDATION = { CONSOLIDATION_MSG_THRESHOLD: 100_000, CONSOLIDATION_TIME_THRESHOLD_HOURS: 8760 };

/** Starts a service with four batches of pending messages, which it sends concurrently. */
async function setUp(settings = {}) {
  const { service, model } = await startMeteredService({ ...CHAT_PRICE_SETTINGS, ...MANUAL_CONSOLIDATION, ...settings });
  const ws = createRebuildClient(service);
  await ws.ingest(...Array.from({ length: 240 }, (_, i) => createMessage(`topic${i}`)));
  model.extract = () => [];
  const getLedgerTotal = async () => (await service.admin.getUsage({ workspace: ws.name })).total;
  return { service, model, ws, getLedgerTotal };
}

test.each([
  ['token', { DAILY_TOKEN_BUDGET: 8000 }],
  ['cost', { DAILY_COST_BUDGET: 40 }],
])('concurrent calls reserve their output too, so only one runs when it can exhaust the %s budget', async (_, budget) => {
  const { model, ws } = await setUp(budget);
  model.usage = () => ({ prompt_tokens: 100, completion_tokens: 8000 });
  await expect(ws.consolidate()).rejects.toThrow(/resource_exhausted/);
  expect(model.calls).toHaveLength(1);
});

test('a call that is blocked only by reservations waits, and runs if the budget is not spent', async () => {
  const { ws } = await setUp({ DAILY_TOKEN_BUDGET: 500 });
  expect(await ws.consolidate()).toMatchObject({ messages: 240, usage: { calls: 4 } });
});

test.runIf(inject('backend') === 'postgres')("a replica counts another replica's reservations", async () => {
  const enhancedSettings = { RERANK_MODEL_GROUP: 'none', ENHANCED_RETRIEVAL_TIMEOUT_SECONDS: 2 };
  const { service, model, ws } = await setUp({ DAILY_TOKEN_BUDGET: 8000, ...enhancedSettings });
  // A second service would need Weaviate, so the other replica is only its connection to the store.
  const replicaStore = await openPostgres(service.backend.DATABASE_URL, MINUTE);
  onTestFinished(replicaStore.close);
  const { release } = await addReservation(replicaStore.getWorkspaceDb(1), { chatTokens: 8000, costUsd: 0 }, MINUTE);
  const recallEnhanced = () => ws.recall('What is topic7?', { enhanced: true });
  expect((await recallEnhanced()).degraded).toContain('rewriting');
  expect(model.calls).toEqual([]);
  await release();
  await expect.poll(async () => (await recallEnhanced()).degraded).toEqual([]);
  expect(model.calls[0].purpose).toBe('rewrite');
});

test('calls that time out count toward the budget', async () => {
  const { model, ws, getLedgerTotal } = await setUp({ DAILY_TOKEN_BUDGET: 500, MODEL_GROUP_CHAT_TIMEOUT_SECONDS: 0.2 });
  model.extract = () => new Promise(() => {});
  await expect(ws.consolidate()).rejects.toThrow(/resource_exhausted/);
  const { calls, inputTokens, costUsd } = await getLedgerTotal();
  expect([calls, costUsd]).toEqual([1, expect.closeTo(Number(inputTokens) / 1000 + 0.005)]);
  expect(inputTokens).toBeGreaterThan(500n);
});

test("a cancelled rebuild's usage includes the calls that it aborted, as the ledger does", async () => {
  const { service, model, ws, getLedgerTotal } = await setUp();
  model.extract = () => new Promise(() => {});
  await ws.startRebuild();
  await expect.poll(() => model.calls).toHaveLength(4);
  await ws.cancelRebuild();
  await expect.poll(getLedgerTotal).toMatchObject({ calls: 4 });
  const total = await getLedgerTotal();
  const getJobUsage = async () => (await service.admin.listRebuilds({})).rebuilds[0].usage;
  await expect.poll(getJobUsage).toMatchObject({ calls: 4, inputTokens: total.inputTokens, costUsd: expect.closeTo(total.costUsd) });
});

test('a rebuild whose model answers in prose sends each batch once, then one small probe per retry', async () => {
  const { service, model, ws } = await setUp();
  model.extract = () => 'I found nothing worth keeping.';
  await waitForProgress(ws.streamRebuild(), isPaused);
  const advanceClockAndCountCalls = () => {
    service.advanceClock(5 * MINUTE);
    return model.calls.length;
  };
  await expect.poll(advanceClockAndCountCalls).toBeGreaterThanOrEqual(10);
  expect(model.calls.map(({ lines }) => lines.length).filter((lineCount) => lineCount > 1)).toEqual([60, 60, 60, 60]);

  model.extract = () => [];
  await expect.poll(advanceClockAndCountCalls).toBeGreaterThan(model.calls.length);
  expect(await ws.waitForRebuildEnd()).toMatchObject({ phase: Phase.DONE, done: 240 });
});
