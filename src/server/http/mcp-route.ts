// Authentication and admission control for /mcp. Each tool call is authorized by the RPCs that it makes.
import { Code, ConnectError } from '@connectrpc/connect';
import { hasErrorReason } from '../../core/api/errors.js';
import { parseJson } from '../../core/api/json-validation.js';
import type { Logger } from '../../infra/telemetry/logger.js';
import { codeToHttpStatus, codeToString } from '../rpc/admission/connect-internals.js';
import { Permit, type PermitPool } from '../rpc/admission/permit-pool.js';
import { readJsonBody } from '../rpc/admission/request-body.js';
import type { Authorizer } from '../rpc/auth/authorizer.js';
import { toConnectError } from '../rpc/error-mapping.js';
import type { HttpHandler } from './http-routes.js';

/** `body` is the parsed JSON body of `request`. The response body must be finite, because the route buffers it. */
export type McpEndpoint = (request: Request, body: unknown) => Promise<Response>;

type IncomingRequest = Parameters<HttpHandler>[0];

interface McpRouteDependencies {
  authorizer: Authorizer;
  pool: PermitPool;
  log: Logger;
}

const MCP_PATH_PATTERN = /^\/mcp\/?(?:\?|$)/;
/** An error code in the range that JSON-RPC reserves for server-defined errors. */
const JSON_RPC_SERVER_ERROR = -32000;

const createErrorResponse = (status: number, message: string, headers: Headers) =>
  Response.json({ jsonrpc: '2.0', id: null, error: { code: JSON_RPC_SERVER_ERROR, message } }, { status, headers });

function toFetchHeaders({ headers }: IncomingRequest): Headers {
  return new Headers(Object.entries(headers).flatMap(([name, value]) => (name.startsWith(':') ? [] : [[name, String(value)] as const])));
}

/** Handles /mcp and passes other paths to `next`. Calls `loadEndpoint` once, for the first admitted request. */
export function withMcpRoute(
  { authorizer, pool, log }: McpRouteDependencies,
  loadEndpoint: () => Promise<McpEndpoint>,
  next: HttpHandler,
): HttpHandler {
  let endpoint: Promise<McpEndpoint> | undefined;

  async function handleRequest(request: IncomingRequest, signal: AbortSignal): Promise<Response> {
    const { method, url, headers } = request;
    const errorHeaders = new Headers();
    try {
      const baseUrl = `http://${headers[':authority'] ?? headers.host}`;
      authorizer.checkHostAndOrigin(baseUrl, headers.origin);
      // The MCP specification requires 403 for a foreign Origin, however callers are authenticated.
      authorizer.checkOrigin(baseUrl, headers.origin);
      const caller = authorizer.authenticateCaller(headers.authorization, errorHeaders);
      if (method !== 'POST')
        return createErrorResponse(
          405,
          'send MCP requests by POST: this endpoint is stateless and has no event stream',
          new Headers({ allow: 'POST' }),
        );
      using permit = new Permit(pool, caller);
      permit.reserveDeclaredLength(headers['content-length']);
      // Keep the connection open when the body is too large, so that the error response can be sent.
      const chunks = request.iterator({ destroyOnReturn: false });
      const body = parseJson(await readJsonBody(chunks, permit, headers['content-length']));
      endpoint ??= loadEndpoint();
      const mcpResponse = await (await endpoint)(
        new Request(`http://localhost${url}`, { method, headers: toFetchHeaders(request), signal }),
        body,
      );
      // A tool may run until the response body ends. Buffering the body delays the headers, so that a shutdown in the meantime can still
      // send `Connection: close`.
      return new Response((await mcpResponse.text().catch(() => '')) || null, mcpResponse);
    } catch (error) {
      const isClientDisconnected = signal.aborted || request.aborted;
      const { code, rawMessage } = isClientDisconnected ? ConnectError.from(error, Code.Canceled) : toConnectError(error, 'MCP', log);
      const isOverload = hasErrorReason(error, 'OVERLOADED');
      log[isOverload ? 'debug' : 'info']({ method: 'MCP', code: codeToString(code) }, 'call');
      if (isOverload) errorHeaders.set('retry-after', '1');
      request.resume();
      return createErrorResponse(code === Code.ResourceExhausted && !isOverload ? 413 : codeToHttpStatus(code), rawMessage, errorHeaders);
    }
  }

  return async (request, response) => {
    if (!MCP_PATH_PATTERN.test(request.url ?? '')) return next(request, response);
    const disconnectController = new AbortController();
    response.once('close', () => disconnectController.abort());
    const mcpResponse = await handleRequest(request, disconnectController.signal);
    const text = await mcpResponse.text();
    response.writeHead(mcpResponse.status, Object.fromEntries([...mcpResponse.headers].filter(([name]) => name !== 'connection')));
    response.end(text);
  };
}
