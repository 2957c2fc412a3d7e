// Requests that exceed each documented limit. A test asserts that they are rejected, and the overload benchmark times the rejections.
import { once } from 'node:events';
import * as http from 'node:http';
import * as http2 from 'node:http2';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';

/** Limits the service's heap to 256 MiB, so that a request that is fully decoded before it is rejected crashes the process. */
export const HEAP_LIMIT_ENV = { NODE_OPTIONS: '--max-old-space-size=256' };

const MAX_BODY_BYTES = 16 * 2 ** 20;
const [MEMORY_SERVICE_PATH, ADMIN_SERVICE_PATH] = ['/memory.v1.MemoryService/', '/memory.v1.MemoryAdminService/'];
const createContentType = (name) => ({ 'content-type': `application/${name}` });
const [JSON_HEADERS, PROTO_HEADERS, CHUNKED_HEADERS, GZIP_HEADERS] = [
  createContentType('json'),
  createContentType('proto'),
  { 'transfer-encoding': 'chunked' },
  { 'content-encoding': 'gzip' },
];
const [TOO_LARGE_ERROR, TOO_MANY_VALUES_ERROR] = ['larger than configured readMaxBytes 16777216', 'values: send fewer'];

const createLongText = (length) => 'あ'.repeat(length);
const createArray = (length, entry) => new Array(length).fill(entry);
const createFilledBuffer = (unit, bytes = MAX_BODY_BYTES - 100) => Buffer.alloc(bytes - (bytes % unit.length), Buffer.from(unit));
const createJsonList = (head, unit, tail, bytes) => `${head}${createFilledBuffer(`${unit},`, bytes)}${unit}${tail}`;
const encodeVarint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...encodeVarint(n >>> 7)]);
const encodeField = (number, bytes) => Buffer.concat([Buffer.from([(number << 3) | 2, ...encodeVarint(bytes.length)]), bytes]);

/** Adds the 5-byte gRPC and Connect message prefix. A `flags` value of 1 marks the message as compressed. */
function encodeEnvelope(bytes, flags = 0) {
  const head = Buffer.from([flags, 0, 0, 0, 0]);
  head.writeUint32BE(bytes.length, 1);
  return Buffer.concat([head, Buffer.from(bytes)]);
}

/** A sender takes a service, sends the request, and resolves to the response body (for gRPC, the status message). */
export const createPostSender =
  (path, headers, body) =>
  async ({ httpUrl }) => {
    const request = http.request(httpUrl + path, { method: 'POST', headers, agent: new http.Agent({ keepAlive: true }) });
    const [response] = await once(request.on('error', () => {}).end(body), 'response');
    return text(response).finally(() => request.agent.destroy());
  };

const createGrpcSender =
  (path, body, headers) =>
  async ({ grpcUrl }) => {
    const session = http2.connect(grpcUrl, { maxSessionMemory: 100 });
    const stream = session.request({ ':method': 'POST', ':path': path, ...createContentType('grpc'), ...headers });
    const [trailers] = await once(stream.end(body).resume(), 'trailers').finally(() => session.destroy());
    return decodeURIComponent(trailers['grpc-message']);
  };

const createJsonSender = (path, fields) => createPostSender(path, JSON_HEADERS, JSON.stringify({ workspace: 'w', ...fields }));
const createIngestSender = (headers, body) => createPostSender(`${MEMORY_SERVICE_PATH}Ingest`, headers, body);
const createEventSender = (value) => createJsonSender(`${MEMORY_SERVICE_PATH}Ingest`, { events: [value] });
const createRecallSender = (fields) => createJsonSender(`${MEMORY_SERVICE_PATH}Recall`, { query: 'q', ...fields });
const createImportSender = (type, body) =>
  createPostSender(`${ADMIN_SERVICE_PATH}Import`, createContentType(`connect+${type}`), encodeEnvelope(body));
const createRecordsSender = (list) => createImportSender('json', Buffer.from(JSON.stringify({ workspace: 'w', records: list })));
const createMcpSender = (body, headers) =>
  createPostSender('/mcp?workspace=w', { ...JSON_HEADERS, accept: 'application/json, text/event-stream', ...headers }, body);
