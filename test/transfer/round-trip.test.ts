import { expect, test } from 'vitest';
import { Kind, Role } from '../../src/client/connect.js';
import { DAY } from '../../src/core/util/time.js';
import { startTestModel } from '../support/model.js';
import { createMessage, createTaskResult, createWorkspaceClient } from '../support/workspace.js';
import {
  createNote,
  createSupersessionChain,
  exportRecords,
  getRecordValues,
  importRecords,
  KEYWORDS_ONLY,
  listAllMemories,
  NOTE_SCRIPTS,
  startServiceOnStore,
  toAsyncStream,
} from './support.js';

const QUERIES = [
  ['the database', {}],
  ['the database', { asOf: '2024-03-02T12:00Z' }],
  ['salary budget', {}],
  ['salary budget', { channel: 'hr' }],
  ['What did Kenji say about the cat?', { authorId: 'kenji' }],
  ['猫の名前', {}],
  ['deploy certificate', {}],
  ['office plants mascot', {}],
];

/** Runs `QUERIES`. Message ids are masked, because they are sequence numbers that differ between stores. */
const runQueries = (ws) =>
  Array.fromAsync(QUERIES, async ([query, fields]) => {
    const { context, items } = await ws.recall(query, { ...fields, peek: true });
    return { context, items: items.map((item) => ({ ...item, id: item.kind === Kind.MESSAGE || item.id, score: item.score.toFixed(3) })) };
  });

/** Creates a workspace that has every export record type and every event state. */
async function createPopulatedWorkspace(service, model) {
  const { admin, memory } = service;
  const ws = await createSupersessionChain(service);
  const workspace = ws.name;
  await ws.ingest(
    createNote('hr', 'The salary budget is frozen.', 5, { private: true, channelName: 'People' }),
    createNote('plants', 'The office plants are watered on Friday.', 6),
    createNote('mascot', 'The mascot is an otter.', 7),
    createMessage('猫の名前はタマ\u2028the cat\n😺', {
      id: 'cat',
      channel: '',
      author: 'Kenji',
      authorId: 'kenji',
      thread: 't',
      editTime: 5000,
    }),
    createMessage('You are a helpful bot.', { role: Role.SYSTEM }),
    createMessage('Strike this.', { author: 'Gone' }),
  );
  await ws.consolidate();
  const findMemoryId = async (word) => (await ws.listMemories()).find(({ text }) => text.includes(word)).id;
  await admin.updateMemory({ workspace, id: await findMemoryId('plants'), archived: true });
  await admin.updateMemory({ workspace, id: await findMemoryId('salary'), text: 'The salary budget is frozen until May.' });
  await memory.forget({ workspace, memoryIds: [await findMemoryId('otter')] });
  await memory.forget({ workspace, authorId: 'Gone' });
  await admin.createMemory({ workspace, text: 'Kenji likes short answers.', kind: Kind.MEMBER, subjectId: 'kenji' });
  await admin.createMemory({ workspace, text: 'We ship on Tuesdays.', pinned: true });
  await admin.updateWorkspace({ workspace, timeZone: 'Asia/Tokyo', instructions: 'No gossip.', consolidationTimeThresholdHours: 8000 });

  const { extract } = model;
  model.extract = (call) => (call.user.includes('Unspeakable') ? { status: 400, message: 'content filter' } : extract(call));
  await ws.ingest(
    createTaskResult('The certificate had expired.', { task: 'Fix the deploy', failed: true }),
    createMessage('Unspeakable.'),
  );
  await ws.consolidate();
  await ws.recall('the database');
  await ws.recall('猫の名前');
  service.advanceClock(200 * DAY);
  await memory.prune({ workspace });
  await ws.ingest(createMessage('An old remark that waits.', { time: '2020-01-01T00:00Z' }));
  await ws.waitUntilIndexed();
  return ws;
}

