import { setTimeout as sleep } from 'node:timers/promises';
import { Code, ConnectError, type ConnectRouter } from '@connectrpc/connect';
import { SECOND, withTimeout } from '../../core/util/time.js';
import { Health, HealthCheckResponse_ServingStatus as Status } from '../../gen/health/v1/health_pb.js';
import { MemoryAdminService } from '../../gen/memory/v1/admin_pb.js';
import { MemoryService } from '../../gen/memory/v1/memory_pb.js';

const WATCH_INTERVAL_MS = 1000;
const PROBE_TIMEOUT_MS = SECOND;
const READINESS_SERVICE_NAMES = ['', MemoryService.typeName, MemoryAdminService.typeName];

/** Checks one component. It is unhealthy if the probe returns false, throws or rejects. */
export type Probe = () => Promise<unknown> | boolean;

const inFlightProbes = new WeakMap<Probe, Promise<{ isHealthy: boolean; error?: unknown }>>();

/**
 * Reports whether `probe` succeeds within PROBE_TIMEOUT_MS. Concurrent callers share one execution, because health checks need no token or
 * permit and could otherwise overload the component.
 */
export const getProbeResult = (probe: Probe) =>
  inFlightProbes.getOrInsertComputed(probe, async () => {
    const result = Promise.try(probe).then(
      (value) => ({ isHealthy: value !== false }),
      (error) => ({ isHealthy: false, error }),
    );
    return (await withTimeout(PROBE_TIMEOUT_MS, result).finally(() => inFlightProbes.delete(probe))) ?? { isHealthy: false };
  });

export const runProbe = async (probe: Probe) => (await getProbeResult(probe)).isHealthy;

/**
 * Registers grpc.health.v1. `liveness` is always SERVING, each component is reported under its name, and the empty name and the RPC service
 * names report `isReady`.
 */
export function addHealthService(
  router: ConnectRouter,
  isReady: Probe,
  componentProbes: Record<string, Probe>,
  shutdownSignal: AbortSignal,
): void {
  const probes = new Map<string, Probe>([
    ...READINESS_SERVICE_NAMES.map((name) => [name, isReady] as const),
    ['liveness', () => true],
    ...Object.entries(componentProbes),
  ]);

  async function getServingStatus(service: string): Promise<Status> {
    const probe = probes.get(service);
    if (!probe) return Status.SERVICE_UNKNOWN;
    return (await runProbe(probe)) ? Status.SERVING : Status.NOT_SERVING;
  }

  router.service(Health, {
    async check({ service }) {
      const status = await getServingStatus(service);
      if (status === Status.SERVICE_UNKNOWN) throw new ConnectError('unknown service', Code.NotFound);
      return { status };
    },
    async list() {
      const entries = [...probes.keys()].map(async (name) => [name, { status: await getServingStatus(name) }] as const);
      return { statuses: Object.fromEntries(await Promise.all(entries)) };
    },
    async *watch({ service }, context) {
      const signal = AbortSignal.any([context.signal, shutdownSignal]);
      let lastStatus: Status | undefined;
      for (;;) {
        const status = await getServingStatus(service);
        if (status !== lastStatus) yield { status };
        if (signal.aborted) return;
        lastStatus = status;
        await sleep(WATCH_INTERVAL_MS, undefined, { signal }).catch(() => {});
      }
    },
  });
}
