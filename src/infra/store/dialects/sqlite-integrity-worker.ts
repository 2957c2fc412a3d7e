import Database from 'better-sqlite3';
import { createWorkerHandler } from '../../../core/util/worker-thread.js';

const integrityChecker = {
  /** Returns `ok`, or the first problem. A new connection has no cached pages that could hide corruption. */
  runQuickCheck(file: string): string {
    const database = new Database(file, { readonly: true });
    try {
      return String(database.pragma('quick_check(1)', { simple: true }));
    } finally {
      database.close();
    }
  },
};

export type IntegrityChecker = typeof integrityChecker;

export default createWorkerHandler(integrityChecker);
