import { expect, onTestFinished, test } from 'vitest';
import { startWorkerThread } from '../../src/core/util/worker-thread.js';

test("a worker's event loop runs between calls, which the finalizers of native objects need", async () => {
  const worker = startWorkerThread(new URL('../support/event-loop-worker.mjs', import.meta.url));
  onTestFinished(worker.close);
  await expect.poll(() => worker.call('scheduleCallback'), { timeout: 5000 }).toBeGreaterThan(5);
});
