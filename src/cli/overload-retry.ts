import { setTimeout as sleep } from 'node:timers/promises';
import type { Interceptor } from '@connectrpc/connect';
import { getOverloadRetryDelayMs, isOverloaded } from '../client/overload-retry.js';
import { printNotice } from './terminal/output.js';
import { clearProgressBar } from './terminal/progress-bar.js';

let hasPrintedOverloadNotice = false;

/** Retries `sendRequest` until it stops failing with OVERLOADED or `signal` aborts. */
export async function retryOnOverload<T>(sendRequest: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  for (;;) {
    try {
      return await sendRequest();
    } catch (error) {
      if (!isOverloaded(error) || signal?.aborted) throw error;
      if (!hasPrintedOverloadNotice) {
        clearProgressBar();
        printNotice('The service is overloaded. Retrying.');
      }
      hasPrintedOverloadNotice = true;
      await sleep(getOverloadRetryDelayMs());
    }
  }
}

/** Retries unary calls only. A stream cannot be replayed, so the command that opened it must restart it. */
export const overloadRetryInterceptor: Interceptor = (next) => (request) =>
  request.stream ? next(request) : retryOnOverload(() => next(request), request.signal);
