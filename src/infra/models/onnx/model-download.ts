import { createHash, hash } from 'node:crypto';
import { closeSync, existsSync, openSync, readSync, statSync } from 'node:fs';
import { readFile, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { getErrorMessage, ServiceError } from '../../../core/api/errors.js';
import { writeFileAtomic } from '../../../core/util/atomic-write.js';
import { startWorkerThread } from '../../../core/util/worker-thread.js';
import type { Settings } from '../../config/settings.js';
import { HttpStatusError, streamDownload } from '../remote/http-client.js';
import type { ConversionWorker } from './conversion/conversion-worker.js';
import { CONVERSION_VERSION, parseEncoderConfig } from './conversion/convert-encoder.js';

const HUB_NAME_PATTERN = /^(\w[\w.-]*\/\w[\w.-]*)(?:@(\w[\w.-]*))?$/;
/** Used unless HF_HUB_DOWNLOAD_TIMEOUT is set. It limits the wait for each chunk. */
const DOWNLOAD_TIMEOUT_SECONDS = 30;

export class DownloadError extends Error {}

interface FetchOptions {
  signal: AbortSignal;
  /** If true, cached files are replaced. Each is kept until its replacement is complete. */
  ignoresCache: boolean;
}

/** The setting that names a model. The same name with the suffix `_FILE` selects its weights file. */
export type ModelSetting = 'LOCAL_MODEL' | 'LOCAL_RERANK_MODEL';

export interface ModelFiles {
  /** The directory that contains the tokenizer files. */
  directory: string;
  /** Path of the ONNX file to run. */
  graphPath: string;
  /** Prefix of the paths of the files that are derived from the model. It is always in the cache directory. */
  cacheBasePath: string;
  /** Returns an identifier of the weights that does not depend on where they are stored. */
  getVersion(): string;
  /** Downloads missing files, and converts the weights if necessary. */
  ensureAvailable(signal: AbortSignal): Promise<void>;
  /** Downloads and converts the model again. */
  replaceCachedFiles(signal: AbortSignal): Promise<void>;
}

interface ModelSource {
  directory: string;
  /** Path of the converted model, without its suffix. */
  convertedBasePath: string;
  getVersion(): string;
  ensureFile(file: string, options: FetchOptions): Promise<void>;
  /** Deletes a downloaded file that is no longer needed. */
  deleteDownloadedFile(file: string): Promise<void>;
}

function hashFile(path: string): string {
  const [hasher, chunk, fileDescriptor] = [createHash('sha256'), new Uint8Array(1 << 20), openSync(path, 'r')];
  try {
    for (let byteCount = readSync(fileDescriptor, chunk); byteCount > 0; byteCount = readSync(fileDescriptor, chunk))
      hasher.update(chunk.subarray(0, byteCount));
    return hasher.digest('hex');
  } finally {
    closeSync(fileDescriptor);
  }
}

/** A model in a user-supplied directory, which is never written to. Returns undefined if the weights file does not exist there. */
function createDirectorySource(settings: Settings, setting: ModelSetting): ModelSource | undefined {
  const weightsPath = resolve(settings[setting], settings[`${setting}_FILE`]);
  if (!existsSync(weightsPath)) return undefined;
  const { size, mtimeMs } = statSync(weightsPath);
  return {
    directory: resolve(settings[setting]),
    convertedBasePath: resolve(settings.LOCAL_MODEL_CACHE_DIR, '.converted', hash('sha256', JSON.stringify([weightsPath, size, mtimeMs]))),
    getVersion: () => hashFile(weightsPath),
    ensureFile: async () => {},
    deleteDownloadedFile: async () => {},
  };
}

function createHubSource(settings: Settings, setting: ModelSetting): ModelSource {
  const weightsFileName = settings[`${setting}_FILE`];
  const [, repositoryName, revision = 'main'] = HUB_NAME_PATTERN.exec(settings[setting]) ?? [];
  if (!repositoryName) {
    throw new ServiceError(
      'INVALID_SETTING',
      `MEMORY_${setting} must be a hub name such as owner/model, or a directory that contains ${weightsFileName}`,
    );
  }
  const directory = resolve(settings.LOCAL_MODEL_CACHE_DIR, repositoryName, revision);
  return {
    directory,
    convertedBasePath: join(directory, weightsFileName),
    getVersion: () => `${repositoryName}@${revision}/${weightsFileName}`,
    async ensureFile(file, { signal, ignoresCache }) {
      if (!ignoresCache && existsSync(join(directory, file))) return;
      const url = new URL(`${settings.LOCAL_MODEL_HUB_URL.replace(/\/$/, '')}/${repositoryName}/resolve/${revision}/${file}`);
      const { HF_TOKEN, HF_HUB_DOWNLOAD_TIMEOUT } = process.env;
      const headers = { 'user-agent': 'memoryd', ...(HF_TOKEN && { authorization: `Bearer ${HF_TOKEN.trim()}` }) };
      const timeoutSeconds = Number(HF_HUB_DOWNLOAD_TIMEOUT) || DOWNLOAD_TIMEOUT_SECONDS;
      try {
        await writeFileAtomic(join(directory, file), streamDownload(url, { headers, timeoutSeconds, signal }));
      } catch (cause) {
        const problem = cause instanceof HttpStatusError ? `returned HTTP ${cause.status}` : getErrorMessage(cause);
        const remedy = `without a network, set MEMORY_${setting} to a local directory`;
        throw new DownloadError(`the download failed (${remedy}): ${url.origin}${url.pathname} ${problem}`, { cause });
      }
    },
    deleteDownloadedFile: (file) => rm(join(directory, file), { force: true }),
  };
}

async function convertWeights(source: ModelSource, weightsFileName: string, graphPath: string, options: FetchOptions): Promise<void> {
  // Validate config.json first, to avoid downloading weights that cannot be converted.
  await source.ensureFile('config.json', options);
  const config = parseEncoderConfig(JSON.parse(await readFile(join(source.directory, 'config.json'), 'utf8')));
  await source.ensureFile(weightsFileName, options);
  // Convert in a dedicated worker thread, whose memory is released when it exits.
  const worker = startWorkerThread<ConversionWorker>(new URL('./conversion/conversion-worker.js', import.meta.url));
  try {
    await worker.call('convert', config, resolve(source.directory, weightsFileName), graphPath);
  } catch (error) {
    // Another process may have finished the conversion first and deleted the weights.
    if (options.ignoresCache || !existsSync(graphPath)) throw error;
  } finally {
    await worker.close();
  }
  await source.deleteDownloadedFile(weightsFileName);
}

/**
 * Interprets `setting` as a local directory if that contains the weights file, and otherwise as `owner/name[@revision]` on the model hub.
 */
export function resolveModelFiles(settings: Settings, setting: ModelSetting = 'LOCAL_MODEL'): ModelFiles {
  const weightsFileName = settings[`${setting}_FILE`];
  const source = createDirectorySource(settings, setting) ?? createHubSource(settings, setting);
  const convertedSuffix = weightsFileName.endsWith('.safetensors') ? `.${CONVERSION_VERSION}.onnx` : '';
  const graphPath = convertedSuffix ? source.convertedBasePath + convertedSuffix : resolve(source.directory, weightsFileName);
  async function fetchFiles(options: FetchOptions): Promise<void> {
    for (const file of ['tokenizer.json', 'tokenizer_config.json']) await source.ensureFile(file, options);
    if (options.ignoresCache || !existsSync(graphPath))
      await (convertedSuffix ? convertWeights(source, weightsFileName, graphPath, options) : source.ensureFile(weightsFileName, options));
  }
  return {
    directory: source.directory,
    graphPath,
    cacheBasePath: source.convertedBasePath,
    getVersion: () => source.getVersion() + convertedSuffix,
    ensureAvailable: (signal) => fetchFiles({ signal, ignoresCache: false }),
    replaceCachedFiles: (signal) => fetchFiles({ signal, ignoresCache: true }),
  };
}
