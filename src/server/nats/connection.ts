import { readFile } from 'node:fs/promises';
import { connect, credsAuthenticator, type NatsConnection } from '@nats-io/transport-node';
import { getErrorMessage, ServiceError } from '../../core/api/errors.js';
import { SECOND } from '../../core/util/time.js';
import type { Settings } from '../../infra/config/settings.js';

const CONNECT_TIMEOUT_MS = 5 * SECOND;
const PING_INTERVAL_MS = 5 * SECOND;

export const toNatsUnavailableError = (cause: unknown) =>
  cause instanceof ServiceError
    ? cause
    : new ServiceError('NATS_UNAVAILABLE', `NATS is unavailable (${getErrorMessage(cause)})`, {
        remedy: 'check the server and the MEMORY_NATS_* settings',
      });

/** Extracts `user:password` or a token from a server URL. Unlike other NATS clients, nats.js ignores credentials in URLs. */
function parseUrlCredentials({ username, password }: URL) {
  const [user, pass] = [decodeURIComponent(username), decodeURIComponent(password)];
  return pass ? { user, pass } : user ? { token: user } : {};
}

/**
 * Connects with automatic reconnection disabled. The caller reconnects instead, which reloads rotated credential files and recreates any
 * stream or consumer that the server has lost.
 */
export async function connectToNats(settings: Settings): Promise<NatsConnection> {
  const { NATS_CREDS_FILE, NATS_CA_FILE: caFile, NATS_CERT_FILE: certFile, NATS_KEY_FILE: keyFile } = settings;
  const urls = (settings.NATS_URL ?? []).map((url) => new URL(url));
  const tls = { ...(caFile && { caFile }), ...(certFile && { certFile }), ...(keyFile && { keyFile }) };
  const needsTls = Object.keys(tls).length > 0 || urls.some(({ protocol }) => protocol === 'tls:');
  return connect({
    name: 'memoryd',
    servers: urls.map(({ host }) => host),
    ...Object.assign({}, ...urls.map(parseUrlCredentials)),
    ...(NATS_CREDS_FILE && { authenticator: credsAuthenticator(await readFile(NATS_CREDS_FILE)) }),
    ...(needsTls && { tls }),
    reconnect: false,
    timeout: CONNECT_TIMEOUT_MS,
    // A connection that misses two pings is closed. Each JetStream request has the client's own timeout of 5 seconds.
    pingInterval: PING_INTERVAL_MS,
  });
}
