import { afterAll, expect, test } from 'vitest';
import { AUTH_SETTINGS, getToken } from '../access/support.js';
import { runCli } from '../support/cli.js';
import { startService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const service = await startService(AUTH_SETTINGS);
afterAll(service.stop);

async function createFixture(role) {
  const team = createWorkspaceClient(service);
  await team.ingestAndIndex([
    createMessage('The plan of shop.', { tags: ['repo:shop', 'a,b'], authorId: 'u1' }),
    createMessage('The plan of ops.', { channel: 'ops' }),
    ...['alice', 'bob'].map((ownerId) => createMessage(`The plan of ${ownerId}.`, { channel: `chat-${ownerId[0]}`, ownerId, tags: ['t'] })),
  ]);
  const env = { MEMORY_URL: service.httpUrl, MEMORY_TOKEN: getToken(role, '*') };
  const runCommand = (commandLine) => runCli([...commandLine.split(' '), '-w', team.name], { env });
  const getOutput = async (commandLine) => (await runCommand(commandLine)).stdout;
  const listPlans = async (commandLine) => (await getOutput(commandLine)).match(/(?<=plan of )\w+/g)?.sort();
  return { team, runCommand, getOutput, listPlans };
}

test('recall and the listings filter by owner, tag and channel, without an admin token', async () => {
  const { getOutput, listPlans } = await createFixture('read');
  expect(await listPlans('recall plan --owner-id alice')).toEqual(['alice', 'ops', 'shop']);
  expect(await listPlans('recall --tag a,b --tag repo:shop plan')).toEqual(['shop']);
  expect(await listPlans('recall --in ops --in chat-b plan')).toEqual(['ops']);
  expect(await listPlans('messages --tag repo:shop')).toEqual(['shop']);
  expect(await getOutput('messages --owner-id bob')).toMatch(/^chat-b .*The plan of bob\. \(owner bob; tags t\)\n$/);
  expect(await getOutput('channels --owner-id bob')).toMatch(/^(?:.*private to bob\n)+$/);
});

test("memories and summary work on an owner's memory without an admin token", async () => {
  const { runCommand, getOutput, listPlans } = await createFixture('write');
  const { memory } = JSON.parse(await getOutput('memories add tea --owner-id alice --tag drink --metadata url=a?b=c --pin --json'));
  expect(memory).toMatchObject({ ownerId: 'alice', tags: ['drink'], metadata: { url: 'a?b=c' } });
  expect(await runCommand(`memories show ${memory.id} --owner-id bob`)).toMatchObject({ code: 1, stdout: '' });
  expect(await getOutput(`memories show ${memory.id} --owner-id alice`)).toMatch(/owner +alice\ntag +drink\nmetadata +url=a\?b=c\n/);
  expect(await listPlans(`memories edit ${memory.id} plan of coffee --owner-id alice`)).toEqual(['coffee']);
  expect(await listPlans('summary --owner-id alice --tag drink')).toEqual(['coffee']);
  expect(await listPlans('summary --owner-id alice --tag food')).toBeUndefined();
  expect(await getOutput('memories --owner-id alice --tag drink')).toMatch(/coffee \(owner alice; tags drink\)\n$/);
  expect(await getOutput(`memories unpin ${memory.id} --owner-id alice`)).toContain('project (private)');
});

test("export and forget select one person's data", async () => {
  const { team, getOutput, listPlans } = await createFixture('admin');
  expect(await listPlans('export --owner-id alice --author-id u1')).toEqual(['alice', 'shop']);
  expect(await getOutput('forget --owner-id alice')).toContain('Destroyed 0 memories and 1 message');
  expect(await team.getStatus()).toMatchObject({ messages: 3 });
});

test.each([
  ['export --author-id=', 'must not be empty'],
  ['memories add tea --owner-id=', 'must not be empty'],
  ['forget --owner-id alice --owner-id bob', 'only once'],
  ['memories add tea --metadata url', 'KEY=VALUE'],
  ['mcp setup nonexistent --owner-id alice', 'set MEMORY_OWNER_ID'],
])('rejects `%s`', async (commandLine, expectedError) => {
  const result = await runCli([...commandLine.split(' '), '-w', 'acme'], { env: { MEMORY_URL: service.httpUrl } });
  expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(expectedError) });
});
