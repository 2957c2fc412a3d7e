import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { expect, test } from 'vitest';
import { Kind } from '../../src/client/connect.js';
import { enSignals } from '../../src/console/locales/signals.js';
import { RANKING_WEIGHTS, RELEVANCE_WEIGHTS } from '../../src/services/recall/ranking/weights.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import {
  clickButton,
  clickLink,
  createSeededWorkspace,
  expectItemTexts,
  expectText,
  findAccessibilityViolations,
  POSTGRES_MEMORY,
  useBrowser,
  useService,
} from './support.js';

const openPage = useBrowser();
const fixture = useService();

test('every page of an empty workspace has an empty state and no error', async () => {
  await fixture.service.admin.updateWorkspace({ workspace: 'empty', timeZone: 'UTC' });
  const page = await openPage(fixture.service, 'home', { workspace: 'empty' });
  const emptyStateTexts = {
    Memories: 'No memories yet',
    Messages: 'No messages yet',
    Rebuild: 'New rebuild',
    Failures: 'Nothing is set aside',
    Usage: 'No model calls',
    Home: 'Load the sample conversation',
  };
  for (const [name, text] of Object.entries(emptyStateTexts)) {
    await clickLink(page.locator('nav'), name);
    await expectText(page.locator('main'), text);
    expect(await page.getByRole('alert').count()).toBe(0);
  }
});

/** Returns the numbers that are broken across lines, and the tabs that are less than 44 px wide or high. */
const findTouchLayoutProblems = (page) =>
  page.evaluate(() => {
    const countLines = (element) => Math.round(element.offsetHeight / Number.parseFloat(getComputedStyle(element).lineHeight));
    const wrappedNumbers = [...document.querySelectorAll('dd, td')].filter(
      (cell) => /^[$\d,.]+$/.test(cell.textContent) && countLines(cell) > 1,
    );
    const smallTabs = [...document.querySelectorAll('nav a, .tabs button')].filter(
      (tab) => tab.offsetWidth > 0 && Math.min(tab.offsetWidth, tab.offsetHeight) < 44,
    );
    return [...wrappedNumbers, ...smallTabs].map(({ outerHTML }) => outerHTML);
  });

test.each([
  ['light, English and wide', { colorScheme: 'light' }],
  ['dark, Japanese and narrow', { colorScheme: 'dark', locale: 'ja-JP', viewport: { width: 320, height: 640 } }],
])('every page passes axe and fits the viewport: %s', async (_, options) => {
  const ws = await createSeededWorkspace(fixture.service, `${'long'.repeat(20)}-${options.colorScheme}`);
  await Array.fromAsync(fixture.service.memory.rebuild({ workspace: ws.name }));
  const getTab = (name) => `nav a[href^="#/${name}"]`;
  const steps = [
    [getTab('usage'), '.workspace-usage'],
    [getTab('workspaces'), 'li.card'],
    [`a:has-text("${ws.name}")`, '.changes'],
    [getTab('memories'), '.links'],
    [`a:has-text("${POSTGRES_MEMORY}")`, '.timeline'],
    ['.detail .danger', 'dialog .entries'],
    ['.quotes a', '.turns'],
    [getTab('rebuild'), '.statistics'],
    [getTab('prune'), 'form'],
    [getTab('failures'), '.empty'],
    [getTab('settings'), '.statistics'],
    ['section button >> nth=0', 'dialog'],
  ];
  const page = await openPage(fixture.service, '', {}, options);
  const expectAccessible = async (readySelector) => {
    await page.locator(readySelector).first().waitFor();
    expect(await findAccessibilityViolations(page), readySelector).toEqual([]);
    if (options.viewport) expect(await findTouchLayoutProblems(page), readySelector).toEqual([]);
  };
  for (const [control, readySelector] of steps) {
    await page.locator(control).click();
    await expectAccessible(readySelector);
    await page.keyboard.press('Escape');
  }
  await page.goto(`${fixture.service.httpUrl}/#/recall?workspace=${ws.name}&query=orders&expected=MySQL&guide=1`);
  await expectAccessible('.cause');
});

test.each([
  ['ja-JP', /長期間未使用のためアーカイブ/, /設定されていません/],
  ['zh-CN', /长期未使用，归档/, /未配置/],
])('shows the reasons from the service in the language of %s', async (locale, pruneReason, checkReason) => {
  const ws = await createSeededWorkspace(fixture.service);
  await fixture.service.admin.createMemory({ workspace: ws.name, text: '1', kind: Kind.EVENT });
  const page = await openPage(fixture.service, 'prune', { workspace: ws.name, days: '1825' }, { locale });
  await expectText(page.locator('.entries'), pruneReason);
  expect(await page.locator('.metadata').allInnerTexts()).not.toContainEqual(expect.stringMatching(/unused|strength/));
  await page.locator('.brand').click();
  await page.locator('main section button').click();
  await expectText(page.locator('.reason'), checkReason);
  expect((await page.locator('.reason').allInnerTexts()).join()).not.toMatch(/[a-z]{3}/);
});

