// Serves memoryd's local embedding model at an OpenAI-compatible endpoint on loopback. Peers add the query and document prefixes.
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import Database from 'better-sqlite3';
import { getEmbeddingPrefixes } from '../../dist/infra/models/create-models.js';
import { createOnnxEmbeddingBackend } from '../../dist/infra/models/onnx/onnx-embedder.js';

const NOOP_USAGE_METER = { measureCall: (_context, _target, call) => call({}) };

function normalizeVector(values) {
  const length = Math.hypot(...values);
  return Float32Array.from(values, (value) => value / length);
}

function openCache(file) {
  const db = new Database(file);
  db.exec('pragma journal_mode = wal; pragma synchronous = normal; create table if not exists vectors (key blob primary key, vector blob)');
  const select = db.prepare('select vector from vectors where key = ?').pluck();
  const insert = db.prepare('insert or replace into vectors values (?, ?)');
  return {
    get(key) {
      const bytes = select.get(key);
      return bytes && new Float32Array(Uint8Array.from(bytes).buffer);
    },
    set: (key, vector) => insert.run(key, Buffer.from(vector.buffer)),
    close: () => db.close(),
  };
}

export async function serveEmbedder(settings, cacheFile) {
  if (settings.EMBEDDING_MODEL_GROUP !== 'local') throw new Error('all systems share the local model: unset MEMORY_EMBEDDING_MODEL_GROUP');
  const cache = cacheFile && openCache(cacheFile);
  const model = createOnnxEmbeddingBackend(settings, NOOP_USAGE_METER);
  await model.load();
  const documentCounts = { all: 0, cached: 0 };
  let isStoring = false;

  const embedText = async (text) => normalizeVector((await model.embedTexts([text], { workspaceId: 0, purpose: 'query' }))[0]);
  // The vector of a fixed text identifies the model in cache keys: any setting that changes the model's output changes it.
  const probeVector = await embedText('The meeting is on Monday.');
  const modelKey = hash('sha256', probeVector);

  async function embedDocument(text) {
    const key = hash('sha256', modelKey + text, 'buffer');
    const cachedVector = cache?.get(key);
    documentCounts.all++;
    if (cachedVector) documentCounts.cached++;
    const vector = cachedVector ?? (await embedText(text));
    if (!cachedVector) cache?.set(key, vector);
    return vector;
  }

  async function createEmbeddingResponse({ input, encoding_format }) {
    const vectors = await Promise.all([input].flat().map(isStoring ? embedDocument : embedText));
    const encode = (vector) => (encoding_format === 'base64' ? Buffer.from(vector.buffer).toString('base64') : [...vector]);
    return {
      object: 'list',
      model: model.name,
      data: vectors.map((vector, index) => ({ object: 'embedding', index, embedding: encode(vector) })),
    };
  }

  const server = createServer(async (request, response) => {
    const send = (status, body) => response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    try {
      if (request.url === '/embeddings') send(200, await createEmbeddingResponse(await json(request)));
      else send(404, { error: { message: 'only /embeddings is served' } });
    } catch ({ message }) {
      send(500, { error: { message } });
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    name: model.name,
    url: `http://127.0.0.1:${server.address().port}`,
    dimension: probeVector.length,
    prefixes: getEmbeddingPrefixes(model.name, settings),
    documentCounts,
    /** Enables the cache only during `work`, so that search times always include embedding the query. */
    async withDocumentCache(work) {
      isStoring = true;
      await work().finally(() => (isStoring = false));
    },
    async [Symbol.asyncDispose]() {
      server.close();
      await model.close();
      cache?.close();
    },
  };
}
