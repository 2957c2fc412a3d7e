import * as http from 'node:http';
import * as https from 'node:https';
import { text } from 'node:stream/consumers';
import { SECOND } from '../../../core/util/time.js';

const MAX_REDIRECTS = 10;
const LOOPBACK_HOSTNAME_PATTERN = /^(?:localhost|127(?:\.\d{1,3}){3}|0\.0\.0\.0|\[::1?\]|\[::ffff:7f[\da-f]{2}:[\da-f]{1,4}\])$/;

/** An HTTP response with a status of 300 or above. The message includes the response body, which may quote the input or the API key. */
export class HttpStatusError extends Error {
  constructor(
    readonly status: number,
    readonly body: string,
    readonly headers: http.IncomingHttpHeaders,
  ) {
    super(`${status} ${body}`);
  }
}

export class TimeoutError extends Error {}

interface RequestOptions {
  headers: http.OutgoingHttpHeaders;
  timeoutSeconds: number;
  signal: AbortSignal | undefined;
  agent?: http.Agent;
}

const getTransport = (url: URL) => (url.protocol === 'https:' ? https : http);

/** Creates a keep-alive agent for `url` that applies HTTP_PROXY, HTTPS_PROXY and NO_PROXY. A loopback URL never uses a proxy. */
export function createAgent(url: URL): http.Agent {
  const isLoopback = LOOPBACK_HOSTNAME_PATTERN.test(url.hostname) || url.hostname.endsWith('.localhost');
  // `timeout` closes idle connections, as in Node's global agent.
  return new (getTransport(url).Agent)({ keepAlive: true, timeout: 5 * SECOND, proxyEnv: isLoopback ? undefined : process.env });
}

/** Sends a request, and destroys it with a TimeoutError when `timer` fires. The caller must clear `timer`. */
function startRequest(url: URL, options: RequestOptions, body?: string) {
  const { headers, signal, agent, timeoutSeconds } = options;
  const { promise, resolve, reject } = Promise.withResolvers<http.IncomingMessage>();
  let response: http.IncomingMessage | undefined;
  const timeoutMs = timeoutSeconds * SECOND;
  const request = getTransport(url).request(
    url,
    { method: body ? 'POST' : 'GET', headers, signal, agent, timeout: timeoutMs },
    (incomingResponse) => {
      response = incomingResponse;
      resolve(incomingResponse);
    },
  );
  const timer = setTimeout(() => {
    const error = new TimeoutError(`timed out after ${timeoutSeconds} s`);
    reject(error);
    (response ?? request).destroy(error);
  }, timeoutMs);
  request.on('error', reject).end(body);
  return { responsePromise: promise, timer };
}

/**
 * Sends `body` as JSON and parses the response. Uses node:http because this runs on every Recall, and `fetch` with an SDK on top costs more
 * time and memory.
 */
export async function postJson(url: URL, body: object, options: RequestOptions): Promise<unknown> {
  const { responsePromise, timer } = startRequest(url, options, JSON.stringify(body));
  try {
    const response = await responsePromise;
    const { statusCode = 0, headers } = response;
    const responseBody = await text(response);
    if (statusCode >= 300) throw new HttpStatusError(statusCode, responseBody, headers);
    return JSON.parse(responseBody);
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Yields the body of `url`. Follows redirects, and sends `headers` only to the origin of `url`. `timeoutSeconds` limits the wait for each
 * chunk, so a slow download of a large file can finish.
 */
export async function* streamDownload(url: URL, options: RequestOptions): AsyncGenerator<Uint8Array> {
  let currentUrl = url;
  for (let redirectCount = 0; redirectCount <= MAX_REDIRECTS; redirectCount++) {
    const agent = createAgent(currentUrl);
    const headers = currentUrl.origin === url.origin ? options.headers : {};
    const { responsePromise, timer } = startRequest(currentUrl, { ...options, headers, agent });
    try {
      const response = await responsePromise;
      const { statusCode = 0 } = response;
      if (statusCode === 200) {
        for await (const chunk of response) {
          yield chunk;
          timer.refresh();
        }
        return;
      }
      response.destroy();
      if (statusCode >= 400 || !response.headers.location) throw new HttpStatusError(statusCode, '', response.headers);
      currentUrl = new URL(response.headers.location, currentUrl);
    } finally {
      clearTimeout(timer);
      agent.destroy();
    }
  }
  throw new Error(`more than ${MAX_REDIRECTS} redirects`);
}
