import { setImmediate } from 'node:timers/promises';

/** Sending a response takes several event loop iterations, so each iteration must be short. */
const MAX_TIME_SLICE_MS = 25;

/** When called from a microtask, resolves after the microtask queue has drained. */
const waitForMicrotasks = () => new Promise((resolve) => process.nextTick(resolve));

/**
 * Dispatches calls one at a time, and yields to the event loop between time slices so that sockets are polled. A Recall can run to
 * completion without yielding. Without this scheduler, excess requests would wait in socket buffers, where they are neither counted nor
 * rejected, and would delay health checks.
 */
export class FairScheduler {
  /** The waiting calls of each queue key. The map's insertion order is the round-robin order. */
  readonly #queues = new Map<string, (() => void)[]>();
  #isDispatching = false;

  /** Resolves when the call is dispatched. Queues are served round-robin, so a short queue does not wait for a long one to empty. */
  waitUntilScheduled(queueKey: string): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#queues.getOrInsert(queueKey, []).push(resolve);
    if (!this.#isDispatching) void this.#dispatchCalls();
    return promise;
  }

  async #dispatchCalls(): Promise<void> {
    this.#isDispatching = true;
    while (this.#queues.size > 0) {
      const yieldedAt = performance.now();
      await setImmediate();
      // The time slice equals the time just spent on other work, so that rejecting excess requests cannot starve admitted calls.
      const now = performance.now();
      const deadline = now + Math.min(now - yieldedAt, MAX_TIME_SLICE_MS);
      for (const [key, queue] of this.#queues) {
        queue.shift()?.();
        this.#queues.delete(key);
        if (queue.length > 0) this.#queues.set(key, queue);
        await waitForMicrotasks();
        if (performance.now() >= deadline) break;
      }
    }
    this.#isDispatching = false;
  }
}
