import { once } from 'node:events';
import { createServer } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { context, propagation, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import { TracerProvider } from '@opentelemetry/sdk-trace';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { connectGrpc } from '../../src/client/grpc.js';
import { createTestBackend } from '../support/backend.js';
import { spawnService } from '../support/cli.js';
import { startCollector } from '../support/collector.mjs';
import { scrapeMetrics, sumMetric } from '../support/metrics.js';
import { startTestModel } from '../support/model.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { startTestNats } from '../support/nats.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

/** The values of `Span.SpanKind` in OTLP. */
const [SERVER_SPAN_KIND, CONSUMER_SPAN_KIND] = [2, 5];
const INGEST_SPAN = 'memory.v1.MemoryService/Ingest';
const PROCESS_SPAN = 'process memory.events.{workspace}';
const PRICES = { MODEL_GROUP_CHAT_INPUT_PRICE: 2, MODEL_GROUP_CHAT_OUTPUT_PRICE: 10, MODEL_GROUP_EMBED_INPUT_PRICE: 1 };

// The test process acts as a client application instrumented with OpenTelemetry.
beforeAll(() => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  propagation.setGlobalPropagator(new W3CTraceContextPropagator());
  trace.setGlobalTracerProvider(new TracerProvider());
});

/** Runs `operation` in a client-side span and returns that span's context. */
const runInCallerSpan = (operation) =>
  trace.getTracer('agent').startActiveSpan('turn', async (span) => {
    await operation();
    span.end();
    return span.spanContext();
  });

async function startTracedService(settings = {}) {
  const [collector, model] = [await startCollector(), await startTestModel({ extract: createVerbatimExtractor() })];
  onTestFinished(collector.stop);
  const modelSettings = { ...model.chatSettings, ...model.embeddingSettings, ...PRICES };
  const service = await spawnService({ ...(await createTestBackend()), ...modelSettings, ...collector.settings, ...settings });
  /** Stops the service, which flushes its spans, and returns all collected spans. */
  async function stopAndGetSpans() {
    expect(await service.kill('SIGTERM')).toBe(0);
    return collector.getSpans();
  }
  return { service, model, collector, stopAndGetSpans, ws: createWorkspaceClient(service, 'acme') };
}

const filterByName = (spans, name) => spans.filter((span) => span.name === name);
const findChildSpan = ({ traceId, spanId }, spans) => spans.find((span) => span.traceId === traceId && span.parentSpanId === spanId);
const listSpanIds = (spans) => spans.map(({ traceId, spanId }) => `${traceId} ${spanId}`).sort();

test("the caller's trace propagates through Connect, gRPC and NATS, and consolidation links to each ingest", async () => {
  const nats = await startTestNats();
  const { service, ws, stopAndGetSpans } = await startTracedService({ NATS_URL: nats.server.url, CONSOLIDATION_MSG_THRESHOLD: 3 });
  const grpc = connectGrpc(new URL(service.grpcUrl).host);
  const callers = [
    await runInCallerSpan(() => ws.ingest(createMessage('We release on Thursdays.'))),
    await runInCallerSpan(() => createWorkspaceClient(grpc, 'acme').ingest(createMessage('Orders go in PostgreSQL.'))),
    await runInCallerSpan(() => nats.publish('acme', createMessage('Omar owns billing.'))),
  ];
  grpc.close();
  await expect.poll(() => ws.listMemories()).toHaveLength(3);
  const recallCaller = await runInCallerSpan(() => ws.recall('Who owns billing?'));
  const spans = await stopAndGetSpans();

  const ingestSpans = callers.map((caller) => findChildSpan(caller, spans));
  const workspaceAttributes = { 'memoryd.workspace': 'acme' };
  expect(ingestSpans).toMatchObject([
    {
      name: INGEST_SPAN,
      kind: SERVER_SPAN_KIND,
      attributes: { ...workspaceAttributes, 'rpc.system.name': 'connectrpc', 'rpc.status_code': 'ok' },
    },
    {
      name: INGEST_SPAN,
      kind: SERVER_SPAN_KIND,
      attributes: { ...workspaceAttributes, 'rpc.system.name': 'grpc', 'rpc.status_code': 'OK' },
    },
    {
      name: PROCESS_SPAN,
      kind: CONSUMER_SPAN_KIND,
      attributes: { ...workspaceAttributes, 'messaging.system': 'nats' },
      resource: { 'service.name': 'memoryd' },
    },
  ]);
  const [batch] = filterByName(spans, 'consolidate batch');
  expect(listSpanIds(batch.links)).toEqual(listSpanIds(ingestSpans));
  expect(spans.find(({ spanId }) => spanId === batch.parentSpanId)).toMatchObject({
    name: 'job consolidate',
    attributes: workspaceAttributes,
  });
  expect(findChildSpan(batch, filterByName(spans, 'chat scripted')).attributes).toMatchObject({
    ...workspaceAttributes,
    'memoryd.purpose': 'extract',
  });

  const recallSpanNames = spans.filter(({ traceId }) => traceId === recallCaller.traceId).map(({ name }) => name);
  expect(new Set(recallSpanNames)).toEqual(
    new Set(['memory.v1.MemoryService/Recall', 'embeddings scripted', 'search keyword', 'search nearest']),
  );
});

