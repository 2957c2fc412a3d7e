// Measures how much longer one workspace's Recall takes while another workspace sends the most expensive requests that the limits allow.
import { once } from 'node:events';
import { request } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { create, toBinary } from '@bufbuild/protobuf';
import { encodeEnvelope } from '@connectrpc/connect/protocol';
import { timestampFromDate } from '../../dist/client/connect.js';
import { LIMITS } from '../../dist/core/api/limits.js';
import { ImportRequestSchema } from '../../dist/gen/memory/v1/transfer_pb.js';
import { ADVERSARIAL_TEXTS, createAdversarialText } from '../../test/support/adversarial-texts.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { withService } from '../lib/embedded-service.mjs';
import { generateImportRequests, toMemoryRecord } from '../lib/import-requests.mjs';
import { ingestEvents, measureLatency, measureLatencyDuring, startMockEmbedder, waitUntilIndexed } from '../lib/measurement.mjs';

const [MEMORY, ADMIN] = ['/memory.v1.MemoryService/', '/memory.v1.MemoryAdminService/'];
const MCP_HEADERS = { accept: 'application/json, text/event-stream' };
const MAX_LINK_COUNT = 100_000;

/** Returns a function that sends `body`. Bodies are encoded in advance, so that the encoding does not delay the measured calls. */
const createSender = (url, body, headers) => async () => {
  const [response] = await once(
    request(url, { method: 'POST', headers: { 'content-type': 'application/json', ...headers }, agent: false }).end(body),
    'response',
  );
  const responseText = await readText(response);
  if (response.statusCode !== 200 || /"error":|"isError":true/.test(responseText)) throw new Error(`${url}: ${responseText.slice(0, 300)}`);
};

async function createImportSender({ httpUrl }, workspace, messages, memories) {
  const envelopes = await Array.fromAsync(generateImportRequests(workspace, messages, memories), (fields) =>
    encodeEnvelope(0, toBinary(ImportRequestSchema, create(ImportRequestSchema, fields))),
  );
  return createSender(`${httpUrl}${ADMIN}Import`, Buffer.concat(envelopes), { 'content-type': 'application/connect+proto' });
}

/** Yields `[operation, send]` for each operation with the named text. Each workspace is deleted before the next is filled. */
async function* generateTextOperations(service, name, { maxMessageCount, indexingSeconds }) {
  const workspace = name;
  const createJsonSender = (path, fields, headers) => createSender(service.httpUrl + path, Buffer.from(JSON.stringify(fields)), headers);
  const createRpcSender = (path, fields) => createJsonSender(path, { workspace, ...fields });
  const createToolSender = (tool, input) =>
    createJsonSender(
      `/mcp?workspace=${workspace}`,
      { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: tool, arguments: input } },
      MCP_HEADERS,
    );
  const createText = (i, length) => `needle ${i} ${createAdversarialText(name, length - 12)}`;
  const longText = createAdversarialText(name, LIMITS.text);
  const messageCount = Math.min(maxMessageCount, Math.floor(LIMITS.requestBytes / (Buffer.byteLength(JSON.stringify(longText)) + 200)));
  const texts = Array.from({ length: messageCount }, (_, i) => createText(i, LIMITS.text));
  const messages = texts.map((text, i) => ({ channel: 'general', id: `m${i}`, author: 'Mina', text }));
  const sendAll = (senders) => async () => {
    for (const send of senders) await send();
  };

  await service.memory.ingest({ workspace, events: [{ event: { case: 'message', value: { text: 'Hello.' } } }] });
  // These come first, because they wait for the workspace's indexing backlog.
  yield ['CreateMemory', createRpcSender(`${ADMIN}CreateMemory`, { text: createText(0, LIMITS.writtenText) })];
  yield ['ListMemories', createRpcSender(`${ADMIN}ListMemories`, { query: longText })];
  yield [
    'MCP',
    sendAll([createToolSender('recall', { query: texts[0] }), createToolSender('report_task', { task: texts[0], conclusion: texts[0] })]),
  ];
  yield ['Ingest', createRpcSender(`${MEMORY}Ingest`, { async: true, events: messages.map((message) => ({ message })) })];
  yield ['Indexing', () => waitUntilIndexed(service, workspace, 100, AbortSignal.timeout(1000 * indexingSeconds))];
  const recallFields = { channel: 'general', limit: 100, maxLength: LIMITS.text, explain: true };
  yield [
    'Recall of stored text',
    sendAll(['needle', 'What did Mina say?'].map((query) => createRpcSender(`${MEMORY}Recall`, { query, ...recallFields }))),
  ];
  yield [
    'Recall',
    sendAll([
      createRpcSender(`${MEMORY}Recall`, { query: longText, ...recallFields }),
      createRpcSender(`${MEMORY}Recall`, { query: 'Why?', recent: texts.slice(0, Math.min(100, messageCount)), ...recallFields }),
    ]),
  ];
  await service.admin.deleteWorkspace({ workspace });
  const time = timestampFromDate(new Date());
  yield [
    'Import',
    await createImportSender(
      service,
      workspace,
      messages.map((message) => ({ ...message, time })),
      [],
    ),
  ];
  await service.admin.deleteWorkspace({ workspace });
}

