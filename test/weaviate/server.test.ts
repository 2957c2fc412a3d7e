import { readFileSync } from 'node:fs';
import { createServer } from 'node:tls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { MINUTE } from '../../src/core/util/time.js';
import { createTestDirectory } from '../support/backend.js';
import { createTestCertificate } from '../support/certificate.js';
import { spawnService } from '../support/cli.js';
import { getDiagnosticCheck, getHealth } from '../support/health.js';
import { startTestModel } from '../support/model.js';
import { startRelay, toLoopbackAddress } from '../support/servers/relay.mjs';
import { findFreePort } from '../support/servers/server-process.mjs';
import { callWeaviateRest, listTenantStates, startWeaviate } from '../support/servers/weaviate.mjs';
import { startTestService } from '../support/service.js';
import { startServiceProcess } from '../support/service-process.mjs';
import { startSilenceableRelay } from '../support/silent-relay.js';
import { createSmallTalk } from '../support/small-talk.js';
import { createDeletion, createMessage, createWorkspaceClient } from '../support/workspace.js';

const FACT = 'The spare key is under the flowerpot.';
const RECENT_FACT = 'The wifi password changed on Monday.';
const matchHealthyRecall = (text) => ({ context: expect.stringContaining(text), degraded: [] });

async function startTestWeaviate(options = {}) {
  const weaviate = await startWeaviate(options);
  onTestFinished(weaviate.remove);
  return weaviate;
}

test('recovers when Weaviate is down at startup, stops later, and restarts without its data', async () => {
  const [weaviate, model] = [await startTestWeaviate(), await startTestModel()];
  await weaviate.stop();
  const service = await startTestService({ ...weaviate.settings, ...model.embeddingSettings });
  const ws = createWorkspaceClient(service);
  // FACT is too old for the fallback scan of recent rows that replaces the index during an outage.
  expect(await ws.ingest(createMessage(FACT), ...createSmallTalk(600), createMessage(RECENT_FACT, { id: 'news' }))).toMatchObject({
    accepted: 602,
    searchable: false,
  });
  expect(await ws.recall('wifi password')).toMatchObject({ context: expect.stringContaining(RECENT_FACT), degraded: ['index'] });
  expect(await getHealth(service)).toMatchObject({ ready: true, index: false, embeddings: true });
  expect(await getDiagnosticCheck(service, 'index')).toMatchObject({ ok: false, remedy: expect.stringContaining('MEMORY_WEAVIATE_') });

  await weaviate.start();
  await expect.poll(() => ws.recall('spare key')).toMatchObject(matchHealthyRecall(FACT));
  await ws.waitUntilIndexed();

  await weaviate.stop();
  expect((await ws.recall('spare key')).degraded).toEqual(['index']);
  await ws.ingest(createDeletion('news'));
  weaviate.deleteData();
  const { embeddedCount } = model;
  await weaviate.start();
  // No request touches the workspace, so the service must detect the data loss itself.
  await expect.poll(() => listTenantStates(weaviate.settings)).toEqual([['HOT']]);
  await expect.poll(ws.getStatus).toMatchObject({ unindexed: 0, lastError: '' });
  expect(model.embeddedCount).toBe(embeddedCount);
  await expect.poll(() => ws.recall('spare key')).toMatchObject(matchHealthyRecall(FACT));
  expect(await ws.recallTexts('wifi password')).not.toContain(RECENT_FACT);
});

test('deactivates an idle tenant, reactivates it on access, and deletes the old collection after a model change', async () => {
  const [weaviate, model] = [await startTestWeaviate(), await startTestModel()];
  const service = await startTestService({ ...weaviate.settings, ...model.embeddingSettings, WEAVIATE_IDLE_MINUTES: 0.05 });
  const [idleWorkspace, busyWorkspace] = [createWorkspaceClient(service), createWorkspaceClient(service)];
  for (const ws of [idleWorkspace, busyWorkspace]) await ws.ingestAndIndex([createMessage(FACT)]);
  const getTenantStates = async () =>
    (await busyWorkspace.recall('key')) && (await listTenantStates(weaviate.settings)).map((statuses) => statuses.sort());
  await expect.poll(getTenantStates).toEqual([['COLD', 'HOT']]);
  expect(await idleWorkspace.recall('spare key')).toMatchObject(matchHealthyRecall(FACT));
  expect(await getTenantStates()).toEqual([['HOT', 'HOT']]);

  await expect.poll(getTenantStates).toEqual([['COLD', 'HOT']]);
  await service.restart({ MODEL_GROUP_EMBED_MODEL: 'another' });
  await expect.poll(() => idleWorkspace.recall('spare key')).toMatchObject(matchHealthyRecall(FACT));
  await expect.poll(async () => (await getTenantStates()).map(({ length }) => length)).toEqual([2]);
});

