import { expect, test } from 'vitest';
import { findDataResidue } from '../support/data-residue.js';
import { startDedicatedService } from '../support/lifecycle.js';
import { createMessage, createTaskResult } from '../support/workspace.js';

const SECRET_BODY = 'wWPw5k4aXcaT4fNP0UcnZwJUVFk6LO0pINUx';
const TOKEN = `ghp_${SECRET_BODY}`;

test('a secret in any input is masked in tables, indexes, prompts and embedding requests', async () => {
  const { model, service, ws } = await startDedicatedService();
  const embeddedTexts = [];
  const { embed } = model;
  model.embed = (texts) => embeddedTexts.push(...texts) && embed(texts);

  await ws.updateSettings({ instructions: `Never keep ${TOKEN}.` });
  await ws.ingestAndConsolidate(
    createMessage(`The token is ${TOKEN}.`),
    createMessage(`トークンは${TOKEN}です`),
    createMessage(`数据库是postgres://app:${SECRET_BODY}@db.example/app，请保密`),
    createMessage('Before the edit.', { id: '1' }),
    createTaskResult(`It took ${TOKEN}.`, { task: `Log in with ${TOKEN}` }),
  );
  await ws.ingestAndConsolidate(createMessage(`After the edit: ${TOKEN}`, { id: '1', editTime: service.now() }));
  const { id } = await ws.createMemory(`Written ${TOKEN}`);
  expect(await ws.updateMemory(id, { text: `Edited ${TOKEN}` })).toMatchObject({ text: 'Edited ********' });
  await ws.recall(`Whose token is ${TOKEN}?`, { recent: [`I found ${TOKEN}`] });

  expect(await ws.recallTexts('数据库')).toContain('数据库是postgres://app:********@db.example/app，请保密');
  expect(embeddedTexts).toEqual(expect.arrayContaining(['トークンは********です', expect.stringContaining('Whose token')]));
  expect(JSON.stringify([embeddedTexts, model.calls])).not.toContain(SECRET_BODY);
  expect(await findDataResidue(service, SECRET_BODY, SECRET_BODY.toLowerCase())).toEqual([]);
});
