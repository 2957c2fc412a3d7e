// Publishes events through JetStream to two replicas while the replicas and servers are killed, paused and restarted, then checks
// consistency. With --nodes 3, NATS and Weaviate are clusters, and one node of each is killed instead.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { jetstreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { publisher } from '../../dist/client/nats.js';
import { startModelServer } from '../../test/support/model-server.mjs';
import { runSql } from '../../test/support/servers/postgres.mjs';
import { withCluster } from '../lib/cluster.mjs';
import { selectNames } from '../lib/fixtures.mjs';
import { checkWorkspace, formatMessageText } from './faults/invariants.mjs';
import { NodeLoss } from './faults/node-loss.mjs';

const LEASE_SECONDS = 4;
const FAULT_KINDS = ['kill', 'pause', 'nats', 'postgres', 'weaviate'];
const MAX_RUN_MS = 20 * 60_000;
const startTime = Date.now();
const logProgress = (line) => console.log(`${String(Math.round((Date.now() - startTime) / 1000)).padStart(4)} s  ${line}`);

async function waitUntil(description, isDone) {
  while (!(await isDone().catch(() => false))) {
    assert(Date.now() - startTime < MAX_RUN_MS, `timed out waiting for ${description}`);
    await sleep(100);
  }
}

function createFaults({ postgres, nats, weaviate, startReplica }, replicas) {
  const createKillFault = (i) => async () => {
    await replicas[i].kill();
    replicas[i] = await startReplica();
  };
  const createRestartFault = (server, signal) => async () => {
    await server.stop(signal);
    await sleep(2000);
    await server.start();
  };
  const createPauseFault = (i) => async () => {
    replicas[i].child.kill('SIGSTOP');
    await sleep(2.5 * LEASE_SECONDS * 1000);
    replicas[i].child.kill('SIGCONT');
  };
  return [
    ['kill', 'replica 0 killed', createKillFault(0)],
    ['pause', 'replica 1 paused past its lease', createPauseFault(1)],
    ['nats', 'NATS restarted', createRestartFault(nats, 'SIGTERM')],
    ['postgres', 'PostgreSQL crashed and restarted', createRestartFault(postgres, 'SIGQUIT')],
    ['kill', 'replica 1 killed', createKillFault(1)],
    ['weaviate', 'Weaviate killed and restarted', createRestartFault(weaviate, 'SIGKILL')],
    ['pause', 'replica 0 paused past its lease', createPauseFault(0)],
    ['kill', 'both replicas killed', () => Promise.all([createKillFault(0)(), createKillFault(1)()])],
  ];
}

/** Publishes one event per request, as a chat application does, and retries until it is acknowledged. */
async function publishRounds(stream, workspaces, from, to) {
  for (let n = from; n < to; n++) {
    const publish = (workspace) => {
      const events = [
        { event: { case: 'message', value: { id: `m${n}`, channel: `c${n % 3}`, author: 'Mina', text: formatMessageText(workspace, n) } } },
      ];
      return waitUntil('a publish', () => stream.publish({ workspace, events }).then(() => true));
    };
    await Promise.all(workspaces.map(publish));
    await sleep(200);
  }
}

export default async function benchmarkFaults({
  only,
  workspaces: workspaceCount = 50,
  sizes: [eventsPerWorkspace] = [400],
  seconds = 5,
  nodes: nodeCount = 1,
}) {
  const [faultKinds] = selectNames(only, FAULT_KINDS);
  const workspaces = Array.from({ length: workspaceCount }, (_, i) => `team${i}`);
  // One memory per message reveals any message that was consolidated twice or not at all.
  const extract = ({ lines }) =>
    sleep(50).then(() => lines.map(({ n, text }) => ({ text: `Noted: ${text}`, kind: 'event', sources: [n] })));
  const model = await startModelServer({ extract, dimension: 64 });
  const settings = {
    ...model.chatSettings,
    ...model.embeddingSettings,
    LEASE_SECONDS,
    LOG_LEVEL: 'warn',
    // 3.6 times the delay before each fault: 18 seconds by default.
    CONSOLIDATION_TIME_THRESHOLD_HOURS: seconds / 1000,
  };
  const runFaults = async (cluster) => {
    const replicas = await Promise.all([cluster.startReplica(), cluster.startReplica()]);
    const connection = await connect({ servers: cluster.nats.url.split(','), maxReconnectAttempts: -1, reconnectTimeWait: 200 });
    let nodeLoss;
    try {
      const manager = await jetstreamManager(connection, { checkAPI: false });
      const countMessages = async (name) => (await manager.streams.info(name)).state.messages;
      await waitUntil('the streams', () => countMessages('MEMORY_DEAD_LETTERS').then(() => true));
      if (nodeCount > 1) nodeLoss = new NodeLoss(cluster, { replicas, manager, waitUntil, logProgress });
      await nodeLoss?.startRecalls();
      const faults = (nodeLoss?.faults ?? createFaults(cluster, replicas)).filter(([kind]) => faultKinds.includes(kind));
      const getFirstRound = (faultIndex) => Math.round((faultIndex * eventsPerWorkspace) / faults.length);
      for (const [i, [, name, injectFault]] of faults.entries()) {
        await Promise.all([
          publishRounds(publisher(manager.jetstream()), workspaces, getFirstRound(i), getFirstRound(i + 1)),
          sleep(seconds * 1000).then(injectFault),
        ]);
        logProgress(name);
      }

      await waitUntil('the stream', async () => (await countMessages('MEMORY_EVENTS')) === 0);
      logProgress('the stream is empty');
      await waitUntil('the backlog', async () => {
        await sleep(1000);
        const { workspaces: statuses } = await replicas[0].admin.listWorkspaces({});
        return statuses.every(({ unindexed, unconsolidated }) => unindexed + unconsolidated === 0);
      });
      logProgress('all is indexed and consolidated');

      assert.equal(await countMessages('MEMORY_DEAD_LETTERS'), 0);
      for (const call of model.calls) assert(new Set(call.user.match(/team\d+/g)).size <= 1, 'a prompt mixed two workspaces');
      const [{ id: storeId }] = await runSql(cluster.postgres.url, 'select id from store');
      for (const [i, workspace] of workspaces.entries())
        await checkWorkspace(workspace, replicas[i % 2], { ...cluster, storeId, eventsPerWorkspace });
      await nodeLoss?.restartNodes(2 * eventsPerWorkspace);
      await nodeLoss?.checkRecalls();
      const sentLineCount = model.calls.flatMap(({ lines = [] }) => lines).length;
      logProgress(
        `passed: ${workspaces.length * eventsPerWorkspace} events are stored, searchable and consolidated once; the mock model received ${sentLineCount}`,
      );
    } finally {
      await nodeLoss?.stopRecalls();
      await connection.close();
    }
  };
  await withCluster(settings, runFaults, nodeCount).finally(model.stop);
}
