import { afterEach, expect, test } from 'vitest';
import { Phase } from '../../src/client/connect.js';
import { DAY } from '../../src/core/util/time.js';
import { startTestModel } from '../support/model.js';
import { startTestNats } from '../support/nats.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import {
  clickButton,
  clickLink,
  createSeededWorkspace,
  expectText,
  getListItems,
  getRegion,
  MESSAGE_TEXTS,
  MODEL_SCRIPTS,
  readStatistics,
  useBrowser,
  useService,
} from './support.js';

const openPage = useBrowser();
const fixture = useService();
afterEach(() => void Object.assign(fixture.model, MODEL_SCRIPTS));

/** Blocks extraction responses until the returned function is called. */
function blockModelResponses() {
  const { promise, resolve } = Promise.withResolvers();
  fixture.model.extract = (call) => promise.then(() => MODEL_SCRIPTS.extract(call));
  return resolve;
}

async function startRebuild(ws) {
  const page = await openPage(fixture.service, 'rebuild', { workspace: ws.name });
  await clickButton(page, 'Estimate');
  await expectText(page.getByRole('dialog'), 'Estimate: Extract');
  const estimate = await readStatistics(page.getByRole('dialog'));
  await clickButton(page, 'Start');
  const job = page.getByRole('region', { name: 'Latest rebuild' });
  await expectText(job, 'Extracting');
  return { page, job, estimate };
}

test('estimates a rebuild and tracks it to completion across a page reload and a service restart', async () => {
  const { service } = fixture;
  const ws = await createSeededWorkspace(service);
  const unblockModel = blockModelResponses();
  const { page, job, estimate } = await startRebuild(ws);
  expect(estimate).toMatchObject({ Messages: '4', Cost: expect.stringMatching(/^\$0\.\d*[1-9]/) });
  expect(await readStatistics(job)).toMatchObject({ Messages: '0 / 4' });

  await page.reload();
  await expectText(job, 'Extracting');
  await service.restart({ HTTP_PORT: new URL(service.httpUrl).port }, () => expectText(page.locator('main'), 'Reconnecting'));
  unblockModel();
  await expectText(job, 'Done');
  const [{ progress }] = await Array.fromAsync(service.memory.watchRebuild({ workspace: ws.name }));
  expect(await readStatistics(job)).toMatchObject({ Messages: '4 / 4', Memories: String(progress.memories) });
  await expect.poll(() => page.locator('main').innerText()).not.toContain('Reconnecting');
});

test('cancels a rebuild', async () => {
  const ws = await createSeededWorkspace(fixture.service);
  const unblockModel = blockModelResponses();
  const { page, job } = await startRebuild(ws);
  await clickButton(job, 'Cancel the rebuild');
  await expectText(job, 'Cancelled');
  unblockModel();
  expect(await Array.fromAsync(fixture.service.memory.watchRebuild({ workspace: ws.name }))).toMatchObject([
    { progress: { phase: Phase.CANCELLED } },
  ]);
  await expectText(page.locator('main'), 'New rebuild');
});

test('charts usage by day, model and purpose', async () => {
  const model = await startTestModel(MODEL_SCRIPTS);
  const prices = { MODEL_GROUP_CHAT_INPUT_PRICE: 100, MODEL_GROUP_CHAT_OUTPUT_PRICE: 0, MODEL_GROUP_EMBED_MODEL: 'vectors' };
  const service = await startTestService({ ...model.chatSettings, ...model.embeddingSettings, ...prices });
  const ws = createWorkspaceClient(service);
  for (const texts of [['One.'], ['Two.', 'Three.']]) {
    service.advanceClock(2 * DAY);
    for (const text of texts) await ws.ingestAndIndex([createMessage(text)]).then(() => ws.consolidate());
  }
  const page = await openPage(service, 'usage', { workspace: ws.name });
  await expectText(page.getByRole('region', { name: 'Total' }), /\$0\.03 or more.*unknown price/s);
  const [tokens, cost] = ['Tokens', 'Cost'].map((name) => page.getByRole('region', { name, exact: true }));
  expect(await readStatistics(tokens)).toEqual({ Extraction: '360', Indexing: '3', scripted: '360', vectors: '3' });
  expect(await readStatistics(cost)).toMatchObject({ Extraction: '$0.03', scripted: '$0.03', vectors: 'Unknown' });

  await page.getByLabel('Period').selectOption('7 days');
  const getColumnHeights = () => cost.locator('.plot > div').evaluateAll((days) => days.map((day) => day.firstChild?.style.height ?? ''));
  await expect.poll(getColumnHeights).toEqual(['', '', '', '', '50%', '', '100%']);
  await page.reload();
  await expect.poll(getColumnHeights).toHaveLength(7);
  await page.getByText('As a table').click();
  await expectText(page.getByRole('table'), /scripted\s+Extraction\s+2\s+240\s+\$0\.02/);
});

