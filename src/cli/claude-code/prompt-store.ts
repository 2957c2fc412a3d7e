import { readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { DAY } from '../../core/util/time.js';
import { computeDigest, createParentDirectory, ignoreMissingFile, listStateFiles } from './state-directory.js';

const PROMPT_RETENTION_MS = 7 * DAY;

/** Keeps the latest prompt of each session, because the input of a Stop hook does not include it. */
export class PromptStore {
  readonly #directory: string;

  constructor(stateDirectory: string) {
    this.#directory = join(stateDirectory, 'prompts');
  }

  #getPath(sessionId: string): string {
    return join(this.#directory, computeDigest(sessionId));
  }

  /** Does not flush to disk, which would delay every prompt: the turn would not survive a crash of the machine either. */
  async savePrompt(sessionId: string, prompt: string): Promise<void> {
    const path = this.#getPath(sessionId);
    await createParentDirectory(path);
    await writeFile(path, prompt);
  }

  /** Returns an empty string if the prompt is missing or unreadable: a conclusion is stored also without its task. */
  readPrompt(sessionId: string): Promise<string> {
    return readFile(this.#getPath(sessionId), 'utf8').catch(() => '');
  }

  async deleteExpiredPrompts(): Promise<void> {
    for (const path of await listStateFiles(this.#directory)) {
      const stats = await stat(path).catch(ignoreMissingFile);
      if (stats && stats.mtimeMs < Date.now() - PROMPT_RETENTION_MS) await rm(path, { force: true });
    }
  }
}
