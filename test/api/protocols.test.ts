import { once } from 'node:events';
import { request } from 'node:http';
import { fromBinary } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema } from '@bufbuild/protobuf/wkt';
import { Code, createClient } from '@connectrpc/connect';
import { createConnectTransport, createGrpcTransport, createGrpcWebTransport } from '@connectrpc/connect-node';
import { afterAll, expect, test } from 'vitest';
import { connect } from '../../src/client/connect.js';
import { connectGrpc } from '../../src/client/grpc.js';
import { ServerReflection } from '../../src/gen/grpc/reflection/v1/reflection_pb.js';
import { Health, HealthCheckResponse_ServingStatus as Status } from '../../src/gen/health/v1/health_pb.js';
import { createTestBackend } from '../support/backend.js';
import { spawnService } from '../support/cli.js';
import { startTestModel } from '../support/model.js';
import { startService, startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const KEYWORDS_ONLY = { EMBEDDING_MODEL_GROUP: 'none' };
const service = await startService(KEYWORDS_ONLY);
const { httpUrl, grpcUrl } = service;
const grpcJs = connectGrpc(new URL(grpcUrl).host);
afterAll(() => {
  grpcJs.close();
  return service.stop();
});

test.each([
  ['Connect over HTTP/1.1', connect(httpUrl)],
  ['Connect JSON', connect(createConnectTransport({ baseUrl: httpUrl, httpVersion: '1.1', useBinaryFormat: false }))],
  ['gRPC-Web', connect(createGrpcWebTransport({ baseUrl: httpUrl, httpVersion: '1.1' }))],
  ['Connect over HTTP/2', connect(createConnectTransport({ baseUrl: grpcUrl, httpVersion: '2' }))],
  ['grpc-js', grpcJs],
])('%s ingests, recalls and reports errors', async (_, clients) => {
  const ws = createWorkspaceClient(clients);
  await expect(ws.getStatus()).rejects.toMatchObject({ code: Code.NotFound });
  await ws.ingest(createMessage('猫の名前はタマ'));
  expect(await ws.recallTexts('猫')).toEqual(['猫の名前はタマ']);
});

test('health checks respond on both ports', async () => {
  for (const path of ['/healthz', '/readyz']) expect((await fetch(httpUrl + path)).status).toBe(200);
  const health = createClient(Health, createGrpcTransport({ baseUrl: grpcUrl }));
  for (const name of ['', 'liveness', 'memory.v1.MemoryService'])
    expect((await health.check({ service: name })).status).toBe(Status.SERVING);
  await expect(health.check({ service: 'other' })).rejects.toThrow(/not_found/);
});

test('reflection describes a method with its imports', async () => {
  async function* generateRequests() {
    yield { messageRequest: { case: 'listServices', value: '' } };
    yield { messageRequest: { case: 'fileContainingSymbol', value: 'memory.v1.MemoryService.Recall' } };
  }
  const reflection = createClient(ServerReflection, createGrpcTransport({ baseUrl: grpcUrl }));
  const [list, files] = await Array.fromAsync(
    reflection.serverReflectionInfo(generateRequests()),
    (answer) => answer.messageResponse.value,
  );
  expect(list.service.map(({ name }) => name)).toContain('memory.v1.MemoryAdminService');
  expect(files.fileDescriptorProto.map((bytes) => fromBinary(FileDescriptorProtoSchema, bytes).name)).toEqual(
    expect.arrayContaining(['memory/v1/memory.proto', 'memory/v1/types.proto', 'google/protobuf/timestamp.proto']),
  );
});

test.each([{ host: 'evil.example' }, { origin: 'https://evil.example' }])(
  'a foreign Host or Origin header is rejected: %j',
  async (headers) => {
    const url = `${httpUrl}/memory.v1.MemoryAdminService/ListWorkspaces`;
    const [response] = await once(
      request(url, { method: 'POST', headers: { 'content-type': 'application/json', ...headers } }).end('{}'),
      'response',
    );
    expect(response.resume().statusCode).toBe(403);
  },
);

test('with ENABLE_SYSTEM off, Ingest is rejected, Recall reports it, and the data is kept', async () => {
  const dedicatedService = await startTestService(KEYWORDS_ONLY);
  const ws = createWorkspaceClient(dedicatedService);
  await ws.ingest(createMessage('The office is in Kobe.'));
  await dedicatedService.restart({ ENABLE_SYSTEM: '' });
  await expect(ws.ingest(createMessage('More.'))).rejects.toThrow(/MEMORY_ENABLE_SYSTEM/);
  expect(await ws.recall('office')).toMatchObject({ context: '', degraded: ['disabled'] });
  await dedicatedService.restart({ ENABLE_SYSTEM: true });
  expect(await ws.recallTexts('office')).toEqual(['The office is in Kobe.']);
});

test('SIGTERM lets an in-flight call finish, and the log contains no message text', async () => {
  const [modelCalled, modelResponse] = [Promise.withResolvers(), Promise.withResolvers()];
  const model = await startTestModel({ extract: () => modelCalled.resolve() ?? modelResponse.promise });
  const dedicatedService = await spawnService({
    ...(await createTestBackend()),
    ...model.chatSettings,
    ...KEYWORDS_ONLY,
    LOG_LEVEL: 'debug',
  });
  const ws = createWorkspaceClient(dedicatedService);
  await ws.ingest(createMessage('The office is in Kobe.'));
  const consolidation = ws.consolidate();
  await modelCalled.promise;
  const exitCode = dedicatedService.kill('SIGTERM');
  await expect
    .poll(() =>
      fetch(`${dedicatedService.httpUrl}/readyz`).then(
        ({ ok }) => ok,
        () => false,
      ),
    )
    .toBe(false);
  modelResponse.resolve([]);
  expect(await consolidation).toMatchObject({ messages: 1 });
  expect(await exitCode).toBe(0);
  expect(await dedicatedService.log).toMatch(/listening/);
  expect(await dedicatedService.log).not.toMatch(/Kobe/);
});
