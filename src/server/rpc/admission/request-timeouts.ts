import { Code, ConnectError } from '@connectrpc/connect';
import { MINUTE, withTimeout } from '../../../core/util/time.js';
import { MemoryAdminService } from '../../../gen/memory/v1/admin_pb.js';
import type { HttpHandler } from '../../http/http-routes.js';

const IDLE_TIMEOUT_MS = MINUTE;
/** The default `requestTimeout` of Node.js. */
const READ_TIMEOUT_MS = 5 * MINUTE;
const IMPORT_PATH = `/${MemoryAdminService.typeName}/${MemoryAdminService.method.import.name}`;

/**
 * `keepAliveTimeout` exceeds the usual 60-second idle timeout of proxies, so that the proxy closes an idle connection first and never sends
 * a request on a closed one. `withReadTimeout` replaces `requestTimeout`.
 */
export const HTTP1_TIMEOUT_OPTIONS = { requestTimeout: 0, headersTimeout: MINUTE, keepAliveTimeout: 1.25 * MINUTE };

/** Destroys a request that is not fully received within `READ_TIMEOUT_MS`. Unlike `requestTimeout`, it covers HTTP/2 and exempts Import. */
export const withReadTimeout =
  (handler: HttpHandler): HttpHandler =>
  (request, response) => {
    if (request.url !== IMPORT_PATH) {
      const timer = setTimeout(() => request.complete || request.destroy(), READ_TIMEOUT_MS).unref();
      request.once('close', () => clearTimeout(timer));
    }
    handler(request, response);
  };

/**
 * Fails a request stream when `signal` aborts or no message arrives for `IDLE_TIMEOUT_MS`, because its handler blocks other work while it
 * runs.
 */
export async function* withIdleTimeout<Item>(requests: AsyncIterable<Item>, signal: AbortSignal): AsyncGenerator<Item> {
  const iterator = requests[Symbol.asyncIterator]();
  for (;;) {
    signal.throwIfAborted();
    const nextRequest = Promise.withResolvers<IteratorResult<Item>>();
    const onAbort = () => nextRequest.reject(signal.reason);
    signal.addEventListener('abort', onAbort);
    iterator.next().then(nextRequest.resolve, nextRequest.reject);
    const next = await withTimeout(IDLE_TIMEOUT_MS, nextRequest.promise).finally(() => signal.removeEventListener('abort', onAbort));
    if (!next) throw new ConnectError(`no request message was received for ${IDLE_TIMEOUT_MS} ms`, Code.DeadlineExceeded);
    if (next.done) return;
    yield next.value;
  }
}
