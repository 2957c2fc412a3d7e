import { beforeAll, expect, test } from 'vitest';
import { AUTH_SETTINGS, getToken } from '../access/support.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { clickButton, clickLink, expectItemTexts, expectText, getRegion, useBrowser, useService } from './support.js';

const ALICE_GRANT = { token: 'alice-token-0123456789', role: 'write', workspaces: ['acme'], ownerId: 'alice' };
const TEXTS = { shared: 'The team parks in lot B.', alice: 'Alice parks in bay 12.', bob: 'Bob parks in bay 99.' };

const openPage = useBrowser();
const fixture = useService({ ...AUTH_SETTINGS, AUTH_TOKENS: JSON.stringify([...JSON.parse(AUTH_SETTINGS.AUTH_TOKENS), ALICE_GRANT]) });

beforeAll(async () => {
  for (const [name, text] of Object.entries(TEXTS)) {
    const labels = name === 'shared' ? { tags: ['office', 'parking'] } : { ownerId: name };
    await createWorkspaceClient(fixture.service, 'acme').ingest(createMessage(text, { channel: name, ...labels }));
    await fixture.service.admin.createMemory({ workspace: 'acme', text, ...labels });
  }
});

async function signIn(token, pageName, parameters = {}) {
  const page = await openPage(fixture.service, pageName, { workspace: 'acme', ...parameters });
  await page.getByLabel('Token').fill(token);
  await clickButton(page, 'Sign in');
  return page;
}

test('filters memories, messages, the home page and Recall by owner and tags', async () => {
  const page = await signIn(getToken('admin', '*'), 'memories');
  for (const name of ['Memories', 'Messages']) {
    await clickLink(page.locator('nav'), name);
    await expectItemTexts(page, name).toHaveLength(3);
    await page.getByLabel('Tags').fill('parking, office');
    await expectItemTexts(page, name).toEqual([TEXTS.shared]);
    await page.getByLabel('Tags').fill('');
    await page.getByLabel('Owner id').fill('alice');
    await expectItemTexts(page, name).toEqual([TEXTS.alice]);
  }
  await clickButton(page, 'Forget this owner');
  await expectText(page.getByRole('dialog'), 'destroys 1 memory and 1 message');
  await clickButton(page, 'Cancel');

  await clickLink(page.locator('nav'), 'Home');
  await page.getByLabel('Tags').fill('office');
  await expect.poll(() => getRegion(page, 'Recent changes').locator('.message-text').allInnerTexts()).toEqual([TEXTS.shared]);

  await page.goto(`${fixture.service.httpUrl}/#/recall?workspace=acme&query=bay&expected=bay+12`);
  await page.getByRole('link', { name: 'Recall as its owner' }).first().click();
  await expectText(page.locator('.context-block'), TEXTS.alice);
});

test("a token that is bound to an owner is offered changes to that owner's items only, and no diagnosis shows another owner's", async () => {
  const page = await signIn(ALICE_GRANT.token, 'memories');
  await expectItemTexts(page, 'Memories').toEqual([TEXTS.alice, TEXTS.shared]);
  await expectText(page.locator('header'), 'Owner: alice');
  for (const [text, expectedActions] of [
    [TEXTS.shared, []],
    [TEXTS.alice, ['Edit', 'Pin', 'Archive', 'Forget']],
  ]) {
    await page.getByText(text).click();
    await expectText(page.getByRole('complementary'), text);
    expect(await page.getByRole('complementary').getByRole('button').allInnerTexts()).toEqual(expectedActions);
  }
  await page.goto(`${fixture.service.httpUrl}/#/recall?workspace=acme&query=bay&expected=parks+in+bay`);
  await expectText(page.locator('.cause'), 'Recalled');
  expect(await page.locator('main').innerText()).not.toContain('Bob');
});
