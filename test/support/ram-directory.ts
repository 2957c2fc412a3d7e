import { chmodSync, mkdtempSync, readFileSync, rmSync, statfsSync } from 'node:fs';
import { join } from 'node:path';

const RAM_FILE_SYSTEM = '/dev/shm';
/** The image and README tests each install all dependencies. */
const MIN_FREE_BYTES = 10 * 2 ** 30;

function isRamFileSystemUsable() {
  if (process.platform !== 'linux') return false;
  const mount = readFileSync('/proc/mounts', 'utf8')
    .split('\n')
    .findLast((line) => line.includes(` ${RAM_FILE_SYSTEM} tmpfs rw`));
  if (!mount || mount.includes('noexec')) return false;
  const { bavail, bsize } = statfsSync(RAM_FILE_SYSTEM);
  return Math.min(bavail * bsize, process.availableMemory()) >= MIN_FREE_BYTES;
}

/**
 * Points TMPDIR at a new directory in RAM, unless it is set or RAM is short. On a disk, a test of the embedded store spends a third of
 * its time in fsync, which matters only on power loss. Returns a function that deletes the directory.
 */
export function useRamTempDirectory() {
  if (process.env.TMPDIR || !isRamFileSystemUsable()) return () => {};
  const directory = mkdtempSync(join(RAM_FILE_SYSTEM, 'memoryd-'));
  // Under root, PostgreSQL runs as another user.
  chmodSync(directory, 0o1777);
  process.env.TMPDIR = directory;
  return () => rmSync(directory, { recursive: true, force: true });
}
