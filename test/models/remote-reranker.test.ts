import { expect, test } from 'vitest';
import { MINUTE } from '../../src/core/util/time.js';
import { metrics } from '../../src/infra/telemetry/metrics.js';
import { scrapeMetrics, sumMetric } from '../support/metrics.js';
import { startTestModel } from '../support/model.js';
import { startTestService } from '../support/service.js';
import { createTestDependencies, hangForever } from './support.js';

const TEXTS = ['a', 'b'];
const createResults = (...pairs) => pairs.map(([index, relevance_score]) => ({ index, relevance_score }));
const expectCloseTo = (...values) => values.map((value) => expect.closeTo(value, 2));

async function setUpRemoteReranker(rerank, settings = {}) {
  const model = await startTestModel({ rerank });
  return { model, ...(await createTestDependencies({ ...model.rerankSettings, ...settings })) };
}

test('a remote reranker is available immediately, and sends the API key, EXTRA_BODY and truncated texts', async () => {
  const groupSettings = { MODEL_GROUP_RERANK_API_KEY: 'own', MODEL_GROUP_RERANK_EXTRA_BODY: '{"return_documents":false}' };
  const { model, reranker, scoreTexts } = await setUpRemoteReranker(() => [0, 1], groupSettings);
  expect(reranker.checkAvailability()).toBe(true);
  expect(await scoreTexts('q', [])).toEqual([]);
  expect(await scoreTexts('q', ['a', 'b'.repeat(100_000)])).toEqual(expectCloseTo(-20.72, 20.72));
  expect(model.rerankRequests).toMatchObject([{ headers: { authorization: 'Bearer own' } }]);
  const documents = ['a', `${'b'.repeat(1999)}…`];
  expect(model.rerankRequests[0].body).toEqual({ model: 'scripted', query: 'q', documents, return_documents: false });
});

test.each([
  ['Cohere', { id: 'x', results: createResults([1, 0.9], [0, 0.5]), meta: { billed_units: { search_units: 1 } } }, 3],
  [
    'Jina and vLLM',
    { results: createResults([1, 0.9], [0, 0.5]).map((r) => ({ ...r, document: { text: '' } })), usage: { total_tokens: 7 } },
    7,
  ],
  ['Voyage', { object: 'list', data: createResults([1, 0.9], [0, 0.5]), usage: { total_tokens: 7 } }, 7],
  ['llama.cpp', { object: 'list', results: createResults([1, 2.197], [0, 0]), usage: { prompt_tokens: 7, total_tokens: 7 } }, 7],
])('a response in the format of %s yields logits in input order', async (_, body, inputTokens) => {
  const { scoreTexts, getUsage } = await setUpRemoteReranker(() => ({ body }));
  expect(await scoreTexts('q', TEXTS)).toEqual(expectCloseTo(0, 2.197));
  expect((await getUsage()).all).toMatchObject({ calls: 1, inputTokens, unpricedCalls: 1 });
});

test('after a server returns logits, later scores between 0 and 1 are also treated as logits', async () => {
  const { model, scoreTexts } = await setUpRemoteReranker(() => [-3, 4]);
  await scoreTexts('q', TEXTS);
  model.rerank = () => [0.2, 0.7];
  expect(await scoreTexts('q', TEXTS)).toEqual([0.2, 0.7]);
});

test.each([
  ['too few scores', { body: { results: createResults([0, 0.5]) } }, 'one score for each text'],
  ['a duplicate index', { body: { results: createResults([0, 0.5], [0, 0.4]) } }, 'one score for each text'],
  ['an unknown index', { body: { results: createResults([0, 0.5], [2, 0.4]) } }, 'one score for each text'],
  ['a null score', { body: { results: createResults([0, 0.5], [1, null]) } }, 'one score for each text'],
  ['a non-object body', { body: 'Welcome!' }, 'one score for each text'],
  ['HTTP 401', { status: 401 }, 'MEMORY_MODEL_GROUP_RERANK_API_KEY'],
  ['HTTP 429', { status: 429 }, 'HTTP 429'],
])('%s fails the call without a retry, and marks the model unhealthy until a call succeeds', async (_, answer, error) => {
  const { model, reranker, scoreTexts, advanceClock } = await setUpRemoteReranker(() => answer);
  await expect(scoreTexts('q', TEXTS)).rejects.toMatchObject({ reason: 'MODEL_UNAVAILABLE', message: expect.stringContaining(error) });
  expect(model.rerankRequests).toHaveLength(1);
  expect(reranker.isHealthy).toBe(false);

  model.rerank = () => [0.1, 0.2];
  advanceClock(MINUTE);
  expect(reranker.checkAvailability()).toBe(true);
  await scoreTexts('q', TEXTS);
  expect(reranker.isHealthy).toBe(true);
});

