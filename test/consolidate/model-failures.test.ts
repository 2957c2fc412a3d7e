import { expect, test } from 'vitest';
import { DAY, MINUTE } from '../../src/core/util/time.js';
import { startTestModel } from '../support/model.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const FACTS = ['Staging runs in Frankfurt.', 'Invoices go out on Mondays.', 'Otters hold hands.', 'Kobe has an office.'];
const REPLY = JSON.stringify({ memories: [{ text: FACTS[0], kind: 'project', sources: [1] }] });

async function setUp(extract, settings = {}) {
  const model = await startTestModel({ extract });
  const service = await startTestService({ ...model.chatSettings, EMBEDDING_MODEL_GROUP: 'none', ...settings });
  const ws = createWorkspaceClient(service);
  await ws.ingest(...FACTS.map((text, i) => createMessage(text, { id: `m${i}` })));
  return { model, service, ws };
}

test.each([`<think>Maybe {"memories":[]}?</think>\n${REPLY}`, `\`\`\`json\n${REPLY}\n\`\`\``, `Here you are:\n${REPLY}`])(
  'parses JSON that is wrapped in other text: %j',
  async (reply) => {
    const { ws } = await setUp(() => reply);
    expect(await ws.consolidate()).toMatchObject({ messages: 4, created: 1, usage: { calls: 1 } });
  },
);

test.each([
  ['prose', 'I found nothing worth keeping.'],
  ['empty', ''],
  ['the example from the prompt', '{"memories":[{"text":"…","kind":"…","sources":[1]}]}'],
  ['truncated', { content: '{"memories":[]}', finishReason: 'length' }],
])('records usage and leaves the messages unconsolidated when the reply is %s', async (_, reply) => {
  const { ws, model } = await setUp(() => reply);
  await expect(ws.consolidate()).rejects.toThrow(/unavailable/);
  const status = await ws.getStatus();
  expect(status).toMatchObject({ unconsolidated: 4, parked: 0, lastError: expect.stringContaining('"chat"') });
  expect(status.usageToday).toMatchObject({ calls: model.calls.length, inputTokens: BigInt(100 * model.calls.length) });

  model.extract = createVerbatimExtractor();
  expect(await ws.consolidate()).toMatchObject({ messages: 4, created: 4 });
  expect((await ws.getStatus()).lastError).toBe('');
});

test('splits a batch whose reply is truncated', async () => {
  const { ws } = await setUp((call) =>
    call.lines.length > 2 ? { content: '{"memo', finishReason: 'length' } : createVerbatimExtractor()(call),
  );
  expect(await ws.consolidate()).toMatchObject({ messages: 4, created: 4, usage: { calls: 3 } });
});

test('drops and counts a proposal that cites a nonexistent line', async () => {
  const { ws } = await setUp((call) => [{ text: 'Invented.', kind: 'project', sources: [99] }, ...createVerbatimExtractor()(call)]);
  expect(await ws.consolidate()).toMatchObject({ created: 4, dropped: 1 });
  expect((await ws.getStatus()).dropped).toBe(1);
});

test('quarantines only the message that the model always refuses, and consolidates it on retry', async () => {
  const { ws, model, service } = await setUp((call) => (call.user.includes('Otters') ? { status: 400 } : createVerbatimExtractor()(call)));
  expect(await ws.consolidate()).toMatchObject({ messages: 3, created: 3, parked: 1 });
  const { failures } = await service.admin.listFailures({ workspace: ws.name });
  expect(failures).toMatchObject([{ source: { channel: 'general', id: 'm2' }, reason: expect.stringContaining('400') }]);

  await ws.ingest(createMessage('Nara has deer.'));
  expect(await ws.consolidate()).toMatchObject({ messages: 1, parked: 0 });

  model.extract = createVerbatimExtractor();
  expect(await service.admin.retryFailures({ workspace: ws.name, ids: [failures[0].id] })).toMatchObject({ retried: 1 });
  await expect.poll(ws.getStatus).toMatchObject({ parked: 0, unconsolidated: 0, memories: 5 });
});

test.each([401, 429, 500])(
  'backs off and reports lastError during an hour of HTTP %i, quarantines nothing, then recovers',
  async (status) => {
    const { ws, model, service } = await setUp(() => ({ status }), { CONSOLIDATION_MSG_THRESHOLD: 4 });
    await expect.poll(async () => (await ws.getStatus()).lastError).toContain(String(status));
    for (let i = 0; i < 3; i++) {
      const callCount = model.calls.length;
      service.advanceClock(20 * MINUTE);
      await expect.poll(() => model.calls.length).toBeGreaterThan(callCount);
    }
    expect(await ws.getStatus()).toMatchObject({ unconsolidated: 4, parked: 0 });
    expect(await ws.recallTexts('staging')).toEqual([FACTS[0]]);
    expect(model.calls.length).toBeLessThan(20);

    model.extract = createVerbatimExtractor();
    const advanceClockAndGetStatus = () => {
      service.advanceClock(5 * MINUTE);
      return ws.getStatus();
    };
    await expect.poll(advanceClockAndGetStatus).toMatchObject({ unconsolidated: 0, memories: 4, lastError: '' });
  },
);

test('uses the fallback model group when the primary group fails', async () => {
  const fallbackModel = await startTestModel({ extract: createVerbatimExtractor() });
  const { ws } = await setUp(() => ({ status: 500 }), {
    MODEL_GROUP_CHAT_FALLBACK: 'spare',
    MODEL_GROUP_SPARE_BASE_URL: fallbackModel.url,
    MODEL_GROUP_SPARE_MODEL: 'spare',
  });
  expect(await ws.consolidate()).toMatchObject({ created: 4 });
});

test('reports the cost of calls, and counts calls with no known price as unpriced', async () => {
  const priced = await setUp(() => [], { MODEL_GROUP_CHAT_INPUT_PRICE: 2, MODEL_GROUP_CHAT_OUTPUT_PRICE: 10 });
  const usage = { inputTokens: 100n, outputTokens: 20n, calls: 1, costUsd: expect.closeTo(0.0004, 9), unpricedCalls: 0 };
  expect((await priced.ws.consolidate()).usage).toMatchObject(usage);
  const unpriced = await setUp(() => []);
  expect((await unpriced.ws.consolidate()).usage).toMatchObject({ costUsd: 0, unpricedCalls: 1 });
});

test('blocks calls after DAILY_TOKEN_BUDGET is spent until the next day, across a restart', async () => {
  const { ws, model, service } = await setUp(() => [], { DAILY_TOKEN_BUDGET: 100 });
  await ws.consolidate();
  await service.restart();
  await ws.ingest(createMessage('Nara has deer.'));
  await expect(ws.consolidate()).rejects.toThrow(/resource_exhausted.*DAILY_TOKEN_BUDGET/);
  expect(model.calls).toHaveLength(1);
  service.advanceClock(DAY);
  await expect.poll(ws.getStatus).toMatchObject({ unconsolidated: 0 });
});
