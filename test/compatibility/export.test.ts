import { expect, test } from 'vitest';
import { runCli } from '../support/cli.js';
import { createMessage } from '../support/workspace.js';
import {
  expectRecordedResponses,
  expectTombstonesEnforced,
  getFixturePath,
  startFixtureService,
  waitUntilRecallIsReady,
} from './support.js';

test('an export written by release 0.1.0 imports, returns the recorded responses and keeps its tombstones', async () => {
  const { service, ws } = await startFixtureService();
  const result = await runCli(['import', '-w', ws.name, getFixturePath('export/workspace.jsonl')], {
    env: { MEMORY_URL: service.httpUrl },
  });
  expect(result).toMatchObject({ code: 0 });
  await waitUntilRecallIsReady(ws);
  await expectRecordedResponses(service, 'export/responses.jsonl', { isImported: true });
  await expectTombstonesEnforced(ws);
});

test('an all-history rebuild replaces the text of the memories that 0.1.0 extracted, however often their batch is edited', async () => {
  const { model, service, ws, resumeRebuild } = await startFixtureService();
  await runCli(['import', '-w', ws.name, getFixturePath('export/workspace.jsonl')], { env: { MEMORY_URL: service.httpUrl } });
  await waitUntilRecallIsReady(ws);
  const { id } = (await ws.listMemories()).find(({ text }) => text === 'The database is PostgreSQL.');
  const editFirstMessage = (revision) =>
    ws.ingest(createMessage(`Edit ${revision}`, { id: 'mysql', channel: 'backend', editTime: service.now() + revision }));
  const { extract } = model;
  let editCount = 0;
  model.extract = async (call) => {
    // Only the rebuild extracts the invoice message. Consolidation extracts the edited one too.
    if (call.lines.some(({ text }) => text.includes('請求書')) && editCount < 12) await editFirstMessage(++editCount);
    const proposals = extract(call);
    return proposals.status
      ? proposals
      : proposals.map((proposal) => ({ ...proposal, text: proposal.text.replace('PostgreSQL.', 'PostgreSQL now.') }));
  };
  resumeRebuild();
  await ws.rebuild();
  expect(editCount).toBe(12);
  expect((await ws.getMemory(id)).memory.text).toBe('The database is PostgreSQL now.');
});
