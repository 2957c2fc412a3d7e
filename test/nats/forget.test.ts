import { expect, test } from 'vitest';
import { createTestBackend } from '../support/backend.js';
import { createManagedWorkspace, createSource } from '../support/lifecycle.js';
import { startTestNats } from '../support/nats.js';
import { startTestService } from '../support/service.js';
import { createSmallTalk } from '../support/small-talk.js';
import { createMessage } from '../support/workspace.js';

const createInvalidRequest = (fields) => ({ events: [{ message: { channel: 'general', text: 'Bad.', role: 'BOSS', ...fields } }] });

async function createFixture(settings = {}) {
  const nats = await startTestNats();
  const service = await startTestService({ ...nats.settings, ...settings });
  const listDeadLetterIds = async (workspace = 'acme') => {
    await nats.waitUntilConsumed();
    return (await service.admin.listFailures({ workspace })).failures.map(({ source }) => source.id);
  };
  return { nats, service, listDeadLetterIds, ws: createManagedWorkspace(service, 'acme') };
}

test("a forgotten author's pending messages are dropped, and later messages are stored", async () => {
  const { nats, service, listDeadLetterIds, ws } = await createFixture({ ENABLE_SYSTEM: false });
  const futureMessage = createMessage('The ladder is green.', { time: Date.now() + 60_000 });
  await nats.publish('acme', createMessage('The ladder is red.'), futureMessage, createMessage('The ladder is tall.', { author: 'Ken' }));
  for (const author of ['Mina', 'Ken']) await nats.publishRaw('acme', createInvalidRequest({ author, id: author }));
  await ws.forget({ authorId: 'Mina' });
  await service.restart({ ENABLE_SYSTEM: true });
  await nats.publish('acme', createMessage('The ladder is broken.'));
  expect(await listDeadLetterIds()).toEqual(['Ken']);
  await ws.waitUntilIndexed();
  expect((await ws.recallTexts('ladder')).sort()).toEqual(['The ladder is broken.', 'The ladder is tall.']);
});

test('Forget deletes the dead letters of a source, an author or a channel', async () => {
  const { nats, listDeadLetterIds, ws } = await createFixture(await createTestBackend('postgres'));
  await ws.ingest(createMessage('Hello.', { channel: 'other' }));
  const sources = [{ id: '1' }, { id: '2', author: 'Ken' }, { id: '3', channel: 'ops' }, { id: '4', author: 'a\0b' }];
  for (const fields of sources) await nats.publishRaw('acme', createInvalidRequest(fields));
  await nats.waitUntilConsumed();
  await ws.forget({ authorId: 'Ken', validateOnly: true });
  expect(await listDeadLetterIds()).toEqual(['1', '2', '3', '4']);
  for (const selector of [{ sources: [createSource('1')] }, { authorId: 'Ken' }, { channel: 'ops' }]) await ws.forget(selector);
  expect(await listDeadLetterIds()).toEqual(['4']);
});

test('DeleteWorkspace drops pending events and dead letters, and the workspace name can be reused', async () => {
  const { nats, service, listDeadLetterIds, ws } = await createFixture();
  await nats.publish('acme', createMessage('The ladder is red.', { id: '1' }));
  for (const workspace of ['acme', 'other']) await nats.publishRaw(workspace, createInvalidRequest({ id: 'dead' }));
  await nats.waitUntilConsumed();
  await service.restart({ ENABLE_SYSTEM: false });
  await nats.publish('acme', createMessage('The ladder is green.'));
  await nats.publishRaw('acme', createInvalidRequest({ id: 'waiting' }));
  await ws.deleteWorkspace();
  await service.restart({ ENABLE_SYSTEM: true });
  expect(await listDeadLetterIds('other')).toEqual(['dead']);
  await expect(listDeadLetterIds()).rejects.toThrow(/not_found/);

  await nats.publish('acme', createMessage('The ladder is new.', { id: '1', time: '2020-01-01' }));
  await expect.poll(() => ws.recallTexts('ladder')).toEqual(['The ladder is new.']);
});

test('in-flight events do not recreate a deleted workspace', async () => {
  const { nats, service, ws } = await createFixture({ ENABLE_SYSTEM: false });
  for (let i = 0; i < 8; i++) await nats.publish('acme', ...createSmallTalk(1000, { channel: `c${i}` }));
  await service.restart({ ENABLE_SYSTEM: true });
  await expect.poll(async () => (await ws.getStatus()).messages).toBeGreaterThan(1000);
  await ws.deleteWorkspace();
  await nats.waitUntilConsumed();
  await expect(ws.getStatus()).rejects.toThrow(/not_found/);
});
