import type { Message } from '@bufbuild/protobuf';
import { createContextKey, type HandlerContext } from '@connectrpc/connect';
import { ServiceError } from '../../../core/api/errors.js';
import { type Caller, hasRole, type Role, TRUSTED_CALLER } from '../../../core/domain/caller.js';
import type { Settings } from '../../../infra/config/settings.js';
import type { Logger } from '../../../infra/telemetry/logger.js';
import { METHOD_POLICIES, type MethodPolicy } from './method-policies.js';
import { TokenStore } from './token-store.js';

const CALLER_KEY = createContextKey<Caller>({ role: 'read', workspaces: [] });

export const getCaller = (context: HandlerContext) => context.values.get(CALLER_KEY);

const isLoopback = (host: string) => /^(?:localhost|127(?:\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
const createPermissionDeniedError = (message: string) => new ServiceError('PERMISSION_DENIED', message);

function requireRole(caller: Caller, role: Role, operationName: string): void {
  if (!hasRole(caller, role))
    throw createPermissionDeniedError(`${operationName} needs the role ${role}, and this token has ${caller.role}`);
}

/** Authenticates callers and enforces `METHOD_POLICIES`. All access checks go through this class. */
export class Authorizer {
  readonly tokenStore: TokenStore | undefined;

  constructor(
    private readonly settings: Settings,
    log: Logger,
  ) {
    const { AUTH_TOKENS, AUTH_TOKENS_FILE, TRUST_NETWORK, HOST } = settings;
    this.tokenStore = AUTH_TOKENS || AUTH_TOKENS_FILE ? new TokenStore(settings, log) : undefined;
    if (!this.tokenStore && !TRUST_NETWORK && !isLoopback(HOST)) {
      throw new ServiceError('INVALID_SETTING', 'MEMORY_HOST is not a loopback address, and callers are not authenticated', {
        remedy: 'set MEMORY_AUTH_TOKENS, or MEMORY_TRUST_NETWORK=true if a service mesh or proxy authenticates them',
      });
    }
  }

  /**
   * Blocks browser-based attacks when loopback access is the only authentication. Rejects a non-loopback Host (DNS rebinding), and an
   * Origin that is neither the same origin nor in CORS_ORIGINS.
   */
  checkHostAndOrigin(url: string, origin: string | null | undefined): void {
    if (this.tokenStore || this.settings.TRUST_NETWORK) return;
    const { hostname = '' } = URL.parse(url) ?? {};
    if (!isLoopback(hostname))
      throw createPermissionDeniedError(
        'only local callers are served: set MEMORY_AUTH_TOKENS, or MEMORY_TRUST_NETWORK=true behind a proxy that authenticates them',
      );
    this.checkOrigin(url, origin);
  }

  /** Rejects an `origin` that is neither the host of `url` nor in CORS_ORIGINS. Clients other than browsers send none. */
  checkOrigin(url: string, origin: string | null | undefined): void {
    if (typeof origin === 'string' && URL.parse(origin)?.host !== URL.parse(url)?.host && !this.settings.CORS_ORIGINS.includes(origin))
      throw createPermissionDeniedError('cross-origin requests are not allowed: add this origin to MEMORY_CORS_ORIGINS');
  }

  /** Runs the checks that need only the request headers (host, origin, token and role), before the body is read. */
  authorizeHeaders(context: HandlerContext): void {
    this.checkHostAndOrigin(context.url, context.requestHeader.get('origin'));
    if (METHOD_POLICIES.get(context.method) !== 'open') this.#authorizeMethod(context);
  }

  /**
   * Checks the caller's access to `request.workspace`. Runs for every message of a stream, so that revoking a token ends the stream. The
   * error does not reveal whether the workspace exists.
   */
  authorizeRequest(context: HandlerContext, request: Message & { workspace?: string }): void {
    const { resourceScope, needsAdmin } = this.#authorizeMethod(context);
    const caller = getCaller(context);
    if (needsAdmin?.(request, caller)) requireRole(caller, 'admin', `${context.method.name} with these fields`);
    if (!caller.workspaces || (resourceScope === 'listing' && !request.workspace)) return;
    if (resourceScope === 'service') throw createPermissionDeniedError(`${context.method.name} needs a token for all workspaces`);
    if (!caller.workspaces.includes(request.workspace ?? ''))
      throw createPermissionDeniedError('this token has no access to the requested workspace');
  }

  /**
   * Returns the caller for an `Authorization` header value. On failure, sets `WWW-Authenticate` in `responseHeader` and throws
   * UNAUTHENTICATED.
   */
  authenticateCaller(authorization: string | null | undefined, responseHeader: Headers): Caller {
    const [, token] = /^Bearer +(\S+)$/i.exec(authorization ?? '') ?? [];
    const caller = this.tokenStore ? this.tokenStore.findCaller(token ?? '') : TRUSTED_CALLER;
    if (!caller) {
      responseHeader.set('www-authenticate', 'Bearer');
      const problem = token ? 'the token is not valid' : 'a token is required';
      throw new ServiceError('UNAUTHENTICATED', `${problem}: send \`Authorization: Bearer <token>\`, or for the CLI set MEMORY_TOKEN`);
    }
    return caller;
  }

  #authorizeMethod({ method, requestHeader, responseHeader, values }: HandlerContext): MethodPolicy {
    const caller = this.authenticateCaller(requestHeader.get('authorization'), responseHeader);
    values.set(CALLER_KEY, caller);
    const policy = METHOD_POLICIES.get(method);
    if (typeof policy !== 'object') throw createPermissionDeniedError(`${method.name} has no authorization policy`);
    requireRole(caller, policy.role, method.name);
    return policy;
  }
}
