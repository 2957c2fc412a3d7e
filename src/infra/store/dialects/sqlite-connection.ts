import Database from 'better-sqlite3';
import type { QueryResult } from 'kysely';
import { LRUCache } from 'lru-cache';
import { type ScrubState, SqliteScrubber } from './sqlite-scrubber.js';

/** SQLite page cache size. The OS page cache covers the rest. */
const CACHE_KIB = 4096;
const MAX_CACHED_STATEMENTS = 1000;

/** Commands that the writing connection accepts in place of SQL, so that Kysely runs them between transactions. */
export const SCRUB_COMMANDS = { always: 'scrub', ifErased: 'scrub if erased' };

/** `user_version` after a clean shutdown. Otherwise the file is from a crash, an online backup or an earlier release. */
const FULLY_SCRUBBED = 1;

/** Creates the scrubber of the store file, with temporary triggers that tell it when the text of an event or a memory was erased. */
function createStoreScrubber(database: Database.Database) {
  const scrubber = new SqliteScrubber(database);
  if (database.pragma('user_version', { simple: true }) === FULLY_SCRUBBED) database.exec('pragma user_version = 0');
  else scrubber.scheduleSweep();
  let [hasTriggers, hasErasedText] = [false, true];

  // Not at startup, because the tables exist only after the migrations.
  function createTriggers() {
    database.function('mark_erased', () => {
      hasErasedText = true;
    });
    for (const table of ['events', 'memories'])
      for (const triggerEvent of ['delete', 'update of text'])
        database.exec(
          `create temp trigger if not exists "${table} ${triggerEvent}" after ${triggerEvent} on ${table} begin select mark_erased(); end`,
        );
    hasTriggers = true;
  }

  return {
    checkpointIfDue: () => scrubber.checkpointIfDue(),
    runCommand(command: string): ScrubState {
      if (!hasTriggers) createTriggers();
      hasErasedText ||= command === SCRUB_COMMANDS.always;
      const state = hasErasedText ? scrubber.scrub() : 'done';
      hasErasedText = state !== 'done';
      return state;
    },
    close: () => scrubber.close(() => database.exec(`pragma user_version = ${FULLY_SCRUBBED}`)),
  };
}

function runForEach(database: Database.Database, statement: Database.Statement, parameterLists: readonly unknown[]): QueryResult<unknown> {
  const runAll = () => {
    for (const parameters of parameterLists) statement.run(parameters);
    return { rows: [] };
  };
  return database.inTransaction ? runAll() : database.transaction(runAll)();
}

function runStatement(database: Database.Database, statement: Database.Statement, parameters: readonly unknown[]): QueryResult<unknown> {
  if (Array.isArray(parameters[0])) return runForEach(database, statement, parameters);
  if (statement.reader) return { rows: statement.all(parameters) };
  return { rows: [], numAffectedRows: BigInt(statement.run(parameters).changes) };
}

/** Creates a connection that opens `filePath` on the first query and caches prepared statements. */
export function createSqliteConnection(filePath: string, { readonly }: { readonly: boolean }) {
  // Large enough for every statement. An evicted one holds its native memory until a full GC, which may never run in a worker.
  const statements = new LRUCache<string, Database.Statement>({ max: MAX_CACHED_STATEMENTS });
  let database: Database.Database | undefined;
  let scrubber: ReturnType<typeof createStoreScrubber> | undefined;

  function openDatabase() {
    const openedDatabase = new Database(filePath, { readonly });
    openedDatabase.pragma(`cache_size = -${CACHE_KIB}`);
    if (!readonly) scrubber = createStoreScrubber(openedDatabase.exec('pragma journal_mode = wal; pragma synchronous = full'));
    return openedDatabase;
  }

  return {
    /** If `parameters` is an array of arrays, runs the statement once for each inner array, atomically. */
    execute(sql: string, parameters: readonly unknown[]): QueryResult<unknown> {
      database ??= openDatabase();
      // After a disk-full or I/O error SQLite has already rolled back. A second rollback would fail and mask the original error.
      if (sql === 'rollback' && !database.inTransaction) return { rows: [] };
      if (scrubber && (sql === SCRUB_COMMANDS.always || sql === SCRUB_COMMANDS.ifErased)) return { rows: [scrubber.runCommand(sql)] };
      const statement = statements.get(sql) ?? database.prepare(sql);
      statements.set(sql, statement);
      const result = runStatement(database, statement, parameters);
      if (!database.inTransaction && (sql === 'commit' || !statement.readonly)) scrubber?.checkpointIfDue();
      return result;
    },
    close(): void {
      (scrubber ?? database)?.close();
    },
  };
}

export type SqliteConnection = ReturnType<typeof createSqliteConnection>;