test('each publisher in a batch of several keeps its own trace', async () => {
  const nats = await startTestNats();
  const { service, ws, stopAndGetSpans } = await startTracedService({ NATS_URL: nats.server.url });
  service.child.kill('SIGSTOP');
  const callers = await Array.fromAsync({ length: 20 }, (_, i) => runInCallerSpan(() => nats.publish('acme', createMessage(`Note ${i}`))));
  service.child.kill('SIGCONT');
  await nats.waitUntilConsumed();
  await ws.consolidate();
  const spans = await stopAndGetSpans();

  expect(
    Math.max(...filterByName(spans, PROCESS_SPAN).map(({ attributes }) => attributes['messaging.batch.message_count'] ?? 0)),
  ).toBeGreaterThan(1);
  const consumerSpans = callers.map((caller) => findChildSpan(caller, spans));
  expect(listSpanIds(filterByName(spans, 'consolidate batch').flatMap(({ links }) => links))).toEqual(listSpanIds(consumerSpans));
});

test('spans, metrics and usage records match the usage that the model reported, including failed and truncated calls', async () => {
  const { service, model, ws, stopAndGetSpans } = await startTracedService();
  const reportedTokens = { input: 0, output: 0 };
  model.usage = ({ user }, { content }) => {
    reportedTokens.input += user.length;
    reportedTokens.output += content.length;
    return { prompt_tokens: user.length, completion_tokens: content.length };
  };
  await ws.ingest(createMessage('We release on Thursdays.'), createMessage('Orders go in PostgreSQL.'));
  model.extract = () => ({ status: 503 });
  await expect(ws.consolidate()).rejects.toThrow(/unavailable/);
  model.extract = (call) =>
    call.lines.length > 1 ? { content: '{"memories": [', finishReason: 'length' } : createVerbatimExtractor()(call);
  await ws.consolidate();
  await ws.waitUntilIndexed();
  await ws.recall('When do we release?');

  const [{ total, rows }, metricsText] = [await service.admin.getUsage({}), await scrapeMetrics(service)];
  const calls = (await stopAndGetSpans()).map(({ attributes }) => attributes).filter((attributes) => attributes['gen_ai.operation.name']);
  const sumAttribute = (name) => calls.reduce((sum, attributes) => sum + attributes[name], 0);
  const expected = {
    input: reportedTokens.input + model.embeddedCount,
    output: reportedTokens.output,
    cost: expect.closeTo((2 * reportedTokens.input + 10 * reportedTokens.output + model.embeddedCount) / 1e6, 12),
  };
  expect({ input: Number(total.inputTokens), output: Number(total.outputTokens), cost: total.costUsd }).toEqual(expected);
  expect({
    input: sumAttribute('gen_ai.usage.input_tokens'),
    output: sumAttribute('gen_ai.usage.output_tokens'),
    cost: sumAttribute('memoryd.cost.usd'),
  }).toEqual(expected);
  const [input, output] = ['input', 'output'].map((type) => sumMetric(metricsText, 'model_tokens_total', { type }));
  expect({ input, output, cost: sumMetric(metricsText, 'model_cost_usd_total') }).toEqual(expected);

  expect(calls).toHaveLength(total.calls);
  expect(rows.find(({ purpose }) => purpose === 'extract')).toMatchObject({ workspace: 'acme', failedCalls: 1, cutOffCalls: 1 });
  expect(calls.filter((attributes) => attributes['error.type'])).toMatchObject([{ 'error.type': 'MODEL_UNAVAILABLE' }]);
});

