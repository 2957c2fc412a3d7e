// Measures how fast the default local model embeds an import, and what the import costs Recall and a new message.
// --baseline is the directory of another built checkout, which then runs the same workload with its own default model.
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startServiceProcess } from '../../test/support/service-process.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { withTempDirectory } from '../lib/embedded-service.mjs';
import { computeQuantile, ingestEvents, measureLatency, measureMs, readMemoryMiB, waitUntilIndexed } from '../lib/measurement.mjs';

/** The pause between the calls that are timed during an import, so that they take little CPU time from it. */
const PROBE_INTERVAL_MS = 100;
const RECALLS_PER_NEW_MESSAGE = 10;

/** Unlike `createCorpus`, keeps repeated texts. */
const readEvents = (file, count) =>
  readFileSync(file, 'utf8')
    .trim()
    .split('\n', count)
    .map((line) => JSON.parse(line))
    .map(({ channel, author, text }) => ({ event: { case: 'message', value: { channel, author, text } } }));

const importEvents = (service, workspace, events) =>
  ingestEvents(service, workspace, events).then(() => waitUntilIndexed(service, workspace));

/** Times Recall, and the Ingest of one message into the importing workspace, which returns when it is searchable or after 3 seconds. */
async function measureDuringImport(service, events, recall) {
  const [recallTimes, ingestTimes, workspace] = [[], [], 'probed'];
  let isImporting = true;
  async function repeatProbe(times, intervalMs, probe) {
    do {
      await sleep(intervalMs);
      times.push(await measureMs(() => probe(times.length)));
    } while (isImporting);
  }
  const ingestMessage = (i) =>
    service.memory.ingest({ workspace, events: [{ event: { case: 'message', value: { text: `Note ${i}.` } } }] });
  await ingestEvents(service, workspace, events);
  await Promise.all([
    waitUntilIndexed(service, workspace).finally(() => (isImporting = false)),
    repeatProbe(recallTimes, PROBE_INTERVAL_MS, recall),
    repeatProbe(ingestTimes, PROBE_INTERVAL_MS * RECALLS_PER_NEW_MESSAGE, ingestMessage),
  ]);
  const getRoundedQuantile = (times, fraction) => Math.round(computeQuantile(times, fraction));
  return {
    'in import, p50': getRoundedQuantile(recallTimes, 0.5),
    'in import, p95': getRoundedQuantile(recallTimes, 0.95),
    'new message, max': getRoundedQuantile(ingestTimes, 1),
  };
}

async function measureService(service, { events, queries, queryCount }) {
  await importEvents(service, 'warm-up', events.slice(0, 1));
  const importMs = await measureMs(() => importEvents(service, 'timed', events));
  const recall = (i) => service.memory.recall({ workspace: 'timed', query: queries[i % queries.length], peek: true });
  const { p50 } = await measureLatency(recall, (i) => i < queryCount);
  return {
    'messages/s': Number(((1000 * events.length) / importMs).toFixed(1)),
    'Recall p50': p50,
    ...(await measureDuringImport(service, events.slice(0, Math.ceil(events.length / 3)), (i) => recall(queryCount + i))),
    'peak MiB': readMemoryMiB(service.child.pid, 'VmHWM'),
  };
}

export default async function benchmarkEmbedder({ messages, baseline, sizes: [messageCount] = [3000], queries: queryCount = 200 }) {
  const corpus = createCorpus(messageCount, messages);
  const workload = { events: messages ? readEvents(messages, messageCount) : corpus.events, queries: corpus.queries, queryCount };
  const cliPaths = { current: undefined, ...(baseline && { baseline: join(resolve(baseline), 'dist', 'cli', 'main.js') }) };
  const rows = {};
  for (const [name, cliPath] of Object.entries(cliPaths)) {
    rows[name] = await withTempDirectory(async (DATA_DIR) => {
      const service = await startServiceProcess({ DATA_DIR }, {}, cliPath);
      return measureService(service, workload).finally(() => service.kill('SIGTERM'));
    });
  }
  console.log(`${workload.events.length} messages. Times are ms. "in import" is Recall while another workspace imports.`);
  console.table(rows);
  if (baseline) console.log(`That is ${(rows.current['messages/s'] / rows.baseline['messages/s']).toFixed(2)} times the baseline's rate.`);
}
