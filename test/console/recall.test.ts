import { create } from '@bufbuild/protobuf';
import { expect, test } from 'vitest';
import { IndexState, MemorySchema, Omission, RecallResponseSchema, Role } from '../../src/client/connect.js';
import { determineCause } from '../../src/console/pages/expected-cause.js';
import { DAY } from '../../src/core/util/time.js';
import { RANKING_WEIGHTS } from '../../src/services/recall/ranking/weights.js';
import { ingestWeakMatch, WEAK_MATCH_QUERY, WEAK_MATCH_TEXT } from '../support/low-confidence.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import {
  clickButton,
  clickLink,
  createSeededWorkspace,
  expectItemTexts,
  expectText,
  getListItems,
  getRegion,
  MYSQL_MEMORY,
  POSTGRES_MEMORY,
  TEA_MEMORY,
  useBrowser,
  useService,
} from './support.js';

const openPage = useBrowser();
const fixture = useService();

const DIAGNOSIS_TITLE = 'Why was it not recalled?';
const getDiagnosis = (page, itemText) => getListItems(page, DIAGNOSIS_TITLE).filter({ hasText: itemText });

async function describeItem(page, description) {
  await page.getByLabel('Describe what you expected').fill(description);
  await clickButton(page, 'Find it');
}

test('keeps the query and its options in the URL, across a visit to a memory', async () => {
  const ws = await createSeededWorkspace(fixture.service);
  const page = await openPage(fixture.service, 'recall', { workspace: ws.name });
  await page.getByText('Options').click();
  await page.getByLabel('Kind').selectOption('Decision');
  await page.getByLabel('Message to answer').fill('Where are orders stored?');
  await page.keyboard.press('Enter');
  await clickLink(getListItems(page, 'In the block'), 'Open the memory');
  await expectText(page.getByRole('complementary'), POSTGRES_MEMORY);
  await page.goBack();
  await expectItemTexts(page, 'In the block').toEqual([POSTGRES_MEMORY]);
  expect(await page.getByLabel('Message to answer').inputValue()).toBe('Where are orders stored?');
  expect(await page.getByLabel('Kind').inputValue()).toBe('decision');
});

test('names an archived memory as the cause of an empty result, without being asked', async () => {
  const ws = await createSeededWorkspace(fixture.service);
  const { id } = (await ws.listMemories()).find(({ text }) => text === TEA_MEMORY);
  await fixture.service.admin.updateMemory({ workspace: ws.name, id, archived: true });
  const page = await openPage(fixture.service, 'recall', { workspace: ws.name, query: 'Who drinks green tea?' });
  await expectText(getDiagnosis(page, TEA_MEMORY).locator('.cause'), /^Archived.*restore it/s);
  await clickLink(getDiagnosis(page, TEA_MEMORY), 'Open the memory');
  await clickButton(page, 'Restore');
  await expectText(page.getByRole('complementary'), 'Archive');
  await expect.poll(() => ws.recallTexts('Who drinks green tea?', { peek: true })).toContain(TEA_MEMORY);
});

test('links a private item, and a channel given by its display name, to a query that recalls it', async () => {
  const ws = createWorkspaceClient(fixture.service);
  await ws.ingest(createMessage('Hello.', { channel: 'D042', channelName: 'Mina and Omar', private: true }));
  await fixture.service.admin.createMemory({ workspace: ws.name, text: 'The locker code is 7731.', privateChannel: 'D042' });
  const page = await openPage(fixture.service, 'recall', { workspace: ws.name, query: 'locker code', channel: '#mina and omar' });
  await expectText(getDiagnosis(page, '7731').locator('.cause'), /^Private/);
  for (const link of ['Use the id', 'Recall from its channel']) {
    await clickLink(page, link);
    await expectText(page.locator('pre'), '7731');
    await page.goBack();
    await expectText(page.locator('main'), 'The block is empty');
  }
});

