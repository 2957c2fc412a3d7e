import { once } from 'node:events';
import { createReadStream, existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { writeFileAtomic } from '../../src/core/util/atomic-write.js';
import { readSettings } from '../../src/infra/config/settings.js';
import { ensureWorkspace } from '../../src/infra/store/queries/workspaces.js';
import { createDependencies } from '../../src/server/dependencies.js';
import { createTestDirectory } from '../support/backend.js';
import { createServiceEnv } from '../support/service-process.mjs';

export const EMBEDDING_MODEL_NAME = 'sentence-transformers/all-MiniLM-L6-v2';
export const RERANK_MODEL_NAME = 'cross-encoder/ms-marco-MiniLM-L6-v2';

/**
 * Returns a directory with the unconverted files of the hub model `name`. It is cached between test runs, so that each run can convert the
 * model without downloading it.
 */
export async function downloadPublishedModel(name) {
  const { LOCAL_MODEL_CACHE_DIR, LOCAL_MODEL_HUB_URL } = readSettings({}).settings;
  const directory = join(LOCAL_MODEL_CACHE_DIR, '.published', name);
  for (const file of ['config.json', 'tokenizer.json', 'tokenizer_config.json', 'model.safetensors']) {
    if (existsSync(join(directory, file))) continue;
    const response = await fetch(`${LOCAL_MODEL_HUB_URL}/${name}/resolve/main/${file}`);
    if (!response.ok) throw new Error(`${response.url} returned HTTP ${response.status}`);
    await writeFileAtomic(join(directory, file), response.body);
  }
  return directory;
}

/**
 * Serves `directory` as the hub model `owner/model`. `handlerOverrides` maps a file name to a function that writes the response instead.
 */
export async function startMockHub(directory, handlerOverrides = {}) {
  const requestedFiles = [];
  const server = createServer((request, response) => {
    const file = request.url.replace('/owner/model/resolve/main/', '');
    requestedFiles.push(file);
    if (handlerOverrides[file]) handlerOverrides[file](response);
    else createReadStream(join(directory, file)).pipe(response);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return {
    requestedFiles,
    settings: { LOCAL_MODEL_HUB_URL: `http://127.0.0.1:${server.address().port}`, LOCAL_MODEL_CACHE_DIR: createTestDirectory() },
  };
}

/** Creates the service's dependencies, with one workspace and a clock that can be advanced. */
export async function createTestDependencies(settings) {
  const resources = new AsyncDisposableStack();
  const close = () => resources.disposeAsync();
  const env = createServiceEnv({ DATA_DIR: createTestDirectory(), EMBEDDING_MODEL_GROUP: 'none', ...settings });
  onTestFinished(close);
  let clockOffsetMs = 0;
  const clock = () => Date.now() + clockOffsetMs;
  const deps = await createDependencies(readSettings(env).settings, clock, (closer) => resources.defer(closer));
  const { id: workspaceId } = await ensureWorkspace(deps.store.kysely, 'acme', clock());
  return {
    ...deps,
    close,
    workspaceId,
    advanceClock: (ms) => (clockOffsetMs += ms),
    scoreTexts: (query, texts, signal) => deps.reranker.scoreTexts(query, texts, { workspaceId, purpose: 'rerank', signal }),
    getUsage: () => deps.meter.getUsageToday(workspaceId),
  };
}

export const hangForever = () => new Promise(() => {});
