import { Code } from '@connectrpc/connect';
import { expect, onTestFinished, test } from 'vitest';
import { connect, State } from '../../src/client/connect.js';
import { connectGrpc } from '../../src/client/grpc.js';
import { tokenListSchema } from '../../src/infra/config/auth-tokens.js';
import { createManagedWorkspace, createSource, startSharedService } from '../support/lifecycle.js';
import { createDeletion, createMessage, toJsonText } from '../support/workspace.js';

const RESTRICTIONS = { admin: { role: 'admin' }, service: {}, alice: { ownerId: 'alice' }, sharedOnly: { private: false } };
const toToken = (name) => `${name}-token-0123456789`;
const { service } = await startSharedService({
  AUTH_TOKENS: JSON.stringify(
    Object.entries(RESTRICTIONS).map(([name, fields]) => ({ token: toToken(name), workspaces: ['*'], role: 'write', ...fields })),
  ),
  TOKEN: toToken('admin'),
  EMBEDDING_MODEL_GROUP: 'none',
});

async function createFixture() {
  const ws = createManagedWorkspace(service);
  await ws.ingest(
    createMessage('The plan of team.', { id: 'm' }),
    createMessage('The plan of hr.', { id: 'm', channel: 'hr', private: true }),
    ...['alice', 'bob'].map((ownerId) => createMessage(`The plan of ${ownerId}.`, { id: 'm', channel: `${ownerId}-chat`, ownerId })),
  );
  const ids = {};
  for (const [name, fields] of Object.entries({
    team: {},
    hr: { privateChannel: 'hr' },
    alice: { ownerId: 'alice' },
    bob: { ownerId: 'bob' },
  }))
    ids[name] = (await ws.createMemory(`The goal of ${name}.`, { ...fields, pinned: true })).id;
  return { workspace: ws.name, ids };
}

const [OK, DENIED, MISSING, CONFLICT] = ['ok', Code.PermissionDenied, Code.NotFound, Code.FailedPrecondition];
const toIngest = (fields) => ({ events: [createMessage('Hello.', fields)] });

