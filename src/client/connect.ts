import { type Client, createClient, type Interceptor, type Transport } from '@connectrpc/connect';
import { createConnectTransport } from '@connectrpc/connect-node';
import { MemoryAdminService } from '../gen/memory/v1/admin_pb.js';
import { MemoryService } from '../gen/memory/v1/memory_pb.js';
import { buildCallHeaders, type ClientAuth } from './headers.js';

export * from './messages.js';
export { isOverloaded } from './overload-retry.js';

export interface Clients {
  memory: Client<typeof MemoryService>;
  admin: Client<typeof MemoryAdminService>;
}

/** Interceptor for a custom transport. Adds the bearer token and trace context headers to each call, unless they are already set. */
export const memoryHeaders =
  (auth?: ClientAuth): Interceptor =>
  (next) =>
  (request) => {
    for (const [name, value] of buildCallHeaders(auth)) if (!request.header.has(name)) request.header.set(name, value);
    return next(request);
  };

/** Creates typed Connect clients from the URL of the service's HTTP port, or from any Connect transport. */
export function connect(url?: string, auth?: ClientAuth): Clients;
export function connect(transport: Transport): Clients;
export function connect(target: string | Transport = 'http://127.0.0.1:8470', auth?: ClientAuth): Clients {
  const transport =
    typeof target === 'string'
      ? createConnectTransport({ baseUrl: target, httpVersion: '1.1', interceptors: [memoryHeaders(auth)] })
      : target;
  return { memory: createClient(MemoryService, transport), admin: createClient(MemoryAdminService, transport) };
}
