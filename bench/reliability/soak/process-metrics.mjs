// The metrics sampled in each tenth of a soak run, and their growth limits. Linux only.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { computeQuantile, readMemoryMiB } from '../../lib/measurement.mjs';
import { workspace } from './workload.mjs';

/** Node options that make the service collect garbage on SIGUSR2. Uncollected garbage could mask a leak or be mistaken for one. */
export const GC_ON_SIGNAL_FLAGS = `--expose-gc --import=${import.meta.resolve('./collect-on-signal.mjs')}`;

/** Allowed growth of each metric, as `[fraction of its early value, absolute amount]`. */
const GROWTH_LIMITS = {
  'anon MiB': [0.02, 5],
  'heap MiB': [0.05, 3],
  files: [0, 8],
  threads: [0, 2],
  handles: [0, 8],
  'Recall p50': [0.5, 2],
  'Recall p99': [1, 100],
  'Ingest p50': [0.5, 2],
  'Ingest p99': [1, 100],
  messages: [0, 20],
  memories: [0.2, 0],
};

async function sampleProcess({ httpUrl, child: { pid } }) {
  const metricsText = await (await fetch(`${httpUrl}/metrics`)).text();
  const readMetric = (name) => Number((new RegExp(`^${name} (.+)$`, 'm').exec(metricsText) ?? assert.fail(`/metrics has no ${name}`))[1]);
  return {
    'RSS MiB': readMemoryMiB(pid, 'VmRSS'),
    // Growth is checked on this, because the kernel can reclaim file-backed pages, which would hide a leak in the total.
    'anon MiB': readMemoryMiB(pid, 'RssAnon'),
    'heap MiB': Number((readMetric('nodejs_heap_size_used_bytes') / 2 ** 20).toFixed(1)),
    files: readMetric('process_open_fds'),
    threads: readdirSync(`/proc/${pid}/task`).length,
    handles: readMetric('nodejs_active_handles_total'),
  };
}

/** The workload keeps running, so each process metric is the minimum of `sampleCount` samples. `times` maps RPC names to latencies in ms. */
export async function collectMetrics(service, times, sampleCount) {
  const samples = [];
  while (samples.length < sampleCount) {
    service.child.kill('SIGUSR2');
    samples.push(await sampleProcess(service));
    await sleep(300);
  }
  const minimums = Object.keys(samples[0]).map((name) => [name, Math.min(...samples.map((sample) => sample[name]))]);
  const latencies = Object.entries(times).flatMap(([name, latenciesMs]) =>
    [50, 99].map((p) => [`${name} p${p}`, Math.round(computeQuantile(latenciesMs, p / 100))]),
  );
  const { messages, memories } = (await service.admin.getWorkspace({ workspace })).workspace;
  return { ...Object.fromEntries([...minimums, ...latencies]), messages, memories };
}

/**
 * Compares each metric's minimum over intervals 4-6 with its minimum over intervals 8-10; intervals 1-3 are a warm-up. In-flight work
 * raises a metric briefly, whereas a leak raises its minimum.
 */
export const findExcessiveGrowth = (samples) =>
  Object.entries(GROWTH_LIMITS).flatMap(([name, [fraction, amount]]) => {
    const values = samples.map((sample) => sample[name]);
    const [early, late] = [values.slice(3, 6), values.slice(7)].map((range) => Math.min(...range));
    const limit = early * (1 + fraction) + amount;
    return late <= limit ? [] : `${name} went from ${early} to ${late}, past ${limit.toFixed(1)}`;
  });
