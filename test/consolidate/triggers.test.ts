import { expect, test } from 'vitest';
import { Kind } from '../../src/client/connect.js';
import { HOUR } from '../../src/core/util/time.js';
import { runCli } from '../support/cli.js';
import { startTestModel } from '../support/model.js';
import { startTestService } from '../support/service.js';
import { createSmallTalk } from '../support/small-talk.js';
import { createMessage, createTaskResult, createWorkspaceClient } from '../support/workspace.js';

const KEYWORDS_ONLY = { EMBEDDING_MODEL_GROUP: 'none' };
/** Makes the consolidation job run one step at a time, in the order queued. */
const SERIAL_CONSOLIDATION = { MODEL_GROUP_CHAT_CONCURRENCY: 1 };
const CONTROL_TEXT = 'Control event.';

async function setUp(settings = {}) {
  const model = await startTestModel();
  const service = await startTestService({ ...model.chatSettings, ...KEYWORDS_ONLY, ...settings });
  return { model, service, ws: createWorkspaceClient(service) };
}

/** The model calls of the workspace under test, without those of the control workspaces. */
const listTestCalls = (model) => model.calls.filter(({ user }) => !user.includes(CONTROL_TEXT));

/**
 * Resolves when every consolidation step queued so far has finished. A task result makes a new control workspace due immediately, and
 * with SERIAL_CONSOLIDATION its step runs after all earlier steps.
 */
async function waitForQueuedConsolidation(service) {
  const control = createWorkspaceClient(service);
  await control.ingest(createTaskResult(CONTROL_TEXT));
  await expect.poll(control.getStatus).toMatchObject({ unconsolidated: 0 });
}

test('consolidates at the message threshold, counted across channels', async () => {
  const { ws, model, service } = await setUp({ ...SERIAL_CONSOLIDATION, CONSOLIDATION_MSG_THRESHOLD: 3 });
  // Ingest queues a step that evaluates the triggers.
  await ws.ingest(createMessage('One.'), createMessage('Two.', { channel: 'ops' }));
  await waitForQueuedConsolidation(service);
  expect(listTestCalls(model)).toEqual([]);
  await ws.ingest(createMessage('Three.'));
  await expect.poll(ws.getStatus).toMatchObject({ unconsolidated: 0 });
  expect(listTestCalls(model)).toHaveLength(1);
});

test('consolidates after the time threshold, across a restart', async () => {
  const { ws, model, service } = await setUp(SERIAL_CONSOLIDATION);
  const control = createWorkspaceClient(service);
  await control.ingest(createMessage(CONTROL_TEXT));
  service.advanceClock(0.2 * HOUR);
  await ws.ingest(createMessage('One.'), createMessage('Two.'), createMessage('Three.'));
  await service.restart({}, () => service.advanceClock(1.9 * HOUR));
  // Only `control` has passed the default threshold of 2 hours. The poll that finds it also evaluates `ws`.
  await expect.poll(control.getStatus).toMatchObject({ unconsolidated: 0 });
  await waitForQueuedConsolidation(service);
  expect(listTestCalls(model)).toEqual([]);
  service.advanceClock(0.2 * HOUR);
  await expect.poll(ws.getStatus).toMatchObject({ unconsolidated: 0 });
  expect(listTestCalls(model)[0].lines).toHaveLength(3);
});

test('consolidates a task result immediately, and recalls it before the model replies', async () => {
  const { ws, model } = await setUp();
  const modelReply = Promise.withResolvers();
  model.extract = () => modelReply.promise;
  await ws.ingest(createTaskResult('The flaky test needs a fixed seed.', { task: 'Fix CI', failed: true }));
  expect((await ws.recall('flaky test')).items).toMatchObject([
    { kind: Kind.EXPERIENCE, text: '(failed) Fix CI → The flaky test needs a fixed seed.' },
  ]);
  modelReply.resolve([{ text: 'A fixed seed mends the flaky test.', kind: 'experience', sources: [1] }]);
  await expect.poll(() => ws.recallTexts('flaky test')).toEqual(['A fixed seed mends the flaky test.']);
});

test('consolidates only the lookback window automatically when a chat model is first configured', async () => {
  const model = await startTestModel();
  const service = await startTestService(KEYWORDS_ONLY);
  const ws = createWorkspaceClient(service);
  await ws.ingestAndIndex([
    ...createSmallTalk(2000),
    ...Array.from({ length: 50 }, (_, i) => createMessage(`Recent ${i}`, { channel: 'new' })),
  ]);
  await expect(ws.consolidate()).rejects.toThrow(/failed_precondition.*MEMORY_CONSOLIDATION_MODEL_GROUP/);

  await service.restart(model.chatSettings);
  await expect.poll(ws.getStatus).toMatchObject({ unconsolidated: 0, deferred: 2000 });
  expect(model.calls).toHaveLength(1);
  const { stdout, stderr } = await runCli(['consolidate', '--workspace', ws.name], { env: { MEMORY_URL: service.httpUrl } });
  expect(stdout + stderr).toContain('--all-history');

  expect(await ws.consolidate({ allHistory: true })).toMatchObject({ messages: 2000 });
  expect((await ws.getStatus()).deferred).toBe(0);
});
