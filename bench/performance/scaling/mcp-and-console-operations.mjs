// Operations for the MCP tools (over HTTP), Claude Code's setup and hooks, and the console's pages (in Chromium).
// ../scaling.mjs defines an operation's fields:
// `isLinear` expects a time proportional to the workspace size, `isSelfTimed` means that `run` returns its own duration in milliseconds,
// and `after` is an untimed cleanup after each run.

import { createRepository, isSuccessfulRecall, readFinalProgress } from '../../lib/fixtures.mjs';
import { measurePageLoad } from '../console.mjs';
import { runCli } from './cli-operations.mjs';
import { workspace } from './workspace-fixture.mjs';

export const defineTool = (name, prepare, isCorrect) => ({
  interfaceName: 'mcp',
  name,
  prepare,
  isCorrect,
  run: (fixture, input) => fixture.callTool(name, input),
});

/** Runs `memoryd mcp` with `args`, and with the fixture's directory as the home directory. */
const runMcpCommand = ({ directory, service }, args, input) =>
  runCli(['mcp', ...args, '-w', workspace], { HOME: directory, XDG_STATE_HOME: directory, MEMORY_URL: service.httpUrl }, input);

/** `prepare` returns the event-specific fields of the hook's input. */
const defineContextHook = (eventName, prepare) => ({
  ...{ interfaceName: 'cli', name: 'mcp hook', variant: eventName, prepare },
  run: (fixture, fields) =>
    runMcpCommand(fixture, ['hook'], JSON.stringify({ hook_event_name: eventName, session_id: 'bench', ...fields })),
  isCorrect: (stdout) => stdout.includes('<memory>'),
});

// biome-ignore format: one operation to a line
export const MCP_OPERATIONS = [
  defineTool('recall', (fixture) => ({ query: fixture.pickQuery() }), isSuccessfulRecall),
  defineTool('show_sources', (fixture) => ({ id: fixture.memories[0].id }), ({ sources }) => sources.length > 0),
  defineTool('get_summary', (fixture) => fixture.refreshSummaries(), ({ summaries }) => summaries.length > 0),
  defineTool('remember', (fixture) => ({ text: fixture.generateMessage().text }), ({ id }) => id),
  defineTool('report_task', (fixture) => ({ task: fixture.generateMessage().query, conclusion: fixture.generateMessage().text }), ({ id }) => id),
  defineTool('forget', async (fixture) => ({ id: await fixture.createMemory() }), ({ memoriesDestroyed }) => memoriesDestroyed === 1),
  defineTool('correct', async (fixture) => ({ id: await fixture.createMemory(), text: fixture.generateMessage().text }), ({ text }) => text),
  { ...defineTool('recall', () => ({ kinds: ['message'], start_time: '2000-01-01' }), ({ items }) => items.length > 0), variant: 'filters, no query' },
  defineContextHook('SessionStart', (fixture) => fixture.refreshSummaries().then(() => ({}))),
  defineContextHook('UserPromptSubmit', (fixture) => ({ prompt: fixture.pickQuery() })),
  { ...defineContextHook('UserPromptSubmit', (fixture) => ({ prompt: fixture.pickQuery(), cwd: createRepository(fixture.directory) })), variant: 'in a repository' },
];

const getPageUrl = (fixture, name, parameters) =>
  `${fixture.service.httpUrl}/#/${name}?${new URLSearchParams({ workspace, ...parameters })}`;
const hasNoErrorNotice = async (_, { page }) => (await page.locator('.notice.error').count()) === 0;

/** `selector` matches once the page has loaded. `options.prepare` may return URL parameters. */
const definePage = (name, selector, options) => ({
  ...{ interfaceName: 'console', name, isCorrect: hasNoErrorNotice, isSelfTimed: true, ...options },
  run: (fixture, parameters) => measurePageLoad(fixture.page, getPageUrl(fixture, name, parameters), selector),
});

async function typeQuery(fixture) {
  await measurePageLoad(fixture.page, getPageUrl(fixture, 'recall'), '[name=query]');
  await fixture.page.fill('[name=query]', fixture.pickQuery());
}

async function submitQuery({ page }) {
  await page.keyboard.press('Enter');
  await page.waitForFunction(() => document.querySelector('pre.context-block'));
  return page.locator('.notice.warning').count();
}

const runRebuild = (fixture) => readFinalProgress(fixture.service.memory.rebuild({ workspace, lookbackDays: 1 })).then(() => ({}));

export const CONSOLE_OPERATIONS = [
  definePage('workspaces', '.statistics', { prepare: () => ({ workspace: '' }) }),
  definePage('home', '.changes li'),
  definePage('messages', '.links li'),
  definePage('messages', '.turns li', {
    variant: 'a conversation',
    prepare: ({ messages: [{ channel, id }] }) => ({ sourceChannel: channel, sourceId: id }),
  }),
  definePage('settings', '.statistics'),
  definePage('memories', '.links li'),
  definePage('memories', '.links li', { variant: 'search', isLinear: true, prepare: (fixture) => ({ search: fixture.memories[0].text }) }),
  definePage('memories', '.quotes li', { variant: 'one', prepare: (fixture) => ({ id: fixture.memories[0].id }) }),
  {
    interfaceName: 'console',
    name: 'recall',
    variant: 'an answer',
    prepare: typeQuery,
    run: submitQuery,
    isCorrect: (warningCount) => warningCount === 0,
  },
  definePage('rebuild', 'section.card .badge', { prepare: runRebuild }),
  definePage('prune', '.entries li', {
    isLinear: true,
    prepare: (fixture) => fixture.addDecayedMemory().then(() => ({ days: '0' })),
    after: (fixture) => fixture.service.memory.prune({ workspace }),
  }),
  definePage('failures', '.entries li', { prepare: (fixture) => fixture.addQuarantinedMessage().then(() => ({})) }),
  definePage('usage', '.chart'),
];