test.each([
  ['no span or log line contains user text', {}, false],
  ['TRACE_CONTENT puts prompts in the spans, and none in the log', { TRACE_CONTENT: true }, true],
])('%s', async (_, settings, isInSpans) => {
  const { service, model, ws, stopAndGetSpans } = await startTracedService({ ...settings, LOG_LEVEL: 'debug' });
  await ws.ingest(createMessage('The zebra is called Quill.'));
  model.extract = ({ user }) => ({ status: 500, message: user });
  await expect(ws.consolidate()).rejects.toThrow();
  model.extract = createVerbatimExtractor();
  await ws.consolidate();
  await ws.recall('What is the zebra called?');
  await fetch(`${service.httpUrl}/${INGEST_SPAN}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: '{"zebra": zebra',
  });
  expect(/zebra/.test(JSON.stringify(await stopAndGetSpans()))).toBe(isInSpans);
  expect(await service.log).not.toMatch(/zebra/);
});

test('each log line is JSON, and that of a call or a job has its trace and workspace', async () => {
  const { service, model, ws, stopAndGetSpans } = await startTracedService({ LOG_LEVEL: 'info' });
  const caller = await runInCallerSpan(() => ws.getStatus().catch(() => {}));
  model.extract = () => ({ status: 503 });
  await ws.ingest(createMessage('Hello.'));
  await expect(ws.consolidate()).rejects.toThrow();
  const { traceId, spanId } = findChildSpan(caller, await stopAndGetSpans());
  const lines = (await service.log)
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(lines).toContainEqual(expect.objectContaining({ job: 'consolidate', workspace: 'acme', trace_id: expect.any(String) }));
  expect(lines).toContainEqual(expect.objectContaining({ method: 'GetWorkspace', code: 'not_found', trace_id: traceId, span_id: spanId }));
});

test('by default spans are exported as protobuf, with the configured headers', async () => {
  const { service, collector, ws } = await startTracedService({
    OTEL_EXPORTER_OTLP_PROTOCOL: '',
    OTEL_EXPORTER_OTLP_HEADERS: 'x-team=agents',
  });
  await ws.ingest(createMessage('Hello.'));
  await service.kill('SIGTERM');
  const { path, headers } = collector.requests.find(({ body }) => body.includes(INGEST_SPAN));
  expect([path, headers['content-type'], headers['x-team']]).toEqual(['/v1/traces', 'application/x-protobuf', 'agents']);
});

test('spans can be exported over gRPC', async () => {
  const received = {};
  const server = createServer(async (request, response) => {
    received[request.url] += await buffer(request);
    response.writeHead(200, { 'content-type': 'application/grpc' }).addTrailers({ 'grpc-status': '0' });
    response.end(Buffer.alloc(5));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const OTEL_EXPORTER_OTLP_ENDPOINT = `http://127.0.0.1:${server.address().port}`;
  const { service, ws } = await startTracedService({ OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' });
  await ws.ingest(createMessage('Hello.'));
  await service.kill('SIGTERM');
  expect(received['/opentelemetry.proto.collector.trace.v1.TraceService/Export']).toContain(INGEST_SPAN);
});

test('an unreachable collector logs a warning, and no call fails or loses its usage record', async () => {
  const { service, collector, ws, stopAndGetSpans } = await startTracedService({ LOG_LEVEL: 'warn', OTEL_EXPORTER_OTLP_TIMEOUT: 100 });
  collector.stop();
  await ws.ingest(createMessage('We release on Thursdays.'));
  await ws.consolidate();
  expect((await service.admin.getUsage({})).total.outputTokens).toBe(20n);
  await stopAndGetSpans();
  expect(await service.log).toMatch(/"reason":"TRACING_FAILED","msg":"tracing: [^\\]*ECONNREFUSED[^\\]*"\}\n/);
});