/** A method, its request, and the outcome for a `write` token that is unrestricted, bound to alice, and denied private scopes. */
const ACCESS_TABLE = [
  ['recall', { query: 'plan' }, 'team', 'alice team', 'team'],
  ['recall', { query: 'plan', authorId: 'bob', channels: ['bob-chat', 'hr', 'general'], skipBrief: true }, 'team', 'team', 'team'],
  ['recall', { query: 'plan', ownerId: 'alice', explain: true }, 'alice team', 'alice team', DENIED],
  ['recall', { query: 'plan', ownerId: 'bob' }, 'bob team', DENIED, DENIED],
  ['recall', { query: 'plan', channel: 'bob-chat' }, 'bob team', DENIED, DENIED],
  ['recall', { query: 'plan', channel: 'owner:bob' }, 'bob team', DENIED, DENIED],
  ['recall', { query: 'plan', channel: 'hr' }, 'hr team', DENIED, DENIED],
  ['recall', { query: 'plan', channel: 'hr', ownerId: 'alice' }, 'alice hr team', DENIED, DENIED],
  ['recall', { query: 'plan', channel: 'bob-chat', ownerId: 'alice' }, CONFLICT, DENIED, DENIED],
  ['getSummary', {}, 'team', 'alice team', 'team'],
  ['getSummary', { ownerId: 'bob' }, 'bob team', DENIED, DENIED],
  ['getSummary', { channel: 'hr' }, 'hr team', DENIED, DENIED],
  ['listMessages', {}, 'team', 'alice team', 'team'],
  ['listMessages', { ownerId: 'alice' }, 'alice', 'alice', DENIED],
  ['listMessages', { ownerId: 'bob' }, 'bob', DENIED, DENIED],
  ['listMessages', { ownerId: 'nobody' }, OK, DENIED, DENIED],
  ['listMessages', { channel: 'bob-chat' }, OK, OK, OK],
  ['listMessages', { around: createSource('m', 'bob-chat') }, MISSING, MISSING, MISSING],
  ['listMemories', {}, 'team', 'alice team', 'team'],
  ['listMemories', { ownerId: 'bob' }, 'bob', DENIED, DENIED],
  ['listMemories', { ownerId: 'nobody' }, OK, DENIED, DENIED],
  ['listChannels', { ownerId: 'bob' }, OK, DENIED, DENIED],
  ['getMemory', { id: 'alice' }, MISSING, 'alice', MISSING],
  ['getMemory', { id: 'bob', ownerId: 'alice' }, MISSING, MISSING, DENIED],
  ['getMemory', { id: 'bob', ownerId: 'bob' }, 'bob', DENIED, DENIED],
  ['updateMemory', { id: 'team', pinned: true }, 'team', DENIED, 'team'],
  ['updateMemory', { id: 'alice', ownerId: 'alice', pinned: true }, 'alice', 'alice', DENIED],
  ['updateMemory', { id: 'bob', pinned: true }, MISSING, MISSING, MISSING],
  ['createMemory', { text: 'Hello.', ownerId: 'bob' }, OK, DENIED, DENIED],
  ['createMemory', { text: 'Hello.', channel: 'bob-chat' }, OK, DENIED, DENIED],
  ['createMemory', { text: 'Hello.', privateChannel: 'hr' }, OK, DENIED, DENIED],
  ['createMemory', { text: 'Hello.', privateChannel: 'hr', ownerId: 'alice' }, CONFLICT, DENIED, DENIED],
  ['ingest', toIngest({}), OK, DENIED, OK],
  ['ingest', toIngest({ channel: 'alice-chat' }), OK, OK, DENIED],
  ['ingest', toIngest({ channel: 'bob-chat' }), OK, DENIED, DENIED],
  ['ingest', toIngest({ channel: 'bob-chat', ownerId: 'alice' }), CONFLICT, DENIED, DENIED],
  ['ingest', toIngest({ channel: 'owner:carol', ownerId: 'alice' }), CONFLICT, CONFLICT, DENIED],
  ['ingest', toIngest({ channel: 'hr' }), OK, DENIED, DENIED],
  ['ingest', toIngest({ channel: 'new', private: true }), OK, DENIED, DENIED],
  ['ingest', { events: [createDeletion('other', 'bob-chat')] }, OK, DENIED, DENIED],
  ['ingest', { events: [createDeletion('other', 'future')] }, OK, DENIED, OK],
  ['forget', { validateOnly: true, memoryIds: ['team'] }, 'team', DENIED, 'team'],
  ['forget', { validateOnly: true, memoryIds: ['alice'] }, OK, OK, MISSING],
  ['forget', { validateOnly: true, memoryIds: ['bob'], fromOwnerId: 'alice' }, MISSING, MISSING, DENIED],
  ['forget', { validateOnly: true, sources: [createSource('m', 'bob-chat')] }, OK, MISSING, MISSING],
  ['forget', { validateOnly: true, sources: [createSource('m', 'hr')], fromChannel: 'hr' }, OK, DENIED, DENIED],
  ['forget', { validateOnly: true, ownerId: 'alice' }, DENIED, OK, DENIED],
  ['forget', { validateOnly: true, ownerId: 'bob' }, DENIED, DENIED, DENIED],
];

test.each([
  ['Connect', (token) => connect(service.httpUrl, { token })],
  ['gRPC', (token) => connectGrpc(new URL(service.grpcUrl).host, { token })],
])('%s: each token reads and changes only the scopes that it may name', async (_, createClients) => {
  const { workspace, ids } = await createFixture();
  const clientsByToken = ['service', 'alice', 'sharedOnly'].map((name) => createClients(toToken(name)));
  onTestFinished(() => void clientsByToken.map((clients) => clients.close?.()));
  const listRevealedNames = (response) =>
    [...new Set(Array.from(toJsonText(response).matchAll(/(?:plan|goal) of (\w+)/g), ([, name]) => name))].sort().join(' ') || OK;
  for (const [method, fields, ...expected] of ACCESS_TABLE) {
    const request = { workspace, ...fields, id: ids[fields.id], memoryIds: fields.memoryIds?.map((name) => ids[name]) };
    const outcomes = await Array.fromAsync(clientsByToken, ({ memory, admin }) =>
      (memory[method] ?? admin[method])(request).then(listRevealedNames, ({ code }) => code),
    );
    expect(outcomes, `${method} ${JSON.stringify(fields)}`).toEqual(expected);
  }
});

