import { expect, test } from 'vitest';
import { DAY } from '../../src/core/util/time.js';
import { startTestNats } from '../support/nats.js';
import { startTestService } from '../support/service.js';
import { createDeletion, createMessage, createWorkspaceClient } from '../support/workspace.js';

/** Stores a message for each of `ids`, and dead-letters a conflicting text for it. */
async function createConflicts(ids, settings = {}) {
  const nats = await startTestNats();
  const service = await startTestService({ ...nats.settings, ...settings });
  const ws = createWorkspaceClient(service, 'acme');
  await ws.ingest(...ids.map((id) => createMessage('The offer is pending.', { id })));
  await nats.publish('acme', ...ids.map((id) => createMessage('The offer is 185,000.', { id })));
  const listDeadLetterIds = async () => {
    await nats.waitUntilConsumed();
    return (await service.admin.listFailures({ workspace: 'acme' })).failures.map(({ source }) => source.id);
  };
  expect(await listDeadLetterIds()).toEqual(ids);
  return { nats, service, ws, listDeadLetterIds };
}

test('a deletion or a later edit, by RPC or by NATS, deletes the dead letters of that message only', async () => {
  const { nats, ws, listDeadLetterIds } = await createConflicts(['1', '2', '3', '4', '5']);
  const createEdit = (id) => createMessage('The offer is withdrawn.', { id, editTime: Date.now() });
  await ws.ingest(createDeletion('1'), createDeletion('5', 'another channel'));
  await expect.poll(listDeadLetterIds).toEqual(['2', '3', '4', '5']);
  await ws.ingest(createEdit('2'));
  await expect.poll(listDeadLetterIds).toEqual(['3', '4', '5']);
  await nats.publish('acme', createDeletion('3'));
  await expect.poll(listDeadLetterIds).toEqual(['4', '5']);
  await nats.publish('acme', createEdit('4'));
  await expect.poll(listDeadLetterIds).toEqual(['5']);
});

test('a deletion during a NATS outage succeeds, and its dead letter is deleted afterwards', async () => {
  const { nats, ws, listDeadLetterIds } = await createConflicts(['1', '2']);
  await nats.server.stop();
  expect(await ws.ingest(createDeletion('1'))).toMatchObject({ accepted: 1 });
  await nats.server.start();
  await expect.poll(listDeadLetterIds).toEqual(['2']);
});

test('a dead letter does not outlive the retention period', async () => {
  const { nats, service } = await createConflicts(['1'], { RETENTION_DAYS: 2 });
  service.advanceClock(3 * DAY);
  await expect.poll(() => nats.countMessages('MEMORY_DEAD_LETTERS')).toBe(0);
});

test('a dead letter above max_payload keeps no text, since a deletion could not find it', async () => {
  const nats = await startTestNats();
  await startTestService(nats.settings);
  await nats.publishRaw('acme', { events: [{ message: { id: '1', text: 'x'.repeat(2 ** 20 - 100) } }] });
  await nats.waitUntilConsumed();
  expect((await nats.manager.streams.getMessage('MEMORY_DEAD_LETTERS', { seq: 1 })).data).toHaveLength(0);
});
