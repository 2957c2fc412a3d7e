import { rmSync } from 'node:fs';
import { join } from 'node:path';
import PQueue from 'p-queue';
import { startPostgres } from '../../test/support/servers/postgres.mjs';
import { createServerDirectory, findFreePort, startServerProcess } from '../../test/support/servers/server-process.mjs';
import { createPeerEnv, installCondaPackages, installVirtualEnvironment } from './install.mjs';
import { toRecallResponse } from './response.mjs';

const BATCH_SIZE = 100;
const PAGE_SIZE = 1000;
/** Without a reranker, graph neighbors and recent messages would outrank the real matches, so both are disabled. */
const NO_RERANKER_SETTINGS = { RERANKER_PROVIDER: 'rrf', ENABLE_GRAPH_RETRIEVAL: 'false', RECENCY_DECAY_FUNCTION: 'none' };

function createServerEnv({ embedder, useReranker, reranker }, databaseUrl) {
  const settings = {
    DATABASE_URL: databaseUrl,
    // Stores each text verbatim, with no extraction and no observations.
    LLM_PROVIDER: 'none',
    EMBEDDINGS_PROVIDER: 'openai',
    EMBEDDINGS_OPENAI_BASE_URL: embedder.url,
    EMBEDDINGS_OPENAI_API_KEY: 'none',
    EMBEDDINGS_OPENAI_MODEL: embedder.name,
    EMBEDDINGS_QUERY_PREFIX: embedder.prefixes.query,
    EMBEDDINGS_PASSAGE_PREFIX: embedder.prefixes.document,
    ...(useReranker ? reranker && { RERANKER_LOCAL_MODEL: reranker } : NO_RERANKER_SETTINGS),
    MCP_ENABLED: 'false',
    LOG_LEVEL: 'warning',
  };
  return createPeerEnv({
    ...Object.fromEntries(Object.entries(settings).map(([name, value]) => [`HINDSIGHT_API_${name}`, value])),
    // A .env file in any parent directory would override these settings.
    PYTHON_DOTENV_DISABLED: '1',
    LITELLM_LOCAL_MODEL_COST_MAP: 'True',
  });
}

/** Without a chat model Hindsight extracts no entities, so the author is passed explicitly. */
const toRetainItem = ({ author, content, time }, position) => ({
  content,
  timestamp: time,
  entities: author ? [{ text: author }] : [],
  metadata: { position: String(position) },
});

const getMemoriesPath = ({ name }) => `/v1/default/banks/${encodeURIComponent(name)}/memories`;

/** Runs Hindsight's server on PostgreSQL with pgvector. Each workspace maps to a Hindsight bank. */
export async function withHindsightServer(deps, work) {
  const command = join(installVirtualEnvironment('hindsight'), 'hindsight-api');
  const initdb = join(installCondaPackages('pgvector', 'postgresql=18', 'pgvector'), 'bin', 'initdb');
  await using servers = new AsyncDisposableStack();
  const postgres = servers.adopt(await startPostgres({ fsync: true, initdb }), (server) => server.remove());
  const directory = servers.adopt(createServerDirectory(), (path) => rmSync(path, { recursive: true }));
  const port = await findFreePort();

  async function callApi(path, body) {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, {
      ...(body && { method: 'POST', body: JSON.stringify(body) }),
      headers: { 'content-type': 'application/json' },
    });
    if (!response.ok) throw new Error(`${path} answered HTTP ${response.status}: ${await response.text()}`);
    return response.json();
  }

  const server = await startServerProcess({
    command,
    // By default it binds every interface.
    args: ['--host', '127.0.0.1', '--port', port],
    options: { env: createServerEnv(deps, postgres.url.replace('postgres:', 'postgresql:')) },
    directory,
    // The first start downloads the reranker.
    startTimeoutMs: 600_000,
    probe: () => callApi('/health'),
  });
  servers.defer(() => server.stop());

  return await work({
    description: `hindsight-api-slim ${(await callApi('/version')).api_version}, reranker: ${deps.useReranker ? (deps.reranker ?? 'its own') : 'none'}`,
    async retain(workspace, concurrency = 1) {
      const items = workspace.messages.map(toRetainItem);
      const batches = Array.from({ length: Math.ceil(items.length / BATCH_SIZE) }, () => items.splice(0, BATCH_SIZE));
      await new PQueue({ concurrency }).addAll(batches.map((batch) => () => callApi(getMemoriesPath(workspace), { items: batch })));
    },
    list: (workspace, limit, offset) => callApi(`${getMemoriesPath(workspace)}/list?limit=${limit}&offset=${offset}`),
    recall: async (workspace, request) => (await callApi(`${getMemoriesPath(workspace)}/recall`, request)).results,
  });
}

export function withHindsight(deps, work) {
  // Graph search hits have no metadata, so message positions are looked up by id.
  const positionsById = new Map();
  return withHindsightServer(deps, ({ description, retain, list, recall }) =>
    work({
      description,
      async store(workspace) {
        await retain(workspace);
        for (let offset = 0, total = 1; offset < total; offset += PAGE_SIZE) {
          const page = await list(workspace, PAGE_SIZE, offset);
          for (const { id, metadata } of page.items) positionsById.set(id, Number(metadata.position));
          total = page.total;
        }
      },
      async search(workspace, { question, asked_at }) {
        const results = await recall(workspace, { query: question, query_timestamp: asked_at });
        const hits = results.map(({ id, text }) => ({ position: positionsById.get(id), text }));
        return toRecallResponse(hits, workspace, deps.settings);
      },
    }),
  );
}
