import { readFile, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fromJsonString, toJsonString } from '@bufbuild/protobuf';
import { Code, ConnectError } from '@connectrpc/connect';
import { type TaskResult, TaskResultSchema } from '../../client/messages.js';
import { getErrorMessage } from '../../core/api/errors.js';
import { ignoreMissingFile, listStateFiles, writeStateFile } from './state-directory.js';

const MAX_QUEUED_RESULTS = 1000;

/** Stores task results on disk, one per file, until the service has them. Needs no lock, because Ingest deduplicates by event id. */
export class ResultQueue {
  readonly directory: string;

  constructor(stateDirectory: string) {
    this.directory = join(stateDirectory, 'results');
  }

  async #listPaths(): Promise<string[]> {
    return (await listStateFiles(this.directory)).filter((path) => path.endsWith('.json'));
  }

  async enqueueResult(result: TaskResult): Promise<void> {
    if ((await this.#listPaths()).length >= MAX_QUEUED_RESULTS)
      throw new Error(`${this.directory} has reached the limit of ${MAX_QUEUED_RESULTS} results`);
    await writeStateFile(join(this.directory, `${Date.now()}-${result.id}.json`), toJsonString(TaskResultSchema, result));
  }

  /** Masks the secrets in the file of `result`, if it is still queued. The scanner is slow to load, so this runs only after a failure. */
  async maskQueuedResult(result: TaskResult): Promise<void> {
    const { scanAndMaskTexts } = await import('../../core/text/secret-scanner.js');
    const [task = '', conclusion = ''] = await scanAndMaskTexts([result.task, result.conclusion]);
    if (task === result.task && conclusion === result.conclusion) return;
    for (const path of await this.#listPaths())
      if (path.endsWith(`-${result.id}.json`)) await writeStateFile(path, toJsonString(TaskResultSchema, { ...result, task, conclusion }));
  }

  /**
   * Sends and deletes the results, oldest first, until `sendResult` throws. An invalid result is renamed to `*.rejected`, so that it
   * does not block the later ones, and is reported after they are sent.
   */
  async flushResults(sendResult: (result: TaskResult) => Promise<unknown>): Promise<void> {
    let rejection: Error | undefined;
    for (const path of await this.#listPaths()) {
      // A concurrent hook may have sent and deleted the file.
      const content = await readFile(path, 'utf8').catch(ignoreMissingFile);
      if (content === undefined) continue;
      try {
        await sendResult(fromJsonString(TaskResultSchema, content));
      } catch (error) {
        if (error instanceof ConnectError && error.code !== Code.InvalidArgument) throw error;
        await rename(path, `${path}.rejected`).catch(ignoreMissingFile);
        rejection = new Error(`an invalid task result was moved to ${path}.rejected: ${getErrorMessage(error)}`);
      }
      await rm(path, { force: true });
    }
    if (rejection) throw rejection;
  }
}
