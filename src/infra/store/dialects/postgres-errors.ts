import pg from 'pg';
import { getErrorMessage, ServiceError } from '../../../core/api/errors.js';
import { StoreFault } from '../store-health.js';

/** SQLSTATEs of transient failures: connection loss, failover, idle timeout, deadlock, resource exhaustion, shutdown and I/O errors. */
const TRANSIENT_ERROR_CODES = /^(?:08|25006|25P03|40|53|57|58)/;

const FAULTS: [sqlStates: RegExp, kind: StoreFault['kind'], problem: string, remedy: string][] = [
  [/^25006$/, 'unwritable', 'is read-only', 'point MEMORY_DATABASE_URL at the primary, and turn default_transaction_read_only off'],
  [/^53100$/, 'unwritable', 'cannot write, because its disk is full', "free space on the server's disk, or enlarge it"],
  [/^58/, 'unwritable', 'has an I/O error', "check the server's disk and log"],
  [/^42501$/, 'unwritable', 'denies access', "grant the role in MEMORY_DATABASE_URL all privileges on memoryd's tables and schema"],
  [/^XX00[12]$/, 'corrupt', 'has corrupt data', "see the server's log, then REINDEX a corrupt index or restore the database from a backup"],
];

/** Returns whether the connection on which `error` occurred must be replaced. */
export const isConnectionBroken = (error: unknown) => !(error instanceof pg.DatabaseError) || TRANSIENT_ERROR_CODES.test(error.code ?? '');

export function toUnavailableError(error: unknown): ServiceError {
  const cause = getErrorMessage(error instanceof AggregateError ? error.errors[0] : error);
  return new ServiceError('STORE_UNAVAILABLE', `PostgreSQL is unavailable (${cause})`, {
    remedy: /certificate/i.test(cause)
      ? "set MEMORY_DATABASE_CA_FILE to the certificate of the server's CA, and use a host name from the server's certificate in MEMORY_DATABASE_URL"
      : 'check the server and MEMORY_DATABASE_URL',
  });
}

/** Converts the error of a statement to a ServiceError, unless the statement itself caused it. */
export function translatePostgresError(error: unknown): unknown {
  const sqlState = (error instanceof pg.DatabaseError && error.code) || '';
  for (const [sqlStates, kind, problem, remedy] of FAULTS)
    if (sqlStates.test(sqlState)) return new StoreFault(kind, `PostgreSQL ${problem} (${getErrorMessage(error)})`, remedy);
  return isConnectionBroken(error) ? toUnavailableError(error) : error;
}
