// A memory can contain anything from its extraction prompt, so erasure follows the prompt and not only the citations.
// A withheld memory is one that is hidden after an erasure, until the rest of its prompt has been extracted again.
import { Readable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { State } from '../../src/client/connect.js';
import { DAY } from '../../src/core/util/time.js';
import { queryStore } from '../support/data-residue.js';
import {
  blockModelResponses,
  createManagedWorkspace,
  createSource,
  startDedicatedService,
  startSharedService,
} from '../support/lifecycle.js';
import { createPatternReconciler } from '../support/model-scripts.js';
import { createDeletion, createMessage } from '../support/workspace.js';

const { model, service, createWorkspace } = await startSharedService();

const SALARY_TEXT = 'My salary request is 185,000.';
const RELEASE_FACT = 'Releases go out on Thursdays.';
const createSalaryMessage = (fields = {}) => createMessage(SALARY_TEXT, { id: 'request', channel: 'hiring', author: 'Aiko', ...fields });
const createConversation = () => [
  createSalaryMessage(),
  createMessage('Approved.', { id: 'approval', author: 'Ben' }),
  createMessage(RELEASE_FACT, { id: 'release', author: 'Ben' }),
];

/** Writes the amount from one message into a memory that cites only the approval. */
const extractWithUncitedAmount = ({ user, lines }) =>
  lines.flatMap(({ n, text }) => {
    if (text === 'Approved.' && user.includes('185,000'))
      return { text: 'A salary of 185,000 was agreed.', kind: 'decision', sources: [n] };
    return text.startsWith('Releases') ? { text, kind: 'project', sources: [n] } : [];
  });

async function readSharedTexts(ws) {
  const memories = await Promise.all([State.CURRENT, State.REPLACED, State.ARCHIVED].map((state) => ws.listMemories({ state })));
  const { context } = await ws.recall('salary agreed 185,000', { peek: true });
  return [context, ...memories.flat().flatMap((memory) => (memory.private ? [] : memory.text))].join('\n');
}

const findMemory = async (ws, prefix, fields = {}) => (await ws.listMemories(fields)).find(({ text }) => text.startsWith(prefix));
const forgetSalaryMessage = (ws) => ws.forget({ sources: [createSource('request', 'hiring')] });

const ERASURES = {
  'Forget by source': forgetSalaryMessage,
  'Forget by author': (ws) => ws.forget({ authorId: 'Aiko' }),
  'Forget by channel': (ws) => ws.forget({ channel: 'hiring' }),
  'a deletion': (ws) => ws.ingest(createDeletion('request', 'hiring')),
  'an edit': (ws) => ws.ingest(createMessage('Never mind.', { id: 'request', channel: 'hiring', editTime: service.now() })),
  'a channel that becomes private': (ws) => ws.ingest(createMessage('Keep this between us.', { channel: 'hiring', private: true })),
};

describe.each(Object.entries(ERASURES))('%s', (_, erase) => {
  test('removes uncited text at once, and the other memories return with their id, pin and strength', async () => {
    const ws = createWorkspace();
    model.extract = extractWithUncitedAmount;
    await ws.ingestAndConsolidate(...createConversation());
    expect(await readSharedTexts(ws)).toContain('185,000 was agreed');
    const { id } = await ws.updateMemory((await findMemory(ws, 'Releases')).id, { pinned: true });
    service.advanceClock(200 * DAY);
    const { strength } = await findMemory(ws, 'Releases');
    expect(strength).toBeLessThan(0.95);

    const { release } = blockModelResponses(model, 'extract');
    await erase(ws);
    expect(await readSharedTexts(ws)).not.toContain('185,000');
    release();
    await ws.consolidate();
    expect(await readSharedTexts(ws)).not.toContain('185,000');
    expect(await ws.listMemories()).toMatchObject([{ id, text: RELEASE_FACT, pinned: true, strength: expect.closeTo(strength, 3) }]);
    expect(await queryStore(service, `select seq from memories where "archivedBy" = 'erasure'`)).toEqual([]);
  });
});

test('Forget reports the memories that it withholds, in a dry run too', async () => {
  const ws = createWorkspace();
  await ws.ingestAndConsolidate(...createConversation());
  const expected = { messages: 1, memories: 1, withheldMemories: 2 };
  expect(await ws.forget({ authorId: 'Aiko', validateOnly: true })).toMatchObject(expected);
  expect(await ws.forget({ authorId: 'Aiko' })).toMatchObject(expected);
  await ws.consolidate();
});

test('what a withheld memory superseded stays superseded, and is current again only if that memory is not reproduced', async () => {
  const ws = createWorkspace();
  model.reconcile = createPatternReconciler(/database is (\w+)/);
  const [original] = await ws.ingestAndConsolidate(createMessage('The database is MySQL.', { channel: 'old' }));
  await ws.ingestAndConsolidate(
    createSalaryMessage(),
    createMessage('Hello.', { id: 'greeting' }),
    createMessage('The database is PostgreSQL.'),
  );
  const { id: successorId } = await findMemory(ws, 'The database');

  const { release } = blockModelResponses(model, 'extract');
  model.reconcile = () => [];
  await forgetSalaryMessage(ws);
  expect(await ws.listMemories()).toEqual([]);
  await expect(ws.getMemory(successorId)).rejects.toThrow(/no memory/);
  release();
  await ws.consolidate();
  expect((await ws.getMemory(original.id)).memory).toMatchObject({ state: State.REPLACED, successorId });

  model.extract = () => [];
  await ws.forget({ sources: [createSource('greeting')] });
  await ws.consolidate();
  expect(await ws.listMemories()).toMatchObject([{ id: original.id }]);
});

test('a chain of restored memories has one current member, although one of them is older than its new predecessor', async () => {
  const ws = createWorkspace();
  const { extract } = model;
  const time = service.now() - DAY;
  model.extract = (call) => extract({ ...call, lines: call.lines.filter(({ text }) => !text.includes('Oracle')) });
  model.reconcile = () => [];
  await ws.ingestAndConsolidate(
    createSalaryMessage(),
    createMessage('The database is Oracle.', { time }),
    createMessage('The database is MySQL.', { time }),
    createMessage('The database is PostgreSQL.'),
  );
  const { id } = await findMemory(ws, 'The database is PostgreSQL');
  Object.assign(model, { extract, reconcile: createPatternReconciler(/database is (\w+)/) });
  await forgetSalaryMessage(ws);
  await ws.consolidate();
  expect(await ws.listMemories()).toMatchObject([{ id, text: 'The database is PostgreSQL.' }]);
});

test('reworded memories from one message each get their own id back', async () => {
  const ws = createWorkspace();
  const extractFromLastLine =
    (texts) =>
    ({ lines }) =>
      texts.map((text) => ({ text, kind: 'project', sources: [lines.at(-1).n] }));
  model.extract = extractFromLastLine(['キャッシュはRedisを使う。', '监控使用Grafana。', 'The queue is NATS.']);
  await ws.ingestAndConsolidate(createSalaryMessage(), createMessage('キャッシュはRedis、监控用Grafana, and the queue is NATS.'));
  const ids = await Array.fromAsync(['キャッシュ', '监控', 'The queue'], async (prefix) => (await findMemory(ws, prefix)).id);

  const reworded = ['NATS serves as the queue.', 'Redisをキャッシュに採用。', 'Grafana负责监控。'];
  model.extract = extractFromLastLine(reworded);
  await forgetSalaryMessage(ws);
  await ws.consolidate();
  expect(await Array.fromAsync(ids, async (id) => (await ws.getMemory(id)).memory.text)).toEqual([reworded[1], reworded[2], reworded[0]]);
});

test('a corrected typo keeps the id and pin of the memory, and an edit to another subject does not', async () => {
  const ws = createWorkspace();
  const editMessage = (text, offsetMs) => ws.ingestAndConsolidate(createMessage(text, { id: 'fact', editTime: service.now() + offsetMs }));
  const [{ id }] = await editMessage('Releases go out on Thrusdays.', 1);
  await ws.updateMemory(id, { pinned: true });
  expect(await editMessage(RELEASE_FACT, 1000)).toMatchObject([{ id, text: RELEASE_FACT, pinned: true }]);
  expect(await editMessage('Lunch is at noon.', 2000)).toMatchObject([{ id: expect.not.stringMatching(id), pinned: false }]);
});

test.each([
  ['corrected', { text: 'Releases go out on Fridays.' }, { text: 'A salary of 185,000 was signed.' }],
  ['archived', { archived: true }, { archived: true }],
])('a memory that a person %s stays, unless it has a term that only the erased message had', async (_, safeUpdate, unsafeUpdate) => {
  const ws = createWorkspace();
  model.extract = extractWithUncitedAmount;
  await ws.ingestAndConsolidate(...createConversation());
  const { id, text, state } = await ws.updateMemory((await findMemory(ws, 'Releases')).id, safeUpdate);
  await ws.updateMemory((await findMemory(ws, 'A salary')).id, unsafeUpdate);
  await forgetSalaryMessage(ws);
  await ws.consolidate();
  expect(await readSharedTexts(ws)).not.toContain('185,000');
  expect((await ws.getMemory(id)).memory).toMatchObject({ text, state });
});

test('a memory that a rebuild archived is deleted, even if it only paraphrases the erased message', async () => {
  const ws = createWorkspace();
  model.extract = ({ lines }) => [{ text: 'The pay is 185k.', kind: 'decision', sources: [lines.at(-1).n] }];
  await ws.ingestAndConsolidate(...createConversation());
  model.extract = () => [];
  await ws.rebuild();
  expect(await ws.listMemories({ state: State.ARCHIVED })).toHaveLength(1);
  await forgetSalaryMessage(ws);
  expect(await ws.listMemories({ state: State.ARCHIVED })).toEqual([]);
  await ws.consolidate();
});

test('Forget of an expired message deletes the memory that copied from it, and keeps the others', async () => {
  const { model, service, ws } = await startDedicatedService({ RETENTION_DAYS: 30 });
  model.extract = extractWithUncitedAmount;
  await ws.ingestAndConsolidate(...createConversation());
  service.advanceClock(40 * DAY);
  await ws.prune();
  expect(await ws.listMemories()).toHaveLength(2);
  await forgetSalaryMessage(ws);
  expect(await ws.listMemoryTexts()).toEqual([RELEASE_FACT]);
});

async function copyWorkspace(source, target) {
  const chunks = await Array.fromAsync(service.admin.export({ workspace: source.name }));
  await service.admin.import(Readable.from(chunks.map(({ records }) => ({ workspace: target.name, records }))));
}

describe('an imported workspace', () => {
  test.each(['before', 'after'])('loses uncited text when the message is forgotten %s the import', async (order) => {
    const [source, target] = [createWorkspace(), createManagedWorkspace(service)];
    model.extract = extractWithUncitedAmount;
    await source.ingestAndConsolidate(...createConversation());
    await target.updateSettings({ enabled: true });
    if (order === 'before') await forgetSalaryMessage(target);
    await copyWorkspace(source, target);
    if (order === 'after') await forgetSalaryMessage(target);
    expect(await readSharedTexts(target)).not.toContain('185,000');
    await target.consolidate();
    expect(await target.listMemories()).toMatchObject([{ id: (await findMemory(source, 'Releases')).id, text: RELEASE_FACT }]);
  });

  test('of format 1 has no prompts, until a rebuild of all history records them and keeps ids and pins', async () => {
    const [source, target] = [createWorkspace(), createWorkspace()];
    model.extract = extractWithUncitedAmount;
    await source.ingestAndConsolidate(...createConversation());
    const { id } = await source.updateMemory((await findMemory(source, 'Releases')).id, { pinned: true });
    const records = (await Array.fromAsync(service.admin.export({ workspace: source.name }))).flatMap((chunk) => chunk.records);
    records[0].record.value.version = 1;
    for (const { record } of records) if (record.case === 'memory') Object.assign(record.value, { prompt: 0, promptEvents: [] });
    await service.admin.import(Readable.from([{ workspace: target.name, records }]));
    const listIds = async () => (await target.listMemories()).map((memory) => memory.id);
    const ids = await listIds();

    await target.rebuild();
    expect(await listIds()).toEqual(ids);
    await forgetSalaryMessage(target);
    await target.consolidate();
    expect(await readSharedTexts(target)).not.toContain('185,000');
    expect(await target.listMemories()).toMatchObject([{ id, pinned: true }]);
  });
});

test.each(['has messages', 'is new'])('a memory created in a channel that %s becomes private with it, also in an import', async (state) => {
  const [source, target, privateTarget] = [createWorkspace(), createWorkspace(), createWorkspace()];
  const makePrivate = (ws) => ws.ingest(createMessage('Keep this between us.', { channel: 'hiring', private: true }));
  if (state === 'has messages') await source.ingest(createMessage('Hello.', { channel: 'hiring' }));
  await source.createMemory(SALARY_TEXT, { channel: 'hiring' });
  await source.createMemory(RELEASE_FACT, { channel: 'general' });
  await makePrivate(privateTarget);
  for (const ws of [target, privateTarget]) await copyWorkspace(source, ws);
  for (const ws of [source, target]) await makePrivate(ws);
  for (const ws of [source, target, privateTarget]) {
    await ws.waitUntilIndexed();
    expect(await readSharedTexts(ws)).not.toContain('185,000');
    expect(await readSharedTexts(ws)).toContain(RELEASE_FACT);
    expect(await ws.recallTexts('salary request', { channel: 'hiring' })).toContain(SALARY_TEXT);
  }
});
