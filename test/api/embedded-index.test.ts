import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startTestModel } from '../support/model.js';
import { startService, startTestService } from '../support/service.js';
import { createSmallTalk } from '../support/small-talk.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const FACT = 'The spare key is under the flowerpot.';

const INDEX_FAULTS = {
  deleted: (directory) => rmSync(directory, { recursive: true }),
  overwritten(directory) {
    for (const file of readdirSync(directory, { recursive: true }).filter((name) => name.endsWith('.db'))) {
      writeFileSync(join(directory, file), 'x'.repeat(8192));
    }
  },
};

test.each(Object.keys(INDEX_FAULTS))('index files that were %s are rebuilt without embedding the documents again', async (fault) => {
  const model = await startTestModel();
  const service = await startTestService(model.embeddingSettings);
  const ws = createWorkspaceClient(service);
  // The 600 later messages push FACT out of the recent rows that Recall scans while the index is unavailable.
  await ws.ingestAndIndex([createMessage(FACT), ...createSmallTalk(600)]);
  const { context } = await ws.recall('spare key');
  expect(context).toContain(FACT);

  await service.restart({}, () => INDEX_FAULTS[fault](join(service.dataDir, 'index')));
  const embeddedTexts = [];
  const { embed } = model;
  model.embed = (texts) => embeddedTexts.push(...texts) && embed(texts);
  expect((await ws.recall('spare key')).degraded).toContain('index');
  await expect.poll(() => ws.recall('spare key')).toMatchObject({ context, degraded: [] });
  expect(new Set(embeddedTexts)).toEqual(new Set(['spare key']));
});

test('deleting the index files of a running service loses no data', async () => {
  const service = await startTestService({ EMBEDDING_MODEL_GROUP: 'none' });
  const ws = createWorkspaceClient(service);
  await ws.ingestAndIndex([createMessage(FACT), ...createSmallTalk(600)]);
  INDEX_FAULTS.deleted(join(service.dataDir, 'index'));
  await ws.ingest(createMessage('The spare key is silver.', { channel: 'other' }));
  await expect.poll(() => ws.recallTexts('spare key')).toHaveLength(2);
});

test('a second service on the same data directory fails to start', async () => {
  const { dataDir } = await startTestService({ EMBEDDING_MODEL_GROUP: 'none' });
  await expect(startService({ DATA_DIR: dataDir })).rejects.toThrow(/in use by another memoryd/);
});