test('ranks workspaces by cost, and sets a budget from the list', async ({ onTestFinished }) => {
  const { service, model } = fixture;
  const { usage } = model;
  onTestFinished(() => void Object.assign(model, { usage }));
  await createSeededWorkspace(service, 'cheap');
  model.usage = () => ({ prompt_tokens: 120_000, completion_tokens: 20 });
  const ws = createWorkspaceClient(service, 'expensive');
  await ws.ingest(createMessage('A note.')).then(() => ws.consolidate());
  const page = await openPage(service, 'usage');
  const topRow = getRegion(page, 'By workspace').getByRole('listitem').first();
  await expectText(topRow.getByRole('heading'), 'expensive');
  expect(await readStatistics(topRow)).toMatchObject({ Cost: '$12.00', 'Daily budget, USD': 'No limit' });
  await clickButton(topRow, 'Set budgets');
  await page.getByLabel('Daily budget, USD').fill('2.5');
  await clickButton(page, 'Save');
  await expect.poll(() => readStatistics(topRow)).toMatchObject({ 'Daily budget, USD': '$2.50' });
  await clickLink(topRow, 'expensive');
  await expect.poll(() => readStatistics(getRegion(page, 'Total'))).toMatchObject({ Cost: '$12.00' });
});

test('shows the backlog and last error of a workspace, and retries failures', async () => {
  const nats = await startTestNats();
  const model = await startTestModel({ extract: ({ user }) => (user.includes(MESSAGE_TEXTS[0]) ? 'not JSON' : []) });
  const service = await startTestService({ ...nats.settings, ...model.chatSettings });
  const ws = createWorkspaceClient(service, 'acme');
  await ws.ingest(createMessage(MESSAGE_TEXTS[0], { id: 'refused' }));
  await ws.consolidate();
  await nats.publishRaw('acme', '{');
  await nats.waitUntilConsumed();
  model.extract = () => ({ status: 401 });
  const failingWorkspace = createWorkspaceClient(service, 'failing');
  await failingWorkspace.ingest(...Array.from({ length: 50 }, (_, i) => createMessage(`Note ${i}`)));
  await expect.poll(async () => (await failingWorkspace.getStatus()).lastError).not.toBe('');

  const page = await openPage(service);
  const getCard = (name) => page.getByRole('listitem').filter({ has: page.getByRole('link', { name, exact: true }) });
  await expectText(getCard('failing'), /Failing.*Last error/s);
  expect(await getCard('failing').innerText()).toContain((await failingWorkspace.getStatus()).lastError);
  expect(await readStatistics(getCard('failing'))).toMatchObject({ Messages: '50', 'To consolidate': '50' });
  await expectText(page.getByRole('region', { name: 'Service health' }), /Store: OK.*Chat model: not ready/s);
  await clickButton(page, 'Run checks');
  await expectText(page.getByRole('region', { name: 'Service health' }), 'recall is by keyword only');

  await getCard('acme').getByRole('link', { name: '1', exact: true }).click();
  await expectText(
    getListItems(page, 'Failures'),
    /orders in MySQL.*Parked\s+#general refused.*reply was not usable.*\{\s+Dead letter.*event is invalid/s,
  );
  await clickButton(getListItems(page, 'Failures').last(), 'Retry');
  await expectText(page.getByRole('status'), 'Nothing was put back');
  await clickButton(page, 'Retry all');
  await expectText(page.getByRole('status'), 'Put back in line: 1');
  await expect.poll(() => getListItems(page, 'Failures').count()).toBe(1);
  expect(await ws.getStatus()).toMatchObject({ parked: 0, unconsolidated: 1 });
});

test('previews Prune, and runs it only after confirmation', async () => {
  const { service } = fixture;
  await service.restart({ PRUNE_ENABLED: false });
  const ws = await createSeededWorkspace(service);
  const page = await openPage(service, 'prune', { workspace: ws.name });
  await clickButton(page, 'Preview');
  await expectText(page.locator('main'), 'Nothing would be pruned');
  service.advanceClock(8 * 365 * DAY);
  await page.reload();
  const preview = page.getByRole('region', { name: 'Preview' });
  await expectText(preview, /ＡＰＩ.*Archived: unused for too long/s);
  expect(await readStatistics(preview)).toMatchObject({ 'Memories archived': '1', 'Messages left to keywords': '4' });

  await clickButton(preview, 'Prune now');
  expect(await ws.listMemories()).toHaveLength(3);
  await clickButton(page.getByRole('dialog'), 'Prune');
  await expectText(page.locator('main'), /Pruned.*Nothing would be pruned/s);
  expect(await ws.listMemories()).toHaveLength(2);
});
