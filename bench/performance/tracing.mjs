// Measures the overhead of tracing on Recall. A traced and an untraced service alternate, so that machine drift affects both equally.
import { startCollector } from '../../test/support/collector.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { withService } from '../lib/embedded-service.mjs';
import { computeQuantile, ingestEvents, measureMs, startMockEmbedder, waitUntilIndexed } from '../lib/measurement.mjs';

const workspace = 'bench';
const [ROUND_COUNT, WARM_UP_ROUND_COUNT] = [24, 4];

const computeMean = (values) => values.reduce((a, b) => a + b) / values.length;

async function compareServices(services, { events, queries }, callsPerRound) {
  const times = services.map(() => []);
  for (const service of services) await ingestEvents(service, workspace, events).then(() => waitUntilIndexed(service, workspace));
  for (let round = 0; round < ROUND_COUNT; round++) {
    for (const serviceIndex of round % 2 ? [0, 1] : [1, 0]) {
      for (let i = 0; i < callsPerRound; i++) {
        // The round number makes the query distinct, because an embedding cache hit would skip a span.
        const query = `${queries[(round * callsPerRound + i) % queries.length]} ${round}`;
        const ms = await measureMs(() => services[serviceIndex].memory.recall({ workspace, query }));
        if (round >= WARM_UP_ROUND_COUNT) times[serviceIndex].push(ms);
      }
    }
  }
  const columns = { mean: computeMean, p50: (samples) => computeQuantile(samples, 0.5), p95: (samples) => computeQuantile(samples, 0.95) };
  return Object.fromEntries(
    Object.entries(columns).map(([name, computeStatistic]) => {
      const [untracedMs, tracedMs] = times.map(computeStatistic);
      return [name, `${untracedMs.toFixed(2)} → ${tracedMs.toFixed(2)} (${(100 * (tracedMs / untracedMs - 1)).toFixed(1)}%)`];
    }),
  );
}

export default async function benchmarkTracing({ messages, local, sizes = [1000, 25_000], queries: callsPerRound = 250 }) {
  const [embeddingSettings, collector] = [local ? {} : await startMockEmbedder(), await startCollector()];
  const rows = {};
  for (const size of sizes) {
    rows[size] = await withService(embeddingSettings, (untraced) =>
      withService({ ...embeddingSettings, OTEL_EXPORTER_OTLP_ENDPOINT: collector.url }, (traced) =>
        compareServices([untraced, traced], createCorpus(size, messages), callsPerRound),
      ),
    );
    rows[size]['search spans received'] = collector.requests
      .splice(0)
      .reduce((sum, { body }) => sum + body.toString('latin1').split('db.response').length - 1, 0);
  }
  collector.stop();
  console.log(
    `Recall in ms, without and with every call traced. Embeddings: ${local ? 'the local model' : 'a zero-latency mock on loopback'}.`,
  );
  console.table(rows);
}
