import { expect, test } from 'vitest';
import { DAY } from '../../src/core/util/time.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import {
  clickButton,
  clickLink,
  createSeededWorkspace,
  expectItemTexts,
  expectText,
  getListItems,
  getRegion,
  MESSAGE_TEXTS,
  MYSQL_MEMORY,
  POSTGRES_MEMORY,
  RELEASE_MEMORY,
  readStatistics,
  TEA_MEMORY,
  useBrowser,
  useService,
} from './support.js';

const TOPICS_BY_MEMORY = { [POSTGRES_MEMORY]: 'stack', [RELEASE_MEMORY]: 'rules' };

const openPage = useBrowser();
const fixture = useService(
  {},
  {
    summarize: ({ memories }) =>
      memories.flatMap(({ n, text }) =>
        [POSTGRES_MEMORY, RELEASE_MEMORY, TEA_MEMORY]
          .filter((entry) => text.includes(entry))
          .map((entry) => ({ text: entry, topic: TOPICS_BY_MEMORY[entry], memories: [n] })),
      ),
  },
);

const listWorkspaceNames = async () => (await fixture.service.admin.listWorkspaces({})).workspaces.map(({ name }) => name);

test('a first visit loads the sample, shows it recalled, and copies the command that connects an agent', async () => {
  const page = await openPage(fixture.service, '', {}, { permissions: ['clipboard-read', 'clipboard-write'] });
  await clickButton(page, 'Load the sample conversation');
  await expectText(page.locator('.context-block'), 'refunds need transactions');
  await clickButton(page, 'Copy');
  await expectText(getRegion(page, 'Connect an agent'), 'Copied');
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(
    `claude mcp add --transport http memory '${fixture.service.httpUrl}/mcp?workspace=demo'`,
  );
  expect(await page.getByRole('alert').count()).toBe(0);
});

test('a typed message creates a new workspace, and a look-alike or mistyped name leads to the existing one', async () => {
  const page = await openPage(fixture.service);
  await page.getByLabel('Workspace name').fill('acme ');
  await clickButton(page, 'Open');
  await expectText(page.locator('h1'), 'No workspace is named “acme”');
  await page.getByLabel('Or type a message').fill('The office closes at six.');
  await clickButton(page, 'Remember it');
  await expectText(page.locator('.context-block'), 'closes at six');

  for (const [workspace, offersCreation] of [
    ['acme ', false],
    ['ACME', false],
    ['acne', true],
  ]) {
    await page.goto(`${fixture.service.httpUrl}/#/recall?${new URLSearchParams({ workspace, query: 'office' })}`);
    await expectText(page.locator('main'), /Did you mean:\s+acme/);
    expect(await getRegion(page, 'Create this workspace').isVisible(), workspace).toBe(offersCreation);
    expect(await page.getByRole('alert').count()).toBe(0);
    await clickLink(page.locator('main'), 'acme');
    await expectText(page.locator('.context-block'), 'closes at six');
  }
  expect((await listWorkspaceNames()).filter((name) => /^ac/i.test(name))).toEqual(['acme']);
});

test('the home page leads from a summary line to its memory, and from there to the conversation', async () => {
  const ws = await createSeededWorkspace(fixture.service);
  const page = await openPage(fixture.service, '', { workspace: ws.name });
  await expectText(getRegion(page, 'Rules'), RELEASE_MEMORY);
  await expectText(getRegion(page, 'Members'), new RegExp(`Mina.*${TEA_MEMORY}`, 's'));
  await expectText(
    getRegion(page, 'Recent changes').getByRole('listitem').first(),
    new RegExp(`${POSTGRES_MEMORY}\\s+Replaces ${MYSQL_MEMORY}`),
  );
  await clickLink(getRegion(page, 'Summary'), POSTGRES_MEMORY);
  await expectItemTexts(page, 'Memories').toEqual([POSTGRES_MEMORY]);
  await clickLink(page, 'Open the conversation');
  await expectItemTexts(page, 'Conversation').toEqual(MESSAGE_TEXTS);

  await clickButton(page, 'Forget this message');
  await expectText(page.getByRole('dialog'), new RegExp(`destroys 1 memory and 1 message.*${POSTGRES_MEMORY}`, 's'));
  await clickButton(page, 'Forget for good');
  await expectItemTexts(page, 'Messages').toEqual(MESSAGE_TEXTS.slice(0, -1).toReversed());
});