test('the language and theme default to the browser preferences until the user selects them', async () => {
  const page = await openPage(fixture.service, 'usage', {}, { locale: 'ja-JP', colorScheme: 'dark' });
  const isDark = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)[0]) < 128);
  await expectText(page.locator('html[lang=ja] h1'), '使用量');
  expect(await isDark()).toBe(true);
  await page.getByLabel('テーマ').selectOption('ライト');
  await page.getByLabel('言語').selectOption('English');
  await expectText(page.locator('html[lang=en] h1'), 'Usage');
  expect(await isDark()).toBe(false);
});

test('prompts for a token, and limits data and actions to its role and workspaces', async () => {
  const tokens = [
    { token: 'operator-0123456789', role: 'admin', workspaces: ['*'] },
    { token: 'reader-0123456789ab', role: 'read', workspaces: ['acme'] },
  ];
  const service = await startTestService({ AUTH_TOKENS: JSON.stringify(tokens), TOKEN: tokens[0].token, EMBEDDING_MODEL_GROUP: 'none' });
  await createWorkspaceClient(service, 'rival').ingest(createMessage('Hello.'));
  await createWorkspaceClient(service, 'acme').ingest(createMessage('Between us.', { channel: 'dm', private: true }));
  await service.admin.createMemory({ workspace: 'acme', text: 'A shared fact.' });
  await service.admin.createMemory({ workspace: 'acme', text: 'A private fact.', privateChannel: 'dm' });

  const page = await openPage(service, 'memories', { workspace: 'acme', search: 'fact' });
  const signIn = (token) =>
    page
      .getByLabel('Token')
      .fill(token)
      .then(() => clickButton(page, 'Sign in'));
  await signIn('a-guess');
  await expectText(page.getByRole('alert'), 'does not know that token');
  await signIn(` ${tokens[1].token} `);
  await expectItemTexts(page, 'Memories').toEqual(['A shared fact.']);
  await page.getByText('A shared fact.').click();
  await expectText(page.getByRole('complementary'), 'Sources');
  await expectText(page.locator('header'), 'Read-only');
  const listActions = () => page.locator('main button:not([aria-pressed])').allInnerTexts();
  expect(await listActions()).toEqual([]);
  for (const [name, text] of Object.entries({ Rebuild: 'No rebuilds yet', Settings: 'Time zone' })) {
    await clickLink(page.locator('nav'), name);
    await expectText(page.locator('main'), text);
    expect(await listActions()).toEqual([]);
  }
  expect(await page.locator('nav').innerText()).not.toContain('Prune');
  await page.goto(`${service.httpUrl}/#/recall?workspace=acme&query=between&expected=private+between`);
  await expectText(page.locator('main'), /Nothing like that was found.*Private items are not checked/s);
  await page.getByRole('link', { name: 'Workspaces' }).click();
  await expect.poll(() => page.locator('main h2').allInnerTexts()).toEqual(['acme']);

  await clickButton(page, 'Sign out');
  await signIn(tokens[0].token);
  await page.getByRole('link', { name: 'acme' }).click();
  await clickLink(page.locator('nav'), 'Memories');
  await expectItemTexts(page, 'Memories').toEqual(['A private fact.', 'A shared fact.']);
});

test('serves only the built files, with a Content-Security-Policy, and rejects other origins', async () => {
  const fetchPath = (path, headers) => fetch(`${fixture.service.httpUrl}${path}`, { headers });
  expect((await fetchPath('/')).headers.get('content-security-policy')).toMatch(/default-src 'self'.*frame-ancestors 'none'/);
  expect((await fetchPath('/assets/..%2f..%2fserver/app.js')).status).toBe(404);
  expect((await fetchPath('/', { origin: 'https://elsewhere.example' })).status).toBe(403);
});

test('every explain signal has a display name', () => {
  const signals = [RANKING_WEIGHTS, ...Object.values(RELEVANCE_WEIGHTS)].flatMap(Object.keys);
  expect(signals.filter((signal) => !enSignals[signal])).toEqual([]);
});

test('works behind a reverse proxy with a path prefix', async ({ onTestFinished }) => {
  const ws = await createSeededWorkspace(fixture.service);
  const proxy = createServer((incoming, outgoing) => {
    const [, path] = /^\/memory(\/.*)/.exec(incoming.url) ?? [];
    if (!path) return void outgoing.writeHead(404).end();
    const { method, headers } = incoming;
    incoming.pipe(
      request(fixture.service.httpUrl + path, { method, headers }, (response) =>
        response.pipe(outgoing.writeHead(response.statusCode, response.headers)),
      ),
    );
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => proxy.close().closeAllConnections());
  const page = await openPage({ httpUrl: `http://127.0.0.1:${proxy.address().port}/memory` }, 'memories', { workspace: ws.name });
  await expectItemTexts(page, 'Memories').toContain(POSTGRES_MEMORY);
});
