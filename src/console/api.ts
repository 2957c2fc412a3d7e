import { type CallOptions, Code, ConnectError, createClient, type Interceptor } from '@connectrpc/connect';
import { createConnectTransport } from '@connectrpc/connect-web';
import { ErrorInfoSchema, MemoryAdminService, MemoryService } from '../client/messages.js';
import { Health } from '../gen/health/v1/health_pb.js';

/** The token is in sessionStorage and not in a cookie, which the browser would also send with cross-site requests. */
export const getToken = () => sessionStorage.getItem('token');

export function reloadWithToken(value: string | undefined): void {
  if (value) sessionStorage.setItem('token', value);
  else sessionStorage.removeItem('token');
  location.reload();
}

/** Dispatched on `window` when an RPC fails with UNAUTHENTICATED, because the token is missing or invalid. */
export const AUTH_REQUIRED_EVENT = 'tokenneeded';

export const SERVICE_URL = new URL('.', location.href).href;

/** Returns the stable reason that the service attached to `error`, if any. */
export const getErrorReason = (error: unknown) => ConnectError.from(error).findDetails(ErrorInfoSchema)[0]?.reason;

const OUTAGE_REASONS = ['STORE_UNAVAILABLE', 'SHUTTING_DOWN', 'OVERLOADED'];

/** Whether the service is unreachable or temporarily unable to serve any request. */
export function isOutage(error: ConnectError): boolean {
  const reason = getErrorReason(error);
  return reason ? OUTAGE_REASONS.includes(reason) : error.code === Code.Unavailable;
}

const createUnavailableError = (error: unknown) => new ConnectError(ConnectError.from(error).rawMessage, Code.Unavailable);

/** A stream that is cut fails with a network or protocol error of any code. Only the service's own errors have a reason. */
async function* mapStreamErrors<Message>(messages: AsyncIterable<Message>): AsyncGenerator<Message> {
  try {
    yield* messages;
  } catch (error) {
    throw getErrorReason(error) ? error : createUnavailableError(error);
  }
}

/** Maps connection failures to UNAVAILABLE. `fetch` reports them as a TypeError. */
const mapConnectionErrors: Interceptor = (next) => async (request) => {
  const response = await next(request).catch((error) => Promise.reject(error instanceof TypeError ? createUnavailableError(error) : error));
  return response.stream ? { ...response, message: mapStreamErrors(response.message) } : response;
};

const addAuthorization: Interceptor = (next) => (request) => {
  if (getToken()) request.header.set('authorization', `Bearer ${getToken()}`);
  return next(request);
};

const transport = createConnectTransport({
  baseUrl: SERVICE_URL,
  useBinaryFormat: true,
  interceptors: [mapConnectionErrors, addAuthorization],
});

export const memory = createClient(MemoryService, transport);
export const admin = createClient(MemoryAdminService, transport);
export const health = createClient(Health, transport);

/** Resolves to null if `call` fails with NOT_FOUND. */
export const catchNotFound = <Value>(call: Promise<Value>) =>
  call.catch((error) => (ConnectError.from(error).code === Code.NotFound ? null : Promise.reject(error)));

/** Returns the memories of `ids` that exist and that the caller may read. */
export async function getMemories(request: { workspace: string; ownerId: string | undefined }, ids: string[], signal?: AbortSignal) {
  const responses = await Promise.all(ids.map((id) => catchNotFound(admin.getMemory({ ...request, id }, { signal }))));
  return responses.flatMap((response) => response?.memory ?? []);
}

interface ConversationRequest {
  workspace: string;
  ownerId: string | undefined;
  around: { channel: string; id: string };
  pageSize?: number;
}

/** Returns the messages around a source, or null if the caller cannot read it. `ownerId` also gives access to that owner's messages. */
export async function getConversation({ ownerId, ...request }: ConversationRequest, options: CallOptions) {
  // `ownerId` is a filter too, so it is sent only if the source is not found without it.
  const response = await catchNotFound(admin.listMessages(request, options));
  return response || !ownerId ? response : catchNotFound(admin.listMessages({ ...request, ownerId }, options));
}

/** `crypto.randomUUID` is unavailable on a page that is served over plain HTTP from another host. */
export const createRandomId = () => crypto.getRandomValues(new Uint32Array(4)).join('-');
