import { expect, test } from 'vitest';
import { Kind } from '../../src/client/connect.js';
import { DAY } from '../../src/core/util/time.js';
import { startSharedService } from '../support/lifecycle.js';
import { createDeletion, createMessage } from '../support/workspace.js';
import { exportRecords, importRecords } from '../transfer/support.js';

const { service, createWorkspace } = await startSharedService({ RETENTION_DAYS: 30 });
const [OLD_TEXT, NEW_TEXT] = ['The locker code is 4417.', 'The locker code is on the card.'];
const createRevision = (text, editTime = 0, fields = {}) => createMessage(text, { id: 'm', ...(editTime && { editTime }), ...fields });
const getExportText = async (ws) => Array.from(await exportRecords(service, ws.name), ({ record }) => record.value.text).join();

async function ingestWhileDisabled(ws, event) {
  await ws.updateSettings({ enabled: false });
  expect(await ws.ingest(event)).toMatchObject({ skipped: 1 });
  await ws.updateSettings({ enabled: true });
}

test.each([
  ['to empty text', (ws) => ws.ingest(createRevision('', 2000))],
  ['to whitespace', (ws) => ws.ingest(createRevision(' \u200b\n', 2000))],
  ['in a disabled workspace', (ws) => ingestWhileDisabled(ws, createRevision(NEW_TEXT, 2000))],
  ['dated before the retention period', (ws) => ws.ingest(createRevision(NEW_TEXT, 2000, { time: 1000 }))],
])('an edit %s erases the old text, also in an imported copy, and a later edit is stored', async (_, applyEdit) => {
  const [ws, copy] = [createWorkspace(), createWorkspace()];
  expect(await ws.ingestAndConsolidate(createRevision(OLD_TEXT))).toHaveLength(1);
  await applyEdit(ws);
  await importRecords(service, copy.name, await exportRecords(service, ws.name));
  for (const workspace of [ws, copy]) {
    expect(await workspace.ingest(createRevision(OLD_TEXT))).toMatchObject({ duplicates: 1 });
    expect(await workspace.recallTexts('locker code')).toEqual([]);
    expect(await getExportText(workspace)).not.toContain('locker');
    expect(await workspace.ingest(createRevision(NEW_TEXT, 3000))).toMatchObject({ accepted: 1 });
    expect(await workspace.recallTexts('locker code', { kinds: [Kind.MESSAGE] })).toEqual([NEW_TEXT]);
  }
});

test('an edit to empty text applies when it arrives before the message, or in the same request', async () => {
  const [ws, other] = [createWorkspace(), createWorkspace()];
  await ws.ingest(createRevision('', 2000));
  await ws.ingest(createRevision(OLD_TEXT));
  await other.ingest(createRevision(OLD_TEXT), createRevision('', 2000));
  expect((await getExportText(ws)) + (await getExportText(other))).not.toContain('locker');
});

test('in a disabled workspace, an edit with unchanged text keeps the message and its memory', async () => {
  const ws = createWorkspace();
  const [{ id }] = await ws.ingestAndConsolidate(createRevision(OLD_TEXT));
  await ingestWhileDisabled(ws, createRevision(OLD_TEXT, 2000));
  expect(await ws.getMemory(id)).toMatchObject({ messages: [{ text: OLD_TEXT }] });
});

test('an edit of an expired message erases the memories of its old text', async () => {
  const ws = createWorkspace();
  await ws.ingestAndConsolidate(createRevision(OLD_TEXT, 0, { time: service.now() - 29 * DAY }));
  service.advanceClock(2 * DAY);
  await ws.prune();
  expect(await ws.listMemories()).toHaveLength(1);
  await ws.ingest(createRevision(NEW_TEXT, 2000));
  expect(await getExportText(ws)).not.toContain('locker');
});

test('a disabled service rejects Ingest but applies its erasures, and stores the edit when it is repeated', async () => {
  const ws = createWorkspace();
  await ws.ingestAndConsolidate(createRevision(OLD_TEXT), createMessage('The locker is blue.', { id: 'other' }));
  await service.restart({ ENABLE_SYSTEM: false });
  const events = [createRevision(NEW_TEXT, 2000), createDeletion('other')];
  await expect(ws.ingest(...events, createMessage('The locker is new.'))).rejects.toThrow('memory is disabled');
  expect(await getExportText(ws)).not.toContain('locker');
  await service.restart({ ENABLE_SYSTEM: true });
  expect(await ws.ingest(...events)).toMatchObject({ accepted: 1, duplicates: 1 });
  expect(await ws.recallTexts('locker code', { kinds: [Kind.MESSAGE] })).toEqual([NEW_TEXT]);
});
