// Runs a service process for the benchmarks that need no cluster.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startServiceProcess } from '../../test/support/service-process.mjs';

export async function withTempDirectory(work) {
  const directory = mkdtempSync(join(tmpdir(), 'memoryd-bench-'));
  try {
    return await work(directory);
  } finally {
    rmSync(directory, { recursive: true });
  }
}

/** Runs `work` against a new service process. If `settings.DATA_DIR` is unset, a temporary directory is used. */
export async function withService(settings, work) {
  if (!settings.DATA_DIR) return withTempDirectory((DATA_DIR) => withService({ ...settings, DATA_DIR }, work));
  const service = await startServiceProcess(settings);
  try {
    return await work(service);
  } finally {
    await service.kill('SIGTERM');
  }
}
