import pg from 'pg';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { createManagedWorkspace, createSource } from '../support/lifecycle.js';
import { startService } from '../support/service.js';
import { createDeletion, createMessage, toJsonText } from '../support/workspace.js';

const service = await startService({ EMBEDDING_MODEL_GROUP: 'none', PRUNE_ENABLED: false });
afterAll(service.stop);

const createTurn = (id, text, minute, fields) => createMessage(text, { id, time: Date.UTC(2024, 0, 1, 0, minute), ...fields });

/** Returns a workspace whose rows `service` has cached, and a function that returns everything in an explained Recall. */
async function createWarmWorkspace() {
  const ws = createManagedWorkspace(service);
  await ws.ingestAndIndex([
    createTurn('question', 'Where is the vault key?', 10),
    createTurn('answer', 'Behind the gramophone.', 12, { author: 'Ken' }),
    ...['Fine.', 'Lunch?', 'Later.'].map((text, i) => createTurn(`filler-${i}`, text, 14 + i)),
    createTurn('last', 'Who guards the vault?', 10, { channel: 'ops' }),
  ]);
  const memory = await ws.createMemory('The vault alarm is turquoise.');
  const recallAll = async () => toJsonText(await ws.recall('vault key', { explain: true, peek: true }));
  expect(await recallAll()).toMatch(/(?=.*gramophone)(?=.*turquoise)/);
  return { ws, memory, recallAll };
}

test('a warm Recall makes one query, also after its accesses are recorded', async () => {
  const { ws } = await createWarmWorkspace();
  const getStrength = async () =>
    (await ws.recall('vault key', { explain: true })).items[0].signals.find(({ name }) => name === 'strength').value;
  service.advanceClock(30 * 86_400_000);
  const initialStrength = await getStrength();
  const querySpy = vi.spyOn(pg.Client.prototype, 'query');
  onTestFinished(() => querySpy.mockRestore());
  let recallCount = 0;
  await expect.poll(() => ++recallCount && getStrength()).toBeGreaterThan(initialStrength + 0.01);
  // Only the pool of Recall prepares its statements. Health checks and logs use it too, but read no other table.
  const statements = querySpy.mock.calls.flatMap(([{ name, text }]) => (name && !/from "(?:store|workspaces)"/.test(text) ? text : []));
  expect(statements).toEqual(Array(recallCount).fill(expect.stringContaining('from workspaces w')));
});

test.each([
  ['a deletion', ({ ws }) => ws.ingest(createDeletion('answer')), /^(?!.*gramophone)/],
  ['Forget', ({ ws }) => ws.forget({ sources: [createSource('answer')] }), /^(?!.*gramophone)/],
  ['an edit', ({ ws }) => ws.ingest(createTurn('answer', 'In the piano.', 12, { editTime: '2024-02-01' })), /^(?!.*gramophone).*piano/],
  ['a privacy change', ({ ws }) => ws.ingest(createMessage('', { private: true })), /^(?!.*gramophone)/],
  ['a new owner', ({ ws }) => ws.ingest(createMessage('', { ownerId: 'ken' })), /^(?!.*gramophone)/],
  ['a channel name', ({ ws }) => ws.ingest(createMessage('', { channelName: 'Lobby' })), /Lobby/],
  [
    'new metadata',
    ({ ws }) => ws.ingest(createTurn('answer', 'Behind the gramophone.', 12, { editTime: '2024-02-01', metadata: { k: 'tuba' } })),
    /tuba/,
  ],
  ['a backdated neighbor', ({ ws }) => ws.ingest(createTurn('late', 'Under the harp.', 11)), /harp/],
  ['a reply at the end of a thread', ({ ws }) => ws.ingest(createTurn('reply', 'The oboist.', 30, { channel: 'ops' })), /oboist/],
  ['an archived memory', ({ ws, memory }) => ws.updateMemory(memory.id, { archived: true }), /^(?!.*turquoise)/],
  ['a pinned memory', ({ ws }) => ws.createMemory('Always wear gloves.', { pinned: true }), /gloves/],
  ['a recreated workspace', ({ ws }) => ws.deleteWorkspace().then(() => ws.ingest(createMessage('Hello.'))), /^(?!.*gramophone)/],
])('the next Recall reflects %s', async (_, applyChange, expectedPattern) => {
  const fixture = await createWarmWorkspace();
  expect(await fixture.recallAll()).not.toMatch(expectedPattern);
  await applyChange(fixture);
  expect(await fixture.recallAll()).toMatch(expectedPattern);
});