/** Yields the operations whose cost comes from the number of values, not from a text. */
async function* generateCountOperations(service, { maxMessageCount }) {
  const workspace = 'counts';
  const time = timestampFromDate(new Date());
  const messages = Array.from({ length: 60 * maxMessageCount }, (_, i) => ({
    channel: 'c',
    id: `${i}`,
    author: `Guest ${i}`,
    text: 'Hello.',
    time,
  }));
  const memory = toMemoryRecord({ ...messages[0], text: 'Guests say hello.' }, 0);
  yield ['Import', await createImportSender(service, workspace, messages, [memory])];
  const linkCount = Math.min(MAX_LINK_COUNT, 600 * maxMessageCount);
  const links = Array.from({ length: linkCount }, (_, i) => ({ ...memory.links[0], source: { channel: 'c', id: `${i}` } }));
  yield ['Import of links', await createImportSender(service, workspace, [], [{ ...memory, id: 'links', links }])];
  const body = JSON.stringify({ workspace, query: 'What did Guest 7 ask about guests?' });
  yield ['Recall', createSender(`${service.httpUrl}${MEMORY}Recall`, body)];
  await service.admin.deleteWorkspace({ workspace });
}

export default async function benchmarkAdversarial({ local, only, seconds = 60, sizes: [maxMessageCount] = [167] }) {
  const allNames = [...Object.keys(ADVERSARIAL_TEXTS), 'counts'];
  const names = only?.split(',') ?? allNames;
  const unknownName = names.find((name) => !allNames.includes(name));
  if (unknownName) throw new Error(`--only takes ${allNames.join(', ')}, not ${unknownName}`);
  console.log(`Embeddings: ${local ? 'the local model' : 'a zero-latency mock on loopback'}.`);

  await withService(local ? {} : await startMockEmbedder(), async (service) => {
    const { events, queries } = createCorpus(1000);
    await ingestEvents(service, 'quiet', events);
    await waitUntilIndexed(service, 'quiet');
    const recall = (i) => service.memory.recall({ workspace: 'quiet', query: queries[i % queries.length] });
    // Loads the MCP endpoint, which happens once per process.
    await createSender(`${service.httpUrl}/mcp?workspace=quiet`, '{"jsonrpc":"2.0","id":1,"method":"tools/list"}', MCP_HEADERS)();
    const idle = await measureLatency(recall, (i) => i < 200);

    const rows = {};
    const limits = { maxMessageCount, indexingSeconds: seconds };
    for (const name of names) {
      const operations = name === 'counts' ? generateCountOperations(service, limits) : generateTextOperations(service, name, limits);
      for await (const [operation, send] of operations) {
        const { max } = await measureLatencyDuring(send, recall);
        rows[name] = { ...rows[name], [operation]: Math.max(0, Math.round(max - idle.p50)) };
      }
      console.error(`${name}: ${JSON.stringify(rows[name])}`);
    }
    console.log(`The other workspace's slowest Recall, in ms above its idle median of ${idle.p50} ms:`);
    console.table(rows);
    console.log(`Largest added wait: ${Math.max(...Object.values(rows).flatMap(Object.values))} ms`);
  });
}
