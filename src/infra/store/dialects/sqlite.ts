import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { CompiledQuery, type DatabaseConnection, Kysely, type QueryResult, SqliteAdapter, SqliteIntrospector, sql } from 'kysely';
import { getErrorMessage, ServiceError } from '../../../core/api/errors.js';
import { startWorkerThread } from '../../../core/util/worker-thread.js';
import { migrateToLatest } from '../migrate.js';
import type { Tables } from '../schema.js';
import { Store } from '../store.js';
import { StoreFault, StoreHealth } from '../store-health.js';
import { OpaqueParameterCompiler } from './planner-hints.js';
import { createSqliteConnection, type SqliteConnection } from './sqlite-connection.js';
import {
  assertQuickCheckPassed,
  assertStoreNotLost,
  createSqliteProbes,
  getCreationMarkerPath,
  getFileSize,
  translateSqliteError,
} from './sqlite-faults.js';

/** A larger file is checked only by Diagnose, because reading it would delay the startup. */
const MAX_STARTUP_CHECK_BYTES = 128 * 2 ** 20;

/** Makes Kysely run migrations in a transaction. Otherwise a crash could leave a migration partially applied. */
class TransactionalAdapter extends SqliteAdapter {
  override get supportsTransactionalDdl() {
    return true;
  }
}

function createKysely(execute: (sql: string, parameters: readonly unknown[]) => Promise<QueryResult<unknown>>) {
  const connection: DatabaseConnection = {
    executeQuery: <Row>({ sql, parameters }: CompiledQuery) => execute(sql, parameters) as Promise<QueryResult<Row>>,
    streamQuery() {
      throw new Error('streamQuery is not supported, because a stream would block the only SQLite connection: paginate the query');
    },
  };
  const createCommand = (sql: string) => async () => void (await connection.executeQuery(CompiledQuery.raw(sql)));
  const noop = async () => {};
  return new Kysely<Tables>({
    dialect: {
      createAdapter: () => new TransactionalAdapter(),
      createIntrospector: (kysely) => new SqliteIntrospector(kysely),
      createQueryCompiler: () => new OpaqueParameterCompiler(),
      createDriver: () => ({
        init: noop,
        acquireConnection: async () => connection,
        beginTransaction: createCommand('begin immediate'),
        commitTransaction: createCommand('commit'),
        rollbackTransaction: createCommand('rollback'),
        releaseConnection: noop,
        destroy: noop,
      }),
    },
  });
}

/** Takes an exclusive file lock on `dataDirectory`. The OS releases it when the process exits, even after a crash. */
function lockDataDirectory(dataDirectory: string): Database.Database {
  try {
    mkdirSync(dataDirectory, { recursive: true, mode: 0o700 });
    return new Database(join(dataDirectory, 'lock'), { timeout: 0 }).exec('pragma journal_mode = memory; begin exclusive');
  } catch (error) {
    const isLocked = error instanceof Database.SqliteError && error.code === 'SQLITE_BUSY';
    const problem = isLocked
      ? 'is in use by another memoryd process: stop that process, or'
      : `cannot be used (${getErrorMessage(error)}):`;
    throw new ServiceError('STORE_UNUSABLE', `${dataDirectory} ${problem} set MEMORY_DATA_DIR to another directory`);
  }
}

export async function openSqlite(dataDirectory: string): Promise<Store> {
  const databasePath = join(dataDirectory, 'store.db');
  const lock = lockDataDirectory(dataDirectory);
  try {
    assertStoreNotLost(databasePath);
  } catch (error) {
    lock.close();
    throw error;
  }
  const writerThread = startWorkerThread<SqliteConnection>(new URL('./sqlite-worker.js', import.meta.url), databasePath);
  const readConnection = createSqliteConnection(databasePath, { readonly: true });
  const recordAndThrow = (error: unknown): never => health.recordAndThrow(translateSqliteError(error));
  const kysely = createKysely((text, parameters) => writerThread.call('execute', text, parameters).catch(recordAndThrow));
  const reader = createKysely((text, parameters) => Promise.try(readConnection.execute, text, parameters).catch(recordAndThrow));
  const health = new StoreHealth(createSqliteProbes(databasePath, kysely));

  async function checkIntegrity(): Promise<void> {
    const { rows } = await sql<{ quick_check: string }>`pragma quick_check(1)`.execute(reader);
    await Promise.try(assertQuickCheckPassed, rows[0]?.quick_check).catch(health.recordAndThrow);
  }

  return Store.open({
    dialect: 'sqlite',
    kysely,
    reader,
    health,
    async migrate() {
      await migrateToLatest(kysely);
      await Promise.try(writeFileSync, getCreationMarkerPath(databasePath), '').catch(recordAndThrow);
      // The service starts even if the store is corrupt, so that its health checks can report the cause instead of a restart loop.
      if (getFileSize(databasePath) <= MAX_STARTUP_CHECK_BYTES)
        await checkIntegrity().catch((error) => (error instanceof StoreFault ? undefined : Promise.reject(error)));
    },
    async close() {
      try {
        readConnection.close();
        await writerThread.call('close');
      } finally {
        await writerThread.close();
        lock.close();
      }
    },
  });
}
