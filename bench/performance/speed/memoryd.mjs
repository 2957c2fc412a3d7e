// The memoryd driver of the speed benchmark.
import { setTimeout as sleep } from 'node:timers/promises';
import { jetstreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { connectGrpc, Mode } from '../../../dist/client/grpc.js';
import { publisher } from '../../../dist/client/nats.js';
import { startNats } from '../../../test/support/servers/nats.mjs';
import { withService, withTempDirectory } from '../../lib/embedded-service.mjs';
import { computeQuantile, measureMs, readMemoryMiB, waitUntilIdle, waitUntilIndexed } from '../../lib/measurement.mjs';
import { openEmbeddedSearches, openWeaviateSearches } from './index-searches.mjs';
import { measureLowerBound } from './lower-bound.mjs';
import { measureSearchSpeeds, measureSearchTimes, roundMs, toRatePerSecond } from './search-latency.mjs';

const workspace = 'bench';
const BATCH_SIZE = 100;
const DEFAULT_QUERY_COUNT = 1000;
/** Size of the second workspace, which is imported, rebuilt and pruned while Recall is measured. */
const BACKGROUND_MESSAGE_COUNT = 10_000;

async function sendInBatches(events, send) {
  for (let i = 0; i < events.length; i += BATCH_SIZE) await send(events.slice(i, i + BATCH_SIZE));
}

/** Resolves when all `events` are durable and searchable by keyword and by vector. */
async function ingestAndIndex(service, name, events) {
  await sendInBatches(events, (batch) => service.memory.ingest({ workspace: name, events: batch, async: true }));
  await waitUntilIndexed(service, name);
}

/** Calls `work` with gRPC clients and `search`, which returns the number of items, or 0 for a degraded response. */
async function withGrpcClients(service, work) {
  const grpc = connectGrpc(new URL(service.grpcUrl).host);
  async function search(query) {
    const { items, degraded } = await grpc.memory.recall({ workspace, query });
    return degraded.length > 0 ? 0 : items.length;
  }
  return work({ ...grpc, search, pid: service.child.pid }).finally(grpc.close);
}

async function measureP99During(work, search, queries) {
  let isRunning = true;
  const [durationsMs] = await Promise.all([
    measureSearchTimes(search, queries, (_, sampleCount) => isRunning || sampleCount === 0),
    work().finally(() => (isRunning = false)),
  ]);
  return roundMs(computeQuantile(durationsMs, 0.99));
}

/** The searches of an optional `peer`, which is `{ search, queries, row }`, alternate with Recall. Its metrics are added to `peer.row`. */
async function measureService(grpc, measureBound, corpus, queries, queryCount, peer) {
  const { events, queries: allQueries } = corpus;
  const ingestMs = await measureMs(() => ingestAndIndex(grpc, workspace, events));
  // In a large embedded workspace, the first search starts to build the graph.
  await grpc.search(allQueries[0]);
  const settleMs = await measureMs(() => waitUntilIdle(grpc.pid));
  const [row, peerRow] = await measureSearchSpeeds([{ search: grpc.search, queries }].concat(peer ?? []), queryCount);
  if (peer) Object.assign(peer.row, peerRow);
  Object.assign(row, await measureBound?.(await grpc.memory.recall({ workspace, query: allQueries[0] }), allQueries.slice(0, queryCount)));
  row['ingest/s, RPC'] = toRatePerSecond(events.length, ingestMs);
  row['first Recall to idle'] = Math.round(settleMs);
  row['p99 in import'] = await measureP99During(
    () => ingestAndIndex(grpc, 'other', events.slice(0, BACKGROUND_MESSAGE_COUNT)),
    grpc.search,
    queries,
  );
  const rebuild = () => Array.fromAsync(grpc.memory.rebuild({ workspace: 'other', mode: Mode.REINDEX }));
  row['p99 in rebuild'] = await measureP99During(rebuild, grpc.search, queries);
  return row;
}

/** Requires a service whose `RETENTION_DAYS` makes the messages expire. */
async function measureP99DuringPrune(grpc, queries, queryCount) {
  await measureSearchTimes(grpc.search, queries, (sentCount) => sentCount < queryCount / 2);
  async function prune() {
    if ((await grpc.memory.prune({ workspace: 'other' })).expired === 0) throw new Error('nothing was pruned');
  }
  return measureP99During(prune, grpc.search, queries);
}

/** Returns the median milliseconds from process start to the first Recall that is not degraded. */
async function measureStartupMs(settings, query, rounds) {
  const durationsMs = [];
  while (durationsMs.length < rounds) {
    const startTime = performance.now();
    await withService(settings, (service) =>
      withGrpcClients(service, async ({ memory }) => {
        while ((await memory.recall({ workspace, query })).degraded.length > 0) await sleep(10);
        durationsMs.push(performance.now() - startTime);
      }),
    );
  }
  return Math.round(computeQuantile(durationsMs, 0.5));
}

async function measureJetStreamRate(settings, events) {
  await using servers = new AsyncDisposableStack();
  const nats = servers.adopt(await startNats(), (server) => server.remove());
  const connection = servers.adopt(await connect({ servers: nats.url }), (client) => client.close());
  const manager = await jetstreamManager(connection);
  const { publish } = publisher(manager.jetstream());
  return await withService({ ...settings, NATS_URL: nats.url }, async (service) => {
    const ms = await measureMs(async () => {
      await sendInBatches(events, (batch) => publish({ workspace, events: batch }));
      while ((await manager.streams.info('MEMORY_EVENTS')).state.messages > 0) await sleep(100);
      await waitUntilIndexed(service, workspace);
    });
    if ((await service.admin.getWorkspace({ workspace })).workspace.messages !== events.length) throw new Error('events were lost');
    return toRatePerSecond(events.length, ms);
  });
}

export function measureEmbedded(settings, embedder, corpus, { queryCount = DEFAULT_QUERY_COUNT, startupRounds }) {
  const queries = corpus.queries.values();
  return withTempDirectory(async (DATA_DIR) => {
    const measureBound =
      embedder.url &&
      (async (response, allQueries) =>
        measureLowerBound(await openEmbeddedSearches(DATA_DIR, embedder.dimension), embedder, response, allQueries));
    const row = await withService({ ...settings, DATA_DIR }, async (service) => ({
      ...(await withGrpcClients(service, (grpc) => measureService(grpc, measureBound, corpus, queries, queryCount))),
      'MiB at the end': readMemoryMiB(service.child.pid, 'VmRSS'),
      'MiB at the peak': readMemoryMiB(service.child.pid, 'VmHWM'),
    }));
    row['p99 in prune'] = await withService({ ...settings, DATA_DIR, RETENTION_DAYS: 1 }, (service) =>
      withGrpcClients(service, (grpc) => measureP99DuringPrune(grpc, queries, queryCount)),
    );
    row.start = await measureStartupMs({ ...settings, DATA_DIR }, corpus.queries[0], startupRounds);
    row['empty start'] = await measureStartupMs(settings, corpus.queries[0], startupRounds);
    if (embedder.url) row['ingest/s, JetStream'] = await measureJetStreamRate(settings, corpus.events);
    return row;
  });
}

/** Uses PostgreSQL as the store, as a cluster does. */
export async function measureWeaviate({ weaviate, startReplica }, embedder, corpus, { queryCount = DEFAULT_QUERY_COUNT, peer }) {
  const queries = corpus.queries.values();
  const measureBound =
    embedder.url &&
    (async (response, allQueries) => measureLowerBound(await openWeaviateSearches(weaviate.settings), embedder, response, allQueries));
  async function withReplica(overrides, work) {
    const replica = await startReplica(overrides);
    return withGrpcClients(replica, work).finally(() => replica.kill('SIGTERM'));
  }
  const row = await withReplica({}, (grpc) => measureService(grpc, measureBound, corpus, queries, queryCount, peer));
  return { ...row, 'p99 in prune': await withReplica({ RETENTION_DAYS: 1 }, (grpc) => measureP99DuringPrune(grpc, queries, queryCount)) };
}
