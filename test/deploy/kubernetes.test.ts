import { randomUUID } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { startKubernetes } from '../support/servers/kubernetes.mjs';
import { CLUSTER_VALUES, decodeSecret, MONITORING_VALUES, renderChart, runHelm, runTool } from './tools.js';

const ALL_OPTIONS_VALUES = {
  ...CLUSTER_VALUES,
  ...MONITORING_VALUES,
  image: { repository: 'registry.example/memoryd', digest: `sha256:${'0'.repeat(64)}` },
  imagePullSecrets: [{ name: 'registry' }],
  auth: { existingSecret: 'tokens' },
  tls: { secretName: 'certificate' },
  autoscaling: { enabled: true },
  networkPolicy: { enabled: true, egress: [{ to: [{ podSelector: {} }] }] },
  service: { annotations: { team: 'platform' } },
  serviceAccount: { annotations: { team: 'platform' } },
  podLabels: { team: 'platform' },
  podAnnotations: { 'linkerd.io/inject': 'enabled' },
  testPodAnnotations: { 'linkerd.io/inject': 'disabled' },
  nodeSelector: { pool: 'general' },
  tolerations: [{ key: 'spot', operator: 'Exists' }],
  extraEnv: [{ name: 'OTEL_SERVICE_NAME', value: 'memory' }],
  extraVolumes: [{ name: 'nats', secret: { secretName: 'nats' } }],
  extraVolumeMounts: [{ name: 'nats', mountPath: '/run/nats' }],
};

let kubernetes: Awaited<ReturnType<typeof startKubernetes>>;

/** Registers a CRD for `kind` that accepts any fields, because the Prometheus Operator's schemas are not available here. */
function defineKind(kind) {
  const [group, plural] = ['monitoring.coreos.com', `${kind.toLowerCase()}s`];
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return kubernetes.sendRequest('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions: [{ name: 'v1', served: true, storage: true, schema }] },
  });
}

beforeAll(async () => {
  kubernetes = await startKubernetes();
  return kubernetes.remove;
});

async function createRestrictedNamespace() {
  const name = randomUUID();
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted', 'pod-security.kubernetes.io/warn': 'restricted' };
  await kubernetes.sendRequest('POST', '/api/v1/namespaces', { metadata: { name, labels } });
  const clusterArgs = [`--namespace=${name}`, `--kubeconfig=${kubernetes.kubeconfig}`];
  const corePath = `/api/v1/namespaces/${name}`;
  const getDeployment = () => kubernetes.sendRequest('GET', `/apis/apps/v1/namespaces/${name}/deployments/memoryd`);
  const createPod = (pod) => kubernetes.sendRequest('POST', `${corePath}/pods?fieldValidation=Strict`, pod);
  return {
    name,
    corePath,
    getDeployment,
    createPod,
    deployRelease: (subcommand, values) => runHelm([subcommand, 'memoryd', ...clusterArgs], values),
    manageRelease: (subcommand) => runTool('helm', [subcommand, 'memoryd', ...clusterArgs]),
    getTokensSecret: () => kubernetes.sendRequest('GET', `${corePath}/secrets/memoryd-tokens`),
    /** Creates a pod from the Deployment's template, because no controller manager is running. */
    async createReplica() {
      const { metadata, spec } = (await getDeployment()).spec.template;
      return createPod({ metadata: { ...metadata, name: 'replica' }, spec });
    },
  };
}

test.each([
  ['one replica', {}, []],
  ['a cluster', CLUSTER_VALUES, []],
  ['a cluster with every option', ALL_OPTIONS_VALUES, ['ServiceMonitor', 'PrometheusRule']],
])('the restricted Pod Security level admits %s, and its test pod', async (_, values, kinds) => {
  await Promise.all(kinds.map(defineKind));
  const namespace = await createRestrictedNamespace();
  const { stdout, stderr } = await namespace.deployRelease('install', values);
  expect(stderr).toBe('');
  expect(stdout).toContain(`memoryd.${namespace.name}.svc:8471`);
  expect(await namespace.createReplica()).toMatchObject({ status: { phase: 'Pending' } });
  expect(await namespace.createPod((await renderChart(values, namespace.name)).Pod)).toMatchObject({ status: { phase: 'Pending' } });
});

test('the restricted Pod Security level rejects allowPrivilegeEscalation', async () => {
  const namespace = await createRestrictedNamespace();
  const { stderr } = await namespace.deployRelease('install', { securityContext: { allowPrivilegeEscalation: true } });
  expect(stderr).toMatch(/would violate PodSecurity/);
  await expect(namespace.createReplica()).rejects.toThrow(/forbidden: violates PodSecurity.*allowPrivilegeEscalation/);
});

test('the generated token and the volume survive upgrades between single-replica and cluster mode, and an uninstall', async () => {
  const namespace = await createRestrictedNamespace();
  const getClaim = () => kubernetes.sendRequest('GET', `${namespace.corePath}/persistentvolumeclaims/memoryd`);
  await namespace.deployRelease('install');
  const [tokens, { metadata }] = [decodeSecret(await namespace.getTokensSecret()), await getClaim()];
  expect(JSON.parse(tokens['tokens.json'])).toMatchObject([{ token: tokens['admin-token'], role: 'admin', workspaces: ['*'] }]);

  for (const [values, strategy] of [
    [CLUSTER_VALUES, 'RollingUpdate'],
    [{}, 'Recreate'],
  ]) {
    await namespace.deployRelease('upgrade', values);
    expect((await namespace.getDeployment()).spec.strategy.type).toBe(strategy);
    expect(decodeSecret(await namespace.getTokensSecret())).toEqual(tokens);
  }
  await namespace.manageRelease('uninstall');
  await namespace.deployRelease('install');
  expect(decodeSecret(await namespace.getTokensSecret())).toEqual(tokens);
  const retainedClaim = (await getClaim()).metadata;
  expect([retainedClaim.uid, retainedClaim.deletionTimestamp]).toEqual([metadata.uid, undefined]);
});

test('neither an upgrade nor a rollback restores a revoked token', async () => {
  const namespace = await createRestrictedNamespace();
  await namespace.deployRelease('install');
  const data = { 'tokens.json': btoa(JSON.stringify([{ token: randomUUID(), workspaces: ['acme'], role: 'write' }])) };
  await kubernetes.sendRequest('PUT', `${namespace.corePath}/secrets/memoryd-tokens`, { ...(await namespace.getTokensSecret()), data });
  await namespace.deployRelease('upgrade', { settings: { LOG_LEVEL: 'debug' } });
  await namespace.manageRelease('rollback');
  expect((await namespace.getTokensSecret()).data).toEqual(data);
});
