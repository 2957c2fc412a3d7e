import { ConnectError } from '@connectrpc/connect';
import { ErrorInfoSchema } from '../gen/memory/v1/types_pb.js';

/** Returns the `reason` that the service attached to `error`, such as `OVERLOADED`. */
export const getErrorReason = (error: unknown) =>
  error instanceof ConnectError ? error.findDetails(ErrorInfoSchema)[0]?.reason : undefined;