test('diagnoses a described or picked item as superseded, filtered, outranked, excluded or missing', async () => {
  const ws = await createSeededWorkspace(fixture.service);
  await ws.ingest(createMessage('The orders are exported each night.'), createMessage('exit status 137', { role: Role.TOOL }));
  const page = await openPage(fixture.service, 'recall', { workspace: ws.name, query: 'Where are orders stored?', limit: '1' });
  const cases = [
    ['stored in MySQL', MYSQL_MEMORY, /^Superseded/],
    ['something about exporting at night', 'exported', /^Outranked/],
    ['status 137', 'exit status', /^Never recalled/],
    ['stored in PostgreSQL', POSTGRES_MEMORY, /^Recalled/],
  ];
  for (const [description, itemText, expectedCause] of cases) {
    await describeItem(page, description);
    await expectText(getDiagnosis(page, itemText).locator('.cause'), expectedCause);
  }
  await describeItem(page, 'volcanoes');
  await expectText(getRegion(page, DIAGNOSIS_TITLE), 'Nothing like that was found');

  await clickLink(page.locator('nav'), 'Memories');
  await page.getByText(TEA_MEMORY).click();
  await clickLink(page, DIAGNOSIS_TITLE);
  await page.getByText('Options').click();
  await page.getByLabel('Kind').selectOption('Decision');
  await page.getByLabel('Message to answer').fill('green tea');
  await page.keyboard.press('Enter');
  await expectText(getDiagnosis(page, TEA_MEMORY).locator('.cause'), /^Filtered/);
  await clickLink(page, 'Remove the filters');
  await expectText(getDiagnosis(page, TEA_MEMORY).locator('.cause'), /^Recalled/);
});

const leaveOut = (omission) => ({ explanation: { leftOut: [{ id: 'm1', omission }] } });

test.each([
  ['unindexed', IndexState.PENDING, {}],
  ['keywordsOnly', IndexState.KEYWORDS_ONLY, {}],
  ['noMatch', IndexState.INDEXED, {}],
  ['degraded', IndexState.INDEXED, { degraded: ['embeddings'] }],
  ['disabled', IndexState.INDEXED, { degraded: ['disabled'] }],
  ['smallTalk', IndexState.INDEXED, { explanation: { smallTalk: true } }],
  ['lowConfidence', IndexState.INDEXED, leaveOut(Omission.OFF_TOPIC)],
  ['overLimit', IndexState.KEYWORDS_ONLY, leaveOut(Omission.NO_ROOM)],
  ['recalled', IndexState.PENDING, { items: [{ id: 'other', memoryIds: ['m1'], inContext: true }] }],
])('the cause is %s for the index state %i and the response %j', (expected, indexState, responseFields) => {
  const attempt = { request: { kinds: [], tags: [] }, response: create(RecallResponseSchema, responseFields), channels: [] };
  expect(determineCause(create(MemorySchema, { id: 'm1', indexState }), attempt)).toBe(expected);
});

test('the Recall page shows the context block and why each item is included or omitted, without changing strengths', async () => {
  const ws = await createSeededWorkspace(fixture.service);
  await ws.ingest(
    createMessage('The orders are exported each night.'),
    createMessage('The orders of our partner stay secret.', { channel: 'dm', private: true }),
  );
  fixture.service.advanceClock(100 * DAY);
  const getStrengths = async () => (await ws.listMemories()).map(({ strength }) => strength.toFixed(3));
  const before = await getStrengths();
  const page = await openPage(fixture.service, 'recall', { workspace: ws.name });
  const submitQuery = async (query) => {
    await page.getByLabel('Message to answer').fill(query);
    await page.keyboard.press('Enter');
  };

  await page.getByText('Options').click();
  await page.getByLabel('Most items').fill('1');
  await submitQuery('Where are orders stored?');
  await expectItemTexts(page, 'In the block').toEqual([POSTGRES_MEMORY]);
  expect(await page.locator('pre').innerText()).toBe((await ws.recall('Where are orders stored?', { limit: 1, peek: true })).context);
  await getListItems(page, 'In the block').getByText('Score').click();
  await expectText(getListItems(page, 'In the block').locator('dl'), `keyword match\n${RANKING_WEIGHTS.keywordScore.toFixed(1)}`);
  await expectText(
    getListItems(page, 'Left out').filter({ hasText: 'exported' }),
    /Better ones filled the limit|Other items match much better/,
  );
  expect(await page.locator('main').innerText()).not.toContain('secret');

  await page.getByLabel('Channel id').fill('dm');
  await submitQuery('partner');
  await expectText(page.locator('pre'), 'stay secret');
  await expectText(page.locator('main'), 'High confidence');
  await ingestWeakMatch(ws);
  await submitQuery(WEAK_MATCH_QUERY);
  await expectItemTexts(page, 'In the block').toEqual([WEAK_MATCH_TEXT]);
  await expectText(page.locator('main'), /Low confidence.*These may not apply/s);
  await page.getByLabel('Minimum confidence').selectOption('high');
  await submitQuery(WEAK_MATCH_QUERY);
  await expectText(page.locator('main'), /The block is empty.*below the minimum confidence/s);
  await page.getByLabel('Minimum confidence').selectOption('low');
  await submitQuery('Thanks!');
  await expectText(page.locator('main'), /The block is empty.*The query is small talk.*names no subject/s);
  await page.close();
  await fixture.service.restart();
  expect(await getStrengths()).toEqual(before);
});
