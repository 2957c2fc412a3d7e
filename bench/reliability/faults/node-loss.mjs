// The faults of a clustered run: one NATS server and one Weaviate node are killed while Recall is called continuously.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Kind } from '../../../dist/client/connect.js';
import { callWeaviateRest } from '../../../test/support/servers/weaviate.mjs';

const WORKSPACE = 'reference';
const FACT = 'The spare key is under the flowerpot.';
/** Exceeds the number of messages that Recall scans in SQL during an index outage, so only the index can return FACT. */
const FILLER_COUNT = 400;
const RECALL_INTERVAL_MS = 50;

export class NodeLoss {
  #phase = 'all nodes up';
  #samples = [];
  #recallLoops = [];
  #isRecalling = true;
  #killedNodesByServer = {};

  constructor(cluster, helpers) {
    this.cluster = cluster;
    this.helpers = helpers;
  }

  /** Each fault kills a leader, which forces an election. The node stays down until `restartNodes`. */
  get faults() {
    const { nats, weaviate } = this.cluster;
    const killNats = async () => {
      const { config, cluster } = await this.helpers.manager.streams.info('MEMORY_EVENTS');
      assert.equal(config.num_replicas, nats.nodes.length);
      await this.#killNode('NATS', nats.nodes[Number(cluster.leader.replace('node', '')) - 1]);
    };
    const killWeaviate = () => this.#killNode('Weaviate', weaviate.firstLeader);
    return [
      ['nats', "the event stream's NATS leader killed", killNats],
      ['weaviate', "Weaviate's Raft leader, which had every gRPC connection, killed", killWeaviate],
    ];
  }

  /** Indexes a reference workspace, then calls Recall on it through every replica until `stopRecalls`. */
  async startRecalls() {
    const { replicas, waitUntil } = this.helpers;
    const texts = [FACT, ...Array.from({ length: FILLER_COUNT }, (_, i) => `Crate ${i} was counted.`)];
    // An old `time` defers the messages, so they are not consolidated.
    const events = texts.map((text, i) => ({ event: { case: 'message', value: { text, time: { seconds: BigInt(1e9 + 3600 * i) } } } }));
    await replicas[0].memory.ingest({ workspace: WORKSPACE, events });
    await waitUntil(
      'the reference workspace',
      async () => (await replicas[0].admin.getWorkspace({ workspace: WORKSPACE })).workspace.unindexed === 0,
    );
    const request = { workspace: WORKSPACE, query: 'Where is the spare key?', channel: 'elsewhere', kinds: [Kind.MESSAGE], peek: true };
    // The first calls load code and connect.
    for (const { memory } of replicas) await memory.recall(request);
    this.#recallLoops = replicas.map(async ({ memory }) => {
      for (; this.#isRecalling; await sleep(RECALL_INTERVAL_MS)) {
        const startedAt = performance.now();
        const { context, degraded } = await memory.recall(request).catch(() => ({ context: '', degraded: ['failed'] }));
        const isComplete = degraded.length === 0 && context.includes(FACT);
        this.#samples.push({ phase: this.#phase, ms: performance.now() - startedAt, isComplete });
      }
    });
  }

  async stopRecalls() {
    this.#isRecalling = false;
    await Promise.all(this.#recallLoops);
  }

  /** Restarts the killed nodes, and waits until the Weaviate node has `objectCount` objects in the tenant of each published workspace. */
  async restartNodes(objectCount) {
    const { waitUntil, logProgress } = this.helpers;
    this.#phase = 'nodes restarted';
    await Promise.all(Object.values(this.#killedNodesByServer).map((node) => node.start()));
    logProgress('the killed nodes are ready again');
    if (!this.#killedNodesByServer.Weaviate) return;
    const { settings } = this.#killedNodesByServer.Weaviate;
    const [{ class: collection, replicationConfig }] = (await callWeaviateRest(settings, 'schema')).classes;
    assert.equal(replicationConfig.factor, 3);
    // The reference workspace was created first.
    const tenants = (await callWeaviateRest(settings, `schema/${collection}/tenants`)).filter(({ name }) => name !== 'workspace-1');
    for (const { name } of tenants) {
      await waitUntil(`the replication of ${name}`, async () => {
        const { objects } = await callWeaviateRest(settings, `objects?class=${collection}&tenant=${name}&limit=${objectCount + 1}`);
        return objects.length === objectCount || sleep(1000, false);
      });
    }
    logProgress('the restarted Weaviate node has every object');
  }

  async checkRecalls() {
    await this.stopRecalls();
    for (const [phase, samples] of Map.groupBy(this.#samples, ({ phase }) => phase)) {
      const times = samples.map(({ ms }) => Math.round(ms)).sort((a, b) => a - b);
      const degradedCount = samples.filter(({ isComplete }) => !isComplete).length;
      const latency = `median ${times[times.length >> 1]} ms, maximum ${times.at(-1)} ms`;
      this.helpers.logProgress(`${phase}: ${degradedCount} of ${samples.length} Recall calls degraded or incomplete; ${latency}`);
    }
    assert(
      this.#samples.every(({ isComplete }) => isComplete),
      'Recall was degraded or incomplete',
    );
  }

  async #killNode(serverName, node) {
    this.#killedNodesByServer[serverName] = node;
    this.#phase = `one node of ${Object.keys(this.#killedNodesByServer).join(' and ')} down`;
    await node.stop('SIGKILL');
  }
}
