import { afterAll, describe, expect, test } from 'vitest';
import { Kind, Mode, State } from '../../src/client/connect.js';
import { DAY } from '../../src/core/util/time.js';
import { startModelServer } from '../support/model-server.mjs';
import { startService } from '../support/service.js';
import { createMessage, createTaskResult, createWorkspaceClient } from '../support/workspace.js';
import {
  createNote,
  createSupersessionChain,
  exportRecords,
  getRecordValues,
  getStoreSettings,
  importRecords,
  KEYWORDS_ONLY,
  listAllMemories,
  listCurrentTexts,
  NOTE_SCRIPTS,
  startServiceOnStore,
  streamImportRequests,
} from './support.js';

const serializeRecords = (records) => JSON.stringify(records, (_, value) => (typeof value === 'bigint' ? String(value) : value));

describe.each(['embedded', 'postgres'])('%s', async (kind) => {
  const model = await startModelServer();
  const commonSettings = { ...KEYWORDS_ONLY, ...model.chatSettings };
  const sharedService = await startService({ ...commonSettings, ...getStoreSettings(kind) });
  afterAll(() => sharedService.stop().then(model.stop));

  async function setUp(service = sharedService) {
    Object.assign(model, NOTE_SCRIPTS);
    const ws = await createSupersessionChain(service);
    const target = createWorkspaceClient(service);
    await service.admin.updateWorkspace({ workspace: target.name, reset: true });
    return {
      ...{ service, ws, target },
      backUp: (workspaceClient = ws) => exportRecords(service, workspaceClient.name),
      restore: (records, into = ws) => importRecords(service, into.name, records),
      forget: (selector, from = ws) => service.memory.forget({ workspace: from.name, ...selector }),
    };
  }

  test('import is idempotent, and a repeated import completes an interrupted one', async () => {
    const { ws, target, backUp, restore } = await setUp();
    const records = await backUp();
    await expect(restore(records.slice(0, -4), target)).rejects.toThrow('truncated');
    expect(await restore(records, target)).toMatchObject({ events: { added: 0, existing: 3 }, memories: { added: 1, existing: 2 } });
    expect(await restore(records, target)).toMatchObject({ memories: { added: 0, existing: 3 }, conflicts: 0 });
    expect(await listAllMemories(target)).toEqual(await listAllMemories(ws));
    expect((await backUp(target)).slice(1)).toEqual(records.slice(1));
  });

  test('importing an older export does not restore data forgotten by any selector', async () => {
    const { service, ws, backUp, restore, forget } = await setUp();
    await ws.ingest(createNote('otter', 'The mascot is an otter.', 9));
    await ws.consolidate();
    const [otter] = await ws.listMemories();
    await service.admin.createMemory({ workspace: ws.name, text: 'Likes Oracle.', kind: Kind.MEMBER, subjectId: 'Author of Oracle' });
    const olderExport = await backUp();
    await forget({ sources: [{ channel: 'MySQL', id: 'MySQL' }] });
    await forget({ authorId: 'Author of Oracle' });
    await forget({ channel: 'PostgreSQL' });
    await forget({ memoryIds: [otter.id] });
    const before = await backUp();

    expect(await restore(olderExport)).toMatchObject({ events: { added: 0, existing: 1, skipped: 3 }, memories: { added: 0, skipped: 5 } });
    await ws.consolidate();
    expect((await backUp()).slice(1)).toEqual(before.slice(1));
    expect(await ws.recallTexts('database mascot Oracle')).toEqual([]);

    // Tombstones are exported too, so they also apply in the copy.
    const copy = createWorkspaceClient(service);
    await restore(before, copy);
    await restore(olderExport, copy);
    expect((await backUp(copy)).slice(1)).toEqual(before.slice(1));
  });

  test('author and channel tombstones apply to imported data that the target never stored', async () => {
    const { service, ws, target, backUp, restore, forget } = await setUp();
    await ws.ingest(createMessage('Hush.', { channel: 'dm', channelName: 'Layoffs', private: true }));
    await service.admin.createMemory({ workspace: ws.name, text: 'Hush again.', privateChannel: 'dm' });
    await service.admin.createMemory({ workspace: ws.name, text: 'Likes Oracle.', subjectId: 'Author of Oracle' });
    const records = await backUp();
    await forget({ authorId: 'Author of Oracle' }, target);
    await forget({ channel: 'dm' }, target);
    await restore(records, target);

    expect(serializeRecords(await backUp(target))).not.toMatch(/Hush|Layoffs|Likes|is Oracle/);
    const [successor] = await target.listMemories();
    expect(await target.listMemories({ state: State.REPLACED })).toMatchObject([
      { text: 'The database is MySQL.', successorId: successor.id },
    ]);
    expect(await listCurrentTexts(target)).toEqual(['The database is PostgreSQL.']);
  });

  test('a memory from CreateMemory is imported without its forgotten source, but skipped if its subject was forgotten', async () => {
    const { service, ws, target, backUp, restore, forget } = await setUp();
    const memoryFields = { text: 'Mei likes otters.', kind: Kind.DECISION, subjectId: 'mei' };
    await service.admin.createMemory({ workspace: ws.name, ...memoryFields });
    await ws.ingest(createNote('otter', memoryFields.text, 9));
    await ws.consolidate();
    const listOtterMemories = async (workspaceClient) =>
      (await workspaceClient.listMemories()).filter(({ text }) => text === memoryFields.text);
    expect(await listOtterMemories(ws)).toMatchObject([{ sources: [{ id: 'otter' }] }]);

    await forget({ sources: [{ channel: 'otter', id: 'otter' }] }, target);
    await restore(await backUp(), target);
    expect(await listOtterMemories(target)).toMatchObject([{ sources: [] }]);

    const other = createWorkspaceClient(service);
    await service.admin.updateWorkspace({ workspace: other.name, reset: true });
    await forget({ authorId: 'mei' }, other);
    await restore(await backUp(), other);
    expect(await listOtterMemories(other)).toEqual([]);
  });

  test('a forgotten memory is not imported under another id, or with sources that are new to the target', async () => {
    const { service, ws, target, backUp, restore, forget } = await setUp();
    await target.ingest(createNote('PostgreSQL', 'The database is PostgreSQL.', 3));
    await target.consolidate();
    await forget({ memoryIds: [(await target.listMemories())[0].id] }, target);
    await restore(await backUp(), target);
    expect(await listCurrentTexts(target)).toEqual(['The database is Oracle.']);

    const copy = createWorkspaceClient(service);
    await restore(await backUp(), copy);
    await forget({ memoryIds: [(await copy.listMemories())[0].id] }, copy);
    await ws.ingest(createNote('again', 'The database is PostgreSQL.', 4));
    await ws.consolidate();
    await restore(await backUp(), copy);
    await copy.consolidate();
    await copy.waitUntilIndexed();
    expect(await copy.recallTexts('PostgreSQL')).toEqual([]);
    expect(await listCurrentTexts(copy)).toEqual(['The database is Oracle.']);
  });

  test.each([
    ['edited', createMessage('Never mind.', { id: 'PostgreSQL', channel: 'PostgreSQL', editTime: '2024-04-01T00:00Z' }), 1],
    ['private', createNote('PostgreSQL', 'The database is PostgreSQL.', 3, { private: true }), 0],
  ])('a memory whose source is %s in the target is skipped, and its other source is re-extracted', async (_, event, conflicts) => {
    const { ws, target, backUp, restore } = await setUp();
    await ws.ingest(createNote('again', 'The database is PostgreSQL.', 4));
    await ws.consolidate();
    const [{ id, sources }] = await ws.listMemories();
    expect(sources).toHaveLength(2);
    await target.ingest(event);

    expect(await restore(await backUp(), target)).toMatchObject({ memories: { added: 2, skipped: 1 }, conflicts });
    await target.consolidate();
    const sharedMemories = (await target.listMemories()).filter((memory) => !memory.private);
    expect(sharedMemories).toMatchObject([{ text: 'The database is PostgreSQL.', sources: [{ id: 'again' }] }]);
    expect(sharedMemories[0].id).not.toBe(id);
  });

  test('existing data takes precedence: corrections, settings, rebuild results, and events that the export has tombstones for', async () => {
    const { service, ws, target, backUp, restore, forget } = await setUp();
    const workspace = ws.name;
    await service.admin.updateWorkspace({ workspace, instructions: 'Old.' });
    const olderExport = await backUp();
    await restore(olderExport, target);
    await service.admin.updateWorkspace({ workspace, reset: true });
    const oracle = (await listAllMemories(ws)).find(({ text }) => text.includes('Oracle'));
    await service.admin.updateMemory({ workspace, id: oracle.id, text: 'The database is MariaDB.', pinned: true });
    model.extract = () => [];
    await Array.fromAsync(service.memory.rebuild({ workspace, mode: Mode.RESET, allHistory: true }));
    await restore(olderExport);
    expect(await listCurrentTexts(ws)).toEqual(['The database is MariaDB.']);
    expect((await ws.getStatus()).settings.instructions).toBe('');

    const source = { channel: 'MySQL', id: 'MySQL' };
    await forget({ sources: [source] });
    // `stillHeld` counts the events that the target stores although the export has tombstones for them.
    expect(await restore(await backUp(), target)).toMatchObject({ stillHeld: 1 });
    expect(await target.ingest({ event: { case: 'deletion', value: source } })).toMatchObject({ accepted: 1 });
    expect((await target.getStatus()).messages).toBe(2);
  });

  test('a channel that is private in the export becomes private, and supersession links cannot form a cycle', async () => {
    const { ws, target, backUp, restore } = await setUp();
    const records = await backUp();
    const [first, second] = getRecordValues(records, 'replacement');
    Object.assign(second, { id: first.successorId, successorId: first.id });
    await restore(records, target);
    expect(await listCurrentTexts(target)).toEqual(['The database is Oracle.', 'The database is PostgreSQL.']);

    await ws.ingest(createMessage('Hush.', { channel: 'PostgreSQL', private: true }));
    await restore(await backUp(), target);
    await target.waitUntilIndexed();
    expect(await target.recallTexts('PostgreSQL')).toEqual([]);
    expect(await target.recallTexts('PostgreSQL', { channel: 'PostgreSQL' })).toContain('The database is PostgreSQL.');
  });

  test('import masks secrets, and drops message text older than the retention period but keeps the memories', async () => {
    const { service, ws, backUp, restore } = await setUp(await startServiceOnStore(kind, { ...commonSettings, MASK_SECRETS: false }));
    const text = 'Use postgres://app:hunter2secret@db/app';
    await service.admin.createMemory({ workspace: ws.name, text });
    await service.admin.updateWorkspace({ workspace: ws.name, instructions: text });
    await ws.ingest(createMessage(text), createTaskResult('Stale result.', { channel: 'ci', time: Date.now() - 40 * DAY }));
    await ws.ingest(createMessage('Stale remark.', { channel: 'chat', time: Date.now() - 40 * DAY }));
    const records = await backUp();
    await service.restart({ MASK_SECRETS: true, RETENTION_DAYS: 30 });
    const copy = createWorkspaceClient(service);

    expect(await restore(records, copy)).toMatchObject({ events: { added: 4, skipped: 2 }, memories: { added: 4, skipped: 1 } });
    expect(serializeRecords(await backUp(copy))).not.toMatch(/hunter2|Stale|Note:/);
    expect(await listCurrentTexts(copy)).toEqual(['The database is PostgreSQL.', 'Use postgres://app:********@db/app']);
  });

  test('consolidation waits for an import, and resumes when the client cancels it', async () => {
    const { service, ws, target, backUp } = await setUp();
    await ws.ingest(createNote('late', 'The mascot is an otter.', 9));
    const records = await backUp();
    const abortController = new AbortController();
    async function* streamWithoutFooter() {
      yield* streamImportRequests(target.name, records.slice(0, -1));
      await new Promise(() => {});
    }
    const importing = service.admin.import(streamWithoutFooter(), { signal: abortController.signal }).catch((error) => error.message);
    await expect.poll(async () => (await target.getStatus()).messages).toBe(4);
    const consolidating = target.consolidate();
    await ws.consolidate();
    expect((await target.getStatus()).deferred).toBe(1);
    abortController.abort();
    expect(await importing).toContain('canceled');
    expect(await consolidating).toMatchObject({ created: 1 });
  });
});
