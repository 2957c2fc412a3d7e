import { type DescMethod, type DescService, isMessage, type Message } from '@bufbuild/protobuf';
import { Code, ConnectError, type ConnectRouter, type HandlerContext, type ServiceImpl } from '@connectrpc/connect';
import { LIMITS } from '../../core/api/limits.js';
import { validateMessage } from '../../core/api/validation.js';
import type { Clock } from '../../core/util/time.js';
import { MemoryAdminService } from '../../gen/memory/v1/admin_pb.js';
import { MemoryService } from '../../gen/memory/v1/memory_pb.js';
import { RebuildRequestSchema, WatchRebuildRequestSchema } from '../../gen/memory/v1/rebuild_pb.js';
import type { Logger } from '../../infra/telemetry/logger.js';
import type { AdmissionController } from './admission/admission-controller.js';
import { createJsonValidationOptions } from './admission/connect-internals.js';
import { withIdleTimeout } from './admission/request-timeouts.js';
import type { Authorizer } from './auth/authorizer.js';
import { CallTelemetry } from './call-telemetry.js';
import { toConnectError } from './error-mapping.js';

export interface RpcHandlers {
  memory: ServiceImpl<typeof MemoryService>;
  admin: ServiceImpl<typeof MemoryAdminService>;
}

type WorkspaceRequest = Message & { workspace?: string };
type HandlerInput = Message | AsyncIterable<Message>;
type RpcHandler = (input: HandlerInput, context: HandlerContext) => unknown;

interface RouteDependencies {
  authorizer: Authorizer;
  admission: AdmissionController;
  clock: Clock;
  log: Logger;
  /** Aborted when shutdown begins. */
  shutdownSignal: AbortSignal;
  /** Aborted when SHUTDOWN_SECONDS has elapsed and in-flight calls must end. */
  gracePeriodSignal: AbortSignal;
}

/** Rebuild progress streams can last for hours and can be resumed on another replica, so shutdown ends them immediately. */
const isProgressStream = (request: Message) =>
  isMessage(request, WatchRebuildRequestSchema) || (isMessage(request, RebuildRequestSchema) && !request.validateOnly);

/** Registers every RPC handler, wrapped with scheduling, validation, authorization and error mapping. */
export function addRoutes(
  router: ConnectRouter,
  handlers: RpcHandlers,
  { authorizer, admission, clock, log, shutdownSignal, gracePeriodSignal }: RouteDependencies,
): void {
  function addMethod(method: DescMethod, handler: RpcHandler): void {
    const checkRequest = (request: WorkspaceRequest, context: HandlerContext) => {
      admission.assignWorkspace(context, request.workspace);
      validateMessage(method.input, request, clock());
      CallTelemetry.getFromContext(context).setWorkspace(request.workspace);
      authorizer.authorizeRequest(context, request);
      return request;
    };
    async function* checkRequestStream(requests: AsyncIterable<Message>, context: HandlerContext) {
      for await (const request of withIdleTimeout(requests, gracePeriodSignal)) yield checkRequest(request, context);
    }

    function handleSingleResponse(connectInput: HandlerInput, context: HandlerContext) {
      const input: HandlerInput = admission.getParsedRequest(context) ?? connectInput;
      const telemetry = CallTelemetry.getFromContext(context);
      return telemetry.runInSpan(async () => {
        try {
          if (!(Symbol.asyncIterator in input)) await admission.waitUntilScheduled(context, (input as WorkspaceRequest).workspace);
          const response = await handler(
            Symbol.asyncIterator in input ? checkRequestStream(input, context) : checkRequest(input, context),
            context,
          );
          telemetry.isCompleted = true;
          return response;
        } catch (error) {
          throw toConnectError(error, method.name, log);
        }
      });
    }
    async function* handleServerStream(request: WorkspaceRequest, context: HandlerContext) {
      const telemetry = CallTelemetry.getFromContext(context);
      const signal = AbortSignal.any([context.signal, isProgressStream(request) ? shutdownSignal : gracePeriodSignal]);
      try {
        const responses = handler(checkRequest(request, context), { ...context, signal }) as AsyncGenerator<unknown>;
        // An async generator runs in the async context of the caller of `next()`, so each `next()` must run inside the span.
        const tracedIterator = { next: () => telemetry.runInSpan(() => responses.next()), return: () => responses.return(undefined) };
        for await (const response of { [Symbol.asyncIterator]: () => tracedIterator }) {
          authorizer.authorizeRequest(context, request);
          yield response;
        }
        telemetry.isCompleted = true;
      } catch (error) {
        if (!context.signal.aborted) throw telemetry.runInSpan(() => toConnectError(error, method.name, log));
        throw ConnectError.from(context.signal.reason, Code.Canceled);
      }
    }
    const wrappedHandler = method.methodKind === 'server_streaming' ? handleServerStream : handleSingleResponse;
    // `alwaysEmitImplicit` writes zero values, so that JSON clients need not know protobuf's defaults.
    const jsonOptions = { alwaysEmitImplicit: true, ...createJsonValidationOptions(method, log) };
    router.rpc(method as never, wrappedHandler as never, { jsonOptions, readMaxBytes: LIMITS.requestBytes });
  }

  const services: [DescService, object][] = [
    [MemoryService, handlers.memory],
    [MemoryAdminService, handlers.admin],
  ];
  for (const [service, implementation] of services) {
    for (const method of service.methods) addMethod(method, Reflect.get(implementation, method.localName));
  }
}