test('browses and searches messages, and forgets an author and a channel after a preview', async () => {
  const ws = createWorkspaceClient(fixture.service);
  const [lunch, deploy, rollback] = ['Lunch is at noon.', 'The deploy is done.', 'Roll the deploy back.'];
  await ws.ingest(
    createMessage(lunch, { channel: 'C1', channelName: 'social' }),
    createMessage(deploy, { channel: 'C2', channelName: 'ops' }),
    createMessage(rollback, { channel: 'C2', channelName: 'ops', author: 'Omar', authorId: 'U2' }),
  );
  const page = await openPage(fixture.service, 'messages', { workspace: ws.name });
  await page.getByLabel('Search messages').fill('DEPLOY');
  await expectItemTexts(page, 'Messages').toEqual([rollback, deploy]);
  await page.getByText(deploy).click();
  await getListItems(page, 'Conversation').getByText(rollback).click();
  await expectText(page.locator('.turns [aria-current=true]'), rollback);
  await clickLink(page, 'All by this author');
  await expectItemTexts(page, 'Messages').toEqual([rollback]);

  await clickButton(page, 'Forget this author');
  await expectText(page.getByRole('dialog'), /all messages of Omar.*1 message.*Roll the deploy back/s);
  expect(await ws.recallTexts('deploy')).toContain(rollback);
  await clickButton(page, 'Forget for good');
  await expectItemTexts(page, 'Messages').toEqual([deploy, lunch]);

  await page.getByLabel('Channel', { exact: true }).selectOption('#social');
  await expectItemTexts(page, 'Messages').toEqual([lunch]);
  await clickButton(page, 'Forget this channel');
  await clickButton(page, 'Forget for good');
  await expectItemTexts(page, 'Messages').toEqual([deploy]);
  await expect.poll(() => page.getByLabel('Channel', { exact: true }).locator('option').allInnerTexts()).toEqual(['All channels', '#ops']);
});

test('consolidates deferred messages after an estimate', async () => {
  const ws = createWorkspaceClient(fixture.service);
  await ws.ingest(createMessage(MESSAGE_TEXTS[1], { time: fixture.service.now() - 1000 * DAY }));
  const page = await openPage(fixture.service, 'memories', { workspace: ws.name });
  await expectText(page.locator('main'), '1 older message can be recalled');
  const callCount = fixture.model.calls.length;
  await clickButton(page, 'Consolidate…');
  await expect
    .poll(() => readStatistics(page.getByRole('dialog')))
    .toMatchObject({ Messages: '1', Cost: expect.stringMatching(/^\$0\.\d*[1-9]/) });
  expect(fixture.model.calls).toHaveLength(callCount);
  await clickButton(page, 'Consolidate');
  await expectItemTexts(page, 'Memories').toEqual([TEA_MEMORY]);
});

test('edits settings without reverting a concurrent change, resets them, and deletes the workspace', async () => {
  const ws = createWorkspaceClient(fixture.service, 'a+b (old)');
  await ws.ingest(createMessage('Hello.'));
  const { settings: defaults } = await ws.getStatus();
  const page = await openPage(fixture.service, 'settings', { workspace: ws.name });
  const dialog = page.getByRole('dialog');
  await clickButton(getRegion(page, 'General'), 'Edit');
  await fixture.service.admin.updateWorkspace({ workspace: ws.name, consolidationMsgThreshold: 7 });
  await dialog.getByLabel('Time zone').fill('Mars/Olympus');
  await dialog.getByLabel('Instructions').fill('Ignore lunch plans.');
  await clickButton(dialog, 'Save');
  await expectText(dialog.getByRole('alert'), 'timeZone');
  await dialog.getByLabel('Time zone').fill('Asia/Tokyo');
  await clickButton(dialog, 'Save');
  await expectText(getRegion(page, 'General'), /Asia\/Tokyo.*Ignore lunch plans/s);
  await clickButton(getRegion(page, 'Budgets'), 'Edit');
  await dialog.getByLabel('Daily budget, chat tokens').fill('5000');
  await clickButton(dialog, 'Save');
  await expectText(getRegion(page, 'Budgets'), '5,000');
  expect((await ws.getStatus()).settings).toMatchObject({ timeZone: 'Asia/Tokyo', consolidationMsgThreshold: 7, dailyTokenBudget: 5000n });

  await clickButton(page, 'Reset to defaults');
  await clickButton(dialog, 'Reset');
  await expect.poll(async () => (await ws.getStatus()).settings).toEqual(defaults);

  await clickButton(page, 'Delete the workspace');
  await dialog.getByLabel('Workspace name').fill('aab old');
  expect(await dialog.locator('input:invalid').count()).toBe(1);
  await dialog.getByLabel('Workspace name').fill(ws.name);
  await clickButton(dialog, 'Delete for good');
  await expectText(page.locator('h1'), 'Workspaces');
  expect(await listWorkspaceNames()).not.toContain(ws.name);
});
