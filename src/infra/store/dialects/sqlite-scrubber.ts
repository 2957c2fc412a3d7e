// `secure_delete` zeroes deleted cells and freed pages, which leaves two kinds of copy. The WAL has old page images until it is truncated.
// And when SQLite rebalances a b-tree it repacks pages without clearing their unallocated space, so a row that moved leaves a copy that
// its deletion does not reach. No SQL statement but VACUUM clears that space, so this module zeroes it in the file, after each checkpoint
// and only in the pages that the checkpoint wrote. See https://sqlite.org/fileformat2.html for the offsets.
import { closeSync, fdatasyncSync, fstatSync, openSync, readSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type Database from 'better-sqlite3';

/** SQLite's default for `wal_autocheckpoint`. */
const CHECKPOINT_FRAME_COUNT = 1000;
const [WAL_HEADER_BYTES, FRAME_HEADER_BYTES] = [32, 24];
const FRAMES_PER_READ = 64;
const PAGES_PER_SWEEP_STEP = 512;
/** How long a checkpoint waits for readers of an older snapshot. It blocks writes meanwhile. */
const READER_TIMEOUT_MS = 50;
/** better-sqlite3's default. */
const BUSY_TIMEOUT_MS = 5000;
const MAX_BUSY_ATTEMPTS = 10;

/** The size of a b-tree page's header by its first byte: interior index, interior table, leaf index, leaf table. */
const HEADER_BYTES_BY_PAGE_TYPE: Record<number, number> = { 2: 12, 5: 12, 10: 8, 13: 8 };
const MAX_PAGE_BYTES = 65_536;
/** The offsets of two fields in a b-tree page's header. A content start of 0 means MAX_PAGE_BYTES. */
const [CELL_COUNT_OFFSET, CONTENT_START_OFFSET] = [3, 5];
const CELL_POINTER_BYTES = 2;
const POINTER_MAP_ENTRY_BYTES = 5;
const ZEROS = Buffer.alloc(MAX_PAGE_BYTES);

/** `sweeping`: a scan of every page is in progress, so call again immediately. `busy`: another connection still reads an older snapshot. */
export type ScrubState = 'done' | 'sweeping' | 'busy';

type CheckpointResult = { busy: number; log: number; checkpointed: number };

/** Returns the byte range between the cell pointers and the cells, if `page` is a b-tree page and that range is not all zeros. */
function findStaleRange(page: Buffer, pageCount: number): [start: number, end: number] | undefined {
  const headerBytes = HEADER_BYTES_BY_PAGE_TYPE[page.readUInt8(0)];
  // Overflow and freelist pages start with a page number, which can resemble a page type only in a file of 2 ** 25 pages or more.
  if (!headerBytes || page.readUInt32BE(0) <= pageCount) return undefined;
  const [start, end] = [
    headerBytes + CELL_POINTER_BYTES * page.readUInt16BE(CELL_COUNT_OFFSET),
    page.readUInt16BE(CONTENT_START_OFFSET) || MAX_PAGE_BYTES,
  ];
  return start < end && end <= page.length && page.compare(ZEROS, 0, end - start, start, end) !== 0 ? [start, end] : undefined;
}

/** Takes over the checkpoints of the only writing connection to a WAL database. Call its methods only outside a transaction. */
export class SqliteScrubber {
  /** Stays open as long as the connection, because closing a descriptor releases all of this process's POSIX locks on the file. */
  readonly #fileDescriptor: number;
  readonly #pageSize: number;
  readonly #hasPointerMaps: boolean;
  readonly #checkpointStatements: Record<'noop' | 'passive' | 'full' | 'truncate', Database.Statement<[], CheckpointResult>>;
  #nextSweepPage: number | undefined;

  constructor(private readonly database: Database.Database) {
    // A statement journal holds copies of pages. In a temporary file it would not be erased, and would double the time of an insert.
    database.exec('pragma secure_delete = on; pragma wal_autocheckpoint = 0; pragma temp_store = memory');
    this.#pageSize = database.pragma('page_size', { simple: true }) as number;
    this.#hasPointerMaps = database.pragma('auto_vacuum', { simple: true }) !== 0;
    const prepare = (mode: string) => database.prepare<[], CheckpointResult>(`pragma wal_checkpoint(${mode})`);
    this.#checkpointStatements = {
      noop: prepare('noop'),
      passive: prepare('passive'),
      full: prepare('full'),
      truncate: prepare('truncate'),
    };
    this.#fileDescriptor = openSync(database.name, 'r+');
  }

  /** Makes the following `scrub` calls check every page. For a file that another program may have checkpointed. */
  scheduleSweep(): void {
    this.#nextSweepPage = 1;
  }

  /** Call after each commit. Ignores errors, as SQLite's automatic checkpoint does: the commit is durable, and the next call retries. */
  checkpointIfDue(): void {
    try {
      const { log, checkpointed } = this.#runCheckpoint('noop');
      if (log >= CHECKPOINT_FRAME_COUNT && checkpointed < log) this.#checkpointAndZero('passive');
    } catch {}
  }

  /** Does a bounded amount of work. Once it returns `done`, no file of the database has a copy of data that was deleted before. */
  scrub(): ScrubState {
    if (this.#nextSweepPage !== undefined && !this.#sweepFrom(this.#nextSweepPage)) return 'sweeping';
    this.database.exec(`pragma busy_timeout = ${READER_TIMEOUT_MS}`);
    try {
      return this.#checkpointAndZero('full') && !this.#runCheckpoint('truncate').busy ? 'done' : 'busy';
    } finally {
      // A cached page still has the stale bytes, and its next update would write them back.
      this.database.exec(`pragma busy_timeout = ${BUSY_TIMEOUT_MS}; pragma shrink_memory`);
    }
  }

  /** Closes the connection. Scrubs first, because SQLite then checkpoints and deletes the WAL. Calls `onScrubbed` if that succeeded. */
  close(onScrubbed?: () => void): void {
    try {
      if (this.scrub() === 'done') onScrubbed?.();
    } catch {
      // A full disk or a damaged file must not prevent closing.
    }
    this.database.close();
    closeSync(this.#fileDescriptor);
  }

  #runCheckpoint(mode: 'noop' | 'passive' | 'full' | 'truncate'): CheckpointResult {
    return this.#checkpointStatements[mode].get() as CheckpointResult;
  }

  /** Returns whether the whole WAL was copied. Only then can the next write overwrite it, so that is when its pages are zeroed. */
  #checkpointAndZero(mode: 'passive' | 'full'): boolean {
    const { busy, log, checkpointed } = this.#runCheckpoint(mode);
    if (checkpointed < log || log < 0) return !busy && log < 0;
    try {
      this.#zeroPages(this.#listStalePagesInWal(log));
    } catch (error) {
      this.scheduleSweep();
      throw error;
    }
    return true;
  }

  #countPages(): number {
    return Math.floor(fstatSync(this.#fileDescriptor).size / this.#pageSize);
  }

  #listStalePagesInWal(frameCount: number): number[] {
    if (frameCount === 0) return [];
    const [frameBytes, pageCount] = [FRAME_HEADER_BYTES + this.#pageSize, this.#countPages()];
    const frameBuffer = Buffer.allocUnsafe(Math.min(frameCount, FRAMES_PER_READ) * frameBytes);
    const pageNumbers = new Set<number>();
    const walFileDescriptor = openSync(`${this.database.name}-wal`, 'r');
    try {
      for (let frameIndex = 0; frameIndex < frameCount; frameIndex += FRAMES_PER_READ) {
        const length = Math.min(FRAMES_PER_READ, frameCount - frameIndex) * frameBytes;
        const byteCount = readSync(walFileDescriptor, frameBuffer, 0, length, WAL_HEADER_BYTES + frameIndex * frameBytes);
        for (let offset = 0; offset + frameBytes <= byteCount; offset += frameBytes)
          if (findStaleRange(frameBuffer.subarray(offset + FRAME_HEADER_BYTES, offset + frameBytes), pageCount))
            pageNumbers.add(frameBuffer.readUInt32BE(offset));
      }
    } finally {
      closeSync(walFileDescriptor);
    }
    return [...pageNumbers];
  }

  /** Returns whether the sweep has reached the end of the file. */
  #sweepFrom(firstPage: number): boolean {
    const pageNumbers = Array.from({ length: PAGES_PER_SWEEP_STEP }, (_, i) => firstPage + i);
    this.#zeroPages(pageNumbers);
    const nextPage = firstPage + PAGES_PER_SWEEP_STEP;
    this.#nextSweepPage = nextPage > this.#countPages() ? undefined : nextPage;
    return this.#nextSweepPage === undefined;
  }

  /** Changes only bytes that SQLite never reads, so neither a concurrent reader nor a torn write can see a different database. */
  #zeroPages(pageNumbers: number[]): void {
    const [page, pageCount] = [Buffer.allocUnsafe(this.#pageSize), this.#countPages()];
    let hasWritten = false;
    for (const pageNumber of pageNumbers) {
      // The first byte of a pointer map, which exists only with `auto_vacuum`, can equal a page type.
      if (this.#hasPointerMaps && (pageNumber - 2) % (Math.floor(this.#pageSize / POINTER_MAP_ENTRY_BYTES) + 1) <= 1) continue;
      const position = (pageNumber - 1) * this.#pageSize;
      const range = readSync(this.#fileDescriptor, page, 0, page.length, position) === page.length && findStaleRange(page, pageCount);
      if (!range) continue;
      writeSync(this.#fileDescriptor, ZEROS, 0, range[1] - range[0], position + range[0]);
      hasWritten = true;
    }
    if (hasWritten) fdatasyncSync(this.#fileDescriptor);
  }
}

/** Repeats `scrub` until it is done. Returns false if `signal` aborts, or another connection stays on an older snapshot for a second. */
export async function scrubUntilDone(scrub: () => Promise<ScrubState>, signal?: AbortSignal): Promise<boolean> {
  for (let busyCount = 0; busyCount < MAX_BUSY_ATTEMPTS && !signal?.aborted;) {
    const state = await scrub();
    if (state === 'done') return true;
    if (state === 'sweeping') continue;
    busyCount++;
    await sleep(READER_TIMEOUT_MS);
  }
  return false;
}
