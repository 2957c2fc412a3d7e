import { rmSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findProgram } from './programs.mjs';
import { startRelay, toLoopbackAddress } from './relay.mjs';
import { createServerDirectory, findFreePort, startAll, startServerProcess } from './server-process.mjs';

const NAMESPACE_RELAY_SCRIPT = fileURLToPath(new URL('inside-namespace.mjs', import.meta.url));
/** Enables loopback, runs its first four arguments (the relay) in the background, and executes the rest (Weaviate). */
const NAMESPACE_SHELL_SCRIPT = 'ip link set lo up || exit; "$1" "$2" "$3" "$4" & shift 4; exec "$@"';

/** Returns the settings of the external Weaviate server given by the `TEST_WEAVIATE_*` variables, if there is one. */
export function getExternalWeaviateSettings() {
  const names = ['WEAVIATE_URL', 'WEAVIATE_GRPC_URL', 'WEAVIATE_API_KEY'];
  return process.env.TEST_WEAVIATE_URL && Object.fromEntries(names.map((name) => [name, process.env[`TEST_${name}`] ?? '']));
}

export const isNetworkIsolated = () =>
  Object.values(networkInterfaces())
    .flat()
    .every(({ internal }) => internal);

async function findNodePorts() {
  const [httpPort, grpcPort, gossipPort, dataPort, raftPort, raftRpcPort] = await Promise.all(Array.from({ length: 6 }, findFreePort));
  return { httpPort, grpcPort, gossipPort, dataPort, raftPort, raftRpcPort };
}

/**
 * Weaviate binds some ports on every interface, so it runs in a loopback-only network namespace and is reached through relays. If this
 * process already runs in such a namespace, no relays are used.
 */
export async function startWeaviate({ apiKey = '', ports = undefined, extraEnv = {} } = {}) {
  const directory = createServerDirectory();
  const { httpPort, grpcPort, gossipPort, dataPort, raftPort, raftRpcPort } = ports ?? (await findNodePorts());
  const env = {
    PATH: `${process.env.PATH}:/usr/sbin:/sbin`,
    DISABLE_TELEMETRY: true,
    GO_PROFILING_DISABLE: true,
    API_BASED_MODULES_DISABLED: true,
    AUTOSCHEMA_ENABLED: false,
    CLUSTER_HOSTNAME: 'node1',
    CLUSTER_BIND_ADDR: '127.0.0.1',
    CLUSTER_ADVERTISE_ADDR: '127.0.0.1',
    CLUSTER_GOSSIP_BIND_PORT: gossipPort,
    CLUSTER_DATA_BIND_PORT: dataPort,
    RAFT_PORT: raftPort,
    RAFT_INTERNAL_RPC_PORT: raftRpcPort,
    GRPC_PORT: grpcPort,
    PERSISTENCE_DATA_PATH: 'data',
    DISK_USE_READONLY_PERCENTAGE: 99,
    LOG_LEVEL: 'error',
    AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED: !apiKey,
    ...(apiKey && {
      AUTHENTICATION_APIKEY_ENABLED: true,
      AUTHENTICATION_APIKEY_ALLOWED_KEYS: apiKey,
      AUTHENTICATION_APIKEY_USERS: 'memoryd',
    }),
    ...extraEnv,
  };
  const isIsolated = isNetworkIsolated();
  const namespaceCommand = isIsolated
    ? []
    : ['unshare', '-rn', 'sh', '-c', NAMESPACE_SHELL_SCRIPT, 'sh', process.execPath, NAMESPACE_RELAY_SCRIPT, httpPort, grpcPort];
  const [command, ...args] = [...namespaceCommand, findProgram('weaviate'), '--host', '127.0.0.1', '--port', httpPort, '--scheme', 'http'];
  const relays = await Promise.all(
    (isIsolated ? [] : [httpPort, grpcPort]).map((port) => startRelay(toLoopbackAddress(port), { path: join(directory, `${port}.sock`) })),
  );

  const settings = {
    WEAVIATE_URL: `http://127.0.0.1:${httpPort}`,
    WEAVIATE_GRPC_URL: `http://127.0.0.1:${grpcPort}`,
    WEAVIATE_API_KEY: apiKey,
  };
  const probe = () => callWeaviateRest(settings, '.well-known/ready');
  const server = await startServerProcess({ command, args, options: { env }, directory, probe, stopSignal: 'SIGKILL' });
  const { remove } = server;
  return Object.assign(server, {
    settings,
    deleteData: () => rmSync(join(directory, 'data'), { recursive: true }),
    async remove() {
      for (const stop of relays) stop();
      await remove();
    },
  });
}

