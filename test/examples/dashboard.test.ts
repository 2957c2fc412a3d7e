import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { startBrowser } from '../support/browser.mjs';
import { startTestModel } from '../support/model.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { startRelay, toLoopbackAddress } from '../support/servers/relay.mjs';
import { findFreePort } from '../support/servers/server-process.mjs';
import { startTestService } from '../support/service.js';
import { createMessage } from '../support/workspace.js';
import { AUTH_SETTINGS, createAuthenticatedWorkspace, runExample, TOKENS } from './support.js';

let browser = null;
beforeAll(async () => {
  browser = await startBrowser();
  return () => browser.close();
}, 600_000);

/** Serves the example page on a separate origin, and starts a service with that origin in CORS_ORIGINS. */
async function createFixture() {
  const origin = `http://127.0.0.1:${await findFreePort()}`;
  const model = await startTestModel({ extract: createVerbatimExtractor() });
  const service = await startTestService({ ...AUTH_SETTINGS, ...model.chatSettings, CORS_ORIGINS: origin });
  const ws = createAuthenticatedWorkspace(service, '<b>開発</b>');
  await ws.ingest(createMessage('We release on Thursdays.'), createMessage('Orders go in PostgreSQL.'));

  const viteExited = runExample('Dashboard', { PORT: new URL(origin).port });
  const serverReady = expect.poll(() => fetch(origin).then(({ ok }) => ok)).toBe(true);
  await Promise.race([serverReady, viteExited.then(({ stderr }) => Promise.reject(new Error(`vite exited: ${stderr}`)))]);
  const page = await browser.newPage();
  onTestFinished(() => page.close());
  await page.goto(origin);
  await page.getByLabel('Workspace').fill(ws.name);

  async function submitForm(name, token, url = service.httpUrl) {
    await page.getByLabel('Service').fill(url);
    await page.getByLabel('Token').fill(token);
    await page.getByRole('button', { name }).click();
  }
  const expectText = (selector) => expect.poll(() => page.locator(selector).textContent());
  return { model, service, ws, submitForm, expectText };
}

test('tracks a rebuild to completion across a dropped connection and a service restart', async () => {
  const { model, service, ws, submitForm, expectText } = await createFixture();
  const port = await findFreePort();
  const connectRelay = () => startRelay(toLoopbackAddress(port), toLoopbackAddress(new URL(service.httpUrl).port));
  let stopRelay = await connectRelay();
  onTestFinished(() => stopRelay());
  model.extract = () => ({ status: 500 });

  await submitForm('Start a rebuild', TOKENS.admin, `http://127.0.0.1:${port}`);
  await expectText('h2').toBe(`${ws.name}: paused`);
  await expectText('[role=status]').toMatch(/^0 of 2 · 0 memories/);

  stopRelay();
  await expectText('[role=alert]').toBe('Reconnecting…');
  stopRelay = await connectRelay();
  await expectText('[role=alert]').toContain('HTTP 500');

  await service.restart({}, async () => {
    await expectText('[role=alert]').toBe('Reconnecting…');
    model.extract = createVerbatimExtractor();
    service.advanceClock(3_600_000);
  });
  stopRelay();
  stopRelay = await connectRelay();
  await expectText('h2').toBe(`${ws.name}: done`);
  await expectText('[role=status]').toMatch(/^2 of 2 · 2 memories · [1-9]\d* tokens$/);
  await expectText('[role=alert]').toBe('');
});

test('a read token can watch but not start a rebuild, and authentication and CORS errors are shown', async () => {
  const { service, ws, submitForm, expectText } = await createFixture();
  await submitForm('Follow the latest', '');
  await expectText('[role=alert]').toContain('[unauthenticated]');
  await submitForm('Start a rebuild', TOKENS.read);
  await expectText('[role=alert]').toContain('[permission_denied]');

  await Array.fromAsync(ws.memory.rebuild({ workspace: ws.name }));
  await submitForm('Follow the latest', TOKENS.read);
  await expectText('h2').toBe(`${ws.name}: done`);

  await service.restart({ CORS_ORIGINS: 'https://dashboard.example' });
  await submitForm('Follow the latest', TOKENS.read);
  await expectText('[role=alert]').toContain('MEMORY_CORS_ORIGINS');
});
