import type { DescMethod, Message } from '@bufbuild/protobuf';
import {
  Code,
  ConnectError,
  type ConnectRouter,
  type ContextValues,
  createContextKey,
  createContextValues,
  type HandlerContext,
} from '@connectrpc/connect';
import type { UniversalHandler, UniversalServerRequest } from '@connectrpc/connect/protocol';
import { ServiceError } from '../../../core/api/errors.js';
import { MemoryAdminService } from '../../../gen/memory/v1/admin_pb.js';
import { MemoryService } from '../../../gen/memory/v1/memory_pb.js';
import type { Logger } from '../../../infra/telemetry/logger.js';
import { getCaller } from '../auth/authorizer.js';
import { METHOD_POLICIES } from '../auth/method-policies.js';
import { toConnectError } from '../error-mapping.js';
import { FairScheduler } from './fair-scheduler.js';
import { createPlaceholderBody, isLargeJsonBody, parseLargeJson } from './large-json.js';
import { BYTES_PER_PERMIT, createPermitPools, Permit, type PermitPools, type RequestClass } from './permit-pool.js';
import { readRpcBody } from './request-body.js';

/** An Export request is small, but its handler keeps a page of records in memory. */
const EXPORT_RESERVED_BYTES = 16 * BYTES_PER_PERMIT;
const ADMISSION_KEY = createContextKey<{ permit: Permit; signal: AbortSignal } | undefined>(undefined);
const PARSED_REQUEST_KEY = createContextKey<Message | undefined>(undefined);

/** Returns undefined for unary health checks, which bypass admission control so that overload cannot fail them. */
function getRequestClass(method: DescMethod): RequestClass | undefined {
  const policy = METHOD_POLICIES.get(method);
  const isStream = method.methodKind !== 'unary';
  if (typeof policy !== 'object') return isStream ? 'open' : undefined;
  if (method === MemoryService.method.cancelRebuild) return 'cancel';
  if (isStream || method === MemoryService.method.consolidate) return 'long';
  return policy.role === 'read' ? 'read' : 'write';
}

function getPermit(values: ContextValues): Permit {
  const admission = values.get(ADMISSION_KEY);
  if (!admission) throw new Error('no admission permit in the call context: AdmissionController.admitCall() must run before the handler');
  return admission.permit;
}

/** Acquires a permit for each RPC and schedules its handler, or rejects the RPC with OVERLOADED. */
export class AdmissionController {
  readonly pools: PermitPools;
  readonly #scheduler = new FairScheduler();

  constructor(
    permitsPerPool: number,
    private readonly log: Logger,
  ) {
    this.pools = createPermitPools(permitsPerPool);
  }

  /**
   * Replaces the entries of `router.handlers` with wrappers that meter the request body and release the permit. Call it after all routes
   * are registered.
   */
  wrapHandlers({ handlers }: ConnectRouter): void {
    for (const [i, handler] of handlers.entries()) {
      if (getRequestClass(handler.method))
        handlers[i] = Object.assign((request: UniversalServerRequest) => this.#runHandler(handler, request), handler);
    }
  }

  /** Acquires the call's permit. Call it after authentication and before the body is read. */
  admitCall(context: HandlerContext): void {
    const { method, signal, values, requestHeader } = context;
    const requestClass = getRequestClass(method);
    if (!requestClass) return;
    const permit = new Permit(this.pools[requestClass], getCaller(context));
    values.set(ADMISSION_KEY, { permit, signal });
    if (method === MemoryAdminService.method.export) permit.reserveBytes(EXPORT_RESERVED_BYTES);
    permit.reserveDeclaredLength(requestHeader.get('content-length'));
  }

  /**
   * Charges the call's permit to `workspace`, and returns that name. Returns '' and charges nothing if the token has no access to
   * `workspace`, so that the token can neither consume nor observe that workspace's share.
   */
  assignWorkspace(context: HandlerContext, workspace = ''): string {
    const chargedWorkspace = getCaller(context).workspaces?.includes(workspace) === false ? '' : workspace;
    if (chargedWorkspace) getPermit(context.values).assignWorkspace(chargedWorkspace);
    return chargedWorkspace;
  }

  /** Returns the request of a call with a large JSON body. Connect then passes an empty message to the handler. */
  getParsedRequest(context: HandlerContext): Message | undefined {
    return context.values.get(PARSED_REQUEST_KEY);
  }

  /** Waits until the scheduler dispatches the call. Rejects if the client has canceled in the meantime. */
  async waitUntilScheduled(context: HandlerContext, workspace: string | undefined): Promise<void> {
    await this.#scheduler.waitUntilScheduled(`${getPermit(context.values).pool.name} ${this.assignWorkspace(context, workspace)}`);
    if (context.signal.aborted) throw ConnectError.from(context.signal.reason, Code.Canceled);
  }

  async #runHandler(handler: UniversalHandler, request: UniversalServerRequest) {
    const { method } = handler;
    const contextValues = createContextValues();
    const body = METHOD_POLICIES.get(method) === 'open' ? request.body : this.#readBody(request, method, contextValues);
    try {
      return await handler({ ...request, body, contextValues });
    } finally {
      // Release the permit only when the handler has returned and the call has ended (Connect then aborts `signal`). A canceled call's work
      // may still be queued, and a response stream continues after the handler returns.
      const { permit, signal } = contextValues.get(ADMISSION_KEY) ?? {};
      if (signal?.aborted) permit?.[Symbol.dispose]();
      else signal?.addEventListener('abort', () => permit?.[Symbol.dispose]());
    }
  }

  #readBody({ body, header }: UniversalServerRequest, method: DescMethod, values: ContextValues): AsyncIterable<Uint8Array> {
    const messages = readRpcBody(body as AsyncIterable<Uint8Array>, header, method.input, () => getPermit(values));
    const { log } = this;
    return (async function* () {
      try {
        for await (const bytes of messages) {
          const isLargeJson = isLargeJsonBody(header, bytes);
          if (isLargeJson) values.set(PARSED_REQUEST_KEY, await parseLargeJson(method.input, bytes));
          yield isLargeJson ? createPlaceholderBody(bytes.length) : bytes;
        }
      } catch (error) {
        // Other errors come from the connection, and Connect maps them to status codes itself.
        throw error instanceof ServiceError ? toConnectError(error, method.name, log) : error;
      }
    })();
  }
}