test("a bound token's writes belong to its owner without naming it", async () => {
  const { workspace } = await createFixture();
  const ws = createManagedWorkspace(connect(service.httpUrl, { token: toToken('alice') }), workspace);
  expect(await ws.createMemory('Tea, no sugar.', { channel: 'new-chat' })).toMatchObject({ private: true, ownerId: 'alice' });
  expect(await ws.createMemory('Window seats.', { channel: 'general' })).toMatchObject({ private: true, ownerId: 'alice' });
  await ws.ingest(createMessage('Hello.', { channel: 'new-chat' }), createMessage('Hello.', { channel: '' }));
  await ws.ingest(createMessage('Hello.', { channel: 'mcp', id: 'task' }));
  expect(await ws.forget({ sources: [createSource('task', 'mcp')], fromChannel: 'mcp' })).toMatchObject({ messages: 1 });
  const { channels } = await service.admin.listChannels({ workspace });
  expect(Object.fromEntries(channels.map(({ channel, ownerId }) => [channel, ownerId]))).toEqual({
    ...{ general: '', hr: '', 'bob-chat': 'bob', 'alice-chat': 'alice', 'new-chat': 'alice', 'owner:alice': 'alice' },
  });
});

test("a bound token can write although another caller has created its owner's default channel as shared", async () => {
  for (const write of [(ws) => ws.ingest(createMessage('Hello.', { channel: '' })), (ws) => ws.createMemory('Hello.')]) {
    const ws = createManagedWorkspace(service);
    await ws.ingest(createMessage('Taken.', { channel: 'owner:alice' }));
    await write(createManagedWorkspace(connect(service.httpUrl, { token: toToken('alice') }), ws.name));
    expect((await service.admin.listChannels({ workspace: ws.name })).channels).toMatchObject([{ ownerId: 'alice' }]);
  }
});

test("a memory that has moved to an owner gives their token no access to its other channel's message", async () => {
  const ws = createManagedWorkspace(service);
  await ws.ingestAndConsolidate(...['first', 'second'].map((channel) => createMessage('The door code is 4711.', { channel })));
  const [{ id, sources }] = await ws.listMemories();
  expect(sources).toHaveLength(2);
  await ws.updateMemory(id, { text: 'The code is 4711.' });
  await ws.ingest(createMessage('', { channel: 'first', ownerId: 'alice' }));
  const { memory, admin } = connect(service.httpUrl, { token: toToken('alice') });
  const workspace = ws.name;
  const getCode = (call) =>
    call.then(
      () => OK,
      ({ code }) => code,
    );
  const tryCalls = async () => [
    await getCode(admin.getMemory({ workspace, id })),
    await getCode(admin.updateMemory({ workspace, id, archived: true })),
    await getCode(memory.forget({ workspace, memoryIds: [id], eraseSources: true })),
  ];
  expect(await tryCalls()).toEqual([OK, DENIED, DENIED]);

  await ws.ingest(createMessage('', { channel: 'second', ownerId: 'bob' }));
  expect(await tryCalls()).toEqual([MISSING, MISSING, MISSING]);
  expect((await admin.listMemories({ workspace, state: State.ARCHIVED })).memories).toEqual([]);
  expect((await service.admin.getMemory({ workspace, id })).memory.archivedBy).toBe('privacy');
});

test.each([
  { role: 'admin', ownerId: 'a' },
  { role: 'admin', private: false },
  { ownerId: 'a', private: false },
  { ownerId: '' },
  { ownerId: 'a'.repeat(251) },
])('rejects a token entry with %j', (fields) => {
  const parseEntry = (entry) =>
    tokenListSchema.safeParse(JSON.stringify([{ token: 't', workspaces: ['*'], role: 'read', ...entry }])).success;
  expect([parseEntry({}), parseEntry(fields)]).toEqual([true, false]);
});
