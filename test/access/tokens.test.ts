import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createTestBackend, createTestDirectory } from '../support/backend.js';
import { runCli, spawnService } from '../support/cli.js';
import { getHealth } from '../support/health.js';
import { startTestModel } from '../support/model.js';
import { startTestService } from '../support/service.js';
import { createServiceEnv } from '../support/service-process.mjs';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { AUTH_SETTINGS, createClients, createGrant, getToken } from './support.js';

function createTokensFile(...grants) {
  const path = join(createTestDirectory(), 'tokens.json');
  function write(text) {
    writeFileSync(`${path}.new`, text);
    renameSync(`${path}.new`, path);
  }
  write(JSON.stringify(grants));
  return { write, settings: { AUTH_TOKENS_FILE: path, EMBEDDING_MODEL_GROUP: 'none' } };
}

const isAdmitted = (service, ...token) =>
  createClients(service, ...token)
    .admin.listWorkspaces({})
    .then(
      () => true,
      (error) => (/unauthenticated/.test(error.message) ? false : Promise.reject(error)),
    );

test('tokens reload without a restart, and an invalid file keeps the last valid list', async () => {
  const file = createTokensFile(createGrant('read', 'old'));
  const service = await startTestService({ ...file.settings, AUTH_TOKENS: JSON.stringify([createGrant('admin', '*')]) });
  expect([await isAdmitted(service, 'read', 'old'), await isAdmitted(service, 'read', 'new')]).toEqual([true, false]);

  // A byte order mark and CRLF line endings, as Windows editors write them.
  file.write(`\uFEFF${JSON.stringify([createGrant('read', 'new')], null, 2).replaceAll('\n', '\r\n')}`);
  await expect.poll(() => isAdmitted(service, 'read', 'new')).toBe(true);
  expect(await isAdmitted(service, 'read', 'old')).toBe(false);

  file.write('[{"token": ');
  await expect.poll(async () => (await getHealth(service)).tokens).toBe(false);
  const { checks } = await createClients(service, 'admin', '*').admin.diagnose({});
  expect(checks).toContainEqual(expect.objectContaining({ name: 'tokens', ok: false, detail: expect.stringContaining('must be JSON') }));
  expect([await isAdmitted(service, 'read', 'old'), await isAdmitted(service, 'read', 'new')]).toEqual([false, true]);

  file.write('[]');
  await expect.poll(() => isAdmitted(service, 'read', 'new')).toBe(false);
  expect((await getHealth(service)).tokens).toBe(true);
});

test('a stream ends when its token is revoked', async () => {
  const file = createTokensFile(createGrant('admin', 'acme'));
  const model = await startTestModel({ extract: () => ({ status: 503 }) });
  const clients = createClients(await startTestService({ ...file.settings, ...model.chatSettings }), 'admin', 'acme');
  await createWorkspaceClient(clients, 'acme').ingest(createMessage('Hello.'));
  const progressStream = Array.fromAsync(clients.memory.rebuild({ workspace: 'acme' }), () => file.write('[]'));
  await expect(progressStream).rejects.toThrow(/unauthenticated/);
});

const SECRET_TOKEN = 'zebra-0123456789abcdef';
const VALID_GRANT = { token: SECRET_TOKEN, role: 'read', workspaces: ['*'] };

test.each([
  ['a bare token', { AUTH_TOKENS: SECRET_TOKEN }, /MEMORY_AUTH_TOKENS.*must be JSON/],
  [
    'an unknown role',
    { AUTH_TOKENS: JSON.stringify([{ ...VALID_GRANT, role: SECRET_TOKEN }]) },
    /\[0\]\.role must be one of read, write, admin/,
  ],
  ['no workspaces', { AUTH_TOKENS: JSON.stringify([{ token: SECRET_TOKEN, role: 'read' }]) }, /\[0\]\.workspaces must be a list/],
  ['a token as a key', { AUTH_TOKENS: JSON.stringify([{ ...VALID_GRANT, [SECRET_TOKEN]: 1 }]) }, /must hold token, workspaces and role/],
  ['a duplicate token', { AUTH_TOKENS: JSON.stringify([VALID_GRANT, { ...VALID_GRANT, role: 'admin' }]) }, /a duplicate token/],
  ['a missing file', { AUTH_TOKENS_FILE: 'no-such-file.json' }, /MEMORY_AUTH_TOKENS_FILE is unusable.*ENOENT/],
  ['a non-loopback address without tokens', { HOST: '0.0.0.0' }, /not a loopback address.*MEMORY_AUTH_TOKENS/],
])('%s fails startup without printing the token', async (_, settings, expectedError) => {
  const env = createServiceEnv({ ...(await createTestBackend()), EMBEDDING_MODEL_GROUP: 'none', LOG_LEVEL: 'debug', ...settings });
  const { code, stderr } = await runCli(['serve'], { env });
  expect([code, stderr]).toEqual([1, expect.stringMatching(expectedError)]);
  expect(stderr).not.toContain(SECRET_TOKEN);
});

test('the CLI sends MEMORY_TOKEN, and the log names the caller and never the token', async () => {
  const AUTH_TOKENS = JSON.stringify([{ ...createGrant('read', 'acme'), name: 'support-bot' }]);
  const service = await spawnService({ ...(await createTestBackend()), ...AUTH_SETTINGS, AUTH_TOKENS, LOG_LEVEL: 'debug' });
  const listWorkspaces = (MEMORY_TOKEN) => runCli(['workspaces'], { env: { MEMORY_URL: service.httpUrl, MEMORY_TOKEN } });
  expect(await listWorkspaces('')).toMatchObject({ code: 1, stderr: expect.stringContaining('set MEMORY_TOKEN') });
  expect((await listWorkspaces(SECRET_TOKEN)).code).toBe(1);
  expect((await listWorkspaces(getToken('read', 'acme'))).code).toBe(0);
  await service.kill('SIGTERM');
  expect(await service.log).toContain('"caller":"support-bot"');
  expect(await service.log).not.toMatch(/0123456789/);
});