/**
 * Starts `nodeCount` nodes behind TCP load balancers, which take the place of Kubernetes Services. HTTP connections are spread round-robin.
 * gRPC connections go to the first Raft leader while it is ready, so that killing it breaks the connection of every client.
 */
export async function startWeaviateCluster(nodeCount) {
  if (!isNetworkIsolated()) throw new Error('a Weaviate cluster must run in a network namespace with only lo: see CONTRIBUTING.md');
  // On one host, a node derives the Raft ports of its peers from RAFT_JOIN, and their RPC ports by adding 1. The namespace is private, so
  // fixed ports below the ephemeral range are free.
  const portSets = Array.from({ length: nodeCount }, (_, i) => 20_000 + 10 * i).map((base) => ({
    httpPort: base,
    grpcPort: base + 1,
    gossipPort: base + 2,
    dataPort: base + 3,
    raftPort: base + 4,
    raftRpcPort: base + 5,
  }));
  const getNodeEnv = (i) => ({
    CLUSTER_HOSTNAME: `node${i + 1}`,
    CLUSTER_IN_LOCALHOST: true,
    CLUSTER_JOIN: portSets.flatMap(({ gossipPort }, peer) => (peer === i ? [] : `127.0.0.1:${gossipPort}`)).join(),
    RAFT_JOIN: portSets.map(({ raftPort }, peer) => `node${peer + 1}:${raftPort}`).join(),
    RAFT_BOOTSTRAP_EXPECT: nodeCount,
  });
  const nodes = await startAll(portSets.map((ports, i) => startWeaviate({ ports, extraEnv: getNodeEnv(i) })));
  const { statistics } = await callWeaviateRest(nodes[0].settings, 'cluster/statistics');
  const leaderIndex = Number(statistics[0].leaderId.replace('node', '')) - 1;
  const startBalancer = async (name, preferredIndex) => {
    const port = await findFreePort();
    let nextIndex = 0;
    const selectNode = () => {
      const ready = nodes[preferredIndex]?.isReady ? [portSets[preferredIndex]] : portSets.filter((_, i) => nodes[i].isReady);
      return toLoopbackAddress((ready[nextIndex++ % ready.length] ?? portSets[0])[name]);
    };
    return { url: `http://127.0.0.1:${port}`, stop: await startRelay(toLoopbackAddress(port), selectNode) };
  };
  const [httpBalancer, grpcBalancer] = [await startBalancer('httpPort'), await startBalancer('grpcPort', leaderIndex)];
  return {
    nodes,
    firstLeader: nodes[leaderIndex],
    settings: { WEAVIATE_URL: httpBalancer.url, WEAVIATE_GRPC_URL: grpcBalancer.url, WEAVIATE_API_KEY: '' },
    async remove() {
      for (const { stop } of [httpBalancer, grpcBalancer]) stop();
      await Promise.all(nodes.map((node) => node.remove()));
    },
  };
}

export async function callWeaviateRest({ WEAVIATE_URL, WEAVIATE_API_KEY }, path, method = 'GET') {
  const headers = WEAVIATE_API_KEY ? { authorization: `Bearer ${WEAVIATE_API_KEY}` } : {};
  const response = await fetch(`${WEAVIATE_URL}/v1/${path}`, { method, headers });
  const body = await response.text();
  if (!response.ok) throw new Error(`${path}: ${response.status} ${body}`);
  return body && JSON.parse(body);
}

/** Returns one array of tenant activity statuses per collection. */
export async function listTenantStates(settings) {
  const { classes } = await callWeaviateRest(settings, 'schema');
  const listStates = async (name) =>
    (await callWeaviateRest(settings, `schema/${name}/tenants`)).map(({ activityStatus }) => activityStatus);
  return Promise.all(classes.map((collection) => listStates(collection.class)));
}
