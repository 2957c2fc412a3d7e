// Detects and describes the faults of the SQLite store's file and disk.
import { existsSync, globSync, statSync } from 'node:fs';
import { access, constants, statfs } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { sql } from 'kysely';
import { getErrorMessage, ServiceError } from '../../../core/api/errors.js';
import { collapseWhitespace, truncateText } from '../../../core/text/strings.js';
import { startWorkerThread } from '../../../core/util/worker-thread.js';
import { StoreFault, type StoreProbes } from '../store-health.js';
import type { Db } from './sql-helpers.js';
import type { IntegrityChecker } from './sqlite-integrity-worker.js';

/** The disk counts as full with less free space than this. */
const MIN_FREE_BYTES = 512 * 1024;
/** The size of a SQLite file that has a header and no table. */
const EMPTY_FILE_BYTES = 4096;

const RESTORE_REMEDY = 'stop the service, and restore store.db in MEMORY_DATA_DIR from a backup';

const createCorruptionFault = (detail: string) =>
  new StoreFault(
    'corrupt',
    `the store file is corrupt (${truncateText(collapseWhitespace(detail), 200)})`,
    `${RESTORE_REMEDY}, or salvage it with sqlite3's .recover command`,
  );

const createDiskFullFault = (detail: string) =>
  new StoreFault('unwritable', `the store's disk is full (${detail})`, 'free space on the disk of MEMORY_DATA_DIR, or enlarge it');

/** Converts an error about the file or the disk to a StoreFault. Matches on the message, as only that survives the worker boundary. */
export function translateSqliteError(error: unknown): unknown {
  const message = getErrorMessage(error);
  if (/^(?:database disk image is malformed|malformed database schema|file is not a database)/.test(message))
    return createCorruptionFault(message);
  if (/^(?:database or disk is full|ENOSPC|EDQUOT)/.test(message)) return createDiskFullFault(message);
  if (/^(?:attempt to write a readonly database|disk I\/O error|unable to open database file|EROFS|EACCES|EPERM|EIO|ENOENT)/.test(message))
    return new StoreFault(
      'unwritable',
      `the store file cannot be written (${message})`,
      'check that MEMORY_DATA_DIR and its files exist and are writable, and that its disk works and is not full',
    );
  return error;
}

export const throwTranslatedError = (error: unknown): never => {
  throw translateSqliteError(error);
};

export function assertQuickCheckPassed(result: unknown): void {
  if (result !== 'ok') throw createCorruptionFault(String(result));
}

export const getFileSize = (file: string) => statSync(file, { throwIfNoEntry: false })?.size ?? 0;

/** An empty file that records that a store was created in the data directory. */
export const getCreationMarkerPath = (file: string) => join(dirname(file), 'initialized');

/** Throws if `file` is empty or missing although the directory has held a store. SQLite would silently create a new one. */
export function assertStoreNotLost(file: string): void {
  const [fileBytes, walBytes] = [getFileSize(file), getFileSize(`${file}-wal`)];
  // A new store's tables may still be in its WAL.
  if (fileBytes > EMPTY_FILE_BYTES || (fileBytes > 0 && walBytes > 0)) return;
  const hasIndex = globSync('index/*/*.db', { cwd: dirname(file) }).length > 0;
  const isTruncated = existsSync(file);
  if (!hasIndex && walBytes === 0 && !(isTruncated && existsSync(getCreationMarkerPath(file)))) return;
  throw new ServiceError('STORE_UNUSABLE', `${file} is ${isTruncated ? 'empty' : 'missing'}, but its directory has held a store`, {
    remedy: 'restore store.db from a backup; to start with no data instead, delete the directory or set MEMORY_DATA_DIR to a new one',
  });
}

export function createSqliteProbes(file: string, writer: Db): StoreProbes {
  return {
    async checkWritable() {
      const [{ blocks, bsize, bavail, bfree }] = await Promise.all([statfs(file), access(file, constants.W_OK)]).catch(
        throwTranslatedError,
      );
      // Root can also use the reserved blocks. Some network file systems report 0 for all counts.
      const freeBytes = bsize * (process.getuid?.() === 0 ? bfree : bavail);
      if (blocks > 0 && freeBytes < MIN_FREE_BYTES) throw createDiskFullFault(`${freeBytes} bytes are free`);
    },
    // Allocates pages, because an update in place can succeed on a full disk.
    attemptWrite: () =>
      writer.transaction().execute(async (tx) => {
        await sql.raw(`create table "writeProbe" as select zeroblob(${MIN_FREE_BYTES / 4}) as bytes`).execute(tx);
        await sql`drop table "writeProbe"`.execute(tx);
      }),
    async checkIntegrity() {
      const worker = startWorkerThread<IntegrityChecker>(new URL('./sqlite-integrity-worker.js', import.meta.url));
      assertQuickCheckPassed(await worker.call('runQuickCheck', file).catch(throwTranslatedError).finally(worker.close));
    },
  };
}
