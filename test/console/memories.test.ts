import { expect, test } from 'vitest';
import { Kind } from '../../src/client/connect.js';
import { DAY } from '../../src/core/util/time.js';
import { createVerbatimExtractor } from '../support/model-scripts.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import {
  clickButton,
  clickLink,
  createSeededWorkspace,
  dropNextResponse,
  expectItemTexts,
  expectText,
  getListItems,
  MESSAGE_TEXTS,
  MODEL_SCRIPTS,
  MYSQL_MEMORY,
  POSTGRES_MEMORY,
  RELEASE_MEMORY,
  TEA_MEMORY,
  useBrowser,
  useService,
} from './support.js';

const openPage = useBrowser();
const fixture = useService();

async function openMemoriesPage() {
  const ws = await createSeededWorkspace(fixture.service);
  const page = await openPage(fixture.service, 'memories', { workspace: ws.name });
  return { ws, page, detail: page.getByRole('complementary'), dialog: page.getByRole('dialog') };
}

test('filters memories by kind, state and search text, and keeps the filters in the URL', async () => {
  const { page } = await openMemoriesPage();
  await expectItemTexts(page, 'Memories').toEqual([POSTGRES_MEMORY, RELEASE_MEMORY, TEA_MEMORY]);
  await page.getByLabel('Search memories').fill('api 火曜');
  await expectItemTexts(page, 'Memories').toEqual([RELEASE_MEMORY]);
  await clickButton(page, 'Decision');
  await expectText(page.locator('main'), 'No memory matches');
  await page.getByLabel('Search memories').fill('sql');
  await expectItemTexts(page, 'Memories').toEqual([POSTGRES_MEMORY]);
  await page.getByLabel('State').selectOption('Replaced');
  await expectItemTexts(page, 'Memories').toEqual([MYSQL_MEMORY]);

  await page.reload();
  await expectItemTexts(page, 'Memories').toEqual([MYSQL_MEMORY]);
  expect(await page.getByLabel('Search memories').inputValue()).toBe('sql');
  await page.getByRole('link', { name: 'Memories' }).click();
  await expect.poll(() => page.getByLabel('Search memories').inputValue()).toBe('');
});