test('a round trip from SQLite to PostgreSQL and back preserves records, memories and recall results, with no chat call', async () => {
  const model = await startTestModel(NOTE_SCRIPTS);
  const settings = { ...model.chatSettings, ...model.embeddingSettings };
  const [sqliteService, postgresService] = [
    await startServiceOnStore('embedded', settings),
    await startServiceOnStore('postgres', settings),
  ];
  const original = await createPopulatedWorkspace(sqliteService, model);
  postgresService.advanceClock(200 * DAY);
  const getStoreDialect = async ({ admin }) => (await admin.diagnose({})).checks.find(({ name }) => name === 'store').detail;
  expect([await getStoreDialect(sqliteService), await getStoreDialect(postgresService)]).toEqual([
    expect.stringMatching(/sqlite/i),
    expect.stringMatching(/postgres/i),
  ]);

  const records = await exportRecords(sqliteService, original.name);
  const events = getRecordValues(records, 'event');
  for (const field of ['faded', 'parkedTime', 'use', 'failed', 'private', 'editTime'])
    expect(
      events.some((event) => event[field]),
      field,
    ).toBe(true);
  expect(new Set(events.map(({ hidden }) => hidden))).toEqual(new Set(['', 'archived', 'forgotten']));
  const readWorkspaceState = async (ws) => {
    const { name, usageToday, ...status } = await ws.getStatus();
    return { status, memories: await listAllMemories(ws), answers: await runQueries(ws) };
  };
  const expected = await readWorkspaceState(original);
  expect(expected.answers[0].context).toContain('The database is PostgreSQL.');
  expect(expected.answers[2].context).not.toContain('salary');
  expect(expected.answers[3].context).toContain('until May');

  model.calls.length = 0;
  let transferredRecords = records;
  for (const [service, recordsPerRequest] of [
    [postgresService, 500],
    [sqliteService, 1],
  ]) {
    const copy = createWorkspaceClient(service);
    expect(await importRecords(service, copy.name, transferredRecords, recordsPerRequest)).toMatchObject({
      events: { added: events.length },
      memories: { skipped: 0 },
    });
    await copy.waitUntilIndexed();
    expect(await readWorkspaceState(copy)).toEqual(expected);
    transferredRecords = await exportRecords(service, copy.name);
    expect(transferredRecords.slice(1)).toEqual(records.slice(1));
  }
  expect(model.calls).toEqual([]);
});

test.each(['embedded', 'postgres'])('multiple pages and maximum-length texts are transferred intact: %s', async (kind) => {
  const service = await startServiceOnStore(kind, KEYWORDS_ONLY);
  const { name: workspace, ingest } = createWorkspaceClient(service);
  const ids = Array.from({ length: 600 }, (_, i) => `n${i}`);
  await service.memory.ingest({ workspace, async: true, events: ids.map((id) => createTaskResult(`Result ${id}`, { id, channel: id })) });
  await service.memory.forget({ workspace, sources: ids.map((id) => ({ channel: id, id: 'gone' })) });
  // The total size exceeds the 16 MiB limit of one request.
  for (let i = 0; i < 2; i++) await ingest(...Array.from({ length: 30 }, () => createMessage('猫'.repeat(100_000), { role: Role.TOOL })));

  const responses = await Array.fromAsync(service.admin.export({ workspace }));
  const records = responses.flatMap((response) => response.records);
  expect(getRecordValues(records, 'footer')).toMatchObject([{ tombstones: 600, channels: 601, events: 660, memories: 600 }]);
  await service.admin.import(toAsyncStream(responses.map((response) => ({ workspace: 'copy', records: response.records }))));
  expect((await exportRecords(service, 'copy')).slice(1)).toEqual(records.slice(1));
});

test('records added during an export follow the records they reference, and a rebuild or workspace deletion fails the export', async () => {
  const service = await startServiceOnStore('postgres', { ...KEYWORDS_ONLY, ...(await startTestModel()).chatSettings });
  const ws = createWorkspaceClient(service);
  // Exceeds the socket buffers, so backpressure suspends the export until the client reads.
  const createLargeMessage = () => createMessage(crypto.getRandomValues(Buffer.alloc(60_000)).toString('base64'), { role: Role.TOOL });
  for (let i = 0; i < 3; i++) await ws.ingest(...Array.from({ length: 100 }, createLargeMessage));
  async function exportDuring(concurrentAction) {
    const records = [];
    for await (const response of service.admin.export({ workspace: ws.name })) {
      if (records.length === 0) await concurrentAction();
      records.push(...response.records.map(({ record }) => record));
    }
    return records;
  }

  const records = await exportDuring(() => ws.ingest(createTaskResult('Late.', { channel: 'late' })));
  const lateRecords = records.filter(({ value }) => value.channel === 'late' || value.text === 'Late.');
  expect(lateRecords.map((record) => record.case)).toEqual(['channel', 'event', 'memory']);
  const rebuild = () => Array.fromAsync(service.memory.rebuild({ workspace: ws.name }));
  await expect(exportDuring(rebuild)).rejects.toThrow('export again');
  await expect(exportDuring(() => service.admin.deleteWorkspace({ workspace: ws.name }))).rejects.toThrow('no longer exists');
});

test('with the service disabled, Export works and Import fails with the reason', async () => {
  const service = await startServiceOnStore('postgres', KEYWORDS_ONLY);
  const ws = createWorkspaceClient(service);
  await ws.ingest(createMessage('Keep me.'));
  await service.restart({ ENABLE_SYSTEM: false });
  const records = await exportRecords(service, ws.name);
  expect(getRecordValues(records, 'event')).toMatchObject([{ text: 'Keep me.' }]);
  await expect(importRecords(service, 'copy', records)).rejects.toThrow('memory is disabled');
});
