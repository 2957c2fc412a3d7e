import { addAbortListener } from 'node:events';

/** Rejects as soon as `signal` aborts, without waiting for `work`. To stop running, `work` must observe the signal itself. */
export async function raceWithAbort<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
  if (!signal) return work();
  signal.throwIfAborted();
  const aborted = Promise.withResolvers<never>();
  using _ = addAbortListener(signal, () => aborted.reject(signal.reason));
  return await Promise.race([work(), aborted.promise]);
}
