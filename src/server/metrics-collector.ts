import type { Gauge } from '@prometheus-io/client';
import { SECOND, withTimeout } from '../core/util/time.js';
import { getLookbackStart } from '../infra/config/settings.js';
import { countGlobalTotals, getBacklog } from '../infra/store/queries/backlog.js';
import { listCurrentRebuilds } from '../infra/store/queries/rebuilds.js';
import { gauges, registry } from '../infra/telemetry/metrics.js';
import type { AppDependencies } from './dependencies.js';
import { type Probe, runProbe } from './rpc/health.js';

/** /metrics needs no token, so samples are cached to keep frequent scrapes from overloading the store. */
const CACHE_TTL_MS = 2 * SECOND;
const COLLECT_TIMEOUT_MS = 3 * SECOND;

type GaugeSample = [gauge: Pick<Gauge<string>, 'set'>, value: number, labels?: Record<string, string>];

async function collectStoreSamples({ settings, store, indexer, chat, clock }: AppDependencies): Promise<GaugeSample[]> {
  const now = clock();
  const samples: GaugeSample[] = [];
  for (const stage of [...indexer.stages, ...(chat ? (['consolidation'] as const) : [])]) {
    const { items: itemCount, oldest: oldestTime } = await getBacklog(store.kysely, stage, getLookbackStart(settings, now));
    samples.push([gauges.backlog, itemCount, { stage }], [gauges.backlogAge, Math.max(0, now - (oldestTime ?? now)) / SECOND, { stage }]);
  }
  const { workspaces, parked } = await countGlobalTotals(store.kysely);
  const rebuilds = await listCurrentRebuilds(store.kysely);
  const sumRebuilds = (getValue: (job: (typeof rebuilds)[number]) => number) => rebuilds.reduce((total, job) => total + getValue(job), 0);
  return [
    ...samples,
    [gauges.workspaces, workspaces],
    [gauges.quarantinedMessages, parked],
    [gauges.rebuilds, sumRebuilds(({ error }) => Number(!error)), { state: 'running' }],
    [gauges.rebuilds, sumRebuilds(({ error }) => Number(Boolean(error))), { state: 'paused' }],
    [gauges.rebuildItems, sumRebuilds(({ done, total }) => Math.min(done, total)), { state: 'done' }],
    [gauges.rebuildItems, sumRebuilds(({ done, total }) => Math.max(0, total - done)), { state: 'left' }],
  ];
}

async function collectNatsSamples({ eventConsumer }: AppDependencies): Promise<GaugeSample[]> {
  if (!eventConsumer) return [];
  const { waiting, deadLetters } = await eventConsumer.getBacklog();
  return [
    [gauges.natsPending, waiting],
    [gauges.deadLetters, deadLetters],
  ];
}

const collectProbeSamples = (probes: Record<string, Probe>) =>
  Promise.all(
    Object.entries(probes).map(
      async ([part, probe]): Promise<GaugeSample> => [gauges.componentUp, Number(await runProbe(probe)), { part }],
    ),
  );

/**
 * Returns a function that renders /metrics. A gauge whose source fails or times out is omitted, because 0 would falsely report an empty
 * backlog.
 */
export function createMetricsCollector(deps: AppDependencies, probes: Record<string, Probe>): () => Promise<string> {
  const cachedCollectors = [() => collectStoreSamples(deps), () => collectNatsSamples(deps), () => collectProbeSamples(probes)].map(
    (collectSamples) => {
      let cached: { samples: Promise<GaugeSample[]>; expiresAt: number } | undefined;
      return () => {
        if (!cached || performance.now() > cached.expiresAt) {
          const entry = { samples: collectSamples().catch(() => []), expiresAt: Infinity };
          void entry.samples.then(() => Object.assign(entry, { expiresAt: performance.now() + CACHE_TTL_MS }));
          cached = entry;
        }
        return withTimeout(COLLECT_TIMEOUT_MS, cached.samples);
      };
    },
  );
  return async () => {
    const samples = await Promise.all(cachedCollectors.map((collectCachedSamples) => collectCachedSamples()));
    for (const gauge of Object.values(gauges)) {
      gauge.reset();
      gauge.remove({});
    }
    for (const [gauge, value, labels = {}] of samples.flatMap((sourceSamples) => sourceSamples ?? [])) gauge.set(labels, value);
    return registry.metrics();
  };
}
