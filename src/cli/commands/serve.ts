import { format } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import type { Command } from 'commander';
import { createSystemDisabledError } from '../../core/api/errors.js';
import { SECOND } from '../../core/util/time.js';
import { addCommand } from '../command-helpers.js';
import { type OutputOptions, printNotice } from '../terminal/output.js';

/** Time after SHUTDOWN_SECONDS for closing the store and the index. Both are crash-safe, so exiting earlier loses no stored data. */
const CLEANUP_TIMEOUT_MS = 3 * SECOND;

/**
 * On a machine with much RAM, V8 lets the old generation grow fourfold before it collects. It reads this flag at each collection, so it can
 * be set after startup. The young generation keeps its default, because in a smaller one a Recall's objects are copied and promoted.
 */
const limitHeapGrowth = () => setFlagsFromString('--heap-growing-percent=50');

async function runServe({ enable, json }: OutputOptions & { enable?: boolean }): Promise<void> {
  limitHeapGrowth();
  const { startApp } = await import('../../server/app.js');
  const { loadSettings } = await import('../server-settings.js');
  const settings = loadSettings({ ...process.env, ...(enable && { MEMORY_ENABLE_SYSTEM: 'true' }) });
  // The listeners stay registered (`on`, not `once`), because the terminal and npm can each deliver the same signal.
  const stopSignal = new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
  const { httpUrl, grpcUrl, stopAccepting, close, log } = await startApp(settings);
  // The Weaviate client reports retries with console.warn, which would put non-JSON lines in the log.
  console.warn = (...args) => log.warn(format(...args).split('\n')[0]);
  const enabled = settings.ENABLE_SYSTEM;
  console.log(json ? JSON.stringify({ httpUrl, grpcUrl, enabled }) : `memoryd is listening on ${httpUrl} (Connect) and ${grpcUrl} (gRPC)`);
  if (!enabled) printNotice(createSystemDisabledError().message);
  await stopSignal;
  const exitWithoutCleanup = () => {
    log.warn('shutdown timed out, probably because a server does not respond; the next start resumes the unfinished work');
    process.exit();
  };
  setTimeout(exitWithoutCleanup, settings.SHUTDOWN_SECONDS * SECOND + CLEANUP_TIMEOUT_MS).unref();
  await stopAccepting();
  await close();
}

export function addServeCommand(program: Command): void {
  addCommand(program, 'serve', 'run the service').option('--enable', 'enable memory, like MEMORY_ENABLE_SYSTEM=true').action(runServe);
}
