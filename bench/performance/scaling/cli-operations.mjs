// Operations for the CLI commands and importers. Times include process startup. ../scaling.mjs defines an operation's fields.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { timestampDate } from '../../../dist/client/connect.js';
import { createServiceEnv, spawnCli } from '../../../test/support/service-process.mjs';
import { isSuccessfulRecall, withMcpClient } from '../../lib/fixtures.mjs';
import { WRITERS_BY_FORMAT } from '../importers.mjs';
import { COPY_WORKSPACE, workspace } from './workspace-fixture.mjs';

const CLI_PATH = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));

export async function runCli(args, env, input) {
  const child = spawnCli(args, env);
  child.stdin.end(input);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  assert(code === 0, `exit code ${code}: ${stderr}`);
  return stdout;
}

/** `args` is an array, or a function that prepares the fixture and returns one. */
export const defineCommand = (name, args, isCorrect, { scope = ['-w', workspace], ...options } = {}) => ({
  ...{ interfaceName: 'cli', name, isCorrect, ...options },
  prepare: async (fixture) => [...name.split(' '), '--json', ...scope, ...(typeof args === 'function' ? await args(fixture) : args)],
  run: async (fixture, fullArgs) =>
    JSON.parse(await runCli(fullArgs, { ...createServiceEnv(fixture.settings), MEMORY_URL: fixture.service.httpUrl })),
});

export const hasEntries = (field) => (response) => response[field]?.length > 0;
const hasPhase = (phase) => (response) => response.progress.phase === `PHASE_${phase}`;
const defineFlagCommand = (subcommand, initialFlags, isCorrect) =>
  defineCommand(
    `memories ${subcommand}`,
    async (fixture) => [await fixture.createMemory(initialFlags)],
    ({ memory }) => isCorrect(memory),
  );
const SIZE_INDEPENDENT = { scope: [], isSizeIndependent: true, isOnce: true };
const LINEAR_SINGLE_RUN = { isLinear: true, isOnce: true };
const IN_COPY_WORKSPACE = { ...LINEAR_SINGLE_RUN, scope: ['-w', COPY_WORKSPACE] };
export const getExportPath = (fixture) => join(fixture.directory, 'export.jsonl');
const createInputDirectory = (fixture) => mkdtempSync(join(fixture.directory, 'input-'));
const toRows = (messages) =>
  messages.map(({ id, channel, author, text, time }) => ({ id, channel, author, text, time: timestampDate(time) }));

function writeEvalDataset(fixture) {
  const [directory, messages] = [createInputDirectory(fixture), fixture.messages.slice(0, 200)];
  const write = (name, rows) => writeFileSync(join(directory, name), rows.map((row) => JSON.stringify({ workspace, ...row })).join('\n'));
  write('messages.jsonl', toRows(messages));
  write(
    'questions.jsonl',
    messages.slice(0, 30).map(({ id, query }) => ({ question: query, evidence: [id] })),
  );
  return [directory];
}

async function setUpProject(fixture) {
  const directory = createInputDirectory(fixture);
  await runCli(['mcp', 'setup', directory, '-w', workspace]);
  return directory;
}

const getMessageCount = async (fixture) => (await fixture.service.admin.getWorkspace({ workspace })).workspace.messages;
const formatStopHookInput = (fixture) =>
  JSON.stringify({ hook_event_name: 'Stop', session_id: 'bench', last_assistant_message: fixture.generateMessage().text });
const createMcpStdioTransport = ({ service }) =>
  new StdioClientTransport({ command: process.execPath, args: [CLI_PATH, 'mcp', '-w', workspace], env: { MEMORY_URL: service.httpUrl } });

