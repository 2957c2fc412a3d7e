import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { LRUCache } from 'lru-cache';
import { ServiceError } from '../../../core/api/errors.js';
import { TERM_PUNCTUATION } from '../../../core/text/term-punctuation.js';
import { SqliteScrubber } from '../../store/dialects/sqlite-scrubber.js';

/** Each open index uses three file descriptors in the main thread, and four in the worker. */
const MAX_OPEN_FILES = 64;
/** Each combination of filter fields is a separate statement. */
const MAX_CACHED_STATEMENTS = 64;
/** SQLite page cache size per open file. The OS page cache covers the rest. */
const [READER_CACHE_KIB, WRITER_CACHE_KIB] = [2048, 512];

// `secure-delete` removes a document's terms from the segments in place. It needs to know them, so the table is not contentless.
const SCHEMA = `
  pragma journal_mode = wal;
  begin;
  create table documents (
    key integer primary key, id text not null unique, scope integer not null, kind text not null, time integer not null,
    templateKey integer not null, tagKeys text not null, channelSeqs text not null
  );
  create index documentsByScope on documents (scope, kind);
  create table tags (tagKey text not null, key integer not null, primary key (tagKey, key)) without rowid;
  create table vectors (key integer primary key, vector blob not null);
  create virtual table terms using fts5(body, tokenize = "ascii tokenchars '${TERM_PUNCTUATION}'");
  insert into terms (terms, rank) values ('secure-delete', 1);
  create virtual table occurrences using fts5vocab(terms, instance);
  commit;`;

/** Part of the index identity: increment it when `SCHEMA` changes, so that existing files are rebuilt from the store. */
export const SCHEMA_VERSION = 5;

const INDEX_LOST_MESSAGE = 'the index file is missing or damaged';

/** Converts errors about a missing or corrupt file to INDEX_LOST. Matches on the message, as only that survives the worker boundary. */
export function translateIndexError(error: unknown): unknown {
  const isLost =
    error instanceof Error && new RegExp(`${INDEX_LOST_MESSAGE}|malformed|not a database|no such table|corrupt`).test(error.message);
  return isLost ? new ServiceError('INDEX_LOST', `${INDEX_LOST_MESSAGE}, and is being rebuilt`) : error;
}

export class IndexFile {
  readonly #statements = new LRUCache<string, Database.Statement>({ max: MAX_CACHED_STATEMENTS });

  /** Undefined if the connection is read-only. */
  readonly scrubber: SqliteScrubber | undefined;

  constructor(readonly db: Database.Database) {
    try {
      db.exec(`pragma cache_size = -${db.readonly ? READER_CACHE_KIB : WRITER_CACHE_KIB}`);
      // `unsafeMode` lets `eraseSegmentResidue` write to the shadow tables of FTS5.
      this.scrubber = db.readonly ? undefined : new SqliteScrubber(db.unsafeMode());
    } catch (error) {
      db.close();
      throw error;
    }
  }

  /** Runs `work` in a transaction. */
  write<T>(work: () => T): T {
    const result = this.db.transaction(work)();
    this.scrubber?.checkpointIfDue();
    return result;
  }

  close(): void {
    (this.scrubber ?? this.db).close();
  }

  /** Use this or `exec`, also for pragmas: a discarded prepared statement holds its native memory until the next full GC. */
  prepareCached<Row = unknown>(sql: string): Database.Statement<unknown[], Row> {
    const statement = this.#statements.get(sql) ?? this.db.prepare(sql);
    this.#statements.set(sql, statement);
    return statement as Database.Statement<unknown[], Row>;
  }

  /** `sql` must select one JSON array, because a result row for each key would take several times as long. */
  readKeys(sql: string, ...parameters: unknown[]): number[] {
    const statement = this.prepareCached<string>(sql).pluck();
    return JSON.parse(statement.get(...parameters) ?? '[]');
  }
}

/** Manages one SQLite file per workspace, and keeps the most recently used files open. */
export class IndexFiles {
  readonly #openFiles = new LRUCache<number, IndexFile>({ max: MAX_OPEN_FILES, dispose: (file) => file.close() });

  constructor(
    private readonly directory: string,
    private readonly options: { readonly: boolean },
  ) {}

  get(workspaceId: number): IndexFile {
    // A writer checks that the file exists on every call. Otherwise it could keep writing to a deleted file.
    let file = this.#openFiles.get(workspaceId);
    if ((!file || !this.options.readonly) && !existsSync(this.#getPath(workspaceId))) throw new Error(INDEX_LOST_MESSAGE);
    if (!file) {
      file = new IndexFile(new Database(this.#getPath(workspaceId), { ...this.options, fileMustExist: true }));
      this.#openFiles.set(workspaceId, file);
    }
    return file;
  }

  create(workspaceId: number): void {
    this.delete(workspaceId);
    mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    new Database(this.#getPath(workspaceId)).exec(SCHEMA).close();
  }

  delete(workspaceId: number): void {
    this.release(workspaceId);
    for (const suffix of ['', '-wal', '-shm']) rmSync(this.#getPath(workspaceId) + suffix, { force: true });
  }

  release(workspaceId: number): void {
    this.#openFiles.delete(workspaceId);
  }

  close(): void {
    this.#openFiles.clear();
  }

  #getPath(workspaceId: number) {
    return join(this.directory, `${workspaceId}.db`);
  }
}
