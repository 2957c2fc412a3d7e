import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { Code, createClient } from '@connectrpc/connect';
import { createGrpcTransport } from '@connectrpc/connect-node';
import OpenAI from 'openai';
import { afterAll, afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { connect, isOverloaded } from '../../src/client/connect.js';
import { flushMemory, withMemory } from '../../src/client/openai.js';
import { Health } from '../../src/gen/health/v1/health_pb.js';
import { metrics } from '../../src/infra/telemetry/metrics.js';
import { startChatServer } from '../support/chat-server.mjs';
import { runCli, startCli } from '../support/cli.js';
import { getHealth } from '../support/health.js';
import { scrapeMetrics, sumMetric } from '../support/metrics.js';
import { startModelServer } from '../support/model-server.mjs';
import { startService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

/** The number of permits in each pool. In the metrics, `lane` is the pool's name and `places_taken` counts its permits in use. */
const MAX_CALLS = 16;
/** The maximum number of a pool's permits that one workspace and one token can hold. */
const [WORKSPACE_SHARE, TOKEN_SHARE] = [8, 14];
const [TOKEN, OTHER_TOKEN] = ['the-busy-callers-token', 'another-callers-token'];
const AUTH_TOKENS = JSON.stringify([TOKEN, OTHER_TOKEN].map((token) => ({ token, workspaces: ['*'], role: 'admin' })));

const model = await startModelServer();
const service = await startService({ EMBEDDING_MODEL_GROUP: 'none', ...model.chatSettings, MAX_CALLS, AUTH_TOKENS, TOKEN });
afterAll(() => service.stop().then(model.stop));

const env = { MEMORY_URL: service.httpUrl, MEMORY_TOKEN: TOKEN };
const otherClient = connect(service.httpUrl, { token: OTHER_TOKEN });
const grpcTransport = createGrpcTransport({ baseUrl: service.grpcUrl });
const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' };
const INGEST_PATH = '/memory.v1.MemoryService/Ingest';

const getMetric = async (name, poolName) => sumMetric(await scrapeMetrics(service), name, poolName && { lane: poolName });
const countEndedCalls = async (method, code) =>
  sumMetric(await scrapeMetrics(service), 'rpc_duration_seconds_count', { method, code }) ?? 0;
const waitForPermitCount = (lane, count) => expect.poll(() => getMetric('places_taken', lane)).toBe(count);
const createArray = (length, createItem) => Array.from({ length }, (_, i) => createItem(i));
const getOutcome = (call) =>
  call.then(
    () => 'ok',
    (error) => (isOverloaded(error) ? 'overloaded' : Code[error.code]),
  );

afterEach(() => waitForPermitCount(undefined, 0));

/** Opens `count` requests that send headers but no body. Returns a function that disconnects them. */
function openStalledRequests(count, path, extraHeaders = {}) {
  const requests = createArray(count, () => request(service.httpUrl + path, { method: 'POST', headers: { ...headers, ...extraHeaders } }));
  for (const stalledRequest of requests) stalledRequest.on('error', () => {}).flushHeaders();
  return () => {
    for (const stalledRequest of requests) stalledRequest.destroy();
  };
}

async function exhaustTokenShare(poolName, path, extraHeaders) {
  const disconnect = openStalledRequests(TOKEN_SHARE, path, extraHeaders);
  await waitForPermitCount(poolName, TOKEN_SHARE);
  return disconnect;
}

/** Creates a workspace whose share of the `long` pool is held by Consolidate calls that are blocked on the model. */
async function createSaturatedWorkspace(options) {
  const [ws, modelResponse] = [createWorkspaceClient(service), Promise.withResolvers()];
  model.extract = () => modelResponse.promise;
  await ws.ingest(createMessage('Orders go in PostgreSQL.'));
  const calls = createArray(WORKSPACE_SHARE, () => getOutcome(service.memory.consolidate({ workspace: ws.name }, options)));
  await waitForPermitCount('long', WORKSPACE_SHARE);
  await expect.poll(() => getOutcome(ws.consolidate())).toBe('overloaded');
  return { ws, calls, release: () => modelResponse.resolve([]) };
}

test('a workspace over its share is rejected until its calls finish, and other workspaces are served', async () => {
  const { ws, calls, release } = await createSaturatedWorkspace();
  const before = await getMetric('overloaded_total', 'long');
  const rejection = await connect(grpcTransport)
    .memory.consolidate({ workspace: ws.name }, { headers: { authorization: headers.authorization } })
    .catch((error) => error);
  expect(rejection).toMatchObject({ code: Code.ResourceExhausted, rawMessage: expect.stringContaining('try again') });
  expect(isOverloaded(rejection)).toBe(true);
  expect(await getMetric('overloaded_total', 'long')).toBe(before + 1);
  expect(await getOutcome(createWorkspaceClient(service).consolidate())).toBe('NotFound');
  expect(await ws.recallTexts('Where do orders go?')).toHaveLength(1);

  release();
  expect(await Promise.all(calls)).toEqual(createArray(WORKSPACE_SHARE, () => 'ok'));
  expect(await getOutcome(ws.consolidate())).toBe('ok');
});

test('canceled calls keep their permits until their queued work finishes', async () => {
  const abortController = new AbortController();
  const { ws, calls, release } = await createSaturatedWorkspace({ signal: abortController.signal });
  const canceledBefore = await countEndedCalls('Consolidate', 'canceled');
  abortController.abort();
  expect(await Promise.all(calls)).toEqual(createArray(WORKSPACE_SHARE, () => 'Canceled'));
  await expect.poll(() => countEndedCalls('Consolidate', 'canceled')).toBe(canceledBefore + WORKSPACE_SHARE);
  expect(await getMetric('places_taken', 'long')).toBe(WORKSPACE_SHARE);
  expect(await getOutcome(ws.consolidate())).toBe('overloaded');
  release();
});

test('a token over its write share is rejected before the body is read, and other tokens and request classes are served', async () => {
  const ws = createWorkspaceClient(service);
  await ws.ingest(createMessage('Orders go in PostgreSQL.'));
  const disconnect = await exhaustTokenShare('write', INGEST_PATH);
  const response = await fetch(service.httpUrl + INGEST_PATH, { method: 'POST', headers, body: 'not JSON' });
  expect([response.status, response.headers.get('retry-after')]).toEqual([429, '1']);

  expect(await ws.recallTexts('Where do orders go?')).toHaveLength(1);
  expect(await otherClient.memory.ingest({ workspace: ws.name, events: [createMessage('Hello.')] })).toMatchObject({ accepted: 1 });
  expect(await getOutcome(service.memory.cancelRebuild({ workspace: ws.name }))).toBe('NotFound');
  expect(await getHealth(service)).toMatchObject({ ready: true });
  disconnect();
});

test('a large request holds several permits, based on its declared length or the bytes received', async () => {
  const disconnect = openStalledRequests(3, INGEST_PATH, { 'content-length': 4 * 65_536 });
  await waitForPermitCount('write', 12);
  const ingestText = (text) =>
    connect(grpcTransport).memory.ingest(
      { workspace: 'sized', events: [createMessage(text)] },
      { headers: { authorization: headers.authorization } },
    );
  expect(await getOutcome(ingestText('あ'.repeat(60_000)))).toBe('overloaded');
  expect(await getOutcome(ingestText('あ'))).toBe('ok');
  disconnect();
});

test('unauthenticated requests hold no permits, and health streams are limited by a separate pool', async () => {
  const rejectedBefore = await countEndedCalls('Ingest', 'unauthenticated');
  const disconnect = openStalledRequests(2 * MAX_CALLS, INGEST_PATH, { authorization: 'Bearer wrong' });
  await expect.poll(() => countEndedCalls('Ingest', 'unauthenticated')).toBe(rejectedBefore + 2 * MAX_CALLS);
  const abortController = new AbortController();
  const watchHealth = () =>
    createClient(Health, grpcTransport).watch({}, { signal: abortController.signal })[Symbol.asyncIterator]().next();
  const outcomes = await Promise.all(createArray(MAX_CALLS, () => getOutcome(watchHealth())));
  expect(outcomes.toSorted()).toEqual([...createArray(TOKEN_SHARE, () => 'ok'), 'overloaded', 'overloaded']);
  expect(await getMetric('places_taken')).toBe(TOKEN_SHARE);
  expect(await getHealth(service)).toMatchObject({ ready: true });
  expect(await createWorkspaceClient(service).ingest(createMessage('Hello.'))).toMatchObject({ accepted: 1 });
  abortController.abort();
  disconnect();
});

test('a stream releases its permit at its deadline', async () => {
  // A scrape could miss a permit that is held for only 100 ms, so the test records every update of the gauge.
  const updateGauge = vi.spyOn(metrics.permitsInUse, 'inc');
  onTestFinished(() => updateGauge.mockRestore());
  // Unlike `timeoutMs`, the header starts no client-side timer, so only the server's deadline can end the call.
  const responses = await Array.fromAsync(createClient(Health, grpcTransport).watch({}, { headers: { 'grpc-timeout': '100m' } }));
  expect(responses).not.toEqual([]);
  await expect
    .poll(() => updateGauge.mock.calls)
    .toEqual([
      [{ lane: 'open' }, 1],
      [{ lane: 'open' }, -1],
    ]);
  await waitForPermitCount('open', 0);
});

test('/mcp returns 429 when overloaded', async () => {
  const disconnect = await exhaustTokenShare('mcp', '/mcp');
  const response = await fetch(`${service.httpUrl}/mcp`, { method: 'POST', headers, body: '{}' });
  expect([response.status, response.headers.get('retry-after')]).toEqual([429, '1']);
  disconnect();
});

test('in a burst, exactly the acknowledged events are stored, and excess Recalls are rejected too', async () => {
  const ws = createWorkspaceClient(service);
  // HTTP/2 multiplexes the requests on one connection, so they arrive together.
  const { memory } = connect(grpcTransport);
  const sendBurst = (call) =>
    Promise.all(createArray(80, (i) => getOutcome(call(i, { headers: { authorization: headers.authorization } }))));
  const outcomes = await sendBurst((i, options) =>
    memory.ingest({ workspace: ws.name, events: [createMessage(`Ticket ${i}`, { id: `${i}` })] }, options),
  );
  expect(new Set(outcomes)).toEqual(new Set(['ok', 'overloaded']));
  const records = (await Array.fromAsync(service.admin.export({ workspace: ws.name }))).flatMap((response) => response.records);
  const storedIds = records.flatMap(({ record }) => (record.case === 'event' ? Number(record.value.id) : []));
  expect(new Set(storedIds)).toEqual(new Set(outcomes.flatMap((outcome, i) => (outcome === 'ok' ? i : []))));
  expect(new Set(await sendBurst((_, options) => memory.recall({ workspace: ws.name, query: 'ticket' }, options)))).toEqual(
    new Set(['ok', 'overloaded']),
  );
});

test("the CLI's ingest and import retry while the service is overloaded", async () => {
  const [history, backup] = ['history.jsonl', 'backup.jsonl'].map((name) => join(service.directory, name));
  writeFileSync(
    history,
    createArray(300, (i) => JSON.stringify({ channel: 'general', id: `${i}`, text: `Note ${i} ${'word '.repeat(800)}` })).join('\n'),
  );
  async function runWhileOverloaded(disconnect, ...args) {
    const cli = startCli([...args, '--no-wait'], env);
    await cli.waitForOutput('overloaded');
    disconnect();
    return cli.exited;
  }
  expect(await runWhileOverloaded(await exhaustTokenShare('write', INGEST_PATH), 'ingest', history, '-w', 'first')).toMatchObject({
    code: 0,
    output: expect.stringContaining('300 events stored'),
  });
  writeFileSync(backup, (await runCli(['export', '-w', 'first'], { env })).stdout);
  const disconnect = await exhaustTokenShare('long', '/memory.v1.MemoryService/Consolidate');
  expect(await runWhileOverloaded(disconnect, 'import', backup, '-w', 'second')).toMatchObject({
    code: 0,
    output: expect.stringContaining('Events: 300 added'),
  });
});

test("the OpenAI wrapper's ingest queue stores a turn after the overload ends", async () => {
  const [ws, chat, errors] = [createWorkspaceClient(service), await startChatServer(), []];
  const options = { url: service.httpUrl, token: TOKEN, workspace: ws.name, channel: 'support', ingestTimeoutMs: 60_000 };
  const openai = withMemory(new OpenAI({ baseURL: chat.url, apiKey: 'unused' }), {
    ...options,
    onError: (_, step) => errors.push(step),
  });
  const before = await getMetric('overloaded_total', 'write');
  const disconnect = await exhaustTokenShare('write', INGEST_PATH);
  await openai.chat.completions
    .create({ model: 'scripted', messages: [{ role: 'user', content: 'Orders go in PostgreSQL.' }] })
    .finally(chat.stop);
  await expect.poll(() => getMetric('overloaded_total', 'write')).toBeGreaterThan(before);
  disconnect();
  await flushMemory();
  expect(errors).not.toContain('ingest');
  expect(await ws.recallTexts('Where do orders go?')).toContain('Orders go in PostgreSQL.');
});
