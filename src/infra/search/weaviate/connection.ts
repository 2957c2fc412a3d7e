import weaviate, { type WeaviateClient, weaviateV2 } from 'weaviate-client';
import { getErrorMessage, ServiceError } from '../../../core/api/errors.js';
import { collapseWhitespace, truncateText } from '../../../core/text/strings.js';
import { SECOND, withTimeout } from '../../../core/util/time.js';
import type { Settings } from '../../config/settings.js';

const CONNECT_TIMEOUT_MS = 3 * SECOND;
/** Behind a load balancer, one failed ping may only mean that one node has failed. */
const PING_ATTEMPT_COUNT = 3;
/** A read is repeated on a new client if the current one responds to nothing for this long. It must be well below Recall's timeout. */
const FAILOVER_DELAY_MS = 400;
/** Limits the repeated reads of a workspace whose searches are always that slow. */
const MIN_FAILOVER_INTERVAL_MS = 2 * SECOND;
const DEFAULT_GRPC_PORT = 50051;
const MAX_CAUSE_LENGTH = 300;
/** These match on the server's error message, because the client discards status codes. */
const INDEX_MISSING_PATTERN = /tenant not found|could not find class|class .*not (?:found|present in schema)|non-existing index/i;
const REMEDIES: [pattern: RegExp, remedy: string][] = [
  [/read-?only/i, "free space on Weaviate's disk, or raise its DISK_USE_READONLY_PERCENTAGE, then restart it"],
  [
    /replica|consistency level/i,
    'start the Weaviate nodes that are down, or lower MEMORY_WEAVIATE_REPLICATION_FACTOR or MEMORY_WEAVIATE_CONSISTENCY_LEVEL',
  ],
];

type Work<T> = (client: WeaviateClient) => Promise<T>;

function toEndpoint(url: URL, portOverride?: number) {
  const secure = url.protocol === 'https:';
  return { host: url.hostname, port: portOverride ?? Number(url.port || (secure ? 443 : 80)), secure };
}

let createdClientCount = 0;

/**
 * Returns a gRPC target for `host` that no other client has. grpc-js shares one connection among all channels with the same target, so a
 * new client would otherwise reuse a silent connection, and the Weaviate client passes no channel options. The target's authority names a
 * DNS server, which grpc-js ignores unless its alternative resolver is enabled.
 */
function createUniqueGrpcTarget(host: string): string {
  const clientNumber = createdClientCount++ % 2 ** 16;
  return clientNumber === 0 || process.env.GRPC_NODE_USE_ALTERNATIVE_RESOLVER === 'true' ? host : `dns://127.0.0.1:${clientNumber}/${host}`;
}

function translateError(error: unknown): ServiceError {
  if (error instanceof ServiceError) return error;
  const message = getErrorMessage(error);
  if (INDEX_MISSING_PATTERN.test(message))
    return new ServiceError('INDEX_LOST', "the workspace's index is missing from Weaviate, and is being rebuilt");
  return new ServiceError('INDEX_UNAVAILABLE', `Weaviate failed (${truncateText(collapseWhitespace(message), MAX_CAUSE_LENGTH)})`, {
    remedy: REMEDIES.find(([pattern]) => pattern.test(message))?.[1] ?? 'check the server and the MEMORY_WEAVIATE_* settings',
  });
}

/** A lazily connected Weaviate client. After a failed `ping`, calls fail immediately until a ping succeeds, so Recall does not block. */
export class WeaviateConnection {
  #client: Promise<WeaviateClient> | undefined;
  /** The current client, and discarded ones whose calls may not have ended. */
  readonly #openClients = new Set<Promise<WeaviateClient>>();
  #restClient: ReturnType<typeof weaviateV2.client> | undefined;
  #outageError: ServiceError | undefined;
  #lastReadAt = 0;
  #lastFailoverAt = -Infinity;
  readonly #timeoutMs: number;

  constructor(readonly settings: Settings & { WEAVIATE_URL: string }) {
    this.#timeoutMs = settings.WEAVIATE_TIMEOUT_SECONDS * SECOND;
  }

