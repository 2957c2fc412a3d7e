import { Piscina } from 'piscina';

type WorkerMethods = Record<string, (...args: never[]) => unknown>;

export interface WorkerCall {
  method: string;
  args: unknown[];
}

export interface WorkerProxy<Api extends WorkerMethods> {
  call<Name extends keyof Api & string>(method: Name, ...args: Parameters<Api[Name]>): Promise<Awaited<ReturnType<Api[Name]>>>;
  close(): Promise<void>;
}

const SOURCE_DIRECTORY = new URL('../../', import.meta.url).href;
const BUILD_DIRECTORY = new URL('../../../dist/', import.meta.url).href;

/** Starts one worker thread that runs calls in order. */
export const startWorkerThread = <Api extends WorkerMethods>(moduleUrl: URL, workerData?: unknown) =>
  startWorkerPool<Api>(moduleUrl, workerData, { minThreads: 1, maxThreads: 1 });

/** Each thread loads the compiled `moduleUrl`, even if the caller runs from source. `idleTimeout` is in milliseconds. */
export function startWorkerPool<Api extends WorkerMethods>(
  moduleUrl: URL,
  workerData: unknown,
  sizeOptions: { minThreads: number; maxThreads: number; idleTimeout?: number },
): WorkerProxy<Api> {
  const pool = new Piscina({
    filename: moduleUrl.href.replace(SOURCE_DIRECTORY, () => BUILD_DIRECTORY),
    ...sizeOptions,
    recordTiming: false,
    // By default an idle worker blocks in `Atomics.wait`. Its event loop then never runs, and nor do the finalizers that free native objects.
    atomics: 'disabled',
    // With V8's default, the young generation of each thread grows to about 100 MB.
    resourceLimits: { maxYoungGenerationSizeMb: 4 },
    execArgv: [],
    workerData,
  });
  return { call: (method, ...args) => pool.run({ method, args } satisfies WorkerCall), close: () => pool.close() };
}

/** Creates the default export of a worker file, which dispatches each call to the method of that name in `api`. */
export const createWorkerHandler =
  (api: WorkerMethods) =>
  ({ method, args }: WorkerCall) =>
    api[method]?.(...(args as never[]));
