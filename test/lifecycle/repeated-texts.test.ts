import { expect, test } from 'vitest';
import { startSharedService } from '../support/lifecycle.js';
import { createMessage } from '../support/workspace.js';

const { model, createWorkspace } = await startSharedService();
const TEXT = 'The nightly build passed.';

/** Returns a function that ingests TEXT, and returns how many times the model has embedded it as a document. */
function countEmbeddings() {
  const { embed } = model;
  let embeddingCount = 0;
  model.embed = (texts) => {
    embeddingCount += texts.filter((text) => text === TEXT).length;
    return embed(texts);
  };
  return async (ws, fields) => {
    await ws.ingestAndIndex([createMessage(TEXT, fields)]);
    return embeddingCount;
  };
}

test('a repeated text is embedded once per workspace and scope', async () => {
  const [ingestText, ws] = [countEmbeddings(), createWorkspace()];
  expect(await ingestText(ws, { id: 'first' })).toBe(1);
  expect(await ingestText(ws, { id: 'second', channel: 'builds' })).toBe(1);
  expect(await ingestText(ws, { id: 'third', channel: 'direct', private: true })).toBe(2);
  expect(await ingestText(createWorkspace(), { id: 'first' })).toBe(3);
});

test('a repeated text keeps its vector when the original is forgotten, and no vector is reused after all are', async () => {
  const [ingestText, ws] = [countEmbeddings(), createWorkspace()];
  const forgetMessage = (id) => ws.forget({ sources: [{ channel: 'general', id }] });
  await ingestText(ws, { id: 'first' });
  await ingestText(ws, { id: 'second' });
  await forgetMessage('first');
  const { items } = await ws.recall('The nightly build passed', { explain: true });
  expect(items).toMatchObject([{ text: TEXT, signals: expect.arrayContaining([expect.objectContaining({ name: 'similarity' })]) }]);
  expect(await ingestText(ws, { id: 'third' })).toBe(1);
  await forgetMessage('second');
  await forgetMessage('third');
  expect(await ingestText(ws, { id: 'fourth' })).toBe(2);
});
