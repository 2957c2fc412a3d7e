import { globSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { createTestDirectory } from '../support/backend.js';
import { runCli } from '../support/cli.js';
import { ingestWeakMatch, WEAK_MATCH_QUERY, WEAK_MATCH_TEXT } from '../support/low-confidence.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { startModelServer } from '../support/model-server.mjs';
import { findFreePort } from '../support/servers/server-process.mjs';
import { startService, startTestService } from '../support/service.js';
import { createWorkspaceClient } from '../support/workspace.js';

const model = await startModelServer({ extract: createVerbatimExtractor('decision') });
const service = await startService({ ...model.chatSettings, EMBEDDING_MODEL_GROUP: 'none' });
afterAll(() => Promise.all([service.stop(), model.stop()]));

const runCommand = (args, input, url = service.httpUrl) => runCli(args, { env: { MEMORY_URL: url }, input });
const runJsonCommand = async (args, input) => JSON.parse((await runCommand([...args, '--json'], input)).stdout);
const toJsonLines = (...rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');
const OFFICE_MESSAGE = { workspace: 'acme', channel: 'ops', author: 'Mina', role: 'user', text: 'The office is in Kobe.' };

test('ingest, recall, consolidate, memories and workspaces', async () => {
  expect(await runJsonCommand(['ingest', '-'], toJsonLines(OFFICE_MESSAGE))).toMatchObject({ accepted: 1, searchable: true });
  expect(await runJsonCommand(['ingest', '-'], toJsonLines(OFFICE_MESSAGE))).toMatchObject({ accepted: 0, duplicates: 1 });
  expect((await runCommand(['recall', '-w', 'acme', 'where', 'is', 'the', 'office'])).stdout).toContain(
    'Mina #ops: The office is in Kobe.',
  );
  expect(await runJsonCommand(['consolidate', '-w', 'acme'])).toMatchObject({ created: 1 });
  const { memories } = await runJsonCommand(['memories', '-w', 'acme', '--kind', 'decision']);
  expect(memories).toMatchObject([{ text: OFFICE_MESSAGE.text }]);
  expect((await runCommand(['memories', memories[0].id, '-w', 'acme'])).stdout).toMatch(/source +ops /);
  expect((await runCommand(['workspaces'])).stdout).toMatch(/^acme +1 +1 /m);
});

test('recall prints the confidence or the cause of an empty result, and applies --min-confidence', async () => {
  await ingestWeakMatch(createWorkspaceClient(service, 'confidence'));
  const runRecall = (...args) => runCommand(['recall', '-w', 'confidence', ...args]);
  const [low, filtered, smallTalk] = await Promise.all([
    runRecall(WEAK_MATCH_QUERY),
    runRecall(WEAK_MATCH_QUERY, '--min-confidence', 'high'),
    runRecall('Thanks!'),
  ]);
  expect(low).toMatchObject({ stdout: expect.stringContaining(WEAK_MATCH_TEXT), stderr: 'Confidence: low.\n' });
  expect(filtered).toMatchObject({ stdout: '', stderr: expect.stringContaining('--min-confidence low') });
  expect(smallTalk).toMatchObject({ stdout: '', stderr: 'No results: the query is small talk.\n' });
});

test('--kind and --by accept comma-separated or repeated values, and do not consume the arguments after them', async () => {
  await runCommand(['ingest', '-'], toJsonLines({ ...OFFICE_MESSAGE, workspace: 'kinds' }));
  await service.admin.createMemory({ workspace: 'kinds', text: 'The office closes at six.' });
  const recallKinds = async (...flags) =>
    (await runJsonCommand(['recall', '-w', 'kinds', ...flags, 'the', 'office'])).items.map(({ kind }) => kind).sort();
  expect(await recallKinds('--kind', 'project')).toEqual(['KIND_PROJECT']);
  expect(await recallKinds('--kind', 'message,project')).toEqual(['KIND_MESSAGE', 'KIND_PROJECT']);
  expect(await recallKinds('--kind', 'message', '--kind', 'event')).toEqual(['KIND_MESSAGE']);
  expect((await runJsonCommand(['memories', '-w', 'kinds', '--kind', 'event,project', '--kind', 'member'])).memories).toHaveLength(1);
  await runCommand(['consolidate', '-w', 'kinds']);
  expect((await runCommand(['usage', '--by', 'day,model', '--by', 'purpose'])).stdout).toMatch(/^DAY +MODEL +PURPOSE +CALLS/);
});

test('a file with a byte order mark, CRLF and blank lines is imported normally', async () => {
  const input = `\ufeff${toJsonLines(OFFICE_MESSAGE, { ...OFFICE_MESSAGE, text: 'a\u2028b' }).replaceAll('\n', '\r\n\r\n')}`;
  expect(await runJsonCommand(['ingest', '-', '-w', 'windows'], input)).toMatchObject({ accepted: 2 });
});

test.each([
  ['{"text": "cut', 'is not valid JSON'],
  [toJsonLines({ ...OFFICE_MESSAGE, time: '2024-02-30T00:00:00Z' }), 'time must be a valid RFC 3339 timestamp'],
  [toJsonLines({ ...OFFICE_MESSAGE, role: 'robot' }), 'role must be one of'],
  [toJsonLines({ ...OFFICE_MESSAGE, privte: true }), 'privte is not a field'],
])('an invalid line is reported by number, and nothing from its file is stored: %s', async (invalidLine, expectedError) => {
  const { stderr, code } = await runCommand(['ingest', '-', '-w', 'broken'], toJsonLines(OFFICE_MESSAGE) + invalidLine);
  expect([code, stderr]).toEqual([1, expect.stringContaining(`line 2: ${expectedError}`)]);
  await expect(service.admin.getWorkspace({ workspace: 'broken' })).rejects.toThrow(/not_found/);
});

test.each([
  [['recall', 'x'], '--workspace'],
  [['recall', 'x', '-w', 'nowhere'], 'does not exist'],
  [['recall', 'x', '-w', 'acme', '--as-of', 'March'], 'asOf'],
  [['recall', 'x', '-w', 'acme', '--min-confidence', 'medium'], '--min-confidence must be one of low, high'],
  [['ingest', 'missing.jsonl'], 'missing.jsonl'],
  [['memories', 'pin', 'x'], '--workspace'],
  [['prune', '-w', 'acme', '--now', '2030-01-01T00:00:00Z'], '--dry-run'],
  [['rebuild', 'cancle', '-w', 'acme'], 'cancle'],
  [['rebuild', '-w', 'acme', '--days', '0'], '--days'],
  [['forget', '-w', 'acme', '--source', 'm1', '--channel', 'ops'], '--in'],
  [['forget', '-w', 'acme', '--author-id', 'Mina', '--author-id', 'Omar'], 'only once'],
  [['memories', 'add', 'x', '-w', 'acme', '--private-channel', ''], '--private-channel'],
  [['workspaces', 'delete', '-w', 'acme'], '--yes'],
  [['remember'], 'unknown command'],
])('%j fails with a one-line error', async (args, expectedText) => {
  const { stderr, stdout, code } = await runCommand(args);
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  expect(stderr.trimEnd().split('\n')).toEqual([expect.stringContaining(expectedText)]);
});

test('the error for an unreachable service explains how to start it', async () => {
  expect((await runCommand(['workspaces'], '', `http://127.0.0.1:${await findFreePort()}`)).stderr).toContain('memoryd serve --enable');
});

test('doctor passes a healthy service, and prints a remedy for each failed check', async () => {
  expect(await runCommand(['doctor'])).toMatchObject({ code: 0 });
  const unauthorizedModel = await startModelServer({ extract: () => ({ status: 401 }) });
  const misconfiguredService = await startTestService({
    ...unauthorizedModel.chatSettings,
    ...unauthorizedModel.embeddingSettings,
    EMBEDDING_DIMENSION: 5,
    ENABLE_SYSTEM: false,
  });
  const { stdout, code } = await runCommand(['doctor'], '', misconfiguredService.httpUrl).finally(unauthorizedModel.stop);
  expect(code).toBe(1);
  for (const remedy of ['MEMORY_ENABLE_SYSTEM=true', 'MEMORY_MODEL_GROUP_CHAT_API_KEY', 'set it to 384']) expect(stdout).toContain(remedy);
});

test.each([
  ['prose', 'Ada: We have decided to release every Thursday.'],
  ['JSON with the wrong schema', '{"memories":[{"name":"John","age":25}]}'],
  ['a truncated reply', { content: '{"memories":[]}', finishReason: 'length' }],
])('doctor fails a chat model that returns %s', async (_, reply) => {
  const model = await startModelServer({ extract: () => reply });
  const weakModelService = await startTestService({ ...model.chatSettings, EMBEDDING_MODEL_GROUP: 'none' });
  expect(await runCommand(['doctor'], '', weakModelService.httpUrl).finally(model.stop)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('more capable'),
  });
});

test('demo answers in both languages, with low confidence for an off-topic query and no context for small talk', async () => {
  const { recalls } = await runJsonCommand(['demo']);
  const expected = [/PostgreSQL/, /holiday/, /\/src\/auth\//, /毎月25日/, /^<memory>\nThese may not apply/, /^$/];
  expect(recalls.map(({ response }) => response.context)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  expect(recalls.at(-2).response.confidence).toBe('CONFIDENCE_LOW');
});

test('eval computes recall metrics for a dataset', async () => {
  const directory = createTestDirectory();
  const createQuestion = (text, answer, evidence) => ({ workspace: 'acme', question: text, answer, evidence });
  writeFileSync(
    join(directory, 'messages.jsonl'),
    toJsonLines({ ...OFFICE_MESSAGE, id: 'a' }, { ...OFFICE_MESSAGE, id: 'b', channel: 'x', text: 'Otters hold hands.' }),
  );
  writeFileSync(
    join(directory, 'questions.jsonl'),
    toJsonLines(createQuestion('Where is the office?', 'Kobe', ['a', 'b']), createQuestion('Tax rate?', '5%', ['b'])),
  );
  const { stdout } = await runCli(['eval', directory, '--json'], { env: { MEMORY_EMBEDDING_MODEL_GROUP: 'none' } });
  expect(JSON.parse(stdout).sets).toMatchObject([
    { questions: 2, recallAt10: 0.25, hitAt10: 0.5, evidenceInContext: 0.25, answerInContext: 0.5 },
  ]);
});

test.each(['2024-03-10 08:30:00+09', '2024-03-10T08:30:00+0900', '2024-03-09 23:30:00Z'])(
  'ingest parses the timestamp %s',
  async (time) => {
    await runCommand(['ingest', '-', '-w', time], toJsonLines({ ...OFFICE_MESSAGE, time }));
    expect((await runJsonCommand(['recall', 'office', '-w', time])).items[0].time).toBe('2024-03-09T23:30:00Z');
  },
);

test('recall and the hooks load no dependency from node_modules, no schema library, and no unused protocol', async () => {
  const preloadPath = join(createTestDirectory(), 'list-modules.cjs');
  writeFileSync(
    preloadPath,
    `process.on('exit', () => console.error([...process.moduleLoadList, ...Object.keys(require.cache)].join('\\n')));`,
  );
  const env = { MEMORY_URL: service.httpUrl, NODE_OPTIONS: `--require "${preloadPath}"`, XDG_STATE_HOME: createTestDirectory() };
  await service.admin.createMemory({ workspace: 'startup', text: OFFICE_MESSAGE.text });
  const input = JSON.stringify({ hook_event_name: 'UserPromptSubmit', session_id: 's1', prompt: 'office' });
  for (const args of [
    ['recall', 'office'],
    ['mcp', 'hook'],
  ]) {
    const { stdout, stderr } = await runCli([...args, '-w', 'startup'], { env, input });
    expect(stdout).toContain(OFFICE_MESSAGE.text);
    expect(stderr).toContain('program.cjs');
    expect(stderr).not.toMatch(/node_modules|schemas\.cjs|undici|NativeModule (?:tls|http2)$/m);
  }
});

test.each([
  [{ MEMORY_URL: 'localhost:8470' }, 'MEMORY_URL must be an http:// or https:// URL'],
  [{ MEMORY_HTTP_PORT: '70000' }, 'MEMORY_HTTP_PORT must be a port number'],
  [{ MEMORY_URL: service.httpUrl, MEMORY_TOKEN: 'two words' }, 'MEMORY_TOKEN must be printable ASCII with no spaces'],
])('rejects an invalid connection setting (%#)', async (env, expectedError) => {
  expect(await runCli(['doctor'], { env })).toEqual({ stdout: '', stderr: `memoryd: ${expectedError}\n`, code: 1 });
});

test('recall saves a code cache, reuses it, and replaces one that is truncated or from another build', async () => {
  const env = { MEMORY_URL: service.httpUrl, NODE_COMPILE_CACHE: createTestDirectory() };
  await service.admin.createMemory({ workspace: 'cache', text: OFFICE_MESSAGE.text });
  async function runAndFindCache() {
    expect((await runCli(['recall', '-w', 'cache', 'office'], { env })).stdout).toContain(OFFICE_MESSAGE.text);
    const [path] = globSync(join(env.NODE_COMPILE_CACHE, '*/memoryd-bundle'));
    return { path, inode: statSync(path).ino };
  }
  const { path, inode } = await runAndFindCache();
  expect(await runAndFindCache()).toEqual({ path, inode });
  const content = readFileSync(path);
  for (const invalidContent of [content.subarray(0, 1000), Buffer.concat([Buffer.from('0'), content.subarray(1)])]) {
    writeFileSync(path, invalidContent);
    await runAndFindCache();
    expect(readFileSync(path).equals(invalidContent)).toBe(false);
  }
});