/** Sends Recall requests continuously while `work` runs, to keep the workspace's tenant in use. */
async function runWithTenantInUse(ws, work) {
  let isRunning = true;
  const callers = Array.from({ length: 8 }, async () => {
    while (isRunning) await ws.recall('spare key');
  });
  await Promise.all([work().finally(() => (isRunning = false)), ...callers]);
}

test('after a restart, deactivates an idle tenant and keeps a recently used one active', async () => {
  const [weaviate, model] = [await startTestWeaviate(), await startTestModel()];
  const service = await startTestService({ ...weaviate.settings, ...model.embeddingSettings, WEAVIATE_IDLE_MINUTES: 30 });
  await createWorkspaceClient(service).ingestAndIndex([createMessage(FACT)]);
  // The clock advances only while the service is stopped, so that each access is saved with its own time.
  await service.restart({}, () => service.advanceClock(20 * MINUTE));
  await createWorkspaceClient(service).ingestAndIndex([createMessage(FACT)]);

  const [{ class: collection }] = (await callWeaviateRest(weaviate.settings, 'schema')).classes;
  const getStatusByTenant = async () => {
    const tenants = await callWeaviateRest(weaviate.settings, `schema/${collection}/tenants`);
    return Object.fromEntries(tenants.map(({ name, activityStatus }) => [name, activityStatus]));
  };
  await service.restart({}, async () => {
    // Both are still active, so any deactivation below is done by the restarted service.
    expect(await getStatusByTenant()).toEqual({ 'workspace-1': 'HOT', 'workspace-2': 'HOT' });
    service.advanceClock(20 * MINUTE);
  });
  // One request deactivates all idle tenants. Once workspace-1 (idle for 40 minutes) is COLD, workspace-2 (20 minutes) was evaluated too.
  await expect.poll(getStatusByTenant).toMatchObject({ 'workspace-1': 'COLD' });
  expect(await getStatusByTenant()).toEqual({ 'workspace-1': 'COLD', 'workspace-2': 'HOT' });
});

test('a tenant that is deactivated while in use recovers', async () => {
  const [weaviate, model] = [await startTestWeaviate(), await startTestModel()];
  const service = await startTestService({ ...weaviate.settings, ...model.embeddingSettings });
  const ws = createWorkspaceClient(service);
  await ws.ingestAndIndex([createMessage(FACT), ...createSmallTalk(600)]);

  const [{ class: collection }] = (await callWeaviateRest(weaviate.settings, 'schema')).classes;
  const body = JSON.stringify([{ name: 'workspace-1', activityStatus: 'COLD' }]);
  const request = { method: 'PUT', body, headers: { 'content-type': 'application/json' } };
  const deactivateTenant = async () => (await fetch(`${weaviate.settings.WEAVIATE_URL}/v1/schema/${collection}/tenants`, request)).text();
  await runWithTenantInUse(ws, () => expect.poll(deactivateTenant).toContain('still in use'));
  await expect.poll(() => ws.recall('spare key')).toMatchObject(matchHealthyRecall(FACT));
});

test('Recall moves to a new connection when its gRPC connection goes silent, and writes time out and are retried', async () => {
  const { settings } = await startTestWeaviate();
  const relay = await startSilenceableRelay(settings.WEAVIATE_GRPC_URL);
  const service = await startTestService({
    ...settings,
    WEAVIATE_GRPC_URL: relay.url,
    WEAVIATE_TIMEOUT_SECONDS: 2,
    EMBEDDING_MODEL_GROUP: 'none',
  });
  const ws = createWorkspaceClient(service);
  await ws.ingestAndIndex([createMessage(FACT), createMessage(RECENT_FACT, { id: 'news' })]);
  relay.silenceConnections();
  expect(await ws.recall('spare key')).toMatchObject(matchHealthyRecall(FACT));

  relay.silenceConnections();
  await ws.ingest(createDeletion('news'));
  const [{ class: collection }] = (await callWeaviateRest(settings, 'schema')).classes;
  await expect
    .poll(async () => (await callWeaviateRest(settings, `objects?class=${collection}&tenant=workspace-1`)).objects)
    .toHaveLength(1);
});

