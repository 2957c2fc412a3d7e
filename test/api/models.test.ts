import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { downloadPublishedModel, EMBEDDING_MODEL_NAME, startMockHub } from '../models/support.js';
import { createTestDirectory } from '../support/backend.js';
import { startTestModel } from '../support/model.js';
import { startService, startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const PUPPY_FACT = 'I adopted a puppy from the shelter.';

test('while the local model downloads, Recall uses keyword search and reports degraded embeddings', async () => {
  const released = Promise.withResolvers();
  const modelDirectory = await downloadPublishedModel(EMBEDDING_MODEL_NAME);
  const serveWeights = (response) =>
    released.promise.then(() => createReadStream(join(modelDirectory, 'model.safetensors')).pipe(response));
  const hub = await startMockHub(modelDirectory, { 'model.safetensors': serveWeights });
  const ws = createWorkspaceClient(await startTestService({ ...hub.settings, LOCAL_MODEL: 'owner/model' }));

  await ws.ingest(createMessage(PUPPY_FACT));
  expect(await ws.recall('puppy')).toMatchObject({ items: [{ text: PUPPY_FACT }], degraded: ['embeddings'] });
  released.resolve();
  await expect.poll(() => ws.recall('Who got a new dog?')).toMatchObject({ items: [{ text: PUPPY_FACT }], degraded: [] });
});

test('the local model loads from a directory', async () => {
  const ws = createWorkspaceClient(
    await startTestService({
      LOCAL_MODEL: await downloadPublishedModel(EMBEDDING_MODEL_NAME),
      LOCAL_MODEL_CACHE_DIR: createTestDirectory(),
    }),
  );
  await ws.ingestAndIndex([createMessage(PUPPY_FACT)]);
  expect(await ws.recallTexts('Who got a new dog?')).toEqual([PUPPY_FACT]);
});

test('a dimension mismatch fails startup with both dimensions in the error', async () => {
  const model = await startTestModel({ dimension: 768 });
  await expect(startService({ ...model.embeddingSettings, EMBEDDING_DIMENSION: 1024 })).rejects.toThrow(/768.*DIMENSION is 1024/);
});

test('Recall meets its deadline when the embedding model hangs', async () => {
  const model = await startTestModel();
  const service = await startTestService(model.embeddingSettings);
  const ws = createWorkspaceClient(service);
  await ws.ingestAndIndex([createMessage(PUPPY_FACT)]);
  model.embed = () => new Promise(() => {});
  const response = await service.memory.recall({ workspace: ws.name, query: 'puppy' }, { timeoutMs: 2000 });
  expect(response).toMatchObject({ items: [{ text: PUPPY_FACT }], degraded: ['embeddings'] });
});

test('a model group sends its configured API key and ignores OPENAI_* variables', async () => {
  vi.stubEnv('OPENAI_API_KEY', 'stray');
  vi.stubEnv('OPENAI_ORG_ID', 'stray');
  onTestFinished(() => void vi.unstubAllEnvs());
  const model = await startTestModel();
  const service = await startTestService({ ...model.chatSettings, EMBEDDING_MODEL_GROUP: 'none' });
  await service.admin.diagnose({});
  await service.restart({ MODEL_GROUP_CHAT_API_KEY: 'own', MODEL_GROUP_CHAT_EXTRA_BODY: '{"response_format":null,"seed":1}' });
  await service.admin.diagnose({});
  expect(JSON.stringify(model.calls)).not.toContain('stray');
  expect(model.calls.map(({ headers }) => headers.authorization)).toEqual([undefined, 'Bearer own']);
  expect(model.calls[1].body).toHaveProperty('seed', 1);
  expect(model.calls[1].body).not.toHaveProperty('response_format');
});
