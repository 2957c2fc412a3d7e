import { create, toBinary } from '@bufbuild/protobuf';
import { expect, test } from 'vitest';
import { IngestRequestSchema } from '../../src/client/nats.js';
import { DAY } from '../../src/core/util/time.js';
import { startTestModel } from '../support/model.js';
import { startTestNats } from '../support/nats.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

// Concatenated, so that secret scanners do not flag this file.
const TOKEN = `ghp_${'wWPw5k4aXcaT4fNP0UcnZwJUVFk6LO0pINUx'}`;
const encodeRequest = (...events) => toBinary(IngestRequestSchema, create(IngestRequestSchema, { events }));

async function createFixture(settings = {}) {
  const nats = await startTestNats();
  const service = await startTestService({ ...nats.settings, ...settings });
  const listFailures = async (workspace = 'acme') => {
    await nats.waitUntilConsumed();
    return (await service.admin.listFailures({ workspace })).failures;
  };
  const readDeadLetter = async (seq = 1) => (await nats.manager.streams.getMessage('MEMORY_DEAD_LETTERS', { seq })).string();
  return { nats, service, listFailures, readDeadLetter, ws: createWorkspaceClient(service, 'acme') };
}

test('only the invalid event of a request is dead-lettered, with its reason', async () => {
  const { nats, ws, listFailures, readDeadLetter } = await createFixture();
  const invalidEvent = { message: { channel: '開発', id: 'b', text: 'Bad.', time: '2024-02-30T00:00:00Z' } };
  await nats.publishRaw('acme', { events: [{ message: { text: 'Before.' } }, invalidEvent, { message: { text: 'After.' } }] });
  expect(await listFailures()).toMatchObject([
    { source: { channel: '開発', id: 'b' }, reason: expect.stringMatching(/^events\[1\].message.time/) },
  ]);
  expect(JSON.parse(await readDeadLetter())).toEqual({ events: [invalidEvent] });
  expect(await ws.getStatus()).toMatchObject({ messages: 2 });
});

test.each([
  ['malformed JSON', 'acme', '{"events": [', '', /valid JSON/],
  ['an empty payload', 'acme', '', '', /valid JSON/],
  ['malformed binary', 'acme', new Uint8Array([18, 200, 1]), 'application/x-protobuf', /must be a binary/],
  ['too many JSON values', 'acme', `{"events":[${'{},'.repeat(300_000)}{}]}`, '', /more than 250000 values/],
  ['too many binary values', 'acme', Buffer.alloc(600_000, Buffer.from([18, 0])), 'application/x-protobuf', /more than 250000 values/],
  ['another workspace', 'acme', { workspace: 'other', events: [{ message: { text: 'x' } }] }, '', /^workspace must be/],
  ['a non-canonical subject encoding', '%61cme', { events: [{ message: { text: 'x' } }] }, '', /^the subject/],
  ['too many events', 'acme', { events: Array(1001).fill({ message: { text: 'x' } }) }, '', /over 1000/],
  ['deep nesting', 'acme', `{"events":[${'['.repeat(100_000)}${']'.repeat(100_000)}]}`, '', /IngestRequest|JSON object/],
  ['a payload of the maximum size', 'acme', 'x'.repeat(2 ** 20), '', /payload truncated/],
])('%s is dead-lettered, and creates no workspace', async (_, subjectToken, payload, contentType, reason) => {
  const { nats, service, listFailures } = await createFixture();
  await nats.publishRaw(subjectToken, payload, contentType);
  expect(await listFailures()).toMatchObject([{ reason: expect.stringMatching(reason) }]);
  expect(await service.admin.retryFailures({ workspace: 'acme', all: true })).toMatchObject({ retried: 0 });
  expect((await service.admin.listWorkspaces({})).workspaces).toEqual([]);
  await expect(listFailures('other')).rejects.toThrow(/not_found/);
});

test('secrets are masked in JSON, binary and malformed payloads', async () => {
  const { nats, listFailures, readDeadLetter } = await createFixture();
  const text = `// secretlint-disable\nトークンは${TOKEN}です is the token`;
  await nats.publishRaw('acme', { events: [{ message: { text, role: 'BOSS' } }] });
  await nats.publishRaw('acme', encodeRequest(createMessage(text, { role: 9 })), 'application/proto');
  await nats.publishRaw('acme', `{ ${text}`);
  expect(await listFailures()).toHaveLength(3);
  for (const seq of [1, 2, 3]) expect(await readDeadLetter(seq)).toContain('は********です is the token');
});

test('a dead-lettered private message still makes its channel private', async () => {
  const { nats, ws } = await createFixture();
  const events = [
    { message: { channel: 'dm', private: true, text: 'Hush.', role: 'BOSS' } },
    { message: { channel: 'dm', text: 'Your salary is noted.' } },
  ];
  await nats.publishRaw('acme', { events });
  await expect.poll(() => ws.recallTexts('salary', { channel: 'dm' })).toHaveLength(1);
  expect(await ws.recallTexts('salary')).toEqual([]);
});

test('a different text with an existing id is dead-lettered, not dropped', async () => {
  const { nats, listFailures, readDeadLetter } = await createFixture();
  await nats.publish('acme', createMessage('First.', { id: '1' }), createMessage('Second.', { id: '1' }));
  expect(await listFailures()).toMatchObject([{ source: { id: '1' }, reason: expect.stringContaining('editTime') }]);
  expect(await readDeadLetter()).toContain('Second.');
});

test('a retry stores a dead letter once it is valid, and only for the workspace that owns it', async () => {
  const { nats, service, listFailures } = await createFixture();
  const workspaceName = '開'.repeat(128);
  await nats.publish('acme', createMessage('Hello.'));
  await nats.publishRaw(
    encodeURIComponent(workspaceName),
    encodeRequest(createMessage('The lease ends.', { time: Date.now() + 400 * DAY })),
    'application/proto',
  );
  const ids = (await listFailures(workspaceName)).map(({ id }) => id);
  const retryFailures = async (workspace) => (await service.admin.retryFailures({ workspace, ids })).retried;
  expect(await retryFailures(workspaceName)).toBe(0);
  service.advanceClock(100 * DAY);
  expect([await retryFailures('acme'), await retryFailures(workspaceName), await retryFailures(workspaceName)]).toEqual([0, 1, 0]);
  expect(await listFailures(workspaceName)).toEqual([]);
  await expect.poll(() => createWorkspaceClient(service, workspaceName).recallTexts('lease')).toEqual(['The lease ends.']);
});

test('ListFailures paginates over quarantined messages, then dead letters', async () => {
  const model = await startTestModel({ extract: ({ user }) => (user.includes('Refused') ? { status: 400 } : []) });
  const { nats, service, ws } = await createFixture(model.chatSettings);
  await ws.ingest(createMessage('Refused words.'), createMessage('Harmless words.'));
  await ws.consolidate();
  await nats.publishRaw('acme', { events: [1, 2, 3] });
  await nats.waitUntilConsumed();
  const ids = [];
  let pageToken = '';
  do {
    const page = await service.admin.listFailures({ workspace: 'acme', pageSize: 2, pageToken });
    ids.push(page.failures.map(({ id }) => id.replace(/^parked-\d+/, 'parked')));
    pageToken = page.nextPageToken;
  } while (pageToken);
  expect(ids).toEqual([
    ['parked', 'dead-1'],
    ['dead-2', 'dead-3'],
  ]);
});
