import { AxeBuilder } from '@axe-core/playwright';
import { beforeAll, expect, onTestFinished } from 'vitest';
import { startBrowser } from '../support/browser.mjs';
import { createLookupExtractor, createPatternReconciler } from '../support/model-scripts.js';
import { startModelServer } from '../support/model-server.mjs';
import { startService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

/** Chromium logs this for every failed HTTP request. The tests assert on those failures through the UI. */
const IGNORED_CONSOLE_ERROR_PATTERN = /^Failed to load resource/;

/** Starts one Chromium per test file and returns `openPage`. A test fails if its page requests another origin or logs an error. */
export function useBrowser() {
  let browser = null;
  beforeAll(async () => {
    browser = await startBrowser();
    return () => browser.close();
  });

  return async function openPage({ httpUrl }, name = '', parameters = {}, options = {}) {
    const context = await browser.newContext({ locale: 'en-US', timezoneId: 'UTC', ...options });
    const page = await context.newPage();
    const errors = [];
    page.on('pageerror', (error) => errors.push(error.message));
    page.on('console', (line) => line.type() === 'error' && !IGNORED_CONSOLE_ERROR_PATTERN.test(line.text()) && errors.push(line.text()));
    page.on('request', (request) => request.url().startsWith(`${httpUrl}/`) || errors.push(request.url()));
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    await page.goto(`${httpUrl}/#/${name}?${new URLSearchParams(parameters)}`);
    return page;
  };
}

export const expectText = (locator, text) => expect.poll(async () => (await locator.allInnerTexts()).join('\n')).toMatch(text);
export const clickButton = (container, name) => container.getByRole('button', { name, exact: true }).click();
export const clickLink = (container, name) => container.getByRole('link', { name, exact: true }).click();
export const getRegion = (page, name) => page.getByRole('region', { name, exact: true });
export const getListItems = (page, name) => page.getByRole('list', { name, exact: true }).getByRole('listitem');
export const expectItemTexts = (page, name) => expect.poll(() => getListItems(page, name).locator('.message-text').allInnerTexts());

/** Lets the next call of `method` reach the service, and then drops its response. */
export const dropNextResponse = (page, method) =>
  page.route(`**/${method}`, (route) => route.fetch().then(() => route.abort()), { times: 1 });

/** Reads the description lists inside `locator` into an object of values by label. */
export const readStatistics = (locator) =>
  locator
    .locator('dl > div')
    .evaluateAll((elements) =>
      Object.fromEntries(elements.map((element) => [element.firstChild.textContent, element.lastChild.textContent])),
    );

/** Returns axe's WCAG 2.1 A and AA violations, plus an entry if the page overflows horizontally. */
export async function findAccessibilityViolations(page) {
  const { violations } = await new AxeBuilder({ page }).setLegacyMode().withTags(['wcag2a', 'wcag2aa', 'wcag21a', 'wcag21aa']).analyze();
  const hasHorizontalOverflow = await page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
  return [
    ...violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
    ...(hasHorizontalOverflow ? ['horizontal overflow'] : []),
  ];
}

export const [MYSQL_MEMORY, POSTGRES_MEMORY] = ['Orders are stored in MySQL.', 'Orders are stored in PostgreSQL.'];
export const TEA_MEMORY = 'Mina drinks green tea.';
export const RELEASE_MEMORY = 'ＡＰＩのリリースは毎週火曜日に行う。';

const CONVERSATION = [
  ['We put the orders in MySQL for now.', { text: MYSQL_MEMORY, kind: 'decision' }],
  ['No coffee for me, green tea please.', { text: TEA_MEMORY, kind: 'member' }],
  ['リリースは毎週火曜にしましょう。', { text: RELEASE_MEMORY }],
  ['Refunds need transactions, so the orders move to PostgreSQL.', { text: POSTGRES_MEMORY, kind: 'decision' }],
];
export const MESSAGE_TEXTS = CONVERSATION.map(([text]) => text);
export const MODEL_SCRIPTS = {
  extract: createLookupExtractor(Object.fromEntries(CONVERSATION)),
  reconcile: createPatternReconciler(/stored in (\w+)/),
};

/** Starts one service per test file, with a mock chat model priced at $0.01 per 100 input tokens. */
export function useService(settings = {}, scripts = {}) {
  const fixture = { service: null, model: null };
  beforeAll(async () => {
    const model = await startModelServer({ ...MODEL_SCRIPTS, ...scripts });
    const prices = { MODEL_GROUP_CHAT_INPUT_PRICE: 100, MODEL_GROUP_CHAT_OUTPUT_PRICE: 0 };
    const service = await startService({ ...model.chatSettings, ...prices, EMBEDDING_MODEL_GROUP: 'none', ...settings });
    Object.assign(fixture, { service, model });
    return () => service.stop().then(model.stop);
  });
  return fixture;
}

/** Creates a workspace with three current memories, one of which supersedes a fourth. */
export async function createSeededWorkspace(service, name = undefined) {
  const ws = createWorkspaceClient(service, name);
  const events = MESSAGE_TEXTS.map((text, i) =>
    createMessage(text, { id: `m${i}`, time: service.now() - (MESSAGE_TEXTS.length - i) * 3_600_000 }),
  );
  for (const batch of [events.slice(0, -1), events.slice(-1)]) {
    await ws.ingest(...batch);
    await ws.consolidate();
  }
  await ws.waitUntilIndexed();
  return ws;
}
