import { groupBySize } from '../util/batching.js';
import { startWorkerThread, type WorkerProxy } from '../util/worker-thread.js';
import { scanAndMaskTexts } from './secret-scanner.js';
import type { SecretScannerWorker } from './secret-scanner-worker.js';

/** The rules are linear, but some take hundreds of steps per character of a crafted text. Longer input is scanned in a worker thread. */
const MAX_MAIN_THREAD_LENGTH = 32_000;
/** The worker runs calls in order, so a large request sends one batch at a time, and other requests take turns with it. */
const MAX_BATCH_LENGTH = 100_000;

/** Started on first use. An idle worker does not keep the process alive. */
let worker: WorkerProxy<SecretScannerWorker> | undefined;

/** Replaces keys and tokens of known formats, and passwords in URLs, with asterisks. */
export async function maskSecretsInTexts(texts: string[]): Promise<string[]> {
  if (texts.reduce((sum, { length }) => sum + length, 0) <= MAX_MAIN_THREAD_LENGTH) return scanAndMaskTexts(texts);
  worker ??= startWorkerThread<SecretScannerWorker>(new URL('./secret-scanner-worker.js', import.meta.url));
  const maskedTexts: string[] = [];
  for (const batch of groupBySize(texts, ({ length }) => length, MAX_BATCH_LENGTH))
    maskedTexts.push(...(await worker.call('scanAndMaskTexts', batch)));
  return maskedTexts;
}

export const maskSecretsInText = async (text: string) => (await maskSecretsInTexts([text])).join('');
