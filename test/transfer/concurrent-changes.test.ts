import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { toJsonString } from '@bufbuild/protobuf';
import { createGrpcTransport } from '@connectrpc/connect-node';
import { expect, test } from 'vitest';
import { connect, ExportRecordSchema, Kind, State } from '../../src/client/connect.js';
import { createTestDirectory } from '../support/backend.js';
import { runCli } from '../support/cli.js';
import { createSource, startSharedService } from '../support/lifecycle.js';
import { createDeletion, createMessage } from '../support/workspace.js';
import { createSupersessionChain, exportRecords, getRecordValues, importRecords, KEYWORDS_ONLY, NOTE_SCRIPTS } from './support.js';

const { model, service, createWorkspace } = await startSharedService({ ...KEYWORDS_ONLY, MASK_SECRETS: false });

const createNote = (id, text, fields = {}) => createMessage(`Note: ${text}`, { id, channel: id, author: `Author of ${id}`, ...fields });
const getExportText = async (ws) =>
  (await exportRecords(service, ws.name)).map((record) => toJsonString(ExportRecordSchema, record)).join('\n');

/** Adds memories that exceed the HTTP/2 flow-control window, so that backpressure suspends the export after the earlier memories were sent. */
async function addPadding(ws, fields = {}) {
  const time = { seconds: 1n };
  const memories = Array.from({ length: 600 }, (_, i) => ({
    case: 'memory',
    value: {
      ...{ id: `padding-${i}`, kind: 'project', origin: 'written', archivedBy: 'person', importance: 1, time, arrivalTime: time },
      text: crypto.getRandomValues(Buffer.alloc(2000)).toString('hex'),
      ...fields,
    },
  }));
  const [header, footer] = [
    { case: 'header', value: { version: 2, workspace: 'padding', exportTime: time } },
    { case: 'footer', value: { memories: memories.length } },
  ];
  const records = [header, ...memories, footer].map((record) => ({ record }));
  await importRecords(service, ws.name, records);
}

/** Returns the export without the padding. Calls `makeChanges` when the first response, with every other record, has arrived. */
async function exportDuring(ws, makeChanges) {
  await addPadding(ws);
  const records = [];
  const { admin } = connect(createGrpcTransport({ baseUrl: service.grpcUrl }));
  for await (const response of admin.export({ workspace: ws.name })) {
    if (records.length === 0) await makeChanges();
    records.push(...response.records.filter(({ record }) => !record.value.id?.startsWith('padding-')));
  }
  records.at(-1).record.value.memories = getRecordValues(records, 'memory').length;
  return records;
}

test("one person's export fails without a footer if a message that it has sent is forgotten", async () => {
  const ws = createWorkspace();
  await ws.ingest(createNote('sent', 'The locker code is 4711.', { ownerId: 'alice' }));
  await addPadding(ws, { ownerId: 'alice' });
  const recordCases = [];
  async function readExport() {
    for await (const { records } of connect(createGrpcTransport({ baseUrl: service.grpcUrl })).admin.export({
      workspace: ws.name,
      ownerId: 'alice',
    })) {
      if (recordCases.length === 0) await ws.forget({ sources: [createSource('sent', 'sent')] });
      recordCases.push(...records.map(({ record }) => record.case));
    }
  }
  await expect(readExport()).rejects.toThrow('changed during the export');
  expect([recordCases.includes('event'), recordCases.includes('footer')]).toEqual([true, false]);
});

