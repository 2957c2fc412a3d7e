import { rmSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { createTestBackend } from '../support/backend.js';
import { spawnService } from '../support/cli.js';
import { getDiagnosticCheck, getHealth } from '../support/health.js';
import { startTestNats } from '../support/nats.js';
import { startPostgres } from '../support/servers/postgres.mjs';
import { startTestService } from '../support/service.js';
import { createDeletion, createMessage, createTaskResult, createWorkspaceClient } from '../support/workspace.js';

const FACT = 'The spare key is under the flowerpot.';

test('events arrive as binary and as JSON, in workspaces of any name', async () => {
  const nats = await startTestNats();
  const service = await startTestService(nats.settings);
  const names = ['a.b', 'a_b', '開発 *>', 'a%2Eb'];
  for (const name of names)
    await nats.publish(name, createMessage(`The key of ${name} is blue.`), createTaskResult('Deployed the billing job.'));
  await nats.publishRaw('json', `\uFEFF${JSON.stringify({ workspace: 'json', events: [{ message: { text: FACT } }] })}`);
  await nats.waitUntilConsumed();
  for (const name of names)
    await expect.poll(() => createWorkspaceClient(service, name).recallTexts('blue key')).toEqual([`The key of ${name} is blue.`]);
  await expect.poll(() => createWorkspaceClient(service, 'json').recallTexts('spare key')).toEqual([FACT]);
  expect(await nats.countMessages('MEMORY_DEAD_LETTERS')).toBe(0);
});

test('a duplicate event is stored once, and a deletion may precede its message', async () => {
  const nats = await startTestNats();
  const ws = createWorkspaceClient(await startTestService(nats.settings));
  await nats.publish(ws.name, createDeletion('gone'));
  for (let i = 0; i < 3; i++)
    await nats.publish(ws.name, createMessage(FACT, { id: 'kept' }), createMessage('The spare key is lost.', { id: 'gone' }));
  await nats.waitUntilConsumed();
  await ws.waitUntilIndexed();
  expect(await ws.getStatus()).toMatchObject({ messages: 1 });
  expect(await ws.recallTexts('spare key')).toEqual([FACT]);
});

test('redelivered events without ids are not duplicated, and an existing stream is not reconfigured', async () => {
  const nats = await startTestNats();
  const { config } = await nats.manager.streams.add({ name: 'MEMORY_EVENTS', subjects: ['memory.events.*', 'other'], max_msgs: 777 });
  const service = await startTestService(nats.settings);
  const ws = createWorkspaceClient(service);
  await nats.publish(ws.name, createMessage('One.'), createMessage('One.'));
  await nats.publish(ws.name, createMessage('Two.'));
  const getAckFloor = async () => (await nats.manager.consumers.info('MEMORY_EVENTS', 'memoryd')).ack_floor.stream_seq;
  await expect.poll(getAckFloor).toBe(2);

  // A recreated consumer receives the stream from its first message.
  await nats.manager.consumers.delete('MEMORY_EVENTS', 'memoryd');
  await expect.poll(getAckFloor).toBe(2);
  expect(await ws.getStatus()).toMatchObject({ messages: 3 });
  expect((await nats.manager.streams.info('MEMORY_EVENTS')).config).toEqual(config);
});

test('events stay in the stream while ENABLE_SYSTEM is false', async () => {
  const nats = await startTestNats();
  const service = await startTestService({ ...nats.settings, ENABLE_SYSTEM: false });
  await nats.publish('acme', createMessage(FACT));
  expect((await getDiagnosticCheck(service, 'nats')).detail).toMatch(/^1 pending message/);
  expect((await service.admin.listWorkspaces({})).workspaces).toEqual([]);
  await service.restart({ ENABLE_SYSTEM: true });
  await expect.poll(() => createWorkspaceClient(service, 'acme').recallTexts('spare key')).toEqual([FACT]);
});

test('the service connects when NATS is down at startup or restarts without its data', async () => {
  const nats = await startTestNats();
  await nats.server.stop();
  const service = await startTestService(nats.settings);
  expect(await getHealth(service)).toMatchObject({ ready: true, store: true, nats: false });
  expect(await getDiagnosticCheck(service, 'nats')).toMatchObject({ ok: false, remedy: expect.stringContaining('MEMORY_NATS_') });
  await expect(service.admin.listFailures({ workspace: 'acme' })).rejects.toThrow(/unavailable.*NATS/);

  for (const text of ['The spare key is blue.', 'The spare key is under the mat.']) {
    await nats.server.start();
    await expect.poll(() => getHealth(service)).toMatchObject({ nats: true });
    await expect.poll(() => nats.countMessages('MEMORY_EVENTS')).toBe(0);
    await nats.publish('acme', createMessage(text));
    await expect.poll(() => createWorkspaceClient(service, 'acme').recallTexts('spare key')).toContain(text);
    await nats.server.stop('SIGKILL');
    rmSync(join(nats.server.directory, 'data'), { recursive: true });
  }
});

test('a store outage delays events without dead-lettering them', async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.remove);
  const nats = await startTestNats();
  const service = await startTestService({ ...nats.settings, DATABASE_URL: postgres.url });
  await postgres.stop();
  await nats.publish('acme', createMessage(FACT));
  await expect.poll(async () => (await nats.manager.consumers.info('MEMORY_EVENTS', 'memoryd')).delivered.consumer_seq).toBeGreaterThan(2);
  await postgres.start();
  await nats.waitUntilConsumed();
  expect(await createWorkspaceClient(service, 'acme').getStatus()).toMatchObject({ messages: 1 });
  expect(await nats.countMessages('MEMORY_DEAD_LETTERS')).toBe(0);
});

