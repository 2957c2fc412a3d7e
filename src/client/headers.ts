import { context, propagation } from '@opentelemetry/api';
import { INVALID_TOKEN_PROBLEM, isValidToken } from '../core/util/http-values.js';

export interface ClientAuth {
  /** Sent as a bearer token. A function is called for each request, which allows token rotation. */
  token?: string | (() => string | undefined) | undefined;
}

/** Returns the authorization header and, if the application has configured OpenTelemetry, the trace context headers. */
export function buildCallHeaders({ token }: ClientAuth = {}): [name: string, value: string][] {
  const headers: Record<string, string> = {};
  propagation.inject(context.active(), headers);
  const bearerToken = (typeof token === 'function' ? token() : token)?.trim();
  if (bearerToken) {
    // Validated here because the HTTP libraries would include the token in their error messages.
    if (!isValidToken(bearerToken)) throw new TypeError(`the token ${INVALID_TOKEN_PROBLEM}`);
    headers.authorization = `Bearer ${bearerToken}`;
  }
  return Object.entries(headers);
}
