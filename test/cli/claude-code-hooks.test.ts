// The hook inputs and outputs follow the types in Claude Code's package @anthropic-ai/claude-agent-sdk.
import { globSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { quoteShellArgument } from '../../src/cli/terminal/output.js';
import { Kind, timestampDate } from '../../src/client/messages.js';
import { createTestDirectory } from '../support/backend.js';
import { createRepository } from '../support/git.js';
import { connectAgent, createCliEnv, runShellCommand } from '../support/mcp.js';
import { findFreePort } from '../support/servers/server-process.mjs';
import { startService } from '../support/service.js';
import { createMessage, createTaskResult, createWorkspaceClient } from '../support/workspace.js';

const SETTINGS = { EMBEDDING_MODEL_GROUP: 'none' };
const service = await startService(SETTINGS);
afterAll(service.stop);

const SILENT_SUCCESS = { stdout: '', stderr: '', code: 0 };

const runHookCommand = (command, env, eventName, fields) =>
  runShellCommand(command, { env, input: JSON.stringify({ hook_event_name: eventName, session_id: '../s1', ...fields }) });
const findStateFiles = ({ HOME }, pattern) => globSync(join(HOME, '.local/state/memoryd/hooks/*', pattern));
const listMemoryTexts = async (team, filter) => (await team.listMemories(filter)).map(({ text }) => text).sort();

test('a project that is set up gets the tools, the summary and recall, and stores each task with its conclusion', async () => {
  const team = createWorkspaceClient(service, `Mina's "team" $(exit 2)`);
  const [cwd, env] = [createTestDirectory(), { ...createCliEnv(), MEMORY_URL: service.httpUrl, MEMORY_AUTHOR_ID: 'u-mina' }];
  await runShellCommand(`memoryd mcp setup -w ${quoteShellArgument(team.name)}`, { cwd, env });
  const [{ mcpServers }, { hooks }] = ['.mcp.json', '.claude/settings.json'].map((path) =>
    JSON.parse(readFileSync(join(cwd, path), 'utf8')),
  );
  const runHook = (eventName, fields) => runHookCommand(hooks[eventName][0].hooks[0].command, env, eventName, fields);
  async function expectContext(hookEventName, fields, pattern) {
    const { stdout, ...rest } = await runHook(hookEventName, fields);
    expect(rest).toEqual({ code: 0, stderr: '' });
    expect(JSON.parse(stdout)).toEqual({ hookSpecificOutput: { hookEventName, additionalContext: expect.stringMatching(pattern) } });
  }

  const { callTool } = await connectAgent(new StdioClientTransport({ ...mcpServers.memoryd, env }));
  await callTool('remember', { text: 'The login test needs Redis.' });
  await callTool('remember', { text: 'Mina wants bullet points.', about_user: true });
  await service.admin.createMemory({ workspace: team.name, text: 'Never deploy on Fridays.', pinned: true });
  await expectContext('SessionStart', { source: 'startup' }, /<memory>.*Never deploy on Fridays/s);
  await expectContext('UserPromptSubmit', { prompt: 'Fix the login test', source: 'user' }, /(?=.*bullet points).*needs Redis/s);
  expect(await runHook('UserPromptSubmit', { prompt: 'A background task ended.', source: 'system' })).toEqual(SILENT_SUCCESS);
  expect(await runHook('Stop', { last_assistant_message: 'The clock was not mocked.' })).toEqual(SILENT_SUCCESS);
  expect(await runHook('Stop', { session_id: 's2', last_assistant_message: 'From another session.' })).toEqual(SILENT_SUCCESS);
  expect(await listMemoryTexts(team, { kinds: [Kind.EXPERIENCE] })).toEqual([
    'Fix the login test → The clock was not mocked.',
    'From another session.',
  ]);
  expect(findStateFiles(env, 'results/*')).toEqual([]);
});

test('a task and its conclusion survive an outage with their time and privacy, also behind a corrupt file', async () => {
  const port = await findFreePort();
  const env = { ...createCliEnv(), MEMORY_URL: `http://127.0.0.1:${port}` };
  const runHook = (eventName, fields, flags = '-w acme') => runHookCommand(`memoryd mcp hook ${flags}`, env, eventName, fields);
  const createExpectedFailure = (expectedText) => ({ stdout: '', stderr: expect.stringContaining(expectedText), code: 1 });
  expect(await runHook('UserPromptSubmit', { prompt: 'Draft the letter' })).toEqual(createExpectedFailure('cannot reach memoryd'));
  expect(await runHook('Stop', { last_assistant_message: 'Asked for a raise.' }, '-w acme --channel dm --private')).toEqual(
    createExpectedFailure('will be retried'),
  );
  const outageEndTime = new Date();
  const [resultsDirectory, promptPath] = [...findStateFiles(env, 'results'), ...findStateFiles(env, 'prompts/*')];
  for (const directory of [resultsDirectory, dirname(promptPath)]) expect(statSync(directory).mode & 0o777).toBe(0o700);
  writeFileSync(join(resultsDirectory, '0-corrupt.json'), '{');
  utimesSync(promptPath, 0, 0);

  const restartedService = await startService({ ...SETTINGS, HTTP_PORT: port });
  onTestFinished(restartedService.stop);
  expect(await runHook('SessionStart', {}, '-w other')).toEqual(SILENT_SUCCESS);
  expect(findStateFiles(env, 'results/*.json')).toHaveLength(2);
  const { stdout, code } = await runHook('SessionStart');
  expect([code, JSON.parse(stdout)]).toEqual([0, { systemMessage: expect.stringContaining('0-corrupt.json.rejected') }]);
  const memories = await createWorkspaceClient(restartedService, 'acme').listMemories();
  expect(memories).toMatchObject([{ text: 'Draft the letter → Asked for a raise.', private: true }]);
  expect(timestampDate(memories[0].validFrom).getTime()).toBeLessThan(outageEndTime.getTime());
  expect(findStateFiles(env, '*/*')).toEqual([join(resultsDirectory, '0-corrupt.json.rejected')]);
});

test('the hooks work without a usable state directory, and with an empty prompt', async () => {
  const team = createWorkspaceClient(service);
  const env = { ...createCliEnv(), MEMORY_URL: service.httpUrl };
  writeFileSync(join(env.HOME, '.local'), '');
  const runHook = (eventName, fields) => runHookCommand(`memoryd mcp hook -w ${team.name}`, env, eventName, fields);
  const { stdout, code } = await runHook('UserPromptSubmit', { prompt: '' });
  expect([code, JSON.parse(stdout)]).toEqual([0, { systemMessage: expect.stringContaining('ENOTDIR') }]);
  expect(await runHook('Stop', { last_assistant_message: 'Done.' })).toEqual(SILENT_SUCCESS);
  expect(await listMemoryTexts(team)).toEqual(['Done.']);
});

/** Returns a function that runs a hook, and returns the context that it adds. */
const createHookRunner = (team, flags = '', variables = {}) => {
  const env = { ...createCliEnv(), MEMORY_URL: service.httpUrl, ...variables };
  return async (eventName, fields) => {
    const { stdout, ...rest } = await runHookCommand(`memoryd mcp hook -w ${team.name} ${flags}`, env, eventName, fields);
    expect(rest).toEqual({ code: 0, stderr: '' });
    return stdout && JSON.parse(stdout).hookSpecificOutput.additionalContext;
  };
};

test("a result is tagged by repository, and a prompt recalls its repository's items and the team's, each once", async () => {
  const team = createWorkspaceClient(service);
  const runHook = createHookRunner(team, '--tag agent');
  const [shop, shopClone] = ['https://mina:secret@git.example/acme/shop.git', 'git@git.example:acme/shop'].map(createRepository);
  await runHook('Stop', { cwd: shop, last_assistant_message: 'The shop server port is 8080.' });
  expect(await team.listMemories()).toMatchObject([{ tags: ['agent', 'repo:git.example/acme/shop'] }]);

  const tags = ['repo:git.example/acme/blog'];
  await team.ingestAndIndex([
    createMessage('Ask Omar before you open a port in the firewall.', { tags: ['team:ops'] }),
    ...Array.from({ length: 30 }, (_, i) => createTaskResult(`The blog server port ${i} is ${9000 + i}.`, { tags, channel: `blog-${i}` })),
  ]);
  await service.admin.createMemory({ workspace: team.name, text: 'Never expose a server port.', pinned: true });
  await service.admin.createMemory({ workspace: team.name, text: 'The blog server port needs TLS.', pinned: true, tags });
  const context = await runHook('UserPromptSubmit', { cwd: shopClone, prompt: 'Which server port do we use?' });
  expect(context.match(/repo:\S+|Never expose|8080|Not specific|Ask Omar|blog/g)).toEqual([
    ...['repo:git.example/acme/shop', 'Never expose', '8080'],
    ...['Not specific', 'Ask Omar'],
  ]);
});

test("with MEMORY_OWNER_ID, results are the owner's, and the project's channel stays shared", async () => {
  const team = createWorkspaceClient(service);
  await team.ingest(createMessage('The letter template is in the wiki.', { channel: 'shop' }));
  const [runAliceHook, runBobHook] = ['alice', 'bob'].map((id) => createHookRunner(team, '--channel shop', { MEMORY_OWNER_ID: id }));
  await runAliceHook('Stop', { last_assistant_message: 'Drafted the salary letter.' });
  await team.waitUntilIndexed();
  expect(await runAliceHook('UserPromptSubmit', { prompt: 'letter' })).toContain('salary');
  expect((await runBobHook('UserPromptSubmit', { prompt: 'letter' })).match(/salary|template/g)).toEqual(['template']);
});

test('a result that stays queued has its secrets masked', async () => {
  const env = { ...createCliEnv(), MEMORY_URL: `http://127.0.0.1:${await findFreePort()}` };
  const fields = { last_assistant_message: `Rotated ghp_${'aB3d'.repeat(9)} and postgres://app:hunter22@db/app.` };
  expect(await runHookCommand('memoryd mcp hook -w acme', env, 'Stop', fields)).toMatchObject({ code: 1 });
  expect(findStateFiles(env, 'results/*').map((path) => JSON.parse(readFileSync(path, 'utf8')).conclusion)).toEqual([
    'Rotated ******** and postgres://app:********@db/app.',
  ]);
});