test('a read-only shard and a replication factor above the node count are unhealthy, and Diagnose names the remedy', async () => {
  const { settings } = await startTestWeaviate();
  const service = await startTestService({ ...settings, EMBEDDING_MODEL_GROUP: 'none' });
  const ws = createWorkspaceClient(service, 'acme');
  await ws.ingestAndIndex([createMessage(FACT)]);
  const [{ class: collection, replicationConfig }] = (await callWeaviateRest(settings, 'schema')).classes;
  expect(replicationConfig.factor).toBe(1);
  const request = { method: 'PUT', body: JSON.stringify({ status: 'READONLY' }), headers: { 'content-type': 'application/json' } };
  expect((await fetch(`${settings.WEAVIATE_URL}/v1/schema/${collection}/shards/workspace-1`, request)).status).toBe(200);
  await service.memory.ingest({ workspace: 'acme', events: [createMessage(RECENT_FACT)], async: true });
  await expect.poll(() => getHealth(service)).toMatchObject({ index: false, ready: true });
  expect(await getDiagnosticCheck(service, 'index')).toMatchObject({ ok: false, remedy: expect.stringContaining("Weaviate's disk") });

  await service.restart({ WEAVIATE_REPLICATION_FACTOR: 3 });
  await expect
    .poll(() => getDiagnosticCheck(service, 'index'))
    .toMatchObject({ ok: false, remedy: expect.stringContaining('MEMORY_WEAVIATE_REPLICATION_FACTOR') });
});

test('sends the API key over TLS and verifies the server certificate', async () => {
  const weaviate = await startTestWeaviate({ apiKey: 'right-key' });
  const { cert, key } = createTestCertificate();
  const settings = { ...weaviate.settings, DATA_DIR: createTestDirectory(), EMBEDDING_MODEL_GROUP: 'none' };
  for (const [name, protocol] of [
    ['WEAVIATE_URL', 'http/1.1'],
    ['WEAVIATE_GRPC_URL', 'h2'],
  ]) {
    const port = await findFreePort();
    const server = createServer({ cert: readFileSync(cert), key: readFileSync(key), ALPNProtocols: [protocol] });
    onTestFinished(await startRelay(toLoopbackAddress(port), toLoopbackAddress(new URL(settings[name]).port), server, 'secureConnection'));
    settings[name] = `https://localhost:${port}`;
  }
  let service = null;
  onTestFinished(() => service.kill());
  const restartAndCheckIndex = async (changes = {}) => {
    await service?.kill();
    service = await startServiceProcess({ ...settings, ...changes });
    return getDiagnosticCheck(service, 'index');
  };

  expect(await restartAndCheckIndex()).toMatchObject({ ok: false });
  vi.stubEnv('NODE_EXTRA_CA_CERTS', cert);
  // If this variable is set, gRPC ignores all other CA certificates.
  vi.stubEnv('GRPC_DEFAULT_SSL_ROOTS_FILE_PATH', undefined);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await restartAndCheckIndex({ WEAVIATE_API_KEY: 'wrong-key' })).toMatchObject({
    ok: false,
    detail: expect.not.stringContaining('wrong-key'),
  });
  expect(await restartAndCheckIndex()).toMatchObject({ ok: true, detail: 'weaviate' });
  await createWorkspaceClient(service, 'acme').ingestAndIndex([createMessage(FACT)]);
  expect(await createWorkspaceClient(service, 'acme').recall('spare key')).toMatchObject(matchHealthyRecall(FACT));
});

test('every log line is JSON while Weaviate is down', async () => {
  const weaviate = await startTestWeaviate();
  const service = await spawnService({
    ...weaviate.settings,
    DATA_DIR: createTestDirectory(),
    EMBEDDING_MODEL_GROUP: 'none',
    LOG_LEVEL: 'warn',
  });
  const ws = createWorkspaceClient(service);
  await ws.ingestAndIndex([createMessage(FACT)]);
  await weaviate.stop();
  expect((await ws.recall('spare key')).degraded).toEqual(['index']);
  await service.kill('SIGTERM');
  const lines = (await service.log).trim().split('\n');
  expect(lines.map((line) => JSON.parse(line).msg)).toContainEqual(expect.stringMatching(/^ClientError: .*UNAVAILABLE/));
});
