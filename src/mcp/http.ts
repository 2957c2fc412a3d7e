import { parse } from 'node:querystring';
import type { Transport } from '@connectrpc/connect';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { connect } from '../client/connect.js';
import { parseMcpConfig } from './config.js';
import { createMcpServer } from './server.js';

const FORWARDED_HEADERS = new Set(['authorization', 'traceparent', 'tracestate', 'baggage']);

/** Creates a stateless handler, so any replica can serve any request. Tools call the API with the caller's forwarded token. */
export function createMcpHttpHandler(apiTransport: Transport) {
  const clients = connect(apiTransport);
  return (request: Request, parsedBody: unknown): Promise<Response> => {
    const config = parseMcpConfig(parse(new URL(request.url).search.slice(1)));
    const headers = Object.fromEntries([...request.headers].filter(([name]) => FORWARDED_HEADERS.has(name)));
    return createMcpHandler(() => createMcpServer({ ...clients, headers }, config)).fetch(request, { parsedBody });
  };
}
