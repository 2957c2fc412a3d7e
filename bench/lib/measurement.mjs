import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';

const INGEST_BATCH_SIZE = 250;

export async function measureMs(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export const computeQuantile = (values, fraction) => values.toSorted((a, b) => a - b)[Math.floor(fraction * (values.length - 1))];

/** Runs `call(i)` sequentially while `shouldContinue(i)` is true, and returns latency percentiles in milliseconds. */
export async function measureLatency(call, shouldContinue) {
  const durationsMs = [];
  for (let i = 0; shouldContinue(i); i++) durationsMs.push(await measureMs(() => call(i)));
  const getPercentile = (fraction) => Number(computeQuantile(durationsMs, fraction).toFixed(2));
  return { p50: getPercentile(0.5), p95: getPercentile(0.95), p99: getPercentile(0.99), max: getPercentile(1) };
}

/** Measures the latency of `call` until `work` finishes. */
export async function measureLatencyDuring(work, call) {
  let isRunning = true;
  const [result] = await Promise.all([measureLatency(call, () => isRunning), work().finally(() => (isRunning = false))]);
  return result;
}

/** Linux only. `field` is `VmRSS` for the current resident set size, or `VmHWM` for its peak. */
export const readMemoryMiB = (pid, field) =>
  Math.round(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] / 1024);

/** Linux only. Resolves once process `pid` uses less than a fifth of a core, so that its background work has ended. */
export async function waitUntilIdle(pid) {
  const [intervalMs, maxBusyMs, msPerTick] = [500, 100, 10];
  function readCpuMs() {
    const [userTicks, systemTicks] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ').slice(11, 13).map(Number);
    return msPerTick * (userTicks + systemTicks);
  }
  for (let previousMs = -Infinity; readCpuMs() - previousMs >= maxBusyMs; await sleep(intervalMs)) previousMs = readCpuMs();
}

export async function waitUntilIndexed({ admin }, workspace, intervalMs = 100, signal = undefined) {
  while (!signal?.aborted) {
    const startTime = performance.now();
    if ((await admin.getWorkspace({ workspace })).workspace.unindexed === 0) return;
    // GetWorkspace is expensive for a large backlog, so polling is limited to about 10% of the time.
    await sleep(Math.max(intervalMs, 10 * (performance.now() - startTime)));
  }
}

export async function ingestEvents({ memory }, workspace, events) {
  for (let i = 0; i < events.length; i += INGEST_BATCH_SIZE)
    await memory.ingest({ workspace, events: events.slice(i, i + INGEST_BATCH_SIZE), async: true });
}

/** Starts a mock embedding server and returns its settings. It runs in a worker thread so that it does not delay the client. */
export async function startMockEmbedder() {
  const worker = new Worker(new URL('./mock-embedder-worker.mjs', import.meta.url));
  const [settings] = await once(worker, 'message');
  worker.unref();
  return settings;
}