  /** Runs `work` within WEAVIATE_TIMEOUT_SECONDS. The client's own timeouts do not cover the body of a REST response. */
  async call<T>(work: Work<T>): Promise<T> {
    if (this.#outageError) throw this.#outageError;
    const client = this.#getClient();
    const outcome = await withTimeout(
      this.#timeoutMs,
      client.then(work).then((value) => ({ value })),
    ).catch((error) => Promise.reject(translateError(error)));
    if (outcome) return outcome.value;
    this.#discardClient(client);
    throw translateError(new Error(`no response within ${this.settings.WEAVIATE_TIMEOUT_SECONDS} s`));
  }

  /**
   * Like `call`, for `work` that is safe to run twice. A gRPC connection stays with one node, so if it has stopped responding, `work` is
   * repeated on a new connection, which a load balancer can route to another node.
   */
  async read<T>(work: Work<T>): Promise<T> {
    const startedAt = performance.now();
    const attemptRead = () =>
      this.call(work).then((value) => {
        this.#lastReadAt = performance.now();
        return { value };
      });
    const firstAttempt = attemptRead();
    const outcome = await withTimeout(FAILOVER_DELAY_MS, firstAttempt);
    if (outcome) return outcome.value;
    if (this.#lastFailoverAt < startedAt) {
      // If another read has succeeded in the meantime, the connection works and this read is merely slow.
      if (this.#lastReadAt > startedAt || startedAt - this.#lastFailoverAt < MIN_FAILOVER_INTERVAL_MS) return (await firstAttempt).value;
      this.#lastFailoverAt = performance.now();
      this.#discardClient();
    }
    return (await Promise.any([firstAttempt, attemptRead()]).catch(({ errors }) => Promise.reject(errors.at(-1)))).value;
  }

  /** Upserts `objects` through the package's REST client, because `insertMany` sleeps for 500 ms in every batch. */
  async putObjects(objects: object[]): Promise<void> {
    const { WEAVIATE_URL, WEAVIATE_API_KEY, WEAVIATE_CONSISTENCY_LEVEL } = this.settings;
    this.#restClient ??= weaviateV2.client({
      host: WEAVIATE_URL.replace(/\/$/, ''),
      ...(WEAVIATE_API_KEY && { apiKey: new weaviate.ApiKey(WEAVIATE_API_KEY) }),
      timeout: this.#getClientTimeouts(),
    });
    const results = await this.#restClient.batch
      .objectsBatcher()
      .withConsistencyLevel(WEAVIATE_CONSISTENCY_LEVEL)
      .withObjects(...objects)
      .do();
    const failedResult = results.find(({ result }) => result?.errors);
    if (failedResult) throw new Error(failedResult.result?.errors?.error?.[0]?.message);
  }

  async ping(): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const client = this.#getClient();
      // A node reports that it is not ready while its cluster replaces a failed node, although it still serves searches. Readiness is
      // therefore required only to end an outage.
      const checkServer = (connected: WeaviateClient) => (this.#outageError ? connected.isReady() : connected.isLive());
      try {
        if (!(await withTimeout(Math.min(CONNECT_TIMEOUT_MS, this.#timeoutMs), client.then(checkServer))))
          throw new Error('the health check failed or timed out');
        this.#outageError = undefined;
        return;
      } catch (error) {
        // A new client connects immediately, whereas gRPC's reconnect backoff grows to minutes.
        this.#discardClient(client);
        if (attempt < PING_ATTEMPT_COUNT && !this.#outageError) continue;
        // This also ends the retries of calls in flight.
        this.close();
        this.#outageError = translateError(error);
        throw this.#outageError;
      }
    }
  }

  close(): void {
    this.#client = undefined;
    for (const client of this.#openClients) this.#closeClient(client);
  }

  #closeClient(client: Promise<WeaviateClient>): void {
    if (this.#openClients.delete(client)) client.then((connected) => connected.close()).catch(() => {});
  }

  /** Makes later calls use a new client. `client` is closed when the calls that still use it have ended. */
  #discardClient(client = this.#client): void {
    if (!client || client !== this.#client) return;
    this.#client = undefined;
    setTimeout(() => this.#closeClient(client), this.#timeoutMs).unref();
  }

  /** These abort the client's requests shortly after `call` has stopped waiting for them. */
  #getClientTimeouts() {
    const seconds = this.settings.WEAVIATE_TIMEOUT_SECONDS + 1;
    return { init: CONNECT_TIMEOUT_MS / SECOND, query: seconds, insert: seconds };
  }

  #getClient(): Promise<WeaviateClient> {
    if (this.#client) return this.#client;
    const { WEAVIATE_URL, WEAVIATE_GRPC_URL, WEAVIATE_API_KEY } = this.settings;
    const url = new URL(WEAVIATE_URL);
    const grpc = WEAVIATE_GRPC_URL ? toEndpoint(new URL(WEAVIATE_GRPC_URL)) : toEndpoint(url, DEFAULT_GRPC_PORT);
    const client = weaviate.client({
      connectionParams: {
        http: { ...toEndpoint(url), path: url.pathname.replace(/\/$/, '') },
        grpc: { ...grpc, host: createUniqueGrpcTarget(grpc.host) },
      },
      ...(WEAVIATE_API_KEY && { auth: new weaviate.ApiKey(WEAVIATE_API_KEY) }),
      timeout: this.#getClientTimeouts(),
    });
    client.catch(() => this.#discardClient(client));
    this.#client = client;
    this.#openClients.add(client);
    return client;
  }
}
