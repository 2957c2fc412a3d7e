import { Code, ConnectError } from '@connectrpc/connect';
import { createConnectTransport } from '@connectrpc/connect-node';
import { type Clients, connect, memoryHeaders } from '../client/connect.js';
import { getErrorMessage } from '../core/api/errors.js';
import { DEFAULT_HTTP_PORT, INVALID_TOKEN_PROBLEM, INVALID_URL_PROBLEM, isHttpUrl, isValidToken } from '../core/util/http-values.js';
import { overloadRetryInterceptor } from './overload-retry.js';

/**
 * Reads one setting, so that an invalid server setting does not fail a client command. A blank variable counts as unset. The error omits
 * the value, which may be a secret.
 */
export function readVariable(name: string, isValid = (_value: string) => true, problem = ''): string | undefined {
  const value = process.env[name]?.trim() || undefined;
  if (value && !isValid(value)) throw new Error(`${name} ${problem}`);
  return value;
}

const toLoopbackUrl = (port: string | number) => `http://127.0.0.1:${Number(port)}`;

export const getServiceUrl = () =>
  readVariable('MEMORY_URL', isHttpUrl, INVALID_URL_PROBLEM) ??
  toLoopbackUrl(readVariable('MEMORY_HTTP_PORT', (port) => isHttpUrl(toLoopbackUrl(port)), 'must be a port number') ?? DEFAULT_HTTP_PORT);

export function connectToService(): Clients {
  const interceptors = [
    memoryHeaders({ token: readVariable('MEMORY_TOKEN', isValidToken, INVALID_TOKEN_PROBLEM) }),
    overloadRetryInterceptor,
  ];
  return connect(createConnectTransport({ baseUrl: getServiceUrl(), httpVersion: '1.1', interceptors }));
}

export function formatCliError(error: unknown): string {
  if (!(error instanceof ConnectError)) return getErrorMessage(error);
  const isTransportError = error.details.length === 0 && (error.cause !== undefined || error.code === Code.Unimplemented);
  if (!isTransportError) return error.rawMessage;
  const { origin } = new URL(getServiceUrl());
  const remedy = /certificate/i.test(error.rawMessage)
    ? 'use a host name that its certificate covers, and for a private CA set NODE_EXTRA_CA_CERTS'
    : 'start one with `memoryd serve --enable`, or set MEMORY_URL to its HTTP port, with https:// if it has TLS';
  return `cannot reach memoryd at ${origin} (${error.rawMessage}): ${remedy}`;
}
