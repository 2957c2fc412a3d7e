// Measures a small workspace's latency while another workspace imports many messages.
import { setTimeout as sleep } from 'node:timers/promises';
import { withCluster } from '../lib/cluster.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { withService } from '../lib/embedded-service.mjs';
import { ingestEvents, measureLatency, measureLatencyDuring, measureMs, startMockEmbedder, waitUntilIndexed } from '../lib/measurement.mjs';

const workspace = 'quiet';

async function measureFairness(service, { messages, importSize, queryCount }) {
  const { events, queries } = createCorpus(Math.min(1000, importSize), messages);
  await ingestEvents(service, workspace, events);
  await waitUntilIndexed(service, workspace);
  async function recall(i) {
    const { degraded } = await service.memory.recall({ workspace, query: queries[i % queries.length] });
    if (degraded.length > 0) throw new Error(`Recall was degraded: ${degraded}`);
  }
  let sentCount = 0;
  // Covers the time from Ingest until the message's terms and vector are indexed and a Recall returns it.
  async function ingestAndRecall() {
    const text = `Ticket T${++sentCount}X is closed.`;
    await ingestEvents(service, workspace, [{ event: { case: 'message', value: { text } } }]);
    await waitUntilIndexed(service, workspace, 10);
    const { items } = await service.memory.recall({ workspace, query: `T${sentCount}X` });
    if (!items.some((item) => item.text === text)) throw new Error('an indexed message was not found');
  }

  await measureLatency(
    (i) => recall(1000 + i),
    (i) => i < 0.6 * queryCount,
  );
  const rows = {
    'Recall, idle': await measureLatency(recall, (i) => i < queryCount),
    'Searchable, idle': await measureLatency(ingestAndRecall, (i) => i < queryCount / 10),
  };
  const importEvents = createCorpus(importSize, messages).events;
  const createImportTask = (name) => () => ingestEvents(service, name, importEvents).then(() => waitUntilIndexed(service, name));
  const ms = await measureMs(async () => {
    rows['Recall, in import'] = await measureLatencyDuring(createImportTask('first'), recall);
  });
  await sleep(1000);
  rows['Searchable, in import'] = await measureLatencyDuring(createImportTask('second'), ingestAndRecall);
  console.log(`Times in ms. The import took ${Math.round(ms / 1000)} s.`);
  console.table(rows);
}

export default async function benchmarkFairness({ messages, local, only, sizes: [importSize] = [25_000], queries: queryCount = 500 }) {
  if (only && !['embedded', 'weaviate'].includes(only)) throw new Error(`--only takes embedded or weaviate, not ${only}`);
  console.log(`Embeddings: ${local ? 'the local model' : 'a zero-latency mock on loopback'}.`);
  const settings = local ? {} : await startMockEmbedder();
  const measure = (service) => measureFairness(service, { messages, importSize, queryCount });
  if (only === 'embedded') await withService(settings, measure);
  else await withCluster(settings, async ({ startReplica }) => measure(await startReplica()));
}
