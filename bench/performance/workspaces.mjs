// Measures one embedded service with many workspaces: whether `INDEX_CACHE_MB` bounds its memory, and its idle CPU use.
import { globSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { createCorpus } from '../lib/corpus.mjs';
import { withService, withTempDirectory } from '../lib/embedded-service.mjs';
import { measureLatency, measureMs, readMemoryMiB, startMockEmbedder } from '../lib/measurement.mjs';

const MESSAGES_PER_WORKSPACE = 20;
const CACHE_SIZES_MB = [16, 256];

/** Fields 14 and 15 of /proc/PID/stat are the user and system CPU time, in hundredths of a second. */
function readCpuSeconds(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13, 15);
  return (Number(user) + Number(system)) / 100;
}

const sumFileSizes = (pattern) => globSync(pattern).reduce((sum, path) => sum + statSync(path).size, 0);

async function measureFirstRecalls({ memory, child: { pid } }, workspaceNames, queries, idleSeconds) {
  async function recall(i) {
    const { degraded } = await memory.recall({ workspace: workspaceNames[i], query: queries[i % queries.length] });
    if (degraded.length > 0) throw new Error(`Recall was degraded: ${degraded}`);
  }
  const { p50, p99 } = await measureLatency(recall, (i) => i < workspaceNames.length);
  const resourceUsage = { MiB: readMemoryMiB(pid, 'VmRSS'), 'open files': readdirSync(`/proc/${pid}/fd`).length };
  const initialCpuSeconds = readCpuSeconds(pid);
  await sleep(idleSeconds * 1000);
  return {
    ...resourceUsage,
    'first Recall p50': p50,
    p99,
    'idle, % of a core': Math.round((100 * (readCpuSeconds(pid) - initialCpuSeconds)) / idleSeconds),
  };
}

export default async function benchmarkWorkspaces({ sizes: [workspaceCount] = [10_000], seconds: idleSeconds = 20 }) {
  const embeddingSettings = await startMockEmbedder();
  // With a chat model configured, the service polls for consolidation work, although no message is recent enough to qualify.
  const chatSettings = { CONSOLIDATION_MODEL_GROUP: 'embed' };
  const { events, queries } = createCorpus(MESSAGES_PER_WORKSPACE);
  const workspaceNames = Array.from({ length: workspaceCount }, (_, i) => `workspace-${i}`);
  await withTempDirectory(async (DATA_DIR) => {
    const settings = { ...embeddingSettings, ...chatSettings, DATA_DIR };
    await withService(settings, async ({ memory, child }) => {
      const createIngestTask = (workspace) => () => memory.ingest({ workspace, events });
      const ms = await measureMs(() => new PQueue({ concurrency: 8 }).addAll(workspaceNames.map(createIngestTask)));
      console.log(
        `${workspaceCount} workspaces of ${MESSAGES_PER_WORKSPACE} messages: filled in ${Math.round(ms / 1000)} s, peak ${readMemoryMiB(child.pid, 'VmHWM')} MiB`,
      );
    });
    const [storeKiB, indexKiB] = ['store.db*', 'index/*/*'].map((files) =>
      Math.round(sumFileSizes(`${DATA_DIR}/${files}`) / workspaceCount / 1024),
    );
    console.log(`On disk for each: ${storeKiB} KiB of the store, ${indexKiB} KiB of index. Then a new process recalls once from each:`);
    const rows = {};
    for (const INDEX_CACHE_MB of CACHE_SIZES_MB) {
      rows[`cache of ${INDEX_CACHE_MB}`] = await withService({ ...settings, INDEX_CACHE_MB }, (service) =>
        measureFirstRecalls(service, workspaceNames, queries, idleSeconds),
      );
    }
    console.table(rows);
  });
}
