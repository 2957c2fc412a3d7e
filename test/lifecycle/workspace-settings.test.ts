import { expect, test } from 'vitest';
import { HOUR } from '../../src/core/util/time.js';
import { startSharedService } from '../support/lifecycle.js';
import { createDeletion, createMessage } from '../support/workspace.js';

const { model, service, createWorkspace } = await startSharedService({ CONSOLIDATION_MSG_THRESHOLD: 3 });
const LADDER_FACT = 'The ladder is in the garage.';
const createMessages = (count) => Array.from({ length: count }, (_, i) => createMessage(`Line ${i}.`));
const waitUntilConsolidated = (ws) => expect.poll(ws.getStatus).toMatchObject({ unconsolidated: 0 });

test('a disabled workspace skips messages and recalls nothing, but keeps its data and applies deletions', async () => {
  const ws = createWorkspace();
  await ws.ingest(createMessage(LADDER_FACT), createMessage('The ladder is red.', { id: '2' }));
  expect(await ws.updateSettings({ enabled: false })).toMatchObject({ settings: { enabled: false } });
  expect(await ws.ingest(createMessage('The ladder is broken.'), createDeletion('2'))).toMatchObject({ skipped: 1, accepted: 1 });
  expect(await ws.recall('ladder')).toMatchObject({ items: [], degraded: ['disabled'] });
  await expect(ws.consolidate()).rejects.toThrow(/disabled for this workspace/);
  await expect(ws.prune()).rejects.toThrow(/disabled for this workspace/);
  await ws.updateSettings({ enabled: true });
  expect(await ws.recallTexts('ladder')).toEqual([LADDER_FACT]);
});

test("dates in the prompt and the context block use the workspace's time zone", async () => {
  const [tokyo, utc] = [createWorkspace(), createWorkspace()];
  await tokyo.updateSettings({ timeZone: 'Asia/Tokyo' });
  for (const [ws, date] of [
    [tokyo, '2024-03-10'],
    [utc, '2024-03-09'],
  ]) {
    await ws.ingestAndConsolidate(createMessage(LADDER_FACT, { time: '2024-03-09T23:30:00Z' }));
    expect(model.calls.at(-1).user).toContain(date);
    expect((await ws.recall('ladder')).context).toContain(date);
  }
});

test("the workspace's message threshold can be lower or higher than the service's", async () => {
  const [lowThresholdWs, highThresholdWs] = [createWorkspace(), createWorkspace()];
  await lowThresholdWs.updateSettings({ consolidationMsgThreshold: 1 });
  await highThresholdWs.updateSettings({ consolidationMsgThreshold: 5 });
  await highThresholdWs.ingest(...createMessages(4));
  await lowThresholdWs.ingest(createMessage(LADDER_FACT));
  await waitUntilConsolidated(lowThresholdWs);
  expect(await highThresholdWs.getStatus()).toMatchObject({ unconsolidated: 4 });
  await highThresholdWs.ingest(createMessage(LADDER_FACT));
  await waitUntilConsolidated(highThresholdWs);
});

test("the workspace's time threshold overrides the service's", async () => {
  const [lowThresholdWs, highThresholdWs] = [createWorkspace(), createWorkspace()];
  await highThresholdWs.updateSettings({ consolidationTimeThresholdHours: 24 });
  await lowThresholdWs.updateSettings({ consolidationTimeThresholdHours: 0.5 });
  for (const ws of [highThresholdWs, lowThresholdWs]) await ws.ingest(createMessage(LADDER_FACT));
  service.advanceClock(HOUR);
  await waitUntilConsolidated(lowThresholdWs);
  await lowThresholdWs.ingest(createMessage('Good night.'));
  service.advanceClock(3 * HOUR);
  await waitUntilConsolidated(lowThresholdWs);
  expect(await highThresholdWs.getStatus()).toMatchObject({ unconsolidated: 1 });
  service.advanceClock(21 * HOUR);
  await waitUntilConsolidated(highThresholdWs);
});

test("instructions appear only in their workspace's prompts, and reset clears every override", async () => {
  const [ws, other] = [createWorkspace(), createWorkspace()];
  const overrides = {
    timeZone: 'Asia/Tokyo',
    consolidationMsgThreshold: 9,
    consolidationTimeThresholdHours: 9,
    instructions: '献立は覚えない。',
  };
  await ws.updateSettings(overrides);
  expect(await ws.updateSettings({ enabled: true })).toMatchObject({ settings: overrides });
  for (const workspace of [ws, other]) await workspace.ingestAndConsolidate(createMessage(LADDER_FACT));
  expect(model.calls.map(({ system }) => system.includes(overrides.instructions))).toEqual([true, false]);
  expect((await ws.updateSettings({ reset: true })).settings).toEqual((await other.getStatus()).settings);
});
