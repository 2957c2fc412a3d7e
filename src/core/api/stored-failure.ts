// A failure is stored in one text column as `[REASON] message`, so that the API can return a stable reason with the message.
import { ServiceError } from './errors.js';

const STORED_FAILURE_PATTERN = /^\[([A-Z_]{1,40})\] /;

export const formatStoredFailure = (reason: string, message: string) => `[${reason}] ${message}`;

/** The message of an unexpected error is not stored, because it may quote user text. */
export const toStoredFailure = (error: unknown) =>
  error instanceof ServiceError
    ? formatStoredFailure(error.reason, error.message)
    : formatStoredFailure('INTERNAL', 'internal error; see the log');

/** `reason` is empty if `stored` is empty, or was written by a release that stored no reasons. */
export function parseStoredFailure(stored: string): { reason: string; message: string } {
  const [prefix = '', reason = ''] = STORED_FAILURE_PATTERN.exec(stored) ?? [];
  return { reason, message: stored.slice(prefix.length) };
}