test('shows the sources, history and strength of a memory', async () => {
  const { page, detail } = await openMemoriesPage();
  fixture.service.advanceClock(1095 * DAY);
  await page.getByText(POSTGRES_MEMORY).click();
  await expectItemTexts(page, 'Sources').toEqual([MESSAGE_TEXTS[3]]);
  await expectText(getListItems(page, 'Sources'), /Mina\s+#general m3/);
  await expectText(detail, '50%');

  await getListItems(page, 'History').getByRole('link', { name: MYSQL_MEMORY }).click();
  await expectItemTexts(page, 'Sources').toEqual([MESSAGE_TEXTS[0]]);
  await expectText(detail, 'Replaced');
  await expectItemTexts(page, 'History').toEqual([POSTGRES_MEMORY]);
});

test('edits, pins, archives, restores and forgets a memory', async () => {
  const { ws, page, detail, dialog } = await openMemoriesPage();
  const edited = 'Mina drinks oolong.';
  await page.getByText(TEA_MEMORY).click();
  await clickButton(detail, 'Edit');
  await dialog.getByLabel('Text').fill('x'.repeat(2001));
  await clickButton(dialog, 'Save');
  await expectText(dialog.getByRole('alert'), 'longer than 2000');
  expect(await dialog.getByLabel('Text').inputValue()).toHaveLength(2001);
  await dialog.getByLabel('Text').fill(edited);
  await dialog.getByLabel('Kind').selectOption('Event');
  await clickButton(dialog, 'Save');
  await expectItemTexts(page, 'Memories').toContain(edited);

  await clickButton(detail, 'Pin');
  await expectText(detail, 'Unpin');
  expect((await ws.listMemories()).at(-1)).toMatchObject({ text: edited, kind: Kind.EVENT, pinned: true });

  await clickButton(detail, 'Archive');
  await expectItemTexts(page, 'Memories').toEqual([POSTGRES_MEMORY, RELEASE_MEMORY]);
  expect(await ws.recallTexts('oolong')).not.toContain(edited);
  await clickButton(detail, 'Restore');
  await expectItemTexts(page, 'Memories').toContain(edited);

  await clickButton(detail, 'Forget');
  await expectText(dialog, 'destroys 1 memory, and 1 message');
  await clickButton(dialog, 'Cancel');
  expect(await ws.listMemories()).toHaveLength(3);
  await clickButton(detail, 'Forget');
  await clickButton(dialog, 'Forget for good');
  await expectItemTexts(page, 'Memories').toEqual([POSTGRES_MEMORY, RELEASE_MEMORY]);
  expect(await ws.recallTexts('Mina green tea oolong')).toEqual([]);
});

test('the Forget dialog says that the source text is kept, and erases it on request', async () => {
  const { ws, page, detail, dialog } = await openMemoriesPage();
  const { messages } = await ws.getStatus();
  await page.getByText(TEA_MEMORY).click();
  await clickButton(detail, 'Forget');
  await expectText(dialog, 'their text is kept in the store, and is included in exports');
  await dialog.getByLabel('Also erase the source messages').check();
  await expectText(dialog, /destroys 1 memory and 1 message.*other memor(y|ies) will be withheld/s);
  await clickButton(dialog, 'Forget for good');
  await expect.poll(ws.getStatus).toMatchObject({ messages: messages - 1 });
});

test('the Forget dialog names the superseded memory that becomes current', async () => {
  const { page, detail, dialog } = await openMemoriesPage();
  await page.getByText(POSTGRES_MEMORY).click();
  await clickButton(detail, 'Forget');
  await expectItemTexts(page, 'Becomes current again').toEqual([MYSQL_MEMORY]);
  await clickButton(dialog, 'Forget for good');
  await expectItemTexts(page, 'Memories').toEqual([RELEASE_MEMORY, TEA_MEMORY, MYSQL_MEMORY]);
});

test('the second of two concurrent editors gets a conflict, keeps their input, and can overwrite', async () => {
  const { ws, page: firstPage } = await openMemoriesPage();
  const secondPage = await openPage(fixture.service, 'memories', { workspace: ws.name });
  for (const [page, text] of [
    [firstPage, 'Mina drinks oolong.'],
    [secondPage, 'Mina drinks matcha.'],
  ]) {
    await page.getByText(TEA_MEMORY).click();
    await clickButton(page, 'Edit');
    await page.getByRole('dialog').getByLabel('Text').fill(text);
  }
  await clickButton(firstPage, 'Save');
  await expectItemTexts(firstPage, 'Memories').toContain('Mina drinks oolong.');
  await clickButton(secondPage, 'Save');
  await expectText(secondPage.getByRole('dialog'), /The stored version.*oolong.*Someone else changed/s);
  expect((await ws.listMemories()).at(-1).text).toBe('Mina drinks oolong.');
  await clickButton(secondPage, 'Overwrite it');
  await expectItemTexts(secondPage, 'Memories').toContain('Mina drinks matcha.');
});

test('a Save that is retried after a lost response stores one memory and reports no conflict', async () => {
  const ws = createWorkspaceClient(fixture.service);
  await ws.ingest(createMessage('Hello.'));
  const page = await openPage(fixture.service, 'memories', { workspace: ws.name });
  const dialog = page.getByRole('dialog');
  for (const [button, method, text] of [
    ['Add a memory', 'CreateMemory', 'The office is in Nara.'],
    ['Edit', 'UpdateMemory', 'The office is in Kobe.'],
  ]) {
    await clickButton(page, button);
    await dialog.getByLabel('Text').fill(text);
    await dropNextResponse(page, method);
    await clickButton(dialog, 'Save');
    await expectText(dialog.getByRole('alert'), 'did not answer');
    await clickButton(dialog, 'Save');
    await dialog.waitFor({ state: 'detached' });
    await expectItemTexts(page, 'Memories').toEqual([text]);
  }
});

test('searches only after an input method has committed its composition', async () => {
  const { page } = await openMemoriesPage();
  await expectItemTexts(page, 'Memories').toHaveLength(3);
  await page.clock.install();
  const devTools = await page.context().newCDPSession(page);
  await page.getByLabel('Search memories').focus();
  await devTools.send('Input.imeSetComposition', { text: 'かよう', selectionStart: 3, selectionEnd: 3 });
  await page.clock.runFor(1000);
  expect(await page.evaluate(() => location.hash)).not.toContain('search');
  await devTools.send('Input.insertText', { text: '火曜' });
  await expectItemTexts(page, 'Memories').toEqual([RELEASE_MEMORY]);
  expect(await page.getByLabel('Search memories').inputValue()).toBe('火曜');
});

test('opens a memory, dismisses a dialog and adds a memory using only the keyboard', async () => {
  const { ws, page, detail, dialog } = await openMemoriesPage();
  const getFocusedText = () => page.evaluate(() => document.activeElement.textContent);
  async function activateByKeyboard(textPrefix) {
    for (let tabs = 0; !(await getFocusedText()).startsWith(textPrefix); tabs++) {
      expect(tabs).toBeLessThan(40);
      await page.keyboard.press('Tab');
    }
    await page.keyboard.press('Enter');
  }
  await expectItemTexts(page, 'Memories').toHaveLength(3);
  await activateByKeyboard(TEA_MEMORY);
  await expectText(detail, 'Sources');
  await activateByKeyboard('Forget');
  await dialog.waitFor();
  expect(await getFocusedText()).toBe('Cancel');
  await page.keyboard.press('Escape');
  await expect.poll(getFocusedText).toBe('Forget');

  await activateByKeyboard('Add a memory');
  await dialog.waitFor();
  await page.keyboard.type('Deploys stop on Fridays.');
  await activateByKeyboard('Save');
  await expectText(detail, /Deploys stop on Fridays.*Written directly/s);
  expect(await ws.listMemories()).toHaveLength(4);
});

test('paginates a list of more than 50 memories, and keeps the page in the URL', async () => {
  const ws = createWorkspaceClient(fixture.service);
  for (let i = 1; i <= 51; i++) await fixture.service.admin.createMemory({ workspace: ws.name, text: `Fact ${i}` });
  const page = await openPage(fixture.service, 'memories', { workspace: ws.name });
  await expectItemTexts(page, 'Memories').toHaveLength(50);
  await clickLink(page, 'Next');
  await expectItemTexts(page, 'Memories').toEqual(['Fact 1']);
  await page.reload();
  await expectItemTexts(page, 'Memories').toEqual(['Fact 1']);
  await clickLink(page, 'Previous');
  await expectItemTexts(page, 'Memories').toContain('Fact 51');
});

test('escapes HTML in message text, names and ids on every page', async ({ onTestFinished }) => {
  const markup = '<img src=x onerror=alert(1)><b id=made>&amp;</b>';
  fixture.model.extract = createVerbatimExtractor();
  onTestFinished(() => void Object.assign(fixture.model, MODEL_SCRIPTS));
  const ws = createWorkspaceClient(fixture.service, `${markup}#/?&%`);
  await ws.ingest(createMessage(`Banner ${markup}`, { id: markup, author: markup, channel: markup }));
  await ws.consolidate();
  const page = await openPage(fixture.service);
  async function expectEscapedText(locator, text = markup) {
    await expectText(locator, text);
    expect(await page.locator('img, #made').count()).toBe(0);
  }

  await page.getByRole('link', { name: ws.name }).click();
  await expectEscapedText(page.locator('header'), ws.name);
  await expectEscapedText(page.locator('.changes'));
  await page.getByText('Banner').click();
  await expectEscapedText(getListItems(page, 'Sources'), `Banner ${markup}\n\n${markup}\n#${markup} ${markup}`);
  await clickButton(page, 'Forget');
  await expectEscapedText(page.getByRole('dialog'));
  await clickButton(page, 'Cancel');

  await clickLink(page, 'Open the conversation');
  await expectEscapedText(getListItems(page, 'Conversation'));

  await page.getByRole('link', { name: 'Prune' }).click();
  await page.getByLabel('If nothing is used until').selectOption('5 years from now');
  await clickButton(page, 'Preview');
  await expectEscapedText(page.getByRole('region', { name: 'Preview' }));

  await page.getByRole('link', { name: 'Recall', exact: true }).click();
  await page.getByLabel('Message to answer').fill('banner');
  await clickButton(page, 'Recall');
  await expectEscapedText(getListItems(page, 'In the block'));
  await expectEscapedText(page.locator('pre'), (await ws.recall('banner')).context);
});
