import { afterAll, expect, test } from 'vitest';
import { createGrant } from '../access/support.js';
import { connectAgent, createBearerHeaders, TRANSPORTS } from '../support/mcp.js';
import { startService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const [adminGrant, writeGrant] = ['admin', 'write'].map((role) => createGrant(role, '*'));
const boundGrant = { ...writeGrant, token: 'bound-token-0123456789', ownerId: 'alice' };
const service = await startService({
  AUTH_TOKENS: JSON.stringify([adminGrant, writeGrant, boundGrant]),
  TOKEN: adminGrant.token,
  EMBEDDING_MODEL_GROUP: 'none',
});
afterAll(service.stop);

const connectSession = (team, query, { token } = writeGrant) =>
  connectAgent(TRANSPORTS.http(service.httpUrl, `workspace=${team.name}&${query}`, token));

test.each([writeGrant, adminGrant])(
  "with the $role role, only an owner's session reads, corrects and forgets their items",
  async (grant) => {
    const team = createWorkspaceClient(service);
    await team.ingest(createMessage('The team seat policy is economy.', { channel: 'shop' }));
    const [alice, ...others] = await Promise.all(
      ['ownerId=alice&channel=shop', 'ownerId=bob&channel=shop', 'channel=shop'].map((query) => connectSession(team, query, grant)),
    );
    const { id } = await alice.callTool('remember', { text: 'Alice books a window seat.' });
    const task = await alice.callTool('report_task', { task: 'Change the seat', conclusion: 'Moved to row 9.' });
    await service.admin.updateMemory({ workspace: team.name, id, pinned: true });
    expect(await alice.recallTexts('seat')).toHaveLength(3);
    expect(await alice.callToolForText('get_summary', {})).toContain('window seat');

    for (const other of others) {
      expect(await other.recallTexts('seat')).toEqual(['The team seat policy is economy.']);
      expect(await other.callToolForText('get_summary', {})).not.toContain('window seat');
      expect(await other.callFailingTool('recall', { query: 'seat', ownerId: 'alice' })).toContain('ownerId');
      for (const [name, input] of [
        ['show_sources', { id }],
        ['correct', { id, text: 'None.' }],
        ['forget', { id }],
        ['forget', task],
      ])
        expect(await other.callFailingTool(name, input)).toContain('id names no');
    }
    expect(await alice.callTool('show_sources', { id })).toMatchObject({ origin: 'written' });
    expect(await alice.callTool('correct', { id, text: 'Alice books an aisle seat.' })).toEqual({ id, text: 'Alice books an aisle seat.' });
    const { memory: sharedMemory } = await service.admin.createMemory({ workspace: team.name, text: 'Lunch is at noon.' });
    expect(await alice.callFailingTool('correct', { id: sharedMemory.id, text: 'Alice fasts.' })).toContain('id names a shared memory');
    expect(await alice.callTool('forget', { id })).toMatchObject({ memoriesDestroyed: 1 });
    expect(await alice.callTool('forget', task)).toMatchObject({ messagesDestroyed: 1 });
  },
);

test('a token that is bound to an owner does not claim the default channel', async () => {
  const team = createWorkspaceClient(service);
  const [bound, shared] = await Promise.all([connectSession(team, '', boundGrant), connectSession(team, '')]);
  await bound.callTool('report_task', { task: 'Book a seat', conclusion: 'Booked 9C.' });
  await bound.callTool('remember', { text: 'Alice books an aisle seat.' });
  await shared.callTool('report_task', { task: 'Count the seats', conclusion: 'There are 40.' });
  expect(await shared.recallTexts('seat')).toEqual(['Count the seats → There are 40.']);
  expect(await team.recallTexts('seat')).toEqual(['Count the seats → There are 40.']);
  expect(await bound.recallTexts('seat')).toHaveLength(3);
});

test('writes get the configured tags and those of the model, and only the tags argument filters', async () => {
  const team = createWorkspaceClient(service);
  await team.ingest(createMessage('Every port is in the wiki.'));
  const { callTool, callFailingTool, recallTexts } = await connectSession(team, 'tag=agent&tag=a,b');
  const { id } = await callTool('remember', { text: 'The port is 8080.', tags: '["Shop"]', metadata: '{"Ticket": "AB-1", "try": 2}' });
  await callTool('report_task', { task: 'Open the port', conclusion: 'Done.', tags: '2024', metadata: { run: '7' } });
  const listItems = async (tags) => (await callTool('recall', { tags })).items;
  expect(await listItems('Shop')).toMatchObject([{ id, tags: ['Shop', 'a,b', 'agent'], metadata: { Ticket: 'AB-1', try: '2' } }]);
  expect(await listItems(['2024', 'agent'])).toMatchObject([{ text: 'Open the port → Done.', metadata: { run: '7' } }]);
  expect(await recallTexts('port')).toHaveLength(3);

  await service.admin.updateMemory({ workspace: team.name, id, pinned: true });
  expect((await callTool('get_summary', { tags: ['Shop'] })).summaries).toMatchObject([{ lines: [{ memory_ids: [id] }] }]);
  expect((await callTool('get_summary', { tags: ['Blog'] })).summaries).toEqual([]);
  expect(await callFailingTool('remember', { text: 'x', tags: [...'123456789'] })).toContain('tags');
  expect(await callFailingTool('remember', { text: 'x', metadata: { key: 'x'.repeat(2001) } })).toContain('longer than 2000');
});

test.each([
  ['ownerId=', 'ownerId must not be empty'],
  ['ownerId=alice&ownerId=bob', 'ownerId must be given once'],
  ['owner=alice', 'takes only'],
  ['tag=', 'tag must not be empty'],
  ['tag=a&'.repeat(9), 'tag may be given at most 8 times'],
])('rejects the configuration %s', async (query, expectedError) => {
  const headers = { ...createBearerHeaders(writeGrant.token), 'content-type': 'application/json' };
  const response = await fetch(`${service.httpUrl}/mcp?${query}`, { method: 'POST', headers, body: '{}' });
  expect([response.status, await response.text()]).toEqual([400, expect.stringContaining(expectedError)]);
});
