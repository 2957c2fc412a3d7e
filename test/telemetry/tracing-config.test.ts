// The OTEL_* variables. Each case runs in a child process, because the SDK registers process-wide globals.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { startCollector } from '../support/collector.mjs';

const TRACE_ID = 'a'.repeat(32);
const PARENT_SPAN_ID = 'b'.repeat(16);

/** Records the spans `root` and `child`. The parent of `child` is extracted from the headers in the first argument. */
const PROGRAM = `
  import { registerHooks } from 'node:module';
  import { context, propagation, ROOT_CONTEXT } from '@opentelemetry/api';
  import { createLogger } from './dist/infra/telemetry/logger.js';
  import { withSpan } from './dist/infra/telemetry/spans.js';
  import { startTracing } from './dist/infra/telemetry/tracing-sdk.js';

  let isSdkLoaded = false;
  registerHooks({
    resolve(specifier, resolveContext, nextResolve) {
      isSdkLoaded ||= specifier === '@opentelemetry/sdk-trace';
      return nextResolve(specifier, resolveContext);
    },
  });
  const stopTracing = await startTracing(createLogger('warn'));
  await withSpan('root', { attributes: { text: 'abcdef' } }, async () => {});
  await context.with(propagation.extract(ROOT_CONTEXT, JSON.parse(process.argv[1])), () => withSpan('child', {}, async () => {}));
  await stopTracing();
  console.log({ isSdkLoaded });
`;

async function runTracedProgram(getVariables = (_collectorUrl) => ({}), headers = {}) {
  const collector = await startCollector();
  onTestFinished(collector.stop);
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json', ...getVariables(collector.url) };
  const output = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', PROGRAM, JSON.stringify(headers)], { env });
  const getSpans = () => collector.requests.flatMap(({ body }) => JSON.parse(body).resourceSpans[0].scopeSpans[0].spans);
  const getResource = () =>
    Object.fromEntries(
      JSON.parse(collector.requests[0].body).resourceSpans[0].resource.attributes.map(({ key, value }) => [key, value.stringValue]),
    );
  return { ...output, requests: collector.requests, getSpans, getResource };
}

test.each([{ OTEL_SDK_DISABLED: 'TRUE' }, { OTEL_TRACES_EXPORTER: 'none' }, { OTEL_EXPORTER_OTLP_ENDPOINT: '' }])(
  'the SDK is not loaded with %j',
  async (variables) => {
    const { stdout, requests } = await runTracedProgram(() => variables);
    expect(stdout).toContain('isSdkLoaded: false');
    expect(requests).toEqual([]);
  },
);

test.each([
  [{}, 'application/json'],
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: '' }, 'application/x-protobuf'],
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: 'unknown' }, 'application/x-protobuf'],
  [{ OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'http/protobuf' }, 'application/x-protobuf'],
])('with %j, spans are exported as %s with the configured headers', async (variables, contentType) => {
  const { stdout, requests } = await runTracedProgram(() => ({ ...variables, OTEL_EXPORTER_OTLP_HEADERS: 'x-team=agents' }));
  expect(stdout).toContain('isSdkLoaded: true');
  expect(requests).toMatchObject([{ path: '/v1/traces', headers: { 'content-type': contentType, 'x-team': 'agents' } }]);
});

test('the grpc protocol exports to the gRPC trace service with the configured headers', async () => {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ path: request.url, team: request.headers['x-team'], body: String(await buffer(request)) });
    response.writeHead(200, { 'content-type': 'application/grpc' }).addTrailers({ 'grpc-status': '0' });
    response.end(Buffer.alloc(5));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  await runTracedProgram(() => ({
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
    OTEL_EXPORTER_OTLP_HEADERS: 'x-team=agents',
  }));
  const path = '/opentelemetry.proto.collector.trace.v1.TraceService/Export';
  expect(requests).toEqual([{ path, team: 'agents', body: expect.stringContaining('child') }]);
});

test('OTEL_TRACES_EXPORTER selects several exporters, and an unknown one logs a warning', async () => {
  const { stdout, stderr, requests } = await runTracedProgram((url) => ({
    OTEL_TRACES_EXPORTER: 'otlp,zipkin,console,unknown',
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${url}/otlp`,
    OTEL_EXPORTER_ZIPKIN_ENDPOINT: `${url}/zipkin`,
  }));
  expect(requests.map(({ path }) => path).sort()).toEqual(['/otlp', '/zipkin']);
  expect(stdout).toContain("name: 'child'");
  expect(stderr).toMatch(/TRACING_FAILED.*OTEL_TRACES_EXPORTER.*unknown/);
});

test.each([
  ['', '', ['root', 'child'], '01'],
  ['', '', ['root'], '00'],
  ['always_on', '', ['root', 'child'], '00'],
  ['always_off', '', [], '01'],
  ['parentbased_always_on', '', ['root'], '00'],
  ['parentbased_always_off', '', ['child'], '01'],
  ['traceidratio', '0', [], '01'],
  ['traceidratio', '-1', ['root', 'child'], '00'],
  ['parentbased_traceidratio', '0', ['child'], '01'],
])('sampler %j with argument %j exports %j when the parent has trace flags %s', async (sampler, argument, expected, traceFlags) => {
  const { getSpans } = await runTracedProgram(() => ({ OTEL_TRACES_SAMPLER: sampler, OTEL_TRACES_SAMPLER_ARG: argument }), {
    traceparent: `00-${TRACE_ID}-${PARENT_SPAN_ID}-${traceFlags}`,
  });
  expect(getSpans().map(({ name }) => name)).toEqual(expected);
});

test.each([
  ['', '1'.repeat(16)],
  ['b3', '2'.repeat(16)],
  ['b3multi', '2'.repeat(16)],
  ['none', undefined],
])('OTEL_PROPAGATORS=%s extracts the parent span %s', async (propagators, expected) => {
  const headers = { traceparent: `00-${TRACE_ID}-${'1'.repeat(16)}-01`, b3: `${TRACE_ID}-${'2'.repeat(16)}-1` };
  const { getSpans } = await runTracedProgram(() => ({ OTEL_PROPAGATORS: propagators }), headers);
  expect(getSpans()[1].parentSpanId).toBe(expected);
});

test.each([
  [{}, { 'service.name': 'memoryd', 'host.name': expect.any(String) }],
  [{ OTEL_RESOURCE_ATTRIBUTES: 'service.name=memory,team=agents' }, { 'service.name': 'memory', team: 'agents' }],
  [{ OTEL_RESOURCE_ATTRIBUTES: 'service.name=memory', OTEL_SERVICE_NAME: 'override' }, { 'service.name': 'override' }],
])('with %j, the resource has the expected attributes', async (variables, expected) => {
  expect((await runTracedProgram(() => variables)).getResource()).toMatchObject(expected);
});

test('OTEL_NODE_RESOURCE_DETECTORS restricts the detected attributes', async () => {
  const resource = (await runTracedProgram(() => ({ OTEL_NODE_RESOURCE_DETECTORS: 'env,os' }))).getResource();
  expect(resource).toHaveProperty(['os.type']);
  expect(resource).not.toHaveProperty(['host.name']);
});

test('the batch size and attribute length limits apply', async () => {
  const { requests, getSpans } = await runTracedProgram(() => ({
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '1',
    OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT: '3',
  }));
  expect(requests).toHaveLength(2);
  expect(getSpans().flatMap(({ attributes }) => attributes)).toEqual([{ key: 'text', value: { stringValue: 'abc' } }]);
});
