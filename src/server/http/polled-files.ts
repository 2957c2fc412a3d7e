import { readFile } from 'node:fs/promises';
import { getErrorMessage, ServiceError } from '../../core/api/errors.js';
import type { Logger } from '../../infra/telemetry/logger.js';

/**
 * Reloads secret files that are rotated at run time. Uses polling, because Kubernetes updates a secret by replacing a symlink, which a file
 * watcher misses.
 */
export class PolledFiles {
  /** Set if the last load failed. The last valid contents then remain in effect. */
  loadError: ServiceError | undefined;
  #appliedContents: string | undefined;

  constructor(
    private readonly settingName: string,
    private readonly paths: string[],
    private readonly applyContents: (texts: string[]) => void,
    private readonly log: Logger,
  ) {}

  async loadFiles(): Promise<void> {
    try {
      const texts = await Promise.all(this.paths.map((path) => readFile(path, 'utf8')));
      const contents = JSON.stringify(texts);
      if (contents !== this.#appliedContents) {
        this.applyContents(texts);
        if (this.#appliedContents) this.log.info(`${this.settingName} changed and was reloaded`);
      }
      this.#appliedContents = contents;
      this.loadError = undefined;
    } catch (error) {
      const fallbackNote = this.#appliedContents ? '; the last valid contents remain in effect' : '';
      this.loadError = new ServiceError('INVALID_SETTING', `${this.settingName} is unusable: ${getErrorMessage(error)}${fallbackNote}`);
      throw this.loadError;
    }
  }
}
