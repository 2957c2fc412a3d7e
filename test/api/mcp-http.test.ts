import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import * as http from 'node:http';
import * as http2 from 'node:http2';
import * as https from 'node:https';
import { text } from 'node:stream/consumers';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { AUTH_SETTINGS } from '../access/support.js';
import { createTestDirectory } from '../support/backend.js';
import { createTestCertificate } from '../support/certificate.js';
import { spawnService } from '../support/cli.js';
import { startCollector } from '../support/collector.mjs';
import { CURRENT_PROTOCOL, connectAgent, createBearerHeaders, createHttpTransport } from '../support/mcp.js';
import { startTestModel } from '../support/model.js';
import { startService, startTestService } from '../support/service.js';

const service = await startService({ EMBEDDING_MODEL_GROUP: 'none' });
afterAll(service.stop);

const HEADERS = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
const RECALL_BODY = JSON.stringify({
  jsonrpc: '2.0',
  id: 1,
  method: 'tools/call',
  params: { name: 'recall', arguments: { query: 'office' } },
});

/** Sends one request without a preceding handshake, as a replica behind a load balancer may receive it. */
async function sendRequest(baseUrl, { path = '/mcp?workspace=acme', body = RECALL_BODY, headers = {}, ...options } = {}) {
  const request = (baseUrl.startsWith('https') ? https : http).request(baseUrl + path, {
    method: 'POST',
    headers: { ...HEADERS, ...headers },
    ...options,
  });
  const [response] = await once(request.end(body), 'response');
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

const OVERSIZED_BODY = ' '.repeat(16 * 2 ** 20 + 1);

test.each([
  ['a call with no session', {}, 200, 'Nothing relevant'],
  ['a foreign Host', { headers: { host: 'rebound.example' } }, 403, 'only local callers'],
  ['a foreign Origin', { headers: { origin: 'https://page.example' } }, 403, 'MEMORY_CORS_ORIGINS'],
  ['a non-JSON content type', { headers: { 'content-type': 'text/plain' } }, 415, 'application/json'],
  ['GET', { method: 'GET', body: '' }, 405, 'POST'],
  ['malformed JSON', { body: '{' }, 400, 'valid JSON'],
  ['JSON that is not a JSON-RPC request', { body: 'null' }, 400, 'error'],
  ['an oversized body', { body: OVERSIZED_BODY }, 413, '16777216'],
  ['an oversized chunked body', { body: OVERSIZED_BODY, headers: { 'transfer-encoding': 'chunked' } }, 413, '16777216'],
  [
    'a misspelled parameter',
    { path: '/mcp?workspace=acme&channel=dm&privat=true' },
    400,
    'takes only workspace, channel, private, authorId, ownerId and tag',
  ],
  ['an empty workspace', { path: '/mcp?workspace=' }, 400, 'workspace must not be empty'],
  ['two workspaces', { path: '/mcp?workspace=a&workspace=b' }, 400, 'workspace must be given once'],
  ['a private default channel', { path: '/mcp?private=true' }, 400, 'requires an explicit channel'],
])('%s', async (_, request, status, expectedText) => {
  expect(await sendRequest(service.httpUrl, request)).toMatchObject({ status, body: expect.stringContaining(expectedText) });
});

test.each([
  ['TRUST_NETWORK', { TRUST_NETWORK: true, EMBEDDING_MODEL_GROUP: 'none' }],
  ['tokens', AUTH_SETTINGS],
])('with %s, a foreign Origin gets 403, and the same origin, an allowed one or none is served', async (_, settings) => {
  const { httpUrl } = await startTestService({ ...settings, CORS_ORIGINS: 'https://allowed.example' });
  const getStatus = async (headers) =>
    (await sendRequest(httpUrl, { headers: { ...createBearerHeaders(AUTH_SETTINGS.TOKEN), ...headers } })).status;
  for (const origin of ['https://page.example', 'null', 'http://127.0.0.1:1', '']) expect(await getStatus({ origin }), origin).toBe(403);
  for (const headers of [
    {},
    { origin: httpUrl },
    { origin: 'https://allowed.example' },
    { origin: 'https://memory.example', host: 'memory.example' },
  ])
    expect(await getStatus(headers), headers.origin).toBe(200);
});

test('a subscription closes immediately, so that no stream stays open', async () => {
  const { client } = await connectAgent(createHttpTransport(`${service.httpUrl}/mcp`), CURRENT_PROTOCOL);
  const subscription = await client.listen({ toolsListChanged: true });
  expect(await subscription.closed).toBe('graceful');
});

test('with TLS and tokens, both ports accept a valid token, and a missing or wrong token gets 401', async () => {
  const { cert, key } = createTestCertificate();
  const { httpUrl, grpcUrl } = await startTestService({ ...AUTH_SETTINGS, TLS_CERT_FILE: cert, TLS_KEY_FILE: key });
  const ca = readFileSync(cert);
  for (const token of [undefined, 'wrong'])
    expect(await sendRequest(httpUrl, { ca, headers: createBearerHeaders(token) })).toMatchObject({
      status: 401,
      headers: { 'www-authenticate': 'Bearer' },
    });
  expect((await sendRequest(httpUrl, { ca, headers: createBearerHeaders(AUTH_SETTINGS.TOKEN) })).body).toContain('Nothing relevant');

  const session = http2.connect(grpcUrl, { ca });
  onTestFinished(() => session.close());
  const stream = session.request({
    ':method': 'POST',
    ':path': '/mcp?workspace=acme',
    ...HEADERS,
    ...createBearerHeaders(AUTH_SETTINGS.TOKEN),
  });
  expect(await text(stream.end(RECALL_BODY))).toContain('Nothing relevant');
});

test("a call continues the caller's trace, and completes during graceful shutdown", async () => {
  const [model, collector] = [await startTestModel(), await startCollector()];
  onTestFinished(collector.stop);
  const serviceProcess = await spawnService({ ...model.embeddingSettings, ...collector.settings, DATA_DIR: createTestDirectory() });
  const createTraceparent = (digit) => `00-${digit.repeat(32)}-${digit.repeat(16)}-01`;
  const { client, callTool } = await connectAgent(createHttpTransport(`${serviceProcess.httpUrl}/mcp?workspace=acme`), CURRENT_PROTOCOL);
  await callTool('remember', { text: 'The office is in Kobe.' });
  await client.callTool({ name: 'recall', arguments: { query: 'Kobe' }, _meta: { traceparent: createTraceparent('1') } });

  const [embedRequested, embedReleased, { embed }] = [Promise.withResolvers(), Promise.withResolvers(), model];
  model.embed = (texts) => {
    embedRequested.resolve();
    return embedReleased.promise.then(() => embed(texts));
  };
  const pendingResponse = sendRequest(serviceProcess.httpUrl, { headers: { traceparent: createTraceparent('2') } });
  await embedRequested.promise;
  const exited = serviceProcess.kill('SIGTERM');
  await expect
    .poll(() =>
      fetch(`${serviceProcess.httpUrl}/readyz`).then(
        ({ ok }) => ok,
        () => false,
      ),
    )
    .toBe(false);
  embedReleased.resolve();
  expect(await pendingResponse).toMatchObject({ body: expect.stringContaining('Kobe'), headers: { connection: 'close' } });
  expect(await exited).toBe(0);
  const recalls = collector.getSpans().filter(({ name }) => name === 'memory.v1.MemoryService/Recall');
  expect(recalls.map(({ traceId }) => traceId)).toEqual(['1'.repeat(32), '2'.repeat(32)]);
});
