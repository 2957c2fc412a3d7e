import { statSync } from 'node:fs';
import PQueue from 'p-queue';
import { getErrorMessage, ServiceError } from '../../../core/api/errors.js';
import { SECOND, withTimeout } from '../../../core/util/time.js';
import { startWorkerPool, startWorkerThread, type WorkerProxy } from '../../../core/util/worker-thread.js';
import type { Settings } from '../../config/settings.js';
import type { InferenceWorker, InferenceWorkerData } from './inference-worker.js';
import { DownloadError, type ModelFiles, type ModelSetting, resolveModelFiles } from './model-download.js';
import { computePoolSize } from './pool-size.js';

const TASK_TIMEOUT_SECONDS = 120;
const POOL_IDLE_TIMEOUT_MS = 30 * SECOND;
const WORKER_URL = new URL('./inference-worker.js', import.meta.url);

type WorkerTask<T> = (worker: WorkerProxy<InferenceWorker>) => Promise<T>;

interface TaskOptions {
  /** A task whose signal aborts while it is queued never starts. */
  signal: AbortSignal | undefined;
  priority?: number;
}

/**
 * An ONNX model that runs in worker threads of this process: a primary thread, and a pool for backlogs. Threads start on first use, and
 * those of the pool exit when they are idle.
 */
export class OnnxModel {
  readonly name: string;
  readonly files: ModelFiles;
  readonly #queue = new PQueue({ concurrency: 1 });
  readonly #poolQueue = new PQueue();
  readonly #closeController = new AbortController();
  readonly #configuredPoolSize: number | undefined;
  #worker: WorkerProxy<InferenceWorker> | undefined;
  #pool: WorkerProxy<InferenceWorker> | undefined;
  #poolSize = 0;
  #hasReplacedFiles = false;

  constructor(settings: Settings, setting: ModelSetting) {
    // Set in the main thread: native code reads the process environment, which a worker thread cannot change.
    process.env.ORT_DISABLE_TELEMETRY = '1';
    this.name = settings[setting].replace(/@\w+$/, '');
    this.files = resolveModelFiles(settings, setting);
    this.#configuredPoolSize = settings.LOCAL_MODEL_THREADS;
  }

  /** The maximum number of threads in the pool. It is 0 until the model is loaded. */
  get poolSize(): number {
    return this.#poolSize;
  }

  /** Downloads the model if necessary, then calls `runTrialInference` to verify that it is the expected kind of model. */
  async load(runTrialInference: WorkerTask<unknown>): Promise<void> {
    try {
      // Load the runtime first, so that nothing is downloaded on a platform that cannot run it.
      await this.#queue.add(() => this.#runTask((worker) => worker.call('loadRuntime')));
      await this.#loadFiles(this.files.ensureAvailable).catch((error) => this.#replaceFiles(error));
      await this.#queue.add(() => this.#runTask(runTrialInference));
      this.#poolSize = this.#configuredPoolSize ?? computePoolSize(statSync(this.files.graphPath).size);
      this.#poolQueue.concurrency = Math.max(1, this.#poolSize);
    } catch (error) {
      throw this.#createUnavailableError('did not load', error);
    }
  }

  /** Queues `task` for the primary thread. */
  enqueueTask<T>(task: WorkerTask<T>, { signal, priority = 0 }: TaskOptions): Promise<T> {
    return this.#queue.add(() => this.#runUnlessAborted(() => this.#runTask(task), signal), { priority });
  }

  /** Queues `task` for any thread of the pool. Requires a `poolSize` above 0. */
  enqueuePoolTask<T>(task: WorkerTask<T>, { signal, priority = 0 }: TaskOptions): Promise<T> {
    return this.#poolQueue.add(() => this.#runUnlessAborted(() => this.#runTask(task, this.#getPool()), signal), { priority });
  }

  async close(): Promise<void> {
    this.#closeController.abort();
    await Promise.all([this.#queue.onIdle(), this.#poolQueue.onIdle()]);
    await Promise.all([this.#worker?.close(), this.#pool?.close()]);
  }

  async #runUnlessAborted<T>(work: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    signal?.throwIfAborted();
    return Promise.try(work).catch((error) => {
      signal?.throwIfAborted();
      throw this.#createUnavailableError('failed', error);
    });
  }

  async #loadFiles(fetchFiles: ModelFiles['ensureAvailable']): Promise<void> {
    await fetchFiles(this.#closeController.signal);
    await this.#queue.add(() => this.#runTask((worker) => worker.call('loadFiles')));
  }

  /** Replaces cached files that did not load, such as truncated ones. It completes at most once, because the model may be unsupported. */
  async #replaceFiles(loadError: unknown): Promise<void> {
    if (loadError instanceof DownloadError || this.#hasReplacedFiles) throw loadError;
    this.#hasReplacedFiles = true;
    await this.#loadFiles(this.files.replaceCachedFiles).catch((cause) => {
      if (!(cause instanceof DownloadError)) throw cause;
      this.#hasReplacedFiles = false;
      throw new Error(`its cached files in ${this.files.directory} are corrupt, and ${cause.message}`, { cause: loadError });
    });
  }

  async #runTask<T>(task: WorkerTask<T>, worker = this.#getWorker()): Promise<T> {
    const outcome = await withTimeout(
      TASK_TIMEOUT_SECONDS * SECOND,
      task(worker).then((value) => ({ value })),
    );
    if (!outcome) throw new Error(`timed out after ${TASK_TIMEOUT_SECONDS} s`);
    return outcome.value;
  }

  #getWorker(): WorkerProxy<InferenceWorker> {
    this.#closeController.signal.throwIfAborted();
    this.#worker ??= startWorkerThread<InferenceWorker>(WORKER_URL, this.#getWorkerData({ isPoolThread: false }));
    return this.#worker;
  }

  #getPool(): WorkerProxy<InferenceWorker> {
    this.#closeController.signal.throwIfAborted();
    const sizeOptions = { minThreads: 0, maxThreads: this.#poolSize, idleTimeout: POOL_IDLE_TIMEOUT_MS };
    this.#pool ??= startWorkerPool<InferenceWorker>(WORKER_URL, this.#getWorkerData({ isPoolThread: true }), sizeOptions);
    return this.#pool;
  }

  #getWorkerData({ isPoolThread }: { isPoolThread: boolean }): InferenceWorkerData {
    const { directory, graphPath, cacheBasePath } = this.files;
    return { modelDirectory: directory, graphPath, cacheBasePath, isPoolThread };
  }

  #createUnavailableError(problem: string, cause: unknown): ServiceError {
    return new ServiceError('MODEL_UNAVAILABLE', `the local model ${this.name} ${problem}: ${getErrorMessage(cause)}`, { cause });
  }
}
