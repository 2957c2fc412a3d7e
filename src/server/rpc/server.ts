import { setMaxListeners } from 'node:events';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { type ConnectRouter, createRouterTransport, type HandlerContext, type Transport } from '@connectrpc/connect';
import { compressionGzip, connectNodeAdapter } from '@connectrpc/connect-node';
import { createShuttingDownError } from '../../core/api/errors.js';
import { type Clock, SECOND, withTimeout } from '../../core/util/time.js';
import { Health } from '../../gen/health/v1/health_pb.js';
import { MemoryAdminService } from '../../gen/memory/v1/admin_pb.js';
import { MemoryService } from '../../gen/memory/v1/memory_pb.js';
import type { Settings } from '../../infra/config/settings.js';
import type { JobRunner } from '../../infra/jobs/job-runner.js';
import type { Store } from '../../infra/store/store.js';
import type { Logger } from '../../infra/telemetry/logger.js';
import { createHttpRoutes, type HttpHandler, withCors } from '../http/http-routes.js';
import { HttpListeners } from '../http/listeners.js';
import { type McpEndpoint, withMcpRoute } from '../http/mcp-route.js';
import type { PolledFiles } from '../http/polled-files.js';
import { AdmissionController } from './admission/admission-controller.js';
import { Authorizer } from './auth/authorizer.js';
import { METHOD_POLICIES } from './auth/method-policies.js';
import { CallTelemetry } from './call-telemetry.js';
import { toConnectError } from './error-mapping.js';
import { addHealthService, type Probe } from './health.js';
import { addReflectionServices } from './reflection.js';
import { addRoutes, type RpcHandlers } from './routes.js';

/** Compressing a smaller response takes longer than sending it uncompressed. */
const COMPRESS_MIN_BYTES = 64 * 1024;
/** Request size limit for health and reflection, which need no token. */
const MAX_UNAUTHENTICATED_REQUEST_BYTES = 64 * 1024;
/** Time allowed during shutdown for a request or a final response to cross the network. */
const NETWORK_DELAY_MS = 250;

export interface RpcServer {
  httpUrl: string;
  grpcUrl: string;
  /** Stops accepting connections, then waits `NETWORK_DELAY_MS` for requests in transit on open connections. */
  stopAccepting(): Promise<void>;
  /** Waits up to SHUTDOWN_SECONDS for in-flight calls, then closes all connections. */
  close(): Promise<void>;
}

export async function startRpcServer(
  deps: { settings: Settings; store: Store; runner: JobRunner; clock: Clock; log: Logger; polledFiles: Map<string, PolledFiles> },
  handlers: RpcHandlers,
  componentProbes: Record<string, Probe> & { store: Probe },
  createCollector: (probes: Record<string, Probe>) => () => Promise<string>,
  loadMcpEndpoint: (apiTransport: Transport) => Promise<McpEndpoint>,
): Promise<RpcServer> {
  const { settings, store, runner, log } = deps;
  const [stopping, gracePeriodExpired] = [new AbortController(), new AbortController()];
  setMaxListeners(0, gracePeriodExpired.signal);
  const isReady = () => !stopping.signal.aborted && store.ping();
  const authorizer = new Authorizer(settings, log);
  await authorizer.tokenStore?.tokenFile?.loadFiles();
  const admission = new AdmissionController(settings.MAX_CALLS, log);
  const listeners = new HttpListeners(settings, (...args) => handleHttpRequest(...args), log);

  const probes: Record<string, Probe> = { ...componentProbes };
  for (const [name, files] of Object.entries({ tokens: authorizer.tokenStore?.tokenFile, certificate: listeners.certificateFiles })) {
    if (!files) continue;
    runner.addPeriodicTask(() => files.loadFiles());
    probes[name] = () => !files.loadError;
    deps.polledFiles.set(name, files);
  }

  /** Connect's `requestGate` hook, which runs when the headers arrive: starts telemetry, authorizes the call and acquires its permit. */
  function requestGate(context: HandlerContext): void {
    if (METHOD_POLICIES.get(context.method) !== 'open') new CallTelemetry(context, log);
    try {
      authorizer.authorizeHeaders(context);
      admission.admitCall(context);
    } catch (error) {
      throw toConnectError(error, context.method.name, log);
    }
  }
  function registerServices(router: ConnectRouter): void {
    addRoutes(router, handlers, {
      ...deps,
      authorizer,
      admission,
      shutdownSignal: stopping.signal,
      gracePeriodSignal: gracePeriodExpired.signal,
    });
    addHealthService(router, isReady, probes, stopping.signal);
    addReflectionServices(router, [MemoryService, MemoryAdminService, Health]);
    admission.wrapHandlers(router);
  }
  // MCP tools call the same `requestGate` and routes through an in-process transport. The /mcp route has already checked their Host and
  // Origin headers.
  const createInProcessTransport = () =>
    createRouterTransport(registerServices, { router: { requestGate }, transport: { baseUrl: 'http://localhost' } });
  const handleHttpRequest: HttpHandler = withCors(
    settings.CORS_ORIGINS,
    connectNodeAdapter({
      routes: registerServices,
      fallback: withMcpRoute(
        { authorizer, pool: admission.pools.mcp, log },
        () => loadMcpEndpoint(createInProcessTransport()),
        createHttpRoutes(authorizer, { isReady, store: componentProbes.store }, createCollector(probes)),
      ),
      requestGate,
      readMaxBytes: MAX_UNAUTHENTICATED_REQUEST_BYTES,
      binaryOptions: { readUnknownFields: false },
      // Brotli is not accepted: a few bytes of input can make its decoder allocate 16 MiB before it produces any output.
      acceptCompression: [compressionGzip],
      compressMinBytes: COMPRESS_MIN_BYTES,
    }),
  );

  function stopListening(): void {
    stopping.abort(createShuttingDownError());
    listeners.stopListening();
  }

  async function close(): Promise<void> {
    stopListening();
    const connectionsDrained = listeners.drainConnections();
    await withTimeout(settings.SHUTDOWN_SECONDS * SECOND, connectionsDrained);
    gracePeriodExpired.abort(createShuttingDownError());
    await withTimeout(NETWORK_DELAY_MS, connectionsDrained);
    listeners.destroyConnections();
  }

  async function stopAccepting(): Promise<void> {
    stopListening();
    await sleep(NETWORK_DELAY_MS);
    // After an event loop stall, the timer fires before the sockets are polled. Poll them once more, or `close` would reset a connection
    // that looks idle but has an unread request.
    await setImmediate();
  }

  try {
    return { ...(await listeners.listen()), stopAccepting, close };
  } catch (error) {
    await close();
    throw error;
  }
}