const BATCH = Array.from({ length: 50 }, (_, i) => createMessage(`Line ${i}.`));

async function publishBatches(nats, batchCount) {
  for (let i = 0; i < batchCount; i++) await nats.publish('acme', ...BATCH);
}

test('SIGKILL before the commit loses no event', async () => {
  const nats = await startTestNats();
  const settings = { ...(await createTestBackend('postgres')), ...nats.settings };
  const service = await spawnService(settings);
  await publishBatches(nats, 1);
  await nats.waitUntilConsumed();

  // The table lock blocks the service between receiving the next messages and committing them.
  const lockHolder = new pg.Client(settings.DATABASE_URL);
  await lockHolder.connect();
  onTestFinished(() => lockHolder.end());
  await lockHolder.query('begin; lock table events in exclusive mode');
  await publishBatches(nats, 20);
  await expect.poll(async () => (await nats.manager.consumers.info('MEMORY_EVENTS', 'memoryd')).delivered.stream_seq).toBe(21);
  const blockedLocksSql = 'select 1 from pg_locks where not granted and pg_backend_pid() = any(pg_blocking_pids(pid))';
  await expect.poll(async () => (await lockHolder.query(blockedLocksSql)).rowCount).toBeGreaterThan(0);
  await service.kill();
  await lockHolder.query('rollback');
  expect(await nats.countMessages('MEMORY_EVENTS')).toBe(20);

  const restarted = await spawnService(settings);
  await nats.waitUntilConsumed();
  expect(await createWorkspaceClient(restarted, 'acme').getStatus()).toMatchObject({ messages: 21 * BATCH.length });
});

test('SIGKILL between the commit and the ack duplicates no event', async () => {
  // The server drops the acks of the user `no-ack`. Clients without credentials connect as `default`.
  const nats = await startTestNats(`
    authorization { users: [
      { user: "default", password: "secret" },
      { user: "no-ack", password: "secret", permissions: { publish: { deny: "$JS.ACK.>" } } },
    ] }
    no_auth_user: "default"`);
  const settings = { ...(await createTestBackend()), ...nats.settings };
  const service = await spawnService({ ...settings, NATS_URL: nats.server.url.replace('//', '//no-ack:secret@') });
  await publishBatches(nats, 100);
  await expect.poll(() => createWorkspaceClient(service, 'acme').getStatus()).toMatchObject({ messages: 5000 });
  await service.kill();
  expect(await nats.countMessages('MEMORY_EVENTS')).toBe(100);

  await publishBatches(nats, 100);
  const restarted = await spawnService(settings);
  await nats.waitUntilConsumed();
  expect(await createWorkspaceClient(restarted, 'acme').getStatus()).toMatchObject({ messages: 10_000 });
});

test('the publisher rejects requests that the service would dead-letter', async () => {
  const nats = await startTestNats();
  await expect(nats.publish('acme', createMessage('x', { role: 9 }))).rejects.toThrow('events[0].message.role');
  await expect(nats.publish('', createMessage('x'))).rejects.toThrow('workspace is required');
});

test("owners, tags and metadata arrive, and only an event for another owner's channel is dead-lettered", async () => {
  const nats = await startTestNats();
  const ws = createWorkspaceClient(await startTestService(nats.settings));
  const attributes = { tags: ['home'], metadata: { ticket: '7' } };
  // Separate requests, because the publisher rejects two owners of one channel itself.
  await nats.publish(ws.name, createMessage(FACT, { channel: 'chat', ownerId: 'alice', ...attributes }));
  await nats.publish(
    ws.name,
    createMessage('The spare key is mine.', { channel: 'chat', ownerId: 'bob' }),
    createMessage('The spare key is shared.'),
  );
  // The owner of a rejected event still makes its channel private.
  await nats.publishRaw(ws.name, { events: [{ message: { channel: 'dm', owner_id: 'bob', text: 'Hello.', time: 'never' } }] });
  await nats.publish(ws.name, createMessage('The spare key is in the reply.', { channel: 'dm' }));
  await nats.waitUntilConsumed();
  await ws.waitUntilIndexed();
  expect(await nats.countMessages('MEMORY_DEAD_LETTERS')).toBe(2);
  expect(await ws.recallTexts('spare key')).toEqual(['The spare key is shared.']);
  expect(await ws.recallTexts('spare key reply', { ownerId: 'bob' })).toContain('The spare key is in the reply.');
  expect((await ws.recall('spare key', { ownerId: 'alice', tags: ['home'] })).items).toMatchObject([{ text: FACT, ...attributes }]);
});