// biome-ignore format: one operation to a line
export const CLI_OPERATIONS = [
  defineCommand('demo', [], ({ recalls }) => recalls.some(({ response }) => isSuccessfulRecall(response)), SIZE_INDEPENDENT),
  defineCommand('eval', writeEvalDataset, ({ sets: [set] }) => set.hitAt10 > 0 && set.degraded === 0, { ...SIZE_INDEPENDENT, variant: '200 messages' }),
  defineCommand('doctor', [], hasEntries('checks'), { scope: [] }),
  defineCommand('recall', (fixture) => [fixture.pickQuery()], isSuccessfulRecall),
  defineCommand('usage', [], hasEntries('rows')),
  defineCommand('workspaces list', [], hasEntries('workspaces'), { scope: [] }),
  defineCommand('workspaces set', ['--time-zone', 'UTC'], (response) => response.workspace.settings.timeZone === 'UTC'),
  defineCommand('messages', (fixture) => ['--channel', fixture.pickMessage().channel], hasEntries('messages')),
  defineCommand('messages', (fixture) => ['--search', fixture.pickMessage().text], hasEntries('messages'), { variant: 'search', isLinear: true }),
  defineCommand('channels', [], hasEntries('channels')),
  defineCommand('members', [], hasEntries('members')),
  defineCommand('memories list', [], hasEntries('memories'), { isLinear: true }),
  defineCommand('memories show', (fixture) => [fixture.memories[0].id], hasEntries('messages')),
  defineCommand('memories add', (fixture) => [fixture.generateMessage().text], ({ memory }) => memory.id),
  defineCommand('memories edit', async (fixture) => [await fixture.createMemory(), fixture.generateMessage().text], ({ memory }) => memory.text),
  defineFlagCommand('pin', undefined, ({ pinned }) => pinned),
  defineFlagCommand('unpin', { pinned: true }, ({ id, pinned }) => id && !pinned),
  defineFlagCommand('archive', undefined, ({ state }) => state === 'STATE_ARCHIVED'),
  defineFlagCommand('restore', { archived: true }, ({ state }) => state === 'STATE_CURRENT'),
  defineCommand('summary', (fixture) => fixture.refreshSummaries().then(() => []), hasEntries('summaries')),
  defineCommand('consolidate', (fixture) => fixture.ingestMessages(50).then(() => []), ({ created }) => created > 0, { variant: '50 messages' }),
  defineCommand('failures list', (fixture) => fixture.addQuarantinedMessage().then(() => []), hasEntries('failures')),
  defineCommand('failures retry', async (fixture) => [await fixture.addQuarantinedMessage()], ({ retried }) => retried === 1),
  defineCommand('prune', (fixture) => fixture.addDecayedMemory().then(() => []), ({ memories }) => memories === 1, { isLinear: true }),
  defineCommand('forget', (fixture) => fixture.ingestMessages().then(({ id, channel }) => ['--source', id, '--in', channel]), ({ messages }) => messages === 1),
  defineCommand('rebuild start', ['--days', '1'], hasPhase('DONE'), { variant: 'a day' }),
  defineCommand('rebuild watch', [], hasPhase('DONE')),
  defineCommand('rebuild cancel', (fixture) => fixture.startBlockedRebuild().then(() => []), hasPhase('CANCELLED')),
  defineCommand('rebuild list', [], hasEntries('rebuilds')),
  { interfaceName: 'cli', name: 'mcp', variant: 'to the first recall', isCorrect: isSuccessfulRecall,
    run: (fixture) => withMcpClient(createMcpStdioTransport(fixture), (callTool) => callTool('recall', { query: fixture.pickQuery() })) },
  { interfaceName: 'cli', name: 'mcp setup', isSizeIndependent: true, isOnce: true, prepare: createInputDirectory,
    run: (_, directory) => runCli(['mcp', 'setup', directory, '-w', workspace]),
    isCorrect: (_, _fixture, directory) => 'memoryd' in JSON.parse(readFileSync(join(directory, '.mcp.json'), 'utf8')).mcpServers },
  { interfaceName: 'cli', name: 'mcp setup', variant: 'undo', isSizeIndependent: true, isOnce: true, prepare: setUpProject,
    run: (_, directory) => runCli(['mcp', 'setup', directory, '--undo']), isCorrect: (stdout) => stdout.includes('Deleted') },
  { interfaceName: 'cli', name: 'mcp hook', variant: 'Stop', prepare: getMessageCount, isCorrect: async (_, fixture, initialCount) => (await getMessageCount(fixture)) === initialCount + 1,
    run: (fixture) => runCli(['mcp', 'hook', '-w', workspace], { MEMORY_URL: fixture.service.httpUrl, XDG_STATE_HOME: fixture.directory }, formatStopHookInput(fixture)) },
  defineCommand('export', (fixture) => [getExportPath(fixture)], ({ events }, fixture) => events >= fixture.size, LINEAR_SINGLE_RUN),
  defineCommand('import', (fixture) => [getExportPath(fixture), '--no-wait'], ({ events }, fixture) => events.added >= fixture.size, { ...IN_COPY_WORKSPACE, variant: 'until stored' }),
  defineCommand('workspaces delete', ['--yes'], ({ indexPending }) => !indexPending, IN_COPY_WORKSPACE),
  { interfaceName: 'cli', name: 'serve', variant: 'to the first Recall', ...LINEAR_SINGLE_RUN, prepare: (fixture) => fixture.stop(), isCorrect: isSuccessfulRecall,
    run: (fixture) => fixture.start().then(() => fixture.service.memory.recall({ workspace, query: fixture.pickQuery() })) },
];

export const IMPORTER_OPERATIONS = Object.entries(WRITERS_BY_FORMAT).map(([format, write]) => ({
  ...defineCommand(
    'ingest',
    (fixture) => [...write(createInputDirectory(fixture), toRows(fixture.messages)), '--no-wait'],
    ({ accepted }, fixture) => accepted === fixture.size,
    IN_COPY_WORKSPACE,
  ),
  ...{ interfaceName: 'importer', variant: `${format}, until stored` },
  after: (fixture) => fixture.service.admin.deleteWorkspace({ workspace: COPY_WORKSPACE }),
}));
