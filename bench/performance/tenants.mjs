// Measures the memory use of many active and inactive Weaviate tenants, and the latency of reactivating one.
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { listTenantStates } from '../../test/support/servers/weaviate.mjs';
import { withCluster } from '../lib/cluster.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { ingestEvents, measureLatency, measureMs, readMemoryMiB, startMockEmbedder, waitUntilIndexed } from '../lib/measurement.mjs';

const MESSAGES_PER_WORKSPACE = 100;
/** Go collects garbage at least every two minutes, and only then returns memory to the OS. */
const DEFAULT_IDLE_SECONDS = 300;

export default async function benchmarkTenants({ messages, workspaces: workspaceCount = 1000, seconds = DEFAULT_IDLE_SECONDS }) {
  const workspaceNames = Array.from({ length: workspaceCount }, (_, i) => `workspace-${i}`);
  const { events, queries } = createCorpus(MESSAGES_PER_WORKSPACE, messages);
  await withCluster(await startMockEmbedder(), async ({ weaviate, startReplica }) => {
    let service = await startReplica();
    const rows = {};
    const countActiveTenants = async () => (await listTenantStates(weaviate.settings)).flat().filter((state) => state !== 'COLD').length;
    async function recordSample(name) {
      rows[name] = {
        active: await countActiveTenants(),
        'service MiB': readMemoryMiB(service.child.pid, 'VmRSS'),
        'Weaviate MiB': readMemoryMiB(weaviate.pid, 'VmRSS'),
      };
    }
    async function recall(i) {
      const { degraded, items } = await service.memory.recall({ workspace: workspaceNames[i], query: queries[i % queries.length] });
      if (degraded.length > 0 || items.length === 0) throw new Error(`Recall returned ${items.length} items, degraded: [${degraded}]`);
    }

    await recordSample('empty');
    const createIngestTask = (name) => () => ingestEvents(service, name, events).then(() => waitUntilIndexed(service, name));
    const ingestMs = await measureMs(() => new PQueue({ concurrency: 8 }).addAll(workspaceNames.map(createIngestTask)));
    const activeLatency = await measureLatency(recall, (i) => i < workspaceNames.length);
    await recordSample('active');

    await service.kill('SIGTERM');
    service = await startReplica({ WEAVIATE_IDLE_MINUTES: 0.2 });
    await sleep(seconds * 1000);
    await recordSample('idle, service restarted');
    const reactivationLatency = await measureLatency(recall, (i) => i < Math.min(100, workspaceCount));

    console.log(
      `${workspaceNames.length} workspaces of ${MESSAGES_PER_WORKSPACE} messages were filled in ${Math.round(ingestMs / 1000)} s, with a mock embedder.`,
    );
    console.table(rows);
    console.table({ 'Recall of an active one, ms': activeLatency, 'first Recall of an idle one, ms': reactivationLatency });
  });
}
