// The non-RPC HTTP routes (health, metrics and the console's files) and CORS.
import type { OutgoingHttpHeaders } from 'node:http';
import { cors } from '@connectrpc/connect';
import type { ConnectNodeAdapterOptions } from '@connectrpc/connect-node';
import { getErrorMessage, ServiceError } from '../../core/api/errors.js';
import { registry } from '../../infra/telemetry/metrics.js';
import type { Authorizer } from '../rpc/auth/authorizer.js';
import { getProbeResult, type Probe } from '../rpc/health.js';
import { getConsoleFile } from './static-files.js';

export type HttpHandler = NonNullable<ConnectNodeAdapterOptions['fallback']>;

type HttpResult = [status: number, body: string | Buffer, headers?: OutgoingHttpHeaders];

type ReadinessProbes = { isReady: Probe; store: Probe };

/** A replica whose store only fails to write stays ready, since it can serve Recall. The body names the store's fault in either case. */
async function checkReadiness({ isReady, store }: ReadinessProbes): Promise<HttpResult> {
  const [{ isHealthy }, { error }] = await Promise.all([getProbeResult(isReady), getProbeResult(store)]);
  // The route needs no token, so the detail in parentheses, which may have a path or an address, is omitted.
  const cause = error instanceof ServiceError ? `: ${error.problem.split(' (')[0]}` : '';
  return isHealthy ? [200, cause ? `degraded${cause}\n` : 'ok\n'] : [503, `not ready${cause}\n`];
}

export function createHttpRoutes(authorizer: Authorizer, probes: ReadinessProbes, collectMetrics: () => Promise<string>): HttpHandler {
  async function routeRequest({ url = '', headers }: Parameters<HttpHandler>[0]): Promise<HttpResult> {
    try {
      authorizer.checkHostAndOrigin(`http://${headers[':authority'] ?? headers.host}`, headers.origin);
    } catch (error) {
      return [403, `${getErrorMessage(error)}\n`];
    }
    const [path = ''] = url.split('?');
    if (path === '/healthz') return [200, 'ok\n'];
    if (path === '/readyz') return checkReadiness(probes);
    if (path === '/metrics') return [200, await collectMetrics(), { 'content-type': registry.contentType }];
    const file = getConsoleFile(path);
    if (file) return [200, file.body, file.headers];
    return [
      404,
      'not found: the console is at /, MCP at /mcp, and RPCs are at /memory.v1.MemoryService/<method> and /memory.v1.MemoryAdminService/<method>\n',
    ];
  }
  return async (request, response) => {
    const [status, body, headers = { 'content-type': 'text/plain' }] = await routeRequest(request);
    response.writeHead(status, headers);
    response.end(body);
  };
}

const MCP_HEADERS = ['Mcp-Protocol-Version', 'Mcp-Method', 'Mcp-Name'];

const PREFLIGHT_HEADERS = {
  'access-control-allow-methods': cors.allowedMethods.join(),
  'access-control-allow-headers': [...cors.allowedHeaders, 'Authorization', 'Traceparent', 'Tracestate', 'Baggage', ...MCP_HEADERS].join(),
  'access-control-max-age': '7200',
};

export function withCors(allowedOrigins: string[], next: HttpHandler): HttpHandler {
  if (allowedOrigins.length === 0) return next;
  return (request, response) => {
    const { origin = '' } = request.headers;
    response.setHeader('vary', 'Origin');
    if (!allowedOrigins.includes(origin)) return next(request, response);
    response.setHeader('access-control-allow-origin', origin);
    response.setHeader('access-control-expose-headers', cors.exposedHeaders.join());
    if (request.method !== 'OPTIONS') return next(request, response);
    response.writeHead(204, PREFLIGHT_HEADERS);
    response.end();
  };
}
