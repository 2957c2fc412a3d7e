import { Code, ConnectError, createContextKey, type HandlerContext } from '@connectrpc/connect';
import { type Context, context, propagation, ROOT_CONTEXT, type Span, SpanStatusCode, type TextMapGetter, trace } from '@opentelemetry/api';
import { SECOND } from '../../core/util/time.js';
import type { Logger } from '../../infra/telemetry/logger.js';
import { metrics } from '../../infra/telemetry/metrics.js';
import { ATTR_CALLER, ATTR_RPC_STATUS, ATTR_WORKSPACE, describeRpcSpan } from '../../infra/telemetry/span-attributes.js';
import { tracer } from '../../infra/telemetry/spans.js';
import { codeToString } from './admission/connect-internals.js';
import { getCaller } from './auth/authorizer.js';
import { METHOD_POLICIES } from './auth/method-policies.js';

const HEADER_GETTER: TextMapGetter<Headers> = {
  keys: (headers) => [...headers.keys()],
  get: (headers, name) => headers.get(name) ?? undefined,
};
const SERVER_ERROR_CODES = [Code.Unknown, Code.DeadlineExceeded, Code.Unimplemented, Code.Internal, Code.Unavailable, Code.DataLoss];
const TELEMETRY_KEY = createContextKey<CallTelemetry | undefined>(undefined);

/**
 * Records the span, duration metric and log line of one RPC. It is created when the headers arrive, so that rejected and malformed requests
 * are recorded too.
 */
export class CallTelemetry {
  /** True once the handler has finished without an error. */
  isCompleted = false;
  #workspace: string | undefined;
  readonly #span: Span;
  readonly #traceContext: Context;
  readonly #startTime = performance.now();

  constructor(
    private readonly callContext: HandlerContext,
    private readonly log: Logger,
  ) {
    const { method, requestHeader, signal, values } = callContext;
    const parentContext = propagation.extract(ROOT_CONTEXT, requestHeader, HEADER_GETTER);
    this.#span = tracer.startSpan(...describeRpcSpan(`${method.parent.typeName}/${method.name}`, this.#isGrpc), parentContext);
    this.#traceContext = trace.setSpan(parentContext, this.#span);
    values.set(TELEMETRY_KEY, this);
    // Connect aborts `signal` when any call ends. `signal.reason` is the call's error, if it failed.
    if (signal.aborted) this.#recordEnd();
    else signal.addEventListener('abort', () => this.runInSpan(() => this.#recordEnd()));
  }

  static getFromContext({ values }: HandlerContext): CallTelemetry {
    const telemetry = values.get(TELEMETRY_KEY);
    if (!telemetry) throw new Error('no CallTelemetry in the call context: requestGate must create it before the handler runs');
    return telemetry;
  }

  runInSpan<T>(operation: () => T): T {
    return context.with(this.#traceContext, operation);
  }

  setWorkspace(workspace: string | undefined): void {
    this.#workspace = workspace || undefined;
  }

  get #isGrpc(): boolean {
    return this.callContext.protocolName !== 'connect';
  }

  #recordEnd(): void {
    const { method, signal } = this.callContext;
    const code = signal.reason instanceof ConnectError ? signal.reason.code : this.isCompleted ? undefined : Code.Canceled;
    const codeName = code ? codeToString(code) : 'ok';
    const durationMs = performance.now() - this.#startTime;
    metrics.rpcDuration.observe({ method: method.name, code: codeName }, durationMs / SECOND);

    const status = this.#isGrpc ? codeName.toUpperCase().replace('CANCELED', 'CANCELLED') : codeName;
    const caller = getCaller(this.callContext).name;
    this.#span.setAttributes({ [ATTR_RPC_STATUS]: status, [ATTR_WORKSPACE]: this.#workspace, [ATTR_CALLER]: caller });
    if (code && SERVER_ERROR_CODES.includes(code)) this.#span.setAttribute('error.type', status).setStatus({ code: SpanStatusCode.ERROR });
    this.#span.end();

    const policy = METHOD_POLICIES.get(method);
    const isRoutine = !code && typeof policy === 'object' && (policy.role === 'read' || method.name === 'Ingest');
    // OVERLOADED is logged at debug level, so that a burst of rejected requests does not fill the log.
    const isOverload = code === Code.ResourceExhausted && signal.reason.metadata.has('retry-after');
    this.log[isRoutine || isOverload ? 'debug' : 'info'](
      { method: method.name, code: codeName, workspace: this.#workspace, caller, ms: Math.round(durationMs) },
      'call',
    );
  }
}
