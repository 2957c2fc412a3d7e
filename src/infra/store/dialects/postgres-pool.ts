import { hash } from 'node:crypto';
import type { PostgresPool, PostgresPoolClient } from 'kysely';
import pg from 'pg';
import { SECOND } from '../../../core/util/time.js';
import { isConnectionBroken, toUnavailableError, translatePostgresError } from './postgres-errors.js';
import { StatementWatchdog, TaggedClient, type WatchdogOptions } from './postgres-watchdog.js';

/** SQLSTATEs of a prepared statement that is missing or duplicated (behind a connection pooler), or invalidated by a schema change. */
const STALE_STATEMENT_CODES = /^(?:26000|42P05|0A000)$/;

/** Lifetime of cached plans. A plan chosen for a small table would otherwise be used until the next ANALYZE, however the table grows. */
const PLAN_TTL_MS = 2 * SECOND;

type PoolClient = pg.PoolClient & TaggedClient;

function createTypeParsers() {
  const types = new pg.TypeOverrides();
  // All timestamps, counts and sums fit in a double.
  for (const type of [pg.types.builtins.INT8, pg.types.builtins.NUMERIC]) types.setTypeParser(type, Number);
  // Return JSON as text, as SQLite does.
  types.setTypeParser(pg.types.builtins.JSON, String);
  return types;
}

/** Opens the connection pools of one database. */
export class PoolFactory {
  /** When a statement last timed out. Whatever silenced its connection has probably silenced the others, so they are replaced. */
  #timedOutAt = -Infinity;

  constructor(
    private readonly options: WatchdogOptions,
    private readonly recordAndThrow: (error: unknown) => never,
  ) {}

  /** The `reader` pool prepares its statements: it repeats a few short queries, which take longer to plan than to execute. */
  openPool(role: 'writer' | 'reader' | 'migrator'): PostgresPool {
    const { connectionString, timeoutMs } = this.options;
    const watchdog = new StatementWatchdog(this.options, { isMigration: role === 'migrator' });
    const [plannedAt, releasedAt] = [new WeakMap<PoolClient, number>(), new WeakMap<PoolClient, number>()];
    let isPreparing = role === 'reader';
    const pool = new pg.Pool({
      Client: TaggedClient,
      connectionString,
      types: createTypeParsers(),
      // This also limits the wait for a free connection.
      connectionTimeoutMillis: Math.max(2 * timeoutMs, 2 * SECOND),
      keepAlive: true,
      keepAliveInitialDelayMillis: 10 * SECOND,
      // Otherwise a silent connection, which never finishes closing, would prevent the process from exiting.
      allowExitOnIdle: true,
    }).on('error', () => {});

    const acquireClient = async (): Promise<PoolClient> => {
      const client = (await pool.connect().catch((error) => Promise.reject(toUnavailableError(error)))) as PoolClient;
      if ((releasedAt.get(client) ?? Infinity) > this.#timedOutAt) return client;
      client.release(true);
      client.socket.destroy();
      return acquireClient();
    };

    const connect = async () => {
      const client = await acquireClient();
      let isBroken = false;
      let timeoutError: Error | undefined;
      // Uses the callback API: with the driver's promise API, each result stays in memory until a full GC.
      const runQuery = (query: pg.QueryConfig) =>
        new Promise((resolve, reject) => {
          // The rollback that follows a timeout must not mask its cause.
          if (timeoutError) return reject(timeoutError);
          const stopWatching = watchdog.watchStatement(client, (error) => {
            [timeoutError, this.#timedOutAt] = [error, performance.now()];
            reject(error);
            client.socket.destroy();
          });
          client.query(query, (error, result) => {
            stopWatching();
            if (error) reject(error);
            else resolve(result);
          });
        });
      async function sendQuery(text: string, values: unknown[]) {
        if (!isPreparing) return runQuery({ text, values });
        if (performance.now() - plannedAt.getOrInsert(client, performance.now()) > PLAN_TTL_MS) {
          plannedAt.set(client, performance.now());
          await runQuery({ text: 'discard plans' });
        }
        return runQuery({ name: hash('sha1', text), text, values }).catch((error) => {
          if (!STALE_STATEMENT_CODES.test(error.code)) throw error;
          isPreparing = false;
          return runQuery({ text, values });
        });
      }
      const query = (text: string, values: unknown[]) =>
        sendQuery(text, values).catch((error) => {
          isBroken ||= isConnectionBroken(error);
          return this.recordAndThrow(translatePostgresError(error));
        });
      function release() {
        releasedAt.set(client, performance.now());
        client.release(isBroken);
      }
      return { query, release } as unknown as PostgresPoolClient;
    };
    return { options: pool.options, end: () => pool.end(), connect };
  }
}
