// Measures, under a heap limit, how fast oversized requests are rejected, and the latency of a request flood and of other callers during
// it.

import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { createGrpcTransport } from '@connectrpc/connect-node';
import { connect, isOverloaded } from '../../dist/client/connect.js';
import { getOverloadRetryDelayMs } from '../../dist/client/overload-retry.js';
import { HEAP_LIMIT_ENV, OVERSIZED_REQUESTS } from '../../test/support/oversized.mjs';
import { startServiceProcess } from '../../test/support/service-process.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { withTempDirectory } from '../lib/embedded-service.mjs';
import { computeQuantile, ingestEvents, measureLatencyDuring, measureMs, readMemoryMiB, waitUntilIndexed } from '../lib/measurement.mjs';

const { events, queries } = createCorpus(5000);

const removeId = ({ event }) => ({ event: { ...event, value: { ...event.value, id: '' } } });
const longTexts = new Array(40).fill({ event: { case: 'message', value: { text: 'word '.repeat(20_000) } } });
const CALLS_BY_NAME = {
  Recall: ({ memory }, i) => memory.recall({ workspace: 'busy', query: queries[i % queries.length] }),
  'Ingest of 10': ({ memory }, i) =>
    memory.ingest({ workspace: 'busy', events: events.slice(i % 4000, (i % 4000) + 10).map(removeId), async: true }),
  'Ingest of 4 MB': ({ memory }) => memory.ingest({ workspace: 'large', events: longTexts, async: true }),
};
/** Each entry is `[key of CALLS_BY_NAME, number of concurrent callers]`. */
const FLOODS = [
  ['Recall', 300],
  ['Recall', 2000],
  ['Ingest of 10', 2000],
  ['Ingest of 4 MB', 30],
];

const formatPercentiles = (times) =>
  times.length > 0 ? [0.5, 0.95].map((fraction) => Math.round(computeQuantile(times, fraction))).join(' / ') : '';

/** Each caller sends its next request immediately after a success, or about a second after a rejection. */
async function runFlood({ grpcUrl, name, callers, durationMs }) {
  const clients = Array.from({ length: 30 }, () => connect(createGrpcTransport({ baseUrl: grpcUrl })));
  const [accepted, rejected] = [[], []];
  const end = performance.now() + durationMs;
  let sentCount = 0;
  async function runCaller(_, i) {
    await sleep(1000 * Math.random());
    while (performance.now() < end) {
      const start = performance.now();
      const isRejected = await CALLS_BY_NAME[name](clients[i % clients.length], sentCount++).then(
        () => false,
        (error) => isOverloaded(error) || Promise.reject(error),
      );
      (isRejected ? rejected : accepted).push(performance.now() - start);
      if (isRejected) await sleep(getOverloadRetryDelayMs());
    }
  }
  await Promise.all(Array.from({ length: callers }, runCaller));
  return {
    accepted: accepted.length,
    'accepted in': formatPercentiles(accepted),
    rejected: rejected.length,
    'rejected in': formatPercentiles(rejected),
  };
}

/** Runs the flood in a worker thread, so that it does not delay the calls that the main thread times. */
async function runFloodInWorker(plan) {
  const worker = new Worker(new URL(import.meta.url), { workerData: plan });
  const [result] = await once(worker, 'message').finally(() => worker.terminate());
  return result;
}

/** The flood's own times include queueing in its thread, so this times the rejections of a separate caller that sends every 250 ms. */
async function measureProbeRejections(service, name, floodResult, durationMs) {
  const [calls, times] = [[], []];
  const timer = setInterval(() => {
    const start = performance.now();
    calls.push(CALLS_BY_NAME[name](service, calls.length).catch((error) => isOverloaded(error) && times.push(performance.now() - start)));
  }, 250);
  await Promise.race([floodResult, sleep(durationMs)]).finally(() => clearInterval(timer));
  await Promise.all(calls);
  return formatPercentiles(times);
}

async function measureOverload(service, { messageCount, durationMs, maxCallers }) {
  for (const workspace of ['busy', 'quiet', 'w'])
    await ingestEvents(service, workspace, events.slice(0, messageCount)).then(() => waitUntilIndexed(service, workspace));
  const readPeakMiB = () => readMemoryMiB(service.child.pid, 'VmHWM');
  const rejections = {};
  for (const [name, createSender, expectedError] of OVERSIZED_REQUESTS) {
    const send = createSender();
    const ms = await measureMs(() =>
      send(service).then((response) => response.includes(expectedError) || Promise.reject(new Error(`${name}: ${response}`))),
    );
    rejections[name] = { ms: Math.round(ms), 'peak RSS, MiB': readPeakMiB() };
  }
  console.table(rejections);

  const rows = {};
  for (const [name, defaultCallers] of FLOODS) {
    const callers = Math.min(defaultCallers, maxCallers);
    const floodResult = runFloodInWorker({ grpcUrl: service.grpcUrl, name, callers, durationMs });
    const measureDuringFlood = (call) =>
      measureLatencyDuring(() => floodResult, call).then(({ p50, p95, max }) => [p50, p95, max].map(Math.round).join(' / '));
    const [result, probeRejections, recall, probe] = await Promise.all([
      floodResult,
      measureProbeRejections(service, name, floodResult, durationMs),
      measureDuringFlood((i) => service.memory.recall({ workspace: 'quiet', query: queries[i % queries.length] })),
      measureDuringFlood(() => fetch(`${service.httpUrl}/readyz`).then((response) => response.text())),
    ]);
    rows[`${callers} × ${name}`] = {
      ...result,
      'probe rejected in': probeRejections,
      'Recall, other workspace': recall,
      '/readyz': probe,
      'peak RSS, MiB': readPeakMiB(),
    };
  }
  console.log('Times in ms: p50 / p95, and / max for the back-to-back calls made during the flood.');
  console.table(rows);
}

export default async function benchmarkOverload({ sizes: [messageCount] = [events.length], seconds = 5, callers: maxCallers = Infinity }) {
  if (messageCount > events.length) throw new Error(`--sizes must be at most ${events.length}, not ${messageCount}`);
  await withTempDirectory(async (DATA_DIR) => {
    const service = await startServiceProcess({ DATA_DIR, EMBEDDING_MODEL_GROUP: 'none' }, HEAP_LIMIT_ENV);
    await measureOverload(service, { messageCount, durationMs: seconds * 1000, maxCallers }).finally(() => service.kill());
  });
}

if (!isMainThread) parentPort.postMessage(await runFlood(workerData));
