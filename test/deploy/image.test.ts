import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Code } from '@connectrpc/connect';
import { beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/connect.js';
import { createTestBackend } from '../support/backend.js';
import { createTestCertificate } from '../support/certificate.js';
import { startTestNats } from '../support/nats.js';
import { startPodNetwork } from '../support/servers/pod-network.mjs';
import { runSql, startPostgres } from '../support/servers/postgres.mjs';
import { createServerDirectory } from '../support/servers/server-process.mjs';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { spawnInChroot } from './chroot.js';
import { replayDockerfile } from './dockerfile.js';
import { createVolume, runProbe, startPod } from './kubelet.js';
import { CLUSTER_VALUES, COMPOSE_SECRETS, decodeSecret, getComposeConfig, REPOSITORY_ROOT, renderChart } from './tools.js';

/** The user and group id that the image runs as. */
const IMAGE_USER_ID = 1000;
const SERVICE_HOST = 'memoryd.agents.svc';
/** The texts have no keyword in common, so only vector search can match them. */
const [FACT, QUESTION] = ['My puppy loves chewing on bones.', 'What does the dog like to eat?'];

const hasNamespaces = process.platform === 'linux' && process.getuid() === 0;
if (!hasNamespaces) console.warn('SKIPPED: the image tests, which require root on Linux');
const hasWeaviate = Boolean(inject('weaviate'));
if (!hasWeaviate) console.warn('SKIPPED: "runs as two replicas that share PostgreSQL and Weaviate", since there is no Weaviate');

let image: Awaited<ReturnType<typeof replayDockerfile>>;

async function startTestNetwork(peers = {}) {
  const network = await startPodNetwork({ name: SERVICE_HOST, ports: image.ports, peers });
  onTestFinished(network.remove);
  return { ...network, url: `http://127.0.0.1:${network.published[8470]}` };
}

/** Renders the chart with `values`. Returns a function that starts a replica and waits until all its probes pass. */
async function renderRelease(values, { existingSecrets = {}, peers = {} } = {}) {
  const chart = await renderChart(values);
  const secrets = {
    ...Object.fromEntries(chart.secrets.map((secret) => [secret.metadata.name, decodeSecret(secret)])),
    ...existingSecrets,
  };
  const { spec } = chart.Deployment.spec.template;
  const claims = {};
  return async function startReplica() {
    const network = await startTestNetwork(peers);
    const pod = startPod(image, spec, { network, secrets, claims });
    const { startupProbe, livenessProbe, readinessProbe } = spec.containers[0];
    for (const probe of [startupProbe, livenessProbe, readinessProbe]) {
      await expect.poll(() => runProbe(probe, network).catch(pod.getOutput), { interval: 250 }).toBe(true);
    }
    expect(pod.getOutput()).not.toMatch(/not a setting/);
    const createClient = (token) => createWorkspaceClient(connect(network.url, { token }), 'acme');
    const runHelmTest = () => startPod(image, chart.Pod.spec, { network, secrets }).exited;
    return { ...pod, createClient, runHelmTest, ws: createClient(secrets['memoryd-tokens']?.['admin-token']) };
  };
}

const startNatsWithToken = (token) => startTestNats(`authorization { token: "${token}" }`, { token });

async function expectSemanticRecall(ws) {
  await ws.waitUntilIndexed();
  expect(await ws.recall(QUESTION)).toMatchObject({ degraded: [], items: [{ text: FACT }] });
}

describe.runIf(hasNamespaces)('the image built from the Dockerfile', () => {
  beforeAll(async () => {
    const directory = createServerDirectory();
    const removeDirectory = () => rmSync(directory, { recursive: true });
    image = await replayDockerfile(directory).catch((error) => {
      removeDirectory();
      throw error;
    });
    return removeDirectory;
  }, 600_000);

  test('contains no source files or development dependencies', () => {
    expect(readdirSync(join(image.root, 'app'))).toEqual(['datasets', 'dist', 'models', 'node_modules', 'package.json']);
    const { packages } = JSON.parse(readFileSync(join(REPOSITORY_ROOT, 'package-lock.json'), 'utf8'));
    const devPackages = Object.keys(packages).filter((path) => packages[path].dev);
    expect(devPackages).toContain('node_modules/vitest');
    expect(devPackages.filter((path) => existsSync(join(image.root, 'app', path)))).toEqual([]);
  });

  test('lets its user write only to /data, even with a writable root file system', async () => {
    const command = ['sh', '-c', 'id -u; find /app /data /usr/local -writable'];
    expect(await spawnInChroot({ ...image, command }).exited).toEqual({ code: 0, output: '1000\n/data\n' });
  });

  test('exits with an error if no tokens are configured', async () => {
    const mounts = [{ from: createVolume(IMAGE_USER_ID), to: image.volume, writable: true }];
    const child = spawnInChroot({ ...image, network: await startTestNetwork(), mounts, command: [...image.entrypoint, ...image.cmd] });
    onTestFinished(() => child.stop('SIGKILL'));
    expect(await child.exited).toEqual({ code: 1, output: expect.stringContaining('MEMORY_AUTH_TOKENS') });
  });

  test("runs offline as the chart's single replica, and persists data on the volume", async () => {
    const startReplica = await renderRelease({});
    const first = await startReplica();
    await expect(first.createClient(undefined).recall(QUESTION)).rejects.toMatchObject({ code: Code.Unauthenticated });
    await first.ws.ingest(createMessage(FACT));
    await expectSemanticRecall(first.ws);
    expect(await first.runHelmTest()).toEqual({ code: 0, output: expect.stringMatching(/ok +store +sqlite/) });
    expect(await first.stop('SIGTERM')).toMatchObject({ code: 0 });

    const second = await startReplica();
    await expectSemanticRecall(second.ws);
    const token = randomUUID();
    writeFileSync(join(second.directories.tokens, 'tokens.json'), JSON.stringify([{ token, workspaces: ['acme'], role: 'read' }]));
    await expect.poll(() => second.createClient(token).recallTexts(QUESTION)).toEqual([FACT]);
    expect(await second.runHelmTest()).toMatchObject({ code: 1 });
  });

  test('serves TLS with auth.trustNetwork', async () => {
    const files = createTestCertificate(SERVICE_HOST);
    const [crt, key] = [files.cert, files.key].map((file) => readFileSync(file));
    const existingSecrets = { certificate: { 'tls.crt': crt, 'tls.key': key, 'ca.crt': crt } };
    const startReplica = await renderRelease({ tls: { secretName: 'certificate' }, auth: { trustNetwork: true } }, { existingSecrets });
    expect(await (await startReplica()).runHelmTest()).toEqual({ code: 0, output: expect.stringMatching(/ok +embeddings/) });
  });

  /** Provides PostgreSQL, NATS and, if available, Weaviate under the host names used in `CLUSTER_VALUES`. */
  async function startPeers() {
    const { DATABASE_URL, WEAVIATE_URL, WEAVIATE_GRPC_URL } = await createTestBackend(hasWeaviate ? 'weaviate' : 'postgres');
    const nats = await startNatsWithToken(new URL(CLUSTER_VALUES.nats.url).username);
    const weaviate = hasWeaviate && { 'weaviate:8080': WEAVIATE_URL, 'weaviate:50051': WEAVIATE_GRPC_URL };
    const peers = { 'postgres:5432': DATABASE_URL, 'nats:4222': nats.server.url, ...weaviate };
    return { nats, peers, databaseUrl: `postgres://memory@postgres:5432${new URL(DATABASE_URL).pathname}` };
  }

  test('connects to PostgreSQL and JetStream using URLs from Secrets', async () => {
    const { nats, peers, databaseUrl } = await startPeers();
    const values = { database: { urlSecret: { name: 'postgres', key: 'uri' } }, nats: CLUSTER_VALUES.nats };
    const startReplica = await renderRelease(values, { peers, existingSecrets: { postgres: { uri: databaseUrl } } });
    const replica = await startReplica();
    expect(await replica.runHelmTest()).toEqual({ code: 0, output: expect.stringMatching(/ok +store +postgres.*ok +nats/s) });
    await nats.publish('acme', createMessage(FACT));
    await nats.waitUntilConsumed();
    await expectSemanticRecall(replica.ws);
  });

  test.runIf(hasWeaviate)('runs as two replicas that share PostgreSQL and Weaviate', async () => {
    const { peers, databaseUrl } = await startPeers();
    const startReplica = await renderRelease({ ...CLUSTER_VALUES, database: { url: databaseUrl } }, { peers });
    const [first, second] = await Promise.all([startReplica(), startReplica()]);
    await first.ws.ingest(createMessage(FACT));
    await expectSemanticRecall(second.ws);
    expect(await second.runHelmTest()).toEqual({ code: 0, output: expect.stringMatching(/ok +index +weaviate/) });
  });

  test('runs with the configuration in compose.yaml', async () => {
    const { environment, healthcheck, volumes, tmpfs, read_only } = (await getComposeConfig(COMPOSE_SECRETS)).services.memoryd;
    // compose.yaml hard-codes the database name, so this test needs a dedicated server. Weaviate is down, which the service must tolerate.
    const postgres = await startPostgres();
    onTestFinished(postgres.remove);
    await runSql(postgres.url, 'create database memory');
    const nats = await startNatsWithToken(COMPOSE_SECRETS.NATS_TOKEN);
    const network = await startTestNetwork({ 'postgres:5432': postgres.url, 'nats:4222': nats.server.url });
    const mounts = [...volumes.map(({ target }) => target), ...tmpfs].map((to) => ({
      from: createVolume(IMAGE_USER_ID),
      to,
      writable: true,
    }));
    const container = { ...image, network, mounts, readOnly: read_only, env: { ...image.env, ...environment } };
    const child = spawnInChroot({ ...container, command: [...image.entrypoint, ...image.cmd] });
    onTestFinished(() => child.stop('SIGKILL'));

    const isHealthy = async () => (await spawnInChroot({ ...container, command: healthcheck.test.slice(1) }).exited).code === 0;
    await expect.poll(async () => (await isHealthy()) || child.getOutput(), { interval: 1000 }).toBe(true);
    const { output } = await spawnInChroot({ ...container, command: ['memoryd', 'doctor'] }).exited;
    expect(output).toMatch(/ok +store +postgres.*ok +nats.*ok +embeddings/s);
  });
});
