import { once } from 'node:events';
import { createServer, type Server as HttpServer, type RequestListener, type ServerResponse } from 'node:http';
import * as http2 from 'node:http2';
import * as https from 'node:https';
import { type AddressInfo, Server } from 'node:net';
import { createSecureContext } from 'node:tls';
import { getErrorMessage, ServiceError } from '../../core/api/errors.js';
import type { Settings } from '../../infra/config/settings.js';
import type { Logger } from '../../infra/telemetry/logger.js';
import { REQUEST_CLASSES } from '../rpc/admission/permit-pool.js';
import { HTTP1_TIMEOUT_OPTIONS, withReadTimeout } from '../rpc/admission/request-timeouts.js';
import type { HttpHandler } from './http-routes.js';
import { PolledFiles } from './polled-files.js';

const IDLE_CLOSE_INTERVAL_MS = 50;

/** The HTTP/1.1 and HTTP/2 servers. They use separate ports because one cleartext Node.js server cannot serve both protocols. */
export class HttpListeners {
  readonly certificateFiles: PolledFiles | undefined;
  readonly #http1: HttpServer | https.Server;
  readonly #http2: http2.Http2Server | http2.Http2SecureServer;
  readonly #sessions = new Set<http2.ServerHttp2Session>();
  readonly #activeResponses = new Set<ServerResponse>();
  #closePromise: Promise<unknown> | undefined;

  constructor(
    private readonly settings: Settings,
    handler: HttpHandler,
    log: Logger,
  ) {
    const { TLS_CERT_FILE, TLS_KEY_FILE } = settings;
    const handleRequest = withReadTimeout(handler);
    // The stream limit covers the capacity of all permit pools. An overloading client then gets OVERLOADED, instead of queueing its
    // requests, and its health checks behind them, on the client side.
    const http2Options = { settings: { maxConcurrentStreams: REQUEST_CLASSES.length * settings.MAX_CALLS } };
    const handleHttp1Request: RequestListener = (request, response) => {
      if (this.#closePromise) response.shouldKeepAlive = false;
      this.#activeResponses.add(response.once('close', () => this.#activeResponses.delete(response)));
      handleRequest(request, response);
    };
    if (TLS_CERT_FILE && TLS_KEY_FILE) {
      const servers = [
        https.createServer(HTTP1_TIMEOUT_OPTIONS, handleHttp1Request),
        http2.createSecureServer(http2Options, handleRequest),
      ] as const;
      const applyCertificate = ([cert, key]: string[]) => {
        // createSecureContext treats an empty string as an omitted option. The placeholder makes an empty file fail validation.
        const keyPair = { cert: cert || 'empty', key: key || 'empty' };
        createSecureContext(keyPair);
        for (const server of servers) server.setSecureContext(keyPair);
      };
      this.certificateFiles = new PolledFiles(
        'MEMORY_TLS_CERT_FILE with MEMORY_TLS_KEY_FILE',
        [TLS_CERT_FILE, TLS_KEY_FILE],
        applyCertificate,
        log,
      );
      [this.#http1, this.#http2] = servers;
    } else
      [this.#http1, this.#http2] = [
        createServer(HTTP1_TIMEOUT_OPTIONS, handleHttp1Request),
        http2.createServer(http2Options, handleRequest),
      ];
    (this.#http2 as http2.Http2Server).on('session', (session) => {
      this.#sessions.add(session.once('close', () => this.#sessions.delete(session)));
      if (this.#closePromise) session.close();
    });
  }

  async listen(): Promise<{ httpUrl: string; grpcUrl: string }> {
    await this.certificateFiles?.loadFiles();
    return { httpUrl: await this.#listenOnPort(this.#http1, 'HTTP_PORT'), grpcUrl: await this.#listenOnPort(this.#http2, 'GRPC_PORT') };
  }

  /** Stops accepting connections. Open connections close after their in-flight requests (`Connection: close` or GOAWAY). */
  stopListening(): void {
    if (this.#closePromise) return;
    // Use net.Server's `close`: http.Server's also destroys idle connections, on which a request may be in transit.
    this.#closePromise = Promise.all(
      [this.#http1, this.#http2].map((server) => new Promise((done) => Server.prototype.close.call(server, done))),
    );
    for (const response of this.#activeResponses) response.shouldKeepAlive = false;
    for (const session of this.#sessions) session.close();
  }

  /** Closes idle connections, and resolves when all connections have closed. */
  async drainConnections(): Promise<void> {
    this.stopListening();
    this.#http1.close();
    const idleCloseTimer = setInterval(() => this.#http1.closeIdleConnections(), IDLE_CLOSE_INTERVAL_MS).unref();
    await this.#closePromise;
    clearInterval(idleCloseTimer);
  }

  destroyConnections(): void {
    this.#http1.closeAllConnections();
    for (const session of this.#sessions) session.destroy();
  }

  async #listenOnPort(server: Server, portSettingName: 'HTTP_PORT' | 'GRPC_PORT'): Promise<string> {
    const { HOST: host, [portSettingName]: port } = this.settings;
    await once(server.listen(port, host), 'listening').catch((error) => {
      throw new ServiceError('INVALID_SETTING', `cannot listen (${getErrorMessage(error)})`, {
        remedy: `stop the process that uses the port, or set MEMORY_${portSettingName}`,
      });
    });
    return `${this.certificateFiles ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
  }
}
