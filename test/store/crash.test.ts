import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createTestBackend } from '../support/backend.js';
import { spawnService } from '../support/cli.js';
import { startTestModel } from '../support/model.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const createNumberedMessages = (from, count) =>
  Array.from({ length: count }, (_, i) => createMessage(`fact${from + i}x`, { id: `m${from + i}` }));

test('SIGKILL during ingest leaves each acknowledged event stored once, and no request partially stored', async () => {
  const settings = { ...(await createTestBackend()), EMBEDDING_MODEL_GROUP: 'none', LEASE_SECONDS: 2 };
  const acknowledgedEvents = [];
  let requestCount = 0;
  for (const delayMs of [0, 17, 43]) {
    const service = await spawnService(settings);
    const sendRequest = async () => {
      const events = createNumberedMessages(100 * requestCount++, 100);
      await service.memory.ingest({ workspace: 'w', events, async: true });
      acknowledgedEvents.push(...events);
    };
    await sendRequest();
    const writers = Promise.allSettled(
      [1, 2, 3].map(async () => {
        for (;;) await sendRequest();
      }),
    );
    await sleep(100 + delayMs);
    await service.kill();
    await writers;
  }

  const ws = createWorkspaceClient(await spawnService(settings), 'w');
  const { messages } = await ws.getStatus();
  expect(messages % 100).toBe(0);
  await ws.ingestAndIndex(acknowledgedEvents);
  expect((await ws.getStatus()).messages).toBe(messages);
  for (const { event } of acknowledgedEvents.filter((_, i) => i % 100 === 99)) {
    expect((await ws.recallTexts(event.value.text))[0]).toBe(event.value.text);
  }
});

test('SIGKILL during consolidation skips no batch and applies none twice', async () => {
  const model = await startTestModel();
  const settings = {
    ...(await createTestBackend()),
    ...model.chatSettings,
    EMBEDDING_MODEL_GROUP: 'none',
    MODEL_GROUP_CHAT_CONCURRENCY: 2,
    LEASE_SECONDS: 2,
  };
  const seedService = await spawnService({ ...settings, CONSOLIDATION_MODEL_GROUP: '' });
  await createWorkspaceClient(seedService, 'w').ingestAndIndex(createNumberedMessages(0, 600));
  await seedService.kill();

  // Each call returns different text, so that deduplication cannot hide a batch that was applied twice.
  const extract = (call) => createVerbatimExtractor()(call).map((memory) => ({ ...memory, text: `${memory.text}${model.calls.length}` }));
  const startConsolidatingService = async () => {
    const service = await spawnService({ ...settings, CONSOLIDATION_MSG_THRESHOLD: 1 });
    return { service, ws: createWorkspaceClient(service, 'w') };
  };
  for (const delayMs of [0, 10, 30, 70, 150]) {
    const modelCalled = Promise.withResolvers();
    model.extract = (call) => {
      modelCalled.resolve();
      return extract(call);
    };
    const { service, ws } = await startConsolidatingService();
    if ((await ws.getStatus()).unconsolidated > 200) await modelCalled.promise;
    await sleep(delayMs);
    await service.kill();
  }

  const { ws } = await startConsolidatingService();
  await expect.poll(ws.getStatus).toMatchObject({ unconsolidated: 0, parked: 0 });
  const citedIds = (await ws.listMemories()).flatMap(({ sources }) => sources.map(({ id }) => id));
  expect(citedIds.sort()).toEqual(
    createNumberedMessages(0, 600)
      .map(({ event }) => event.value.id)
      .sort(),
  );
});
