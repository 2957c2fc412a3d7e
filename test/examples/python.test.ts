// Installs the Python client with pip into a virtual environment outside the checkout, and runs its tests and examples there.
import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, test } from 'vitest';
import { findProgram } from '../support/servers/programs.mjs';
import { createAuthenticatedWorkspace, runExample, startTestChat, TOKENS, useAuthenticatedService } from './support.js';

const PACKAGE_DIRECTORY = join(import.meta.dirname, '../../packages/python');
const EXAMPLE_REQUIREMENTS = join(import.meta.dirname, '../../examples/python/requirements.txt');
const TRACING_OFF = { LANGSMITH_TRACING: 'false', LANGSMITH_TRACING_V2: 'false', OPENAI_AGENTS_DISABLE_TRACING: '1' };

const runCommand = (command, args, options = {}) => promisify(execFile)(command, args, options);

describe.skipIf(!process.env.CI && !findProgram('python3'))('the Python client', () => {
  const getService = useAuthenticatedService();
  let directory = '';
  let python = '';

  beforeAll(async () => {
    directory = mkdtempSync(join(tmpdir(), 'memoryd-python-'));
    python = join(directory, 'bin', 'python');
    await runCommand('python3', ['-m', 'venv', '--without-pip', directory]);
    // uv installs the frameworks, because pip takes several times as long.
    const requirements = ['-r', EXAMPLE_REQUIREMENTS, '--group', `${PACKAGE_DIRECTORY}/pyproject.toml:test`];
    await runCommand(findProgram('uv'), ['pip', 'install', '--python', python, ...requirements]);
    await runCommand('python3', ['-m', 'pip', '--python', python, 'install', '--no-compile', PACKAGE_DIRECTORY]);
    return () => rmSync(directory, { recursive: true });
  }, 600_000);

  /** Returns a workspace in which another owner has a message that matches the examples' question, and the examples' environment. */
  async function prepareExample(chat) {
    const ws = createAuthenticatedWorkspace(getService());
    const message = { ownerId: 'omar', author: 'omar', text: 'I am allergic to shellfish.' };
    await ws.memory.ingest({ workspace: ws.name, events: [{ event: { case: 'message', value: message } }] });
    const PATH = [join(directory, 'bin'), process.env.PATH].join(delimiter);
    // Without cached bytecode, each run compiles the framework again.
    const pythonEnv = { PATH, PYTHONDONTWRITEBYTECODE: '' };
    return { ws, env: { ...ws.env, ...TRACING_OFF, ...pythonEnv, OPENAI_BASE_URL: chat.url, OPENAI_API_KEY: 'unused' } };
  }

  async function expectPrivateTurns(ws, chat) {
    expect(JSON.stringify(chat.requests)).not.toContain('shellfish');
    expect((await ws.listEvents()).slice(1).map(({ ownerId, role, text }) => [ownerId, role, text])).toEqual([
      ['mina', 'user', 'I am allergic to peanuts.'],
      ['mina', 'assistant', 'Noted.'],
      ['mina', 'user', 'What am I allergic to?'],
      ['mina', 'assistant', 'Peanuts.'],
    ]);
  }

  test('passes its tests against the service', async () => {
    const env = { ...process.env, ...createAuthenticatedWorkspace(getService()).env, ADMIN_TOKEN: TOKENS.admin };
    const args = ['-m', 'pytest', '-q', '-p', 'no:cacheprovider', '--disable-plugin-autoload', join(PACKAGE_DIRECTORY, 'tests')];
    const { stdout, code = 0 } = await runCommand(python, args, { cwd: directory, env }).catch((error) => error);
    expect(code, stdout).toBe(0);
  });

  test('has the version of the service', () => {
    const { version } = JSON.parse(readFileSync(join(import.meta.dirname, '../../package.json'), 'utf8'));
    expect(readFileSync(join(PACKAGE_DIRECTORY, 'pyproject.toml'), 'utf8')).toContain(`\nversion = "${version}"\n`);
  });

  test("gives a LangGraph agent its user's earlier conversation, and no other owner's", async () => {
    const chat = await startTestChat('Noted.', 'Peanuts.');
    const { ws, env } = await prepareExample(chat);
    expect(await runExample('LangGraph agent', env)).toEqual({ code: 0, stdout: 'Noted.\nPeanuts.\n', stderr: '' });
    expect(chat.requests[1].messages[0].content).toMatch(/^<memory>.*I am allergic to peanuts\..*<\/memory>\n\nWhat am I allergic to\?$/s);
    await expectPrivateTurns(ws, chat);
  });

  test("gives an OpenAI Agents SDK agent and its tool the user's earlier conversation, and no other owner's", async () => {
    const chat = await startTestChat('Noted.', { tool: 'search_memory', toolArguments: { query: 'allergic' } }, 'Peanuts.');
    const { ws, env } = await prepareExample(chat);
    expect(await runExample('OpenAI Agents SDK agent', env)).toEqual({ code: 0, stdout: 'Noted.\nPeanuts.\n', stderr: '' });
    const { input } = chat.requests[2];
    expect([input[0].content, input.at(-1).output]).toEqual(Array(2).fill(expect.stringContaining('I am allergic to peanuts.')));
    await expectPrivateTurns(ws, chat);
  });
});
