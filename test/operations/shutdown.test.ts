import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { connect as connectTcp } from 'node:net';
import { text } from 'node:stream/consumers';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { connectGrpc } from '../../src/client/grpc.js';
import { readSettings } from '../../src/infra/config/settings.js';
import { startApp } from '../../src/server/app.js';
import { createTestBackend } from '../support/backend.js';
import { spawnService } from '../support/cli.js';
import { startTestModel } from '../support/model.js';
import { startTestNats } from '../support/nats.js';
import { createServiceEnv } from '../support/service-process.mjs';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { exportRecords, getRecordValues } from '../transfer/support.js';

const CALLER_COUNT = 8;
/** Enough to keep the consumer busy. An unbounded publisher outpaces it, and the restarted service must then consume the excess. */
const MAX_STREAM_BACKLOG = 200;
/** The request never reached the service, so a client or a service mesh can safely retry it on another replica. */
const CONNECTION_REFUSED_PATTERN = /ECONNREFUSED|No connection established/;

const isConnectionRefused = (url) =>
  fetch(url).then(
    () => false,
    (error) => error.cause?.code === 'ECONNREFUSED',
  );

/**
 * An HTTP/1.1 client for the workspace `acme`. It sends `Expect: 100-continue`, and awaits `beforeBody` after the server has accepted
 * the request's headers, so that a test can keep a request in flight.
 */
function createHttp1Client(httpUrl, beforeBody) {
  const agent = new Agent({ keepAlive: true });
  onTestFinished(() => agent.destroy());
  async function callMethod(method, fields) {
    const headers = { 'content-type': 'application/json', expect: '100-continue' };
    const httpRequest = request(`${httpUrl}/memory.v1.MemoryService/${method}`, { method: 'POST', agent, headers });
    httpRequest.once('continue', async () => {
      await beforeBody();
      httpRequest.end(JSON.stringify({ workspace: 'acme', ...fields }));
    });
    const [response] = await once(httpRequest, 'response');
    const body = await text(response);
    if (response.statusCode !== 200) throw new Error(`${method} returned HTTP ${response.statusCode}: ${body}`);
  }
  return {
    ingest: ({ event }) => callMethod('Ingest', { events: [{ message: { id: event.value.id, text: event.value.text } }] }),
    recall: (query) => callMethod('Recall', { query }),
  };
}

test.each(['embedded', 'postgres'])('SIGTERM under load fails no accepted call and loses no event: %s', async (backend) => {
  const [nats, model] = [await startTestNats(), await startTestModel()];
  const settings = { ...(await createTestBackend(backend)), ...nats.settings, ...model.embeddingSettings };
  const service = await spawnService({ ...settings, LOG_LEVEL: 'warn' });
  const grpc = connectGrpc(new URL(service.grpcUrl).host);
  const storedIds = [];
  const failures = [];
  let eventCount = 0;
  let isUp = true;
  async function sendEvent(send) {
    const id = `m${eventCount++}`;
    await send(createMessage(`Note ${id}`, { id }));
    storedIds.push(id);
  }
  async function repeatWhileUp(operation) {
    while (isUp) await operation();
  }
  // HTTP/1.1 has no GOAWAY, so a client that reuses an idle connection just as the server closes it gets ECONNRESET. To exclude that
  // race, every HTTP/1.1 caller has a request in flight when the service handles SIGTERM.
  const listenerClosed = Promise.withResolvers();
  let shouldBlock = false;
  let blockedCount = 0;
  async function blockUntilListenerClosed() {
    if (!shouldBlock) return;
    blockedCount++;
    await listenerClosed.promise;
  }
  const clients = [
    ...Array.from({ length: CALLER_COUNT }, () => createHttp1Client(service.httpUrl, blockUntilListenerClosed)),
    ...Array.from({ length: CALLER_COUNT }, () => createWorkspaceClient(grpc, 'acme')),
  ];
  const callerLoops = [
    ...clients.map((client, i) =>
      repeatWhileUp(() => (i % 2 ? sendEvent(client.ingest) : client.recall('Note'))).catch((error) => failures.push(error.message)),
    ),
    repeatWhileUp(async () =>
      (await nats.countMessages('MEMORY_EVENTS')) < MAX_STREAM_BACKLOG ? sendEvent((event) => nats.publish('acme', event)) : sleep(20),
    ),
  ];
  await expect.poll(async () => (await createWorkspaceClient(service, 'acme').getStatus()).messages).toBeGreaterThan(300);
  shouldBlock = true;
  await expect.poll(() => blockedCount).toBe(CALLER_COUNT);
  const exitCode = service.kill('SIGTERM');
  await expect.poll(() => isConnectionRefused(`${service.httpUrl}/healthz`)).toBe(true);
  listenerClosed.resolve();
  expect(await exitCode).toBe(0);
  expect(await service.log).not.toContain('shutdown timed out');
  await expect.poll(() => failures.length).toBe(clients.length);
  isUp = false;
  await Promise.all(callerLoops);
  grpc.close();
  expect(failures).toEqual(Array(2 * CALLER_COUNT).fill(expect.stringMatching(CONNECTION_REFUSED_PATTERN)));

  const restartedService = await spawnService(settings);
  await nats.waitUntilConsumed();
  await createWorkspaceClient(restartedService, 'acme').waitUntilIndexed();
  expect(
    getRecordValues(await exportRecords(restartedService, 'acme'), 'event')
      .map(({ id }) => id)
      .sort(),
  ).toEqual(storedIds.sort());
});

test('a request that arrives on an idle connection during shutdown is served, even if the event loop stalls', async () => {
  const app = await startApp(readSettings(createServiceEnv({ ...(await createTestBackend()), EMBEDDING_MODEL_GROUP: 'none' })).settings);
  onTestFinished(app.close);
  const { hostname, port } = new URL(app.httpUrl);
  const socket = connectTcp(Number(port), hostname).setEncoding('utf8');
  const healthRequest = 'GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n';
  socket.write(healthRequest);
  expect((await once(socket, 'data'))[0]).toMatch(/^HTTP\/1.1 200.*connection: keep-alive/is);

  const closed = app.stopAccepting().then(app.close);
  await setImmediate();
  socket.write(healthRequest);
  // Block the event loop past the 250 ms that the server waits for requests in transit. Its timer is then due before the socket is read.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
  expect(await text(socket)).toMatch(/^HTTP\/1.1 200.*connection: close/is);
  await closed;
});

test('a call that exceeds SHUTDOWN_SECONDS does not block the exit, and its messages stay unconsolidated', async () => {
  const model = await startTestModel({ extract: () => new Promise(() => {}) });
  const settings = { ...(await createTestBackend()), ...model.chatSettings, EMBEDDING_MODEL_GROUP: 'none', SHUTDOWN_SECONDS: 1 };
  const service = await spawnService(settings);
  const ws = createWorkspaceClient(service, 'acme');
  await ws.ingest(createMessage('We release on Thursdays.'));
  const rejection = expect(ws.consolidate()).rejects.toThrow(/unavailable|aborted/);
  await expect.poll(() => model.calls.length).toBe(1);
  expect(await service.kill('SIGTERM')).toBe(0);
  await rejection;

  const restartedService = await spawnService(settings);
  expect(await createWorkspaceClient(restartedService, 'acme').getStatus()).toMatchObject({
    unconsolidated: 1,
    usageToday: { calls: 1, unpricedCalls: 1 },
  });
});