const createToolCall = (name, input) => ({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: input } });
const createGzipBomb = () => gzipSync(Buffer.alloc(4 * MAX_BODY_BYTES));
// The protobuf tags 0x12 and 0x7a are the length-delimited fields 2 (`events` or `records`) and 15 (`links`).
const encodeEmptyEvents = () => createFilledBuffer([0x12, 0]);
const encodeEmptyLinks = (count) => encodeField(2, encodeField(6, createFilledBuffer([0x7a, 0], 2 * count)));

/** Each row is `[name, createSender, expected substring of the error]`. Bodies are built lazily because they are large. */
export const OVERSIZED_REQUESTS = [
  ['16 MiB and a byte', () => createIngestSender(PROTO_HEADERS, Buffer.alloc(MAX_BODY_BYTES + 1)), TOO_LARGE_ERROR],
  [
    '16 MiB and a byte, chunked',
    () => createIngestSender({ ...PROTO_HEADERS, ...CHUNKED_HEADERS }, Buffer.alloc(MAX_BODY_BYTES + 1)),
    TOO_LARGE_ERROR,
  ],
  [
    '16 MiB and a byte, gRPC',
    () => createGrpcSender(`${MEMORY_SERVICE_PATH}Ingest`, encodeEnvelope(Buffer.alloc(MAX_BODY_BYTES + 1))),
    TOO_LARGE_ERROR,
  ],
  ['64 MiB, compressed', () => createIngestSender({ ...PROTO_HEADERS, ...GZIP_HEADERS }, createGzipBomb()), TOO_LARGE_ERROR],
  [
    '64 MiB, compressed, gRPC',
    () => createGrpcSender(`${MEMORY_SERVICE_PATH}Ingest`, encodeEnvelope(createGzipBomb(), 1), { 'grpc-encoding': 'gzip' }),
    TOO_LARGE_ERROR,
  ],
  ['8 million empty events', () => createIngestSender(PROTO_HEADERS, encodeEmptyEvents()), 'events has more than 1000'],
  [
    '8 million, compressed',
    () => createIngestSender({ ...PROTO_HEADERS, ...GZIP_HEADERS }, gzipSync(encodeEmptyEvents())),
    'events has more than 1000',
  ],
  [
    '8 million, gRPC',
    () => createGrpcSender(`${MEMORY_SERVICE_PATH}Ingest`, encodeEnvelope(encodeEmptyEvents())),
    'events has more than 1000',
  ],
  [
    '8 million, as numbers',
    () => createIngestSender(PROTO_HEADERS, createFilledBuffer([0x10, 0])),
    'must be a binary memory.v1.IngestRequest',
  ],
  ['8 million unknown fields', () => createIngestSender(PROTO_HEADERS, createFilledBuffer([0x78, 0])), TOO_MANY_VALUES_ERROR],
  [
    '16 million kinds',
    () => createPostSender(`${MEMORY_SERVICE_PATH}Recall`, PROTO_HEADERS, encodeField(10, createFilledBuffer([1]))),
    'kinds has more than 1000',
  ],
  ['5 million JSON events', () => createIngestSender(JSON_HEADERS, createJsonList('{"events":[', '{}', ']}')), TOO_MANY_VALUES_ERROR],
  [
    'JSON 8 million deep',
    () => createIngestSender(JSON_HEADERS, `${createFilledBuffer('[', MAX_BODY_BYTES / 2)}${createFilledBuffer(']', MAX_BODY_BYTES / 2)}`),
    TOO_MANY_VALUES_ERROR,
  ],
  [
    'JSON 40,000 deep',
    () => createIngestSender(JSON_HEADERS, `{"events":${'['.repeat(40_000)}${']'.repeat(40_000)}}`),
    'must be a JSON object',
  ],
  [
    '1,001 events',
    () => createJsonSender(`${MEMORY_SERVICE_PATH}Ingest`, { events: createArray(1001, { message: { text: 'x' } }) }),
    'events has more than 1000',
  ],
  ['a text', () => createEventSender({ message: { text: createLongText(100_001) } }), 'text is longer than 100000'],
  ['a text of 16 MiB', () => createEventSender({ message: { text: 'x'.repeat(MAX_BODY_BYTES - 100) } }), 'text is longer than 100000'],
  ['a conclusion', () => createEventSender({ taskResult: { conclusion: createLongText(100_001) } }), 'conclusion is longer than 100000'],
  ['a name', () => createEventSender({ message: { text: 'x', author: createLongText(257) } }), 'author is longer than 256'],
  ['a workspace', () => createRecallSender({ workspace: createLongText(129) }), 'workspace is longer than 128'],
  ['a query', () => createRecallSender({ query: createLongText(100_001) }), 'query is longer than 100000'],
  ['recent turns', () => createRecallSender({ recent: createArray(101, 'x') }), 'recent has more than 100 '],
  ['excluded events', () => createRecallSender({ exclude: createArray(1001, { id: 'x' }) }), 'exclude has more than 1000'],
  [
    'sources to forget',
    () => createJsonSender(`${MEMORY_SERVICE_PATH}Forget`, { sources: createArray(1001, { id: 'x' }) }),
    'sources has more than 1000',
  ],
  [
    'memories to forget',
    () => createJsonSender(`${MEMORY_SERVICE_PATH}Forget`, { memoryIds: createArray(1001, 'x') }),
    'memoryIds has more than 1000',
  ],
  [
    'failures to retry',
    () => createJsonSender(`${ADMIN_SERVICE_PATH}RetryFailures`, { ids: createArray(1001, 'x') }),
    'ids has more than 1000',
  ],
  [
    'a written memory',
    () => createJsonSender(`${ADMIN_SERVICE_PATH}CreateMemory`, { text: createLongText(2001) }),
    'text is longer than 2000',
  ],
  [
    'instructions',
    () => createJsonSender(`${ADMIN_SERVICE_PATH}UpdateWorkspace`, { instructions: createLongText(2001) }),
    'instructions is longer than 2000',
  ],
  ['Import: 16 MiB and a byte', () => createImportSender('proto', Buffer.alloc(MAX_BODY_BYTES + 1)), TOO_LARGE_ERROR],
  ['Import: 1,001 records', () => createRecordsSender(createArray(1001, {})), 'records has more than 1000'],
  ['Import: 8 million records', () => createImportSender('proto', encodeEmptyEvents()), 'records has more than 1000'],
  ['Import: 100,001 links', () => createImportSender('proto', encodeEmptyLinks(100_001)), 'records[0].memory.links has more than 100000'],
  [
    'Import: 8 million links',
    () => createImportSender('proto', Buffer.concat(createArray(80, encodeEmptyLinks(100_000)))),
    TOO_MANY_VALUES_ERROR,
  ],
  [
    'Import: a million empty links',
    () => createImportSender('proto', Buffer.concat(createArray(11, encodeEmptyLinks(100_000)))),
    'is required',
  ],
  [
    'Import: 500,000 empty links in JSON',
    () => createRecordsSender(createArray(5, { memory: { links: createArray(100_000, {}) } })),
    'is required',
  ],
  [
    'Import: JSON a million deep',
    () => createImportSender('json', `${'['.repeat(1_100_000)}${']'.repeat(1_100_000)}`),
    'must be a JSON object',
  ],
  [
    'Import: a million keys',
    () => createImportSender('json', `{${Array.from({ length: 1_190_000 }, (_, i) => `"k${i}":0`)}}`),
    'is not a field',
  ],
  [
    'a probe of 64 KiB and a byte',
    () => createPostSender('/grpc.health.v1.Health/Check', PROTO_HEADERS, Buffer.alloc(65_537)),
    'readMaxBytes 65536',
  ],
  ['MCP: 16 MiB and a byte', () => createMcpSender(Buffer.alloc(MAX_BODY_BYTES + 1), CHUNKED_HEADERS), TOO_LARGE_ERROR],
  ['MCP: 5 million requests', () => createMcpSender(createJsonList('[', '{}', ']')), TOO_MANY_VALUES_ERROR],
  ['MCP: 5,000 calls', () => createMcpSender(JSON.stringify(createArray(5000, createToolCall('recall', { query: 'q' })))), '"error"'],
  [
    'MCP: JSON 8 million deep',
    () => createMcpSender(`${createFilledBuffer('[', MAX_BODY_BYTES / 2)}${createFilledBuffer(']', MAX_BODY_BYTES / 2)}`),
    TOO_MANY_VALUES_ERROR,
  ],
  [
    'MCP: a query of 16 MiB',
    () => createMcpSender(JSON.stringify(createToolCall('recall', { query: 'x'.repeat(MAX_BODY_BYTES - 200) }))),
    'longer than 100000',
  ],
];
