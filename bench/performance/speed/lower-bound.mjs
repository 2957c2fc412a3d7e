// A lower bound on Recall latency: an empty RPC, plus an embedding call, plus the slower of the unfiltered keyword and vector searches.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { connectGrpc } from '../../../dist/client/grpc.js';
import { analyzeQuery } from '../../../dist/core/text/tokenizer.js';
import { quantizeVector } from '../../../dist/core/util/vector-math.js';
import { postJson } from '../../../dist/infra/models/remote/http-client.js';
import { computeQuantile, measureMs } from '../../lib/measurement.mjs';
import { measureAgreement, VECTOR_HIT_COUNT } from './agreement.mjs';
import { roundMs } from './search-latency.mjs';

const AGREEMENT_QUERY_COUNT = 100;

/**
 * Interleaves the steps as a Recall does, and discards the first half of `queries` as a warm-up. `response` is a real Recall response.
 * Also reports how well the vector search agrees with an exact one.
 */
export async function measureLowerBound(searches, embedder, response, queries) {
  const server = new Worker(new URL('./stub-rpc-worker.mjs', import.meta.url), { workerData: response });
  const grpc = connectGrpc(`127.0.0.1:${(await once(server, 'message'))[0]}`);
  const url = new URL(`${embedder.url}/embeddings`);
  const times = { 'empty RPC': [], 'embedding call': [], 'keyword search': [], 'vector search': [] };
  const queryVectors = [];
  for (const query of queries) {
    const { terms } = analyzeQuery(query);
    if (terms.length === 0) continue;
    let embeddingResponse = null;
    times['empty RPC'].push(await measureMs(() => grpc.memory.recall({ workspace: 'bench', query })));
    times['embedding call'].push(
      await measureMs(async () => (embeddingResponse = await postJson(url, { input: [query] }, { timeoutSeconds: 10 }))),
    );
    const vector = quantizeVector(embeddingResponse.data[0].embedding);
    queryVectors.push(vector);
    times['keyword search'].push(await measureMs(() => searches.searchKeywords(terms)));
    times['vector search'].push(await measureMs(() => searches.searchVectors(vector, VECTOR_HIT_COUNT)));
  }
  grpc.close();
  const agreement = await measureAgreement(searches, queryVectors.slice(0, AGREEMENT_QUERY_COUNT));
  await searches.close();
  await server.terminate();
  const medians = Object.entries(times).map(([name, samples]) => [name, roundMs(computeQuantile(samples.slice(samples.length / 2), 0.5))]);
  const [rpc, embedding, ...searchMedians] = medians.map(([, ms]) => ms);
  return {
    'lower bound': roundMs(rpc + embedding + Math.max(...searchMedians)),
    ...Object.fromEntries(medians),
    'agreement with exact': agreement,
  };
}
