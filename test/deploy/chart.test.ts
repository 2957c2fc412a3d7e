import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { CLUSTER_VALUES, decodeSecret, MONITORING_VALUES, REPOSITORY_ROOT, renderChart, runHelm } from './tools.js';

const secretReference = { name: 'mine', key: 'url' };
const getPodTemplate = ({ Deployment }) => Deployment.spec.template;
const getContainerEnv = (chart) =>
  Object.fromEntries(getPodTemplate(chart).spec.containers[0].env.map(({ name, ...source }) => [name, source]));

test.each([
  ['one replica', {}],
  ['a cluster', { ...CLUSTER_VALUES, ...MONITORING_VALUES, autoscaling: { enabled: true }, networkPolicy: { enabled: true } }],
])('helm lint passes %s', async (_, values) => {
  expect((await runHelm(['lint', '--strict'], values)).stdout).toContain('1 chart(s) linted, 0 chart(s) failed');
});

test.each([
  ['only the image', {}],
  ['PostgreSQL alone', { database: CLUSTER_VALUES.database }],
  ['Weaviate alone', { weaviate: CLUSTER_VALUES.weaviate }],
])('%s renders one replica with a volume, the Recreate strategy and no PodDisruptionBudget', async (_, values) => {
  const chart = await renderChart(values);
  expect(chart.Deployment.spec).toMatchObject({ replicas: 1, strategy: { type: 'Recreate' } });
  const claimName = chart.PersistentVolumeClaim.metadata.name;
  expect(getPodTemplate(chart).spec.volumes).toContainEqual({ name: 'data', persistentVolumeClaim: { claimName } });
  expect(chart.PodDisruptionBudget).toBeUndefined();
});

test.each([
  ['URLs', CLUSTER_VALUES],
  [
    'Secrets',
    {
      replicaCount: 3,
      database: { urlSecret: secretReference },
      weaviate: { urlSecret: secretReference },
      nats: { urlSecret: secretReference },
    },
  ],
])('database, weaviate and nats set by %s render a RollingUpdate deployment with no volume', async (_, values) => {
  const chart = await renderChart(values);
  expect(chart.Deployment.spec).toMatchObject({ replicas: 3, strategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 0 } } });
  expect(chart.PersistentVolumeClaim).toBeUndefined();
  expect(chart.PodDisruptionBudget.spec.maxUnavailable).toBe(1);
  for (const component of ['DATABASE', 'WEAVIATE', 'NATS'])
    expect(getContainerEnv(chart)[`MEMORY_${component}_URL`]).toHaveProperty('valueFrom.secretKeyRef');
});

test('with autoscaling, the Deployment omits replicas', async () => {
  const { Deployment, HorizontalPodAutoscaler } = await renderChart({ ...CLUSTER_VALUES, autoscaling: { enabled: true } });
  expect(Deployment.spec).not.toHaveProperty('replicas');
  expect(HorizontalPodAutoscaler.spec.scaleTargetRef.name).toBe(Deployment.metadata.name);
});

test('passwords and tokens are in Secrets only, and no two installs share a token', async () => {
  const [chart, other] = await Promise.all([renderChart(CLUSTER_VALUES), renderChart()]);
  const getAdminToken = ({ secrets }) => secrets.map(decodeSecret).find((data) => data['admin-token'])['admin-token'];
  const nonSecretObjects = JSON.stringify(chart.objects.filter(({ kind }) => kind !== 'Secret'));
  for (const secret of ['db-password', 'nats-password', getAdminToken(chart)]) expect(nonSecretObjects).not.toContain(secret);
  expect(getAdminToken(chart)).not.toBe(getAdminToken(other));
});

test('with existing Secrets, the chart creates none and renders deterministically', async () => {
  const values = { auth: { existingSecret: 'tokens' }, database: { urlSecret: secretReference } };
  const [chart, secondRender] = await Promise.all([renderChart(values), renderChart(values)]);
  expect(chart.secrets).toEqual([]);
  expect(secondRender.objects).toEqual(chart.objects);
});

