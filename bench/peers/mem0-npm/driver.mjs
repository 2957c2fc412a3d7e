// Child process of mem0-npm.mjs: runs mem0 without inference, with its files in the working directory.
import { Memory } from 'mem0ai/oss';
import manifest from './package.json' with { type: 'json' };

const { embedder, weaviate } = JSON.parse(process.argv[2]);
const USER_ID = 'workspace';
const COLLECTION = 'Mem0';
const BATCH_SIZE = 100;
/** Properties that mem0 writes but does not declare. It relies on Weaviate's auto-schema, which is disabled here. */
const UNDECLARED_PROPERTIES = { textLemmatized: 'text', createdAt: 'date', time: 'number' };

async function connectWeaviate() {
  const { connectToCustom } = await import('weaviate-client');
  const [http, grpc] = [new URL(weaviate.WEAVIATE_URL), new URL(weaviate.WEAVIATE_GRPC_URL)];
  return connectToCustom({ httpHost: http.hostname, httpPort: Number(http.port), grpcHost: grpc.hostname, grpcPort: Number(grpc.port) });
}

// Pass mem0 a connected client, because it would otherwise assume the default gRPC port.
const client = weaviate && (await connectWeaviate());
const collection = client?.collections.use(COLLECTION);
// mem0 constructs a chat client that it never calls here. It also gets the loopback URL.
const loopbackProvider = { provider: 'openai', config: { baseURL: embedder.url, apiKey: 'none' } };
const memory = new Memory({
  llm: loopbackProvider,
  embedder: loopbackProvider,
  vectorStore: {
    provider: client ? 'weaviate' : 'memory',
    config: { dimension: embedder.dimension, ...(client ? { client, collectionName: COLLECTION } : { dbPath: 'vectors.db' }) },
  },
  // Avoids one history commit per message.
  disableHistory: true,
});
// Waits for the store to open.
await memory.getAll({ filters: { user_id: USER_ID } });
if (collection)
  for (const [name, dataType] of Object.entries(UNDECLARED_PROPERTIES)) await collection.config.addProperty({ name, dataType });

// The mock embedding server accepts only an array as `input`.
memory.embedder.embed = async (text) => (await memory.embedder.embedBatch([text]))[0];

// mem0 swallows keyword search errors, and would then be timed on the vector search alone.
let hasKeywordSearchFailed = false;
const keywordSearch = memory.vectorStore.keywordSearch.bind(memory.vectorStore);
memory.vectorStore.keywordSearch = async (keywords, ...args) => {
  // A query of stop words has no keywords, and Weaviate rejects an empty search. mem0 then goes on with the vector hits.
  if (!keywords.trim()) return keywordSearch(keywords, ...args);
  const hits = await keywordSearch(keywords, ...args).catch(console.error);
  if (!hits) hasKeywordSearchFailed = true;
  return hits;
};

let expectedCount = 0;
const addMessage = ({ author, text, time }) => memory.add(`${author}: ${text}`, { userId: USER_ID, metadata: { time }, infer: false });

const methods = {
  async describe() {
    const formatVersions = (...names) => names.map((name) => `${name} ${manifest.dependencies[name]}`).join(', ');
    const store = client
      ? `${formatVersions('weaviate-client')}, Weaviate ${(await client.getMeta()).version}`
      : formatVersions('better-sqlite3');
    return `npm ${formatVersions('mem0ai')}, ${store}; no inference, no history, ${BATCH_SIZE} adds at once; top 20 by vectors and BM25`;
  },

  async store(messages) {
    // Concurrent calls, because mem0 embeds and writes the messages of a single call sequentially.
    for (let i = 0; i < messages.length; i += BATCH_SIZE) await Promise.all(messages.slice(i, i + BATCH_SIZE).map(addMessage));
    expectedCount += messages.length;
    // mem0 ignores objects that Weaviate rejects, so verify the count.
    const actualCount = collection ? await collection.length() : expectedCount;
    if (actualCount !== expectedCount) throw new Error(`Weaviate holds ${actualCount} of ${expectedCount} messages`);
  },

  async search(query) {
    const { results } = await memory.search(query, { filters: { user_id: USER_ID } });
    if (hasKeywordSearchFailed) throw new Error('its keyword search failed; see its error output above');
    return results.length;
  },
};

process.on('message', ({ id, method, argument }) =>
  methods[method](argument).then(
    (result) => process.send({ id, result }),
    (error) => process.send({ id, error: error.message }),
  ),
);
process.once('disconnect', async () => {
  for (const name of [COLLECTION, `${COLLECTION}_entities`]) await client?.collections.delete(name);
  process.exit();
});
