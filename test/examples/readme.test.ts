// Runs the README's commands in a copy of the checkout, changing only the ports and the model's URL.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, globSync, readFileSync, rmSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/connect.js';
import { createTestDirectory } from '../support/backend.js';
import { connectAgent, createHttpTransport } from '../support/mcp.js';
import { startTestModel } from '../support/model.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { findFreePort } from '../support/servers/server-process.mjs';
import { createWorkspaceClient } from '../support/workspace.js';
import { startTestChat } from './support.js';

const REPOSITORY_ROOT = fileURLToPath(new URL('../..', import.meta.url));
const readRepositoryFile = (file) => readFileSync(join(REPOSITORY_ROOT, file), 'utf8');
const readCodeBlocks = (file) => Array.from(readRepositoryFile(file).matchAll(/```\w+\n(.*?)```/gs), ([, block]) => block);

function createUserEnvironment(port) {
  const [cwd, npmPrefix] = [createTestDirectory(), createTestDirectory()];
  const trackedFiles = execFileSync('git', ['ls-files', '-z'], { cwd: REPOSITORY_ROOT, encoding: 'utf8' }).split('\0');
  for (const file of trackedFiles.filter((path) => path && existsSync(join(REPOSITORY_ROOT, path))))
    cpSync(join(REPOSITORY_ROOT, file), join(cwd, file));
  const env = {
    ...Object.fromEntries(
      Object.entries(process.env).filter(([name]) => !/^(?:MEMORY_|OTEL_|NODE_ENV|INIT_CWD|npm_(?!config_registry))/.test(name)),
    ),
    ...{ MEMORY_HTTP_PORT: port, MEMORY_GRPC_PORT: 0, MEMORY_URL: `http://127.0.0.1:${port}`, TZ: 'UTC' },
    ...{ npm_config_prefix: npmPrefix, npm_config_prefer_offline: true, npm_config_audit: false, npm_config_update_notifier: false },
    PATH: [join(npmPrefix, 'bin'), ...process.env.PATH.split(delimiter).filter((directory) => !directory.startsWith(REPOSITORY_ROOT))].join(
      delimiter,
    ),
  };

  function start(script, options = {}) {
    const child = spawn('sh', ['-ec', script], { cwd, ...options, env: { ...env, ...options.env }, detached: true });
    const exited = Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
    async function stop() {
      if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, 'SIGTERM');
      await exited;
    }
    onTestFinished(stop);
    return { exited, stop };
  }
  async function run(script, options = {}) {
    const [stdout, stderr, [code]] = await start(script, options).exited;
    expect(code, stderr).toBe(0);
    return stdout.trim();
  }
  /** Runs each `$` command in `transcript`, and expects the output shown below it. */
  async function replay(transcript) {
    const steps = Array.from(transcript.matchAll(/^\$ (.*(?:\n {4}.*)*)\n((?:.+\n)*)/gm));
    expect(steps).toHaveLength(2);
    for (const [, command, output] of steps) expect(await run(command)).toBe(output.trim());
  }
  return { cwd, start, run, replay };
}

test('every code block in the README works in a fresh checkout', { timeout: 600_000 }, async () => {
  const port = await findFreePort();
  const url = `http://127.0.0.1:${port}`;
  const blocks = readCodeBlocks('README.md').map((block) => block.replaceAll(':8470', `:${port}`));
  const [npmBlock, curlBlock, installBlock, cliBlock, claudeBlock, wrapperBlock, chatSettings, ...untestedBlocks] = blocks;
  expect(untestedBlocks).toEqual([]);
  const user = createUserEnvironment(port);
  const acme = createWorkspaceClient(connect(url), 'acme');
  const fetchPage = () => fetch(url).then((response) => response.text(), String);
  const waitUntilServing = () => expect.poll(fetchPage, { timeout: 300_000, interval: 250 }).toContain('<title>memoryd');

  // Skips the block's second line, which runs the test suite.
  const checkoutServer = user.start(npmBlock.split('\n')[0]);
  await waitUntilServing();
  await user.run(installBlock);
  await user.run('memoryd doctor');
  await user.replay(curlBlock);
  await user.replay(cliBlock);

  const agent = await connectAgent(createHttpTransport(/'(.*)'/.exec(claudeBlock)[1]));
  expect((await agent.callTool('recall', { query: '退款' })).items[0].text).toContain('三个工作日');

  const chat = await startTestChat('In PostgreSQL.');
  await user.run('node --input-type=module --eval "$SNIPPET"', {
    env: { SNIPPET: wrapperBlock, OPENAI_BASE_URL: chat.url, OPENAI_API_KEY: 'unused' },
  });
  expect(chat.requests[0].messages[0].content).toContain('Omar #backend: Orders go in PostgreSQL');
  expect(await acme.getStatus()).toMatchObject({ messages: 6 });

  await checkoutServer.stop();
  rmSync(join(user.cwd, 'dist'), { recursive: true });
  const model = await startTestModel({ extract: createVerbatimExtractor() });
  const settings = chatSettings.replace(/(?<=BASE_URL=).*/, model.url);
  user.start(`${settings}exec memoryd serve --enable`, { cwd: createTestDirectory(), env: { MEMORY_EMBEDDING_MODEL_GROUP: 'none' } });
  await waitUntilServing();
  const [script] = /assets\/\S+\.js/.exec(await fetchPage());
  expect((await fetch(`${url}/${script}`)).status).toBe(200);
  await user.replay(curlBlock);
  expect(await acme.consolidate()).toMatchObject({ created: 1 });
  expect(model.calls[0]).toMatchObject({ body: { model: 'gpt-6-luna' }, headers: { authorization: 'Bearer your-key' } });
});

test('the Japanese README has the same commands', () => {
  expect(readCodeBlocks('README.ja.md')).toEqual(readCodeBlocks('README.md'));
});

test('every relative link and anchor in the documentation resolves', () => {
  const listAnchors = (file) =>
    Array.from(readRepositoryFile(file).matchAll(/^#+ (.*)/gm), ([, heading]) =>
      heading
        .toLowerCase()
        .replace(/[^\p{L}\p{N} _-]/gu, '')
        .replaceAll(' ', '-'),
    );
  const brokenLinks = globSync(['*.md', '{docs,examples}/*.md'], { cwd: REPOSITORY_ROOT }).flatMap((file) =>
    Array.from(readRepositoryFile(file).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g))
      .filter(([, path, anchor]) => {
        const target = path ? join(dirname(file), path) : file;
        return !existsSync(join(REPOSITORY_ROOT, target)) || (anchor && !listAnchors(target).includes(anchor));
      })
      .map(([link]) => `${file} ${link}`),
  );
  expect(brokenLinks).toEqual([]);
});
