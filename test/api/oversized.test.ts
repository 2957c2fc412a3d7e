import { gzipSync } from 'node:zlib';
import { compressionGzip, createGrpcTransport } from '@connectrpc/connect-node';
import { afterAll, expect, test } from 'vitest';
import { connect } from '../../src/client/connect.js';
import { createBackend } from '../support/backend.js';
import { scrapeMetrics, sumMetric } from '../support/metrics.js';
import { createPostSender, HEAP_LIMIT_ENV, OVERSIZED_REQUESTS } from '../support/oversized.mjs';
import { startServiceProcess } from '../support/service-process.mjs';
import { createMessage, createWorkspaceClient, toTimestamp } from '../support/workspace.js';

const backend = await createBackend();
const service = await startServiceProcess({ ...backend.settings, EMBEDDING_MODEL_GROUP: 'none' }, HEAP_LIMIT_ENV);
afterAll(() => service.kill().then(backend.remove));

const ws = createWorkspaceClient(service, 'w');
await ws.ingest(createMessage('Orders go in PostgreSQL.'));

/** Checks that Recall works, and that no admission permit is still in use (`places_taken`). */
async function expectServiceHealthy() {
  await expect.poll(() => ws.recallTexts('Where do orders go?')).toEqual(['Orders go in PostgreSQL.']);
  await expect.poll(async () => sumMetric(await scrapeMetrics(service), 'places_taken')).toBe(0);
}

test.each(OVERSIZED_REQUESTS)('%s: rejected without exceeding the heap limit', async (_, createSender, expectedText) => {
  expect(await createSender()(service)).toContain(expectedText);
  await expectServiceHealthy();
});

test('a hundred small requests that each decompress to 16 MiB are not all in memory at once', async () => {
  const body = gzipSync(JSON.stringify({ workspace: 'w', query: 'x'.repeat(16_000_000) }));
  const send = createPostSender(
    '/memory.v1.MemoryService/Recall',
    { 'content-type': 'application/json', 'content-encoding': 'gzip' },
    body,
  );
  const responses = await Promise.all(Array.from({ length: 100 }, () => send(service)));
  expect(new Set(responses.map((response) => JSON.parse(response).code))).toEqual(new Set(['invalid_argument', 'resource_exhausted']));
  await expectServiceHealthy();
});

test('a request at the limits is accepted with gzip, as binary and as JSON', async () => {
  const optionalFields = {
    channelName: 'c',
    authorId: 'a',
    thread: 't',
    private: true,
    role: 1,
    time: 1_700_000_000_123,
    editTime: 1_700_000_000_456,
  };
  const events = Array.from({ length: 1000 }, (_, i) => createMessage(`"{[,\\ ${i}`.repeat(30), { ...optionalFields, id: `m${i}` }));
  for (const useBinaryFormat of [true, false]) {
    const { memory } = connect(createGrpcTransport({ baseUrl: service.grpcUrl, sendCompression: compressionGzip, useBinaryFormat }));
    expect(await memory.ingest({ workspace: `full-${useBinaryFormat}`, events, async: true })).toMatchObject({ accepted: 1000 });
  }
});

test('a memory with the maximum number of links reaches the Import handler', async () => {
  const time = toTimestamp(1_700_000_000_123);
  const links = new Array(100_000).fill({ source: { channel: 'c', id: 'm' }, cited: true, statementTime: time, editTime: time });
  const memory = { id: 'a', text: 'x', time, arrivalTime: time, links };
  async function* generateRequests() {
    yield { workspace: 'linked', records: [{ record: { case: 'memory', value: memory } }] };
  }
  await expect(service.admin.import(generateRequests())).rejects.toThrow('comes before the header');
});
