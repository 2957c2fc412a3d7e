// Measures Recall and Ingest over gRPC against a lower bound and against other systems, all with the same embedding server.
//   --only A,...    embedded, weaviate, peers (default: all that are available)
//   --sizes N,...   messages in the workspace (default: 10000,100000); peers run only at the first size
//   --queries N     queries per measurement of memoryd (default: 1000)
//   --rounds N      service starts per startup measurement (default: 3)
//   --local         use the local embedding model instead of the mock, with no lower bound and no peers
import { findProgram } from '../../test/support/servers/programs.mjs';
import { withCluster } from '../lib/cluster.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { measureMs, startMockEmbedder } from '../lib/measurement.mjs';
import { measureEmbedded, measureWeaviate } from './speed/memoryd.mjs';
import { PEERS } from './speed/peers.mjs';
import { measureSearchSpeeds, toRatePerSecond } from './speed/search-latency.mjs';

/** These peers take up to a second per query. mem0 on Weaviate gets as many queries as memoryd. */
const PEER_QUERY_COUNTS = { mem0: 30, Hindsight: 200 };

/** Starts a peer, stores the corpus in it, and calls `work({ search, queries, row })`. `row` has the ingest rate. */
function withLoadedPeer(name, deps, { events, queries }, work) {
  const messages = events.map(({ event: { value } }) => ({ ...value, time: Number(value.time.seconds) * 1000 }));
  return PEERS[name](deps, async ({ description, store, search }) => {
    console.log(`${name}: ${description}`);
    const ingestMs = await measureMs(() => store(messages.map(({ author, text, time }) => ({ author, text, time }))));
    return work({ search, queries: queries.values(), row: { 'ingest/s, RPC': toRatePerSecond(events.length, ingestMs) } });
  });
}

function computeRatios(rows, size) {
  const divideMetrics = (a, b, metric, otherMetric = metric) => rows[a]?.[metric] / rows[b]?.[otherMetric];
  const [embedded, weaviate] = [`embedded ${size}`, `weaviate ${size}`];
  const ratios = {
    'mem0 p50 / embedded p50': divideMetrics('mem0', embedded, 'p50'),
    'embedded ingest by RPC / mem0': divideMetrics(embedded, 'mem0', 'ingest/s, RPC'),
    'embedded ingest by JetStream / mem0': divideMetrics(embedded, 'mem0', 'ingest/s, JetStream', 'ingest/s, RPC'),
  };
  for (const peer of ['mem0 on Weaviate', 'Hindsight']) {
    ratios[`${peer} p50 / weaviate p50`] = divideMetrics(peer, weaviate, 'p50');
    ratios[`weaviate throughput / ${peer}`] = divideMetrics(weaviate, peer, 'calls/s');
  }
  for (const name of Object.keys(rows)) {
    ratios[`${name}: p50 / lower bound`] = divideMetrics(name, name, 'p50', 'lower bound');
    for (const work of ['import', 'rebuild', 'prune'])
      ratios[`${name}: p99 in ${work} / idle`] = divideMetrics(name, name, `p99 in ${work}`, 'p99');
    ratios[`${name}: start / empty start`] = divideMetrics(name, name, 'start', 'empty start');
  }
  return Object.fromEntries(Object.entries(ratios).flatMap(([name, value]) => (value ? [[name, Number(value.toFixed(1))]] : [])));
}

export default async function benchmarkSpeed({
  messages,
  local,
  queries: queryCount,
  rounds: startupRounds = 3,
  sizes = [10_000, 100_000],
  only = local ? 'embedded' : 'embedded,weaviate,peers',
}) {
  const targets = new Set(only.split(','));
  if (!findProgram('weaviate') && targets.delete('weaviate')) console.warn('Skipping Weaviate, which is not on PATH.');
  const settings = local ? {} : await startMockEmbedder();
  const embedder = { url: settings.MODEL_GROUP_EMBED_BASE_URL, dimension: settings.EMBEDDING_DIMENSION };

  const rows = {};
  for (const size of sizes) {
    const corpus = createCorpus(size, messages);
    const hasPeers = targets.has('peers') && size === sizes[0];
    if (targets.has('embedded'))
      rows[`embedded ${size}`] = await measureEmbedded(settings, embedder, corpus, { queryCount, startupRounds });
    if (targets.has('weaviate')) {
      await withCluster(settings, async (cluster) => {
        async function measureCluster(peer) {
          rows[`weaviate ${size}`] = await measureWeaviate(cluster, embedder, corpus, { queryCount, peer });
          if (peer) rows['mem0 on Weaviate'] = peer.row;
        }
        if (hasPeers) await withLoadedPeer('mem0 on Weaviate', { embedder, weaviate: cluster.weaviate.settings }, corpus, measureCluster);
        else await measureCluster();
      });
    }
    for (const [name, peerQueryCount] of hasPeers ? Object.entries(PEER_QUERY_COUNTS) : []) {
      await withLoadedPeer(name, { embedder }, corpus, async (peer) => {
        const [row] = await measureSearchSpeeds([peer], peerQueryCount);
        rows[name] = { ...row, ...peer.row };
      });
    }
  }

  console.log(`Times in ms. Embeddings: ${local ? 'the local model' : 'a zero-latency mock on loopback'}.`);
  const metrics = {};
  for (const [name, row] of Object.entries(rows)) {
    for (const [metric, value] of Object.entries(row)) metrics[metric] = { ...metrics[metric], [name]: value };
  }
  console.table(metrics);
  console.table(computeRatios(rows, sizes[0]));
}
