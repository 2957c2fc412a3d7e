import { createOpenAI } from '@ai-sdk/openai';
import { generateText, wrapLanguageModel } from 'ai';
import { expect, test } from 'vitest';
import { createMemoryMiddleware } from '../../src/client/ai.js';
import { withMemory } from '../../src/client/openai.js';
import { toJsonText } from '../support/workspace.js';
import { useAuthenticatedService } from './support.js';
import { createParams, createUserMessage, createWrapperFixture, FACT, QUESTION } from './wrapper-support.js';

const getService = useAuthenticatedService();

const SENDERS = {
  openai: ({ openai }, changes, text) => withMemory(openai, changes).chat.completions.create(createParams(createUserMessage(text))),
  ai({ chat, options }, changes, prompt) {
    const model = createOpenAI({ baseURL: chat.url, apiKey: 'unused' }).chat('scripted');
    const middleware = createMemoryMiddleware({ ...options, channel: undefined, ...changes });
    return generateText({ model: wrapLanguageModel({ model, middleware }), prompt });
  },
};

test.each(Object.keys(SENDERS))("%s: an owner's turns have their tags and metadata, and reach only that owner", async (name) => {
  const fixture = await createWrapperFixture(getService(), 'Noted.', 'A.', 'B.', 'C.');
  async function sendMessage(changes, text) {
    await SENDERS[name](fixture, changes, text);
    return JSON.stringify(fixture.getLastSentContent());
  }
  const attributes = { ownerId: 'alice', tags: ['app:shop'], metadata: { request: 'r1' } };
  await sendMessage(attributes, 'My orders go to Kobe.');
  expect(await fixture.listEvents()).toMatchObject(Array(2).fill({ ...attributes, channel: 'owner:alice' }));

  expect(await sendMessage({ ownerId: 'alice', channel: 'second-chat' }, QUESTION)).toMatch(/(?=.*Kobe).*PostgreSQL/);
  expect(await sendMessage({ ownerId: 'bob' }, QUESTION)).not.toContain('Kobe');
  const filteredContent = await sendMessage({ ownerId: 'alice', recall: { tags: ['app:shop'] } }, QUESTION);
  expect(filteredContent).toContain('Kobe');
  expect(filteredContent).not.toContain(FACT);
  await fixture.listEvents();
  expect(fixture.errors).toEqual([]);
});

test("a wrapper for another owner does not inherit the previous owner's identity", async () => {
  const fixture = await createWrapperFixture(getService(), 'Noted.');
  const openai = withMemory(fixture.openai, {
    ownerId: 'alice',
    author: 'Alice',
    authorId: 'alice',
    metadata: { email: 'alice@acme.test' },
  });
  await SENDERS.openai({ openai }, { ownerId: 'bob' }, 'My orders go to Nara.');
  const events = await fixture.listEvents();
  expect(events.map(({ ownerId }) => ownerId)).toEqual(['bob', 'bob']);
  expect(toJsonText(events)).not.toMatch(/alice/i);
});

test.each([
  [{ ownerId: '' }, 'ownerId must be a non-empty string'],
  [{ tags: 'shop' }, 'tags must be an array'],
  [{ tags: [''] }, 'tags[0] is required'],
  [{ metadata: { attempt: 2 } }, 'must be strings'],
])('rejects the options %j', (options, expectedError) => {
  expect(() => createMemoryMiddleware({ workspace: 'acme', channel: 'support', ...options })).toThrow(expectedError);
});
