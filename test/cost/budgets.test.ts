import { expect, test } from 'vitest';
import { DAY } from '../../src/core/util/time.js';
import { runCli } from '../support/cli.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { CHAT_PRICE_SETTINGS, startMeteredService } from './support.js';

test('the cost budget pauses consolidation of a workspace until the next day, without losing messages', async () => {
  const { service, model, triggerChatCall } = await startMeteredService({ ...CHAT_PRICE_SETTINGS, DAILY_COST_BUDGET: 0.3 });
  const ws = createWorkspaceClient(service, 'acme');
  await triggerChatCall('acme');
  await triggerChatCall('acme');
  await expect(triggerChatCall('acme')).rejects.toThrow(/resource_exhausted.*\$0\.3.*DAILY_COST_BUDGET/);
  expect(model.calls).toHaveLength(2);
  expect(await ws.recallTexts('topic2')).toEqual(['topic2']);
  await triggerChatCall('other');

  service.advanceClock(DAY);
  await expect.poll(() => ws.listMemories()).toHaveLength(3);
});

test.each(['--daily-cost-budget', '--daily-token-budget'])(
  '%s pauses only its workspace, which resumes when the budget is raised',
  async (flag) => {
    const { service, triggerChatCall } = await startMeteredService({ ...CHAT_PRICE_SETTINGS, CONSOLIDATION_MSG_THRESHOLD: 1 });
    const setBudget = (amount) => runCli(['workspaces', 'set', '-w', 'acme', flag, amount], { env: { MEMORY_URL: service.httpUrl } });
    const ws = createWorkspaceClient(service, 'acme');
    expect((await setBudget('0')).code).toBe(0);
    await ws.ingest(createMessage('We release on Thursdays.'));
    await expect.poll(async () => (await ws.getStatus()).lastError).toMatch(/budget/);
    await triggerChatCall('other');
    await setBudget(flag === '--daily-token-budget' ? '100,000' : '1.50');
    await expect.poll(() => ws.listMemories()).toHaveLength(1);
  },
);

test('an exhausted budget pauses paid indexing, but not Ingest or Recall', async () => {
  const settings = { ...CHAT_PRICE_SETTINGS, MODEL_GROUP_EMBED_INPUT_PRICE: 10_000, DAILY_COST_BUDGET: 0.005 };
  const { service } = await startMeteredService(settings, { withEmbeddings: true });
  const ws = createWorkspaceClient(service, 'acme');
  await ws.ingestAndIndex([createMessage('We release on Thursdays.')]);
  await ws.ingest(createMessage('Orders go in PostgreSQL.'));
  await expect.poll(() => ws.getStatus()).toMatchObject({ unindexed: 1, lastError: expect.stringContaining('budget') });
  expect(await ws.recallTexts('Where do orders go?')).toContain('Orders go in PostgreSQL.');
  service.advanceClock(DAY);
  await ws.waitUntilIndexed();
});

test('the cost budget rejects a model with an unknown price instead of treating it as free', async () => {
  await expect(startMeteredService({ DAILY_COST_BUDGET: 1 })).rejects.toThrow(/MEMORY_MODEL_GROUP_CHAT_INPUT_PRICE/);
  const { service, model, triggerChatCall } = await startMeteredService({});
  await service.admin.updateWorkspace({ workspace: 'acme', dailyCostBudget: 1 });
  await expect(triggerChatCall('acme')).rejects.toThrow(/failed_precondition.*unknown price/);
  expect(model.calls).toEqual([]);
});

test('billed vectors are kept when a later embedding call for the same import fails', async () => {
  const { service, model } = await startMeteredService(CHAT_PRICE_SETTINGS, { withEmbeddings: true });
  const ws = createWorkspaceClient(service, 'acme');
  await ws.ingestAndIndex([createMessage('We release on Thursdays.')]);
  const [{ embed }, billedTexts] = [model, []];
  let callCount = 0;
  model.embed = (texts) => {
    if (!texts[0].includes('crate')) return embed(texts);
    if (++callCount === 2) return { status: 429 };
    billedTexts.push(...texts);
    return embed(texts);
  };
  await ws.ingest(...Array.from({ length: 240 }, (_, i) => createMessage(`The crate number ${i} is in the garage.`)));
  service.advanceClock(DAY);
  await ws.waitUntilIndexed();
  expect([billedTexts.length, new Set(billedTexts).size]).toEqual([240, 240]);
  expect(callCount).toBe(4);
});
