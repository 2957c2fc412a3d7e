import { Code, ConnectError } from '@connectrpc/connect';
import { ServiceError } from '../../core/api/errors.js';
import { ErrorInfoSchema } from '../../gen/memory/v1/types_pb.js';
import type { Logger } from '../../infra/telemetry/logger.js';

/** Maps any error to the ConnectError that the client receives. An unexpected error is logged, and the client gets only INTERNAL. */
export function toConnectError(error: unknown, method: string, log: Logger): ConnectError {
  if (error instanceof ConnectError) return error;
  if (error instanceof ServiceError) {
    const headers = error.reason === 'OVERLOADED' ? { 'retry-after': '1' } : undefined;
    return new ConnectError(error.message, error.code, headers, [{ desc: ErrorInfoSchema, value: { reason: error.reason } }]);
  }
  log.error({ method, stack: (error as Error).stack }, 'request failed');
  return new ConnectError('internal error; the service log has the cause', Code.Internal, undefined, [
    { desc: ErrorInfoSchema, value: { reason: 'INTERNAL' } },
  ]);
}
