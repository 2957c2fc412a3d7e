import { expect, test } from 'vitest';
import { Dimension } from '../../src/client/connect.js';
import { DAY } from '../../src/core/util/time.js';
import { runCli } from '../support/cli.js';
import { CHAT_PRICE_SETTINGS, startMeteredService } from './support.js';

const expectCost = (usd) => expect.closeTo(usd, 10);

test('usage is aggregated by day and workspace, is paginated, and survives a restart and workspace deletion', async () => {
  const { service, triggerChatCall } = await startMeteredService(CHAT_PRICE_SETTINGS);
  await triggerChatCall('acme');
  await triggerChatCall('チーム');
  service.advanceClock(DAY);
  await triggerChatCall('acme');
  await triggerChatCall('acme');
  await service.restart();
  const { admin } = service;

  const fullUsage = await admin.getUsage({});
  expect(fullUsage.total).toMatchObject({ calls: 4, inputTokens: 400n, outputTokens: 80n, costUsd: expectCost(0.8), unpricedCalls: 0 });
  expect(fullUsage.rows).toMatchObject([
    { workspace: 'acme', model: 'scripted', purpose: 'extract', usage: { calls: 1 } },
    { workspace: 'チーム', usage: { calls: 1 } },
    { workspace: 'acme', day: fullUsage.endDay, usage: { calls: 2, costUsd: expectCost(0.4) } },
  ]);
  const firstPage = await admin.getUsage({ pageSize: 2 });
  expect([...firstPage.rows, ...(await admin.getUsage({ pageToken: firstPage.nextPageToken })).rows]).toEqual(fullUsage.rows);
  expect((await admin.getUsage({ startDay: fullUsage.endDay })).total.calls).toBe(2);
  expect((await admin.getUsage({ workspace: 'acme', groupBy: [Dimension.MODEL] })).rows).toMatchObject([{ day: '', usage: { calls: 3 } }]);

  await admin.deleteWorkspace({ workspace: 'チーム' });
  const usageAfterDeletion = await admin.getUsage({ groupBy: [Dimension.WORKSPACE] });
  expect([usageAfterDeletion.total, usageAfterDeletion.rows.map(({ workspace }) => workspace)]).toEqual([fullUsage.total, ['', 'acme']]);
});

test.each([
  ['the price table', { MODEL_GROUP_CHAT_MODEL: 'gpt-4o-mini' }, { costUsd: expectCost((100 * 0.15 + 20 * 0.6) / 1e6), unpricedCalls: 0 }],
  [
    'the settings, which override the price table',
    { MODEL_GROUP_CHAT_MODEL: 'gpt-4o-mini', ...CHAT_PRICE_SETTINGS },
    { costUsd: expectCost(0.2), unpricedCalls: 0 },
  ],
  ['settings of zero', { MODEL_GROUP_CHAT_INPUT_PRICE: 0, MODEL_GROUP_CHAT_OUTPUT_PRICE: 0 }, { costUsd: 0, unpricedCalls: 0 }],
  ['no source', {}, { costUsd: 0, unpricedCalls: 1 }],
  ['an input price without an output price', { MODEL_GROUP_CHAT_INPUT_PRICE: 1 }, { costUsd: 0, unpricedCalls: 1 }],
])('computes the cost from %s', async (_, settings, expected) => {
  const { service, triggerChatCall } = await startMeteredService(settings);
  await triggerChatCall('acme');
  expect((await service.admin.getUsage({})).total).toMatchObject(expected);
});

test('a call that the provider rejects is free, and a call that times out is unpriced', async () => {
  const { service, model, triggerChatCall } = await startMeteredService({ ...CHAT_PRICE_SETTINGS, MODEL_GROUP_CHAT_TIMEOUT_SECONDS: 1 });
  const scripts = { refused: () => ({ status: 429 }), slow: () => new Promise(() => {}) };
  for (const [workspace, extract] of Object.entries(scripts)) {
    model.extract = extract;
    await expect(triggerChatCall(workspace)).rejects.toThrow(/unavailable/);
  }
  const [refused, slow] = (await service.admin.getUsage({})).rows;
  expect([refused.usage.unpricedCalls, refused.failedCalls]).toEqual([0, refused.usage.calls]);
  expect([slow.usage.unpricedCalls, slow.failedCalls]).toEqual([slow.usage.calls, slow.usage.calls]);
});

test.each([
  [{ startDay: '2024-02-30' }, /startDay must be a date/],
  [{ endDay: 'yesterday' }, /endDay must be a date/],
  [{ startDay: '2024-03-02', endDay: '2024-03-01' }, /startDay must not be after/],
  [{ workspace: 'nobody' }, /not_found/],
])('GetUsage rejects %j', async (request, expectedError) => {
  const { service } = await startMeteredService({});
  await expect(service.admin.getUsage(request)).rejects.toThrow(expectedError);
});

test('`memoryd usage` lists each workspace, and does not print an unknown price as zero', async () => {
  const { service, triggerChatCall } = await startMeteredService(CHAT_PRICE_SETTINGS);
  await triggerChatCall('acme');
  await service.restart({ MODEL_GROUP_CHAT_INPUT_PRICE: '' });
  await triggerChatCall('other');
  const runUsageCommand = async (...args) => (await runCli(['usage', ...args], { env: { MEMORY_URL: service.httpUrl } })).stdout;
  expect(await runUsageCommand()).toMatch(
    /^WORKSPACE +CALLS.*\nacme +1 +0 +0 +100 +20 +\$0\.20*\nother +1 +0 +0 +100 +20 +price unknown\n.*\(UTC\)/,
  );
  expect(JSON.parse(await runUsageCommand('-w', 'acme', '--by', 'purpose', '--json')).rows).toMatchObject([
    { purpose: 'extract', usage: { calls: 1 } },
  ]);
});