test('a new URL changes the pod template, and a new token does not', async () => {
  const newUrlValues = { ...CLUSTER_VALUES, nats: { url: 'nats://other:4222' } };
  const [first, second, third] = (
    await Promise.all([renderChart(CLUSTER_VALUES), renderChart(CLUSTER_VALUES), renderChart(newUrlValues)])
  ).map(getPodTemplate);
  expect(second).toEqual(first);
  expect(third).not.toEqual(first);
});

test('serializes settings of each type to environment variables', async () => {
  const settings = { DAILY_TOKEN_BUDGET: 20_000_000, ENABLE_SYSTEM: false, MODEL_GROUP_A_EXTRA_BODY: { seed: 1 }, LOCAL_MODEL: 'a/b' };
  const values = { settings, secretSettings: { MODEL_GROUP_A_API_KEY: secretReference }, tracing: { endpoint: 'http://collector:4318' } };
  expect(getContainerEnv(await renderChart(values))).toMatchObject({
    MEMORY_DAILY_TOKEN_BUDGET: { value: '20000000' },
    MEMORY_ENABLE_SYSTEM: { value: 'false' },
    MEMORY_MODEL_GROUP_A_EXTRA_BODY: { value: '{"seed":1}' },
    MEMORY_MODEL_GROUP_A_API_KEY: { valueFrom: { secretKeyRef: secretReference } },
    MEMORY_LOCAL_MODEL_CACHE_DIR: { value: '/data/models' },
    OTEL_EXPORTER_OTLP_ENDPOINT: { value: 'http://collector:4318' },
  });
});

test("the example in docs/deploy.md uses the two Services of Weaviate's own chart", async () => {
  const [, example] = /```yaml\n(.*?)```/s.exec(readFileSync(join(REPOSITORY_ROOT, 'docs/deploy.md'), 'utf8'));
  const chart = await renderChart(parse(example));
  expect(chart.secrets.map(decodeSecret)).toContainEqual(expect.objectContaining({ weaviate: 'http://weaviate:80' }));
  expect(getContainerEnv(chart)).toMatchObject({ MEMORY_WEAVIATE_GRPC_URL: { value: 'http://weaviate-grpc:50051' } });
  expect(getContainerEnv(chart)).not.toHaveProperty('MEMORY_WEAVIATE_REPLICATION_FACTOR');
});

test("passes Weaviate's replication settings, and mounts the database's CA certificate", async () => {
  const chart = await renderChart({
    database: { ...CLUSTER_VALUES.database, caSecret: { name: 'postgres-ca', key: 'root.pem' } },
    weaviate: { ...CLUSTER_VALUES.weaviate, replicationFactor: 5, consistencyLevel: 'ALL' },
  });
  expect(getContainerEnv(chart)).toMatchObject({
    MEMORY_WEAVIATE_REPLICATION_FACTOR: { value: '5' },
    MEMORY_WEAVIATE_CONSISTENCY_LEVEL: { value: 'ALL' },
    MEMORY_DATABASE_CA_FILE: { value: '/run/memoryd/database/ca.crt' },
  });
  const { volumes, containers } = getPodTemplate(chart).spec;
  expect(volumes).toContainEqual({
    name: 'database-ca',
    secret: { secretName: 'postgres-ca', items: [{ key: 'root.pem', path: 'ca.crt' }] },
  });
  expect(containers[0].volumeMounts).toContainEqual({ name: 'database-ca', mountPath: '/run/memoryd/database', readOnly: true });
});

test('terminationGracePeriodSeconds covers delaySeconds, drainSeconds and 10 seconds for closing', async () => {
  const chart = await renderChart({ shutdown: { delaySeconds: 7, drainSeconds: 60 } });
  expect(getContainerEnv(chart).MEMORY_SHUTDOWN_SECONDS).toEqual({ value: '60' });
  expect(getPodTemplate(chart).spec).toMatchObject({
    terminationGracePeriodSeconds: 77,
    containers: [{ lifecycle: { preStop: { exec: { command: ['sleep', '7'] } } } }],
  });
});