test('data that is erased or made private during an export is not in an import, unless the target held it before', async () => {
  Object.assign(model, NOTE_SCRIPTS);
  const [ws, existingTarget] = [createWorkspace(), createWorkspace()];
  const ids = ['forgotten', 'deleted', 'edited', 'emptied', 'author', 'channel', 'private', 'memory', 'corrected', 'kept'];
  const notes = ids.map((id) => createNote(id, `The ${id}word is set.`, { channelName: `${id}name` }));
  await ws.ingestAndConsolidate(createNote('old', 'The database is MySQL.', { time: Date.UTC(2024, 2, 1) }));
  await existingTarget.ingest(notes[0], notes[2]);
  for (const note of notes) await ws.ingestAndConsolidate(note);
  const memories = await ws.ingestAndConsolidate(createNote('new', 'The database is Oracle.'));
  const getMemoryId = (word) => memories.find(({ text }) => text.includes(word)).id;

  const records = await exportDuring(ws, async () => {
    await ws.forget({ sources: [createSource('forgotten', 'forgotten')] });
    await ws.forget({ authorId: 'Author of author' });
    await ws.forget({ channel: 'channel' });
    await ws.forget({ memoryIds: [getMemoryId('memoryword')] });
    await ws.updateMemory(getMemoryId('correctedword'), { text: 'A corrected statement.' });
    await ws.updateMemory(getMemoryId('Oracle'), { text: 'The database is MariaDB.' });
    await ws.ingest(
      createDeletion('deleted', 'deleted'),
      createMessage('A new text.', { id: 'edited', channel: 'edited', editTime: 1000 }),
      createMessage('', { id: 'emptied', channel: 'emptied', editTime: 1000 }),
      createMessage('', { channel: 'private', private: true }),
    );
  });
  // Without these, the changes would have preceded the records, and the test would prove nothing.
  expect(getRecordValues(records, 'memory').filter(({ text }) => /word is set/.test(text))).toHaveLength(ids.length);

  const file = join(createTestDirectory(), 'export.jsonl');
  writeFileSync(file, records.map((record) => `${toJsonString(ExportRecordSchema, record)}\n`).join(''));
  for (const runImport of [
    (name) => importRecords(service, name, records),
    (name) => importRecords(service, name, records, 1),
    async (name) => expect(await runCli(['import', '-w', name, file], { env: { MEMORY_URL: service.httpUrl } })).toMatchObject({ code: 0 }),
  ]) {
    const copy = createWorkspace();
    await runImport(copy.name);
    await copy.waitUntilIndexed();
    expect(await getExportText(copy)).not.toMatch(
      /(forgotten|deleted|edited|emptied|author|channel)word|channelname|"author":"Author of author/,
    );
    expect(await copy.recallTexts('privateword memoryword')).toEqual([]);
    expect(await copy.recallTexts('privateword', { channel: 'private' })).not.toEqual([]);
    expect(await copy.recallTexts('new text')).toEqual(['A new text.']);
    expect((await copy.listMemoryTexts()).filter((text) => !text.includes('privateword'))).toEqual([
      'A corrected statement.',
      'The database is MariaDB.',
      'The keptword is set.',
    ]);
    expect(await copy.listMemoryTexts({ state: State.REPLACED })).toEqual(['The database is MySQL.']);
    expect(await copy.ingest(notes[0], notes[1])).toMatchObject({ skipped: 2 });
  }

  expect(await importRecords(service, existingTarget.name, records)).toMatchObject({ stillHeld: 1, conflicts: 1 });
  expect(await getExportText(existingTarget)).toMatch(/forgottenword.*editedword/s);
});

test('a message forgotten during an export is not in the imported memories that copied it without citing it', async () => {
  model.extract = ({ user, lines }) => [
    { text: `Approved${user.includes('185,000') ? ': 185,000' : ''}.`, kind: 'decision', sources: [lines.at(-1).n] },
  ];
  const [ws, copy] = [createWorkspace(), createWorkspace()];
  const [{ id }] = await ws.ingestAndConsolidate(createMessage('I ask for 185,000.', { id: 'ask' }), createMessage('Approved.'));
  await ws.updateMemory(id, { pinned: true });
  const records = await exportDuring(ws, () => ws.forget({ sources: [createSource('ask')] }));
  expect(getRecordValues(records, 'memory')[0].text).toContain('185,000');
  await importRecords(service, copy.name, records);
  expect(await getExportText(copy)).not.toContain('185,000');
  await copy.consolidate();
  expect(await copy.listMemories()).toMatchObject([{ id, text: 'Approved.', pinned: true }]);
});

test('an interrupted import does not leave a superseded memory current, and repeating it links the memory', async () => {
  Object.assign(model, NOTE_SCRIPTS);
  const [records, copy] = [await exportRecords(service, (await createSupersessionChain(service)).name), createWorkspace()];
  const truncated = records.filter(({ record }) => record.case !== 'replacement' && record.case !== 'footer');
  await expect(importRecords(service, copy.name, truncated)).rejects.toThrow('no footer');
  await copy.waitUntilIndexed();
  expect(await copy.recallTexts('Is the database MySQL?', { kinds: [Kind.DECISION] })).not.toContain('The database is MySQL.');
  expect(await copy.listMemoryTexts()).toEqual(['The database is PostgreSQL.']);
  await importRecords(service, copy.name, records);
  expect(await copy.recallTexts('database', { kinds: [Kind.DECISION], asOf: Date.UTC(2024, 2, 1, 12) })).toEqual([
    'The database is MySQL.',
  ]);
});
