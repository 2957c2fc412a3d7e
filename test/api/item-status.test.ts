import { Code } from '@connectrpc/connect';
import { afterEach, beforeAll, expect, test } from 'vitest';
import { IndexState, Phase, Role } from '../../src/client/connect.js';
import { parseStoredFailure } from '../../src/core/api/stored-failure.js';
import { toProtoIndexState } from '../../src/core/domain/index-state.js';
import { DAY } from '../../src/core/util/time.js';
import { AUTH_SETTINGS, createClients } from '../access/support.js';
import { createPatternReconciler, createVerbatimExtractor } from '../support/model-scripts.js';
import { startModelServer } from '../support/model-server.mjs';
import { startService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const SCRIPTS = { extract: createVerbatimExtractor(), reconcile: createPatternReconciler(/port is (\d+)/) };

let service = null;
let model = null;
beforeAll(async () => {
  model = await startModelServer(SCRIPTS);
  service = await startService({ ...AUTH_SETTINGS, ...model.chatSettings });
  return () => service.stop().then(model.stop);
});
afterEach(() => void Object.assign(model, SCRIPTS));

test("GetCaller returns the role and the workspaces of the caller's token", async () => {
  expect(await createClients(service, 'read', 'acme').admin.getCaller({})).toMatchObject({
    role: 'read',
    workspaces: ['acme'],
    allWorkspaces: false,
  });
  expect(await service.admin.getCaller({})).toMatchObject({ role: 'admin', workspaces: [], allWorkspaces: true });
});

test('a parked message has a stable reason, and its text if the caller may list it', async () => {
  model.extract = ({ user }) => (user.includes('unparsable') ? 'not JSON' : []);
  const ws = createWorkspaceClient(service, 'acme');
  await ws.ingest(createMessage('Shared and unparsable.'), createMessage('Private and unparsable.', { channel: 'dm', private: true }));
  await ws.consolidate();
  const listFailures = async (role) => (await createClients(service, role, 'acme').admin.listFailures({ workspace: 'acme' })).failures;
  const reason = { reasonCode: 'INVALID_REPLY', reason: 'model group "chat" did not return the requested JSON' };
  expect(await listFailures('admin')).toMatchObject([
    { ...reason, text: 'Shared and unparsable.' },
    { ...reason, text: 'Private and unparsable.' },
  ]);
  expect((await listFailures('write')).map(({ text }) => text)).toEqual(['Shared and unparsable.', '']);
});

test('a paused rebuild and the last error of its workspace have a stable reason', async () => {
  const ws = createWorkspaceClient(service);
  await ws.ingest(createMessage('The port is 80.'));
  await service.admin.updateWorkspace({ workspace: ws.name, dailyTokenBudget: 0n });
  let lastProgress = null;
  for await (const { progress } of service.memory.rebuild({ workspace: ws.name })) {
    lastProgress = progress;
    if (progress.phase === Phase.PAUSED) break;
  }
  expect(lastProgress).toMatchObject({ errorReason: 'BUDGET_SPENT', error: expect.not.stringContaining('BUDGET_SPENT') });
  await expect.poll(ws.getStatus).toMatchObject({ lastErrorReason: 'BUDGET_SPENT', lastError: `rebuild: ${lastProgress.error}` });
  await service.memory.cancelRebuild({ workspace: ws.name });
});

test('a failure that was stored without a reason keeps its message', () => {
  expect(parseStoredFailure('the daily budget is spent')).toEqual({ reason: '', message: 'the daily budget is spent' });
});

test('each check has a stable reason', async () => {
  model.extract = () => 'not JSON';
  const { checks } = await service.admin.diagnose({});
  expect(Object.fromEntries(checks.map(({ name, reasonCode }) => [name, reasonCode]))).toMatchObject({
    store: 'OK',
    embeddings: 'NOT_CONFIGURED',
    chat: 'INVALID_REPLY',
  });
});

test('a dry run of Forget names the memory that would become current', async () => {
  const ws = createWorkspaceClient(service);
  for (const port of [80, 81, 82])
    await ws.ingest(createMessage(`The port is ${port}.`, { channel: `c${port}`, id: 'm' })).then(() => ws.consolidate());
  const [current] = await ws.listMemories();
  const previewForget = (fields) => service.memory.forget({ workspace: ws.name, validateOnly: true, ...fields });
  expect(await previewForget({ memoryIds: [current.id] })).toMatchObject({
    sample: [{ reasonCode: 'DELETED' }, { reasonCode: 'HIDDEN' }],
    reinstated: [{ text: 'The port is 81.', reasonCode: 'REINSTATED' }],
  });
  expect((await previewForget({ memoryIds: current.replacedIds })).reinstated).toEqual([]);
  const sources = [
    { channel: 'c81', id: 'm' },
    { channel: 'c82', id: 'm' },
  ];
  expect((await previewForget({ sources })).reinstated).toMatchObject([{ text: 'The port is 80.' }]);
  await service.memory.forget({ workspace: ws.name, sources });
  expect(await ws.listMemories()).toMatchObject([{ text: 'The port is 80.' }]);
});

test('a dry run of Consolidate counts the pending messages, and calls no model', async () => {
  const ws = createWorkspaceClient(service);
  const addMessages = (count) =>
    ws.ingest(...Array.from({ length: count }, (_, i) => createMessage(`Note ${i}.`, { time: service.now() - 1000 * DAY })));
  const estimate = (fields) => ws.consolidate({ allHistory: true, validateOnly: true, ...fields });
  await addMessages(600);
  const callCount = model.calls.length;
  const smallEstimate = await estimate();
  await addMessages(600);
  const largeEstimate = await estimate();
  expect([smallEstimate.messages, largeEstimate.messages]).toEqual([600, 1200]);
  expect(Number(largeEstimate.usage.inputTokens) / Number(smallEstimate.usage.inputTokens)).toBeCloseTo(2, 0);
  expect(await estimate({ allHistory: false })).toMatchObject({ messages: 0, usage: { calls: 0 } });
  await expect(estimate({ retryParked: true })).rejects.toMatchObject({ code: Code.InvalidArgument });
  expect(model.calls).toHaveLength(callCount);
  expect(await ws.getStatus()).toMatchObject({ deferred: 1200 });
});

test('messages and memories report their index state and private channel', async () => {
  const ws = createWorkspaceClient(service);
  await ws.ingest(createMessage('Hello.', { channel: 'dm', private: true }), createMessage('exit 0', { role: Role.TOOL }));
  const { messages } = await service.admin.listMessages({ workspace: ws.name });
  expect(messages.map(({ indexState }) => indexState)).toEqual([IndexState.EXCLUDED, IndexState.KEYWORDS_ONLY]);
  const { memory } = await service.admin.createMemory({ workspace: ws.name, text: 'A fact.', privateChannel: 'dm' });
  expect(memory).toMatchObject({ indexState: IndexState.KEYWORDS_ONLY, privateChannel: 'dm' });
  const archived = await service.admin.updateMemory({ workspace: ws.name, id: memory.id, archived: true });
  expect(archived.memory.indexState).toBe(IndexState.EXCLUDED);
});

test.each([
  [{ indexedRevision: 1, embeddedRevision: 1 }, IndexState.PENDING],
  [{ indexedRevision: 2, embeddedRevision: 2 }, IndexState.INDEXED],
  [{ indexedRevision: 2, embeddedRevision: 2, faded: 1 }, IndexState.KEYWORDS_ONLY],
])('revision 2 with %j has the index state %i', (columns, expected) => {
  expect(toProtoIndexState({ recallable: 1, revision: 2, ...columns })).toBe(expected);
});