test.each([
  ['', ['http', 'grpc']],
  ['certificate', ['https', 'tls-grpc']],
])('with the TLS Secret "%s", the Service and ServiceMonitor use the port names %j', async (secretName, [http, grpc]) => {
  const { Service, ServiceMonitor } = await renderChart({ ...MONITORING_VALUES, tls: { secretName } });
  expect(Service.spec.ports).toEqual([
    { name: http, port: 8470 },
    { name: grpc, port: 8471 },
  ]);
  expect(Service.metadata.labels).toMatchObject(ServiceMonitor.spec.selector.matchLabels);
  const [{ port, scheme = 'http' }] = ServiceMonitor.spec.endpoints;
  expect([port, scheme]).toEqual([http, http]);
});

test('the NetworkPolicy allows the test pod, and the Service does not select it', async () => {
  const chart = await renderChart({ networkPolicy: { enabled: true, from: [] } });
  const [{ from }] = chart.NetworkPolicy.spec.ingress;
  expect(from).toHaveLength(1);
  expect(chart.Pod.metadata.labels).toMatchObject(from[0].podSelector.matchLabels);
  expect(chart.Pod.metadata.labels).not.toMatchObject(chart.Service.spec.selector);
  expect(getPodTemplate(chart).metadata.labels).toMatchObject(chart.Service.spec.selector);
});

test.each([
  ['no image', { image: {} }, /set image.repository/],
  ['replicas on SQLite', { replicaCount: 2, weaviate: CLUSTER_VALUES.weaviate }, /replicaCount above 1 .* cannot share SQLite/],
  ['replicas on the embedded index', { replicaCount: 2, database: CLUSTER_VALUES.database }, /cannot share the embedded index/],
  ['an autoscaler on SQLite', { autoscaling: { enabled: true } }, /autoscaling .* cannot share SQLite/],
  ['an autoscaler on the embedded index', { autoscaling: { enabled: true }, database: CLUSTER_VALUES.database }, /the embedded index/],
  [
    'minReplicas above maxReplicas',
    { ...CLUSTER_VALUES, autoscaling: { enabled: true, minReplicas: 9 } },
    /minReplicas \(9\) must not exceed autoscaling.maxReplicas \(4\)/,
  ],
  ['both url and urlSecret', { nats: { ...CLUSTER_VALUES.nats, urlSecret: secretReference } }, /nats.urlSecret, not both/],
  ['both trustNetwork and existingSecret', { auth: { trustNetwork: true, existingSecret: 'mine' } }, /auth.existingSecret, not both/],
  ['an API key in settings', { settings: { MODEL_GROUP_CHAT_API_KEY: 'key' } }, /use secretSettings/],
  ['DATABASE_URL in secretSettings', { secretSettings: { DATABASE_URL: secretReference } }, /use database.url/],
  ['a port in settings', { settings: { GRPC_PORT: 9000 } }, /GRPC_PORT is managed by the chart/],
  ['an undefined model group', { settings: { CONSOLIDATION_MODEL_GROUP: 'chat' } }, /requires settings.MODEL_GROUP_CHAT_BASE_URL/],
  ['a setting with the MEMORY_ prefix', { settings: { MEMORY_TIME_ZONE: 'UTC' } }, /without its MEMORY_ prefix/],
  ['a setting in extraEnv', { extraEnv: [{ name: 'MEMORY_TRUST_NETWORK', value: 'true' }] }, /not in extraEnv/],
  ['an unknown alert', { prometheusRule: { enabled: true, without: ['Nope'] } }, /no alert named Nope/],
  ['an unknown values key', { replicas: 3 }, /schema.*replicas/s],
  ['a non-numeric replicaCount', { replicaCount: 'two' }, /schema.*replicaCount/s],
  ['a non-PostgreSQL database URL', { database: { url: 'mysql://db/memory' } }, /schema.*database.url/s],
  ['a Secret reference without a key', { weaviate: { urlSecret: { name: 'mine' } } }, /schema.*weaviate.urlSecret.*key/s],
  ['a maxUnavailable of 0', { podDisruptionBudget: { maxUnavailable: 0 } }, /schema.*maxUnavailable/s],
])('the chart rejects %s', async (_, values, reason) => {
  await expect(renderChart(values)).rejects.toThrow(reason);
});