test('a rejected input fails only that call, and the error does not quote the input', async () => {
  const { reranker, scoreTexts } = await setUpRemoteReranker(() => ({ status: 400, message: 'too long: hunter2' }));
  await expect(scoreTexts('q', TEXTS)).rejects.toMatchObject({ reason: 'MODEL_REFUSED', message: expect.not.stringContaining('hunter2') });
  expect(reranker.isHealthy).toBe(true);
});

test('while the server hangs, calls wait in a bounded queue, and aborted calls are never sent', async () => {
  const { model, reranker, scoreTexts } = await setUpRemoteReranker(hangForever, { MODEL_GROUP_RERANK_CONCURRENCY: 1 });
  const [sentController, queuedController] = [new AbortController(), new AbortController()];
  const sentOutcome = scoreTexts('q', TEXTS, sentController.signal).catch((error) => error.name);
  const queuedOutcomes = Promise.allSettled([1, 2, 3].map(() => scoreTexts('q', TEXTS, queuedController.signal)));
  await expect(scoreTexts('q', TEXTS)).rejects.toThrow('busy');
  await expect.poll(() => model.rerankRequests).toHaveLength(1);
  queuedController.abort();
  expect(await queuedOutcomes).toMatchObject(Array(3).fill({ reason: { name: 'AbortError' } }));
  sentController.abort();
  expect(await sentOutcome).toBe('AbortError');

  expect(reranker.isHealthy).toBe(true);
  model.rerank = () => [0.1, 0.2];
  await scoreTexts('q', TEXTS);
  expect(model.rerankRequests).toHaveLength(2);
});

test('the cost budget applies to reranking, and the chat token budget does not', async () => {
  const budgets = { DAILY_COST_BUDGET: 0.01, DAILY_TOKEN_BUDGET: 0, MODEL_GROUP_RERANK_INPUT_PRICE: 1000 };
  const { reranker, scoreTexts, getUsage } = await setUpRemoteReranker(() => [0.1, 0.2], budgets);
  await scoreTexts('q', TEXTS);
  await expect(scoreTexts('q', TEXTS)).rejects.toMatchObject({ reason: 'BUDGET_SPENT' });
  expect((await getUsage()).all).toMatchObject({ calls: 1, costUsd: 0.02 });
  expect(reranker.isHealthy).toBe(true);
});

test('Diagnose checks the reranker and query rewriting, and reports each failure', async () => {
  // The metrics registry is global, and still has the series of earlier tests in this process.
  metrics.modelCalls.reset();
  const model = await startTestModel();
  const settings = { ...model.rerankSettings, ...model.chatSettings, ENHANCED_RETRIEVAL_TIMEOUT_SECONDS: 600 };
  const service = await startTestService({ ...settings, ENABLE_ENHANCED_RETRIEVAL: true, EMBEDDING_MODEL_GROUP: 'none' });
  const getChecks = async () => Object.fromEntries((await service.admin.diagnose({})).checks.map((check) => [check.name, check]));
  expect(await getChecks()).toMatchObject({ reranker: { ok: true }, rewriting: { ok: true } });
  expect(sumMetric(await scrapeMetrics(service), 'model_calls_total', { purpose: 'rerank' })).toBeDefined();

  Object.assign(model, { rerank: () => [0.5, 0.5], rewrite: () => 'On Monday.' });
  expect(await getChecks()).toMatchObject({
    reranker: { ok: false, detail: expect.stringContaining('relevant text first') },
    rewriting: { ok: false, remedy: expect.stringContaining('MEMORY_REWRITE_MODEL_GROUP') },
  });
  model.rerank = () => ({ status: 401 });
  expect((await getChecks()).reranker).toMatchObject({ ok: false, remedy: 'check MEMORY_MODEL_GROUP_RERANK_API_KEY' });
});

test('RERANK_MODEL_GROUP=none disables the reranker, and an undefined group fails startup', async () => {
  expect((await createTestDependencies({ RERANK_MODEL_GROUP: 'none' })).reranker).toBeUndefined();
  await expect(createTestDependencies({ RERANK_MODEL_GROUP: 'jina' })).rejects.toThrow('MEMORY_MODEL_GROUP_JINA_BASE_URL');
});
