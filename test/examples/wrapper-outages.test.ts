import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { Code, ConnectError } from '@connectrpc/connect';
import OpenAI from 'openai';
import { expect, onTestFinished, test } from 'vitest';
import { flushMemory, withMemory } from '../../src/client/openai.js';
import { createTestBackend } from '../support/backend.js';
import { spawnService } from '../support/cli.js';
import { startRelay, toLoopbackAddress } from '../support/servers/relay.mjs';
import { findFreePort } from '../support/servers/server-process.mjs';
import { AUTH_SETTINGS, TOKENS, useAuthenticatedService } from './support.js';
import { createParams, createUserMessage, createWrapperFixture, FACT, QUESTION } from './wrapper-support.js';

const getService = useAuthenticatedService();
const createFixture = (...script) => createWrapperFixture(getService(), ...script);

const EXPECTED_TURN = [`user: ${QUESTION}`, 'assistant: Noted.'];
const askQuestion = async (openai, options) =>
  (await openai.chat.completions.create(createParams(createUserMessage(QUESTION)), options)).choices[0].message.content;
const createStepErrors = (code) => ['recall', 'ingest'].map((step) => ({ step, code }));

test('with the service down, the completion succeeds and the recall and ingest errors are reported', async () => {
  const { openai, errors, getLastSentContent } = await createFixture();
  expect(await askQuestion(withMemory(openai, { url: `http://127.0.0.1:${await findFreePort()}`, ingestTimeoutMs: 500 }))).toBe('Noted.');
  expect(getLastSentContent()).toBe(QUESTION);
  await flushMemory();
  expect(errors).toEqual(createStepErrors(Code.Unavailable));
});

test('with an invalid token, the completion succeeds and the recall and ingest errors are reported', async () => {
  const { openai, errors, listStoredMessages } = await createFixture();
  expect(await askQuestion(withMemory(openai, { token: 'wrong' }))).toBe('Noted.');
  expect(await listStoredMessages()).toEqual([]);
  expect(errors).toEqual(createStepErrors(Code.Unauthenticated));
});

test('with a hung service, the completion waits only for recallTimeoutMs, and an abort does not wait', async () => {
  const suspendedService = await spawnService({ ...(await createTestBackend()), ...AUTH_SETTINGS });
  const { openai, errors } = await createWrapperFixture(suspendedService);
  suspendedService.child.kill('SIGSTOP');
  await expect(askQuestion(openai, { signal: AbortSignal.timeout(50) })).rejects.toBeInstanceOf(OpenAI.APIUserAbortError);

  const shortTimeoutClient = withMemory(openai, { recallTimeoutMs: 100, ingestTimeoutMs: 500 });
  expect(await askQuestion(shortTimeoutClient)).toBe('Noted.');
  expect(errors).toEqual([{ step: 'recall', code: Code.DeadlineExceeded }]);
  await flushMemory();
  expect(errors).toEqual(createStepErrors(Code.DeadlineExceeded));
});

test('a turn is stored if the service recovers within ingestTimeoutMs', async () => {
  const { openai, ws, errors, listStoredMessages } = await createFixture();
  const port = await findFreePort();
  await askQuestion(withMemory(openai, { url: `http://127.0.0.1:${port}` }));
  expect(await ws.listEvents()).toHaveLength(1);
  onTestFinished(await startRelay(toLoopbackAddress(port), toLoopbackAddress(new URL(getService().httpUrl).port)));
  expect(await listStoredMessages()).toEqual(EXPECTED_TURN);
  expect(errors).toEqual([{ step: 'recall', code: Code.Unavailable }]);
});

test('turns are stored in order after an outage that outlasts ingestTimeoutMs, with no further call', async () => {
  const { openai, ws } = await createFixture();
  const port = await findFreePort();
  const client = withMemory(openai, { url: `http://127.0.0.1:${port}`, ingestTimeoutMs: 200 });
  for (const text of ['First.', 'Second.']) await client.chat.completions.create(createParams(createUserMessage(text)));
  await flushMemory();
  onTestFinished(await startRelay(toLoopbackAddress(port), toLoopbackAddress(new URL(getService().httpUrl).port)));
  await expect
    .poll(async () => (await ws.listEvents()).slice(1).map(({ text }) => text))
    .toEqual(['First.', 'Noted.', 'Second.', 'Noted.']);
});

test('a full outage queue drops and reports its oldest turn', async () => {
  const { openai, errors } = await createFixture();
  const storedPrefixes = new Set();
  let isDown = true;
  async function ingest({ events }) {
    if (isDown) throw new ConnectError('connection refused', Code.Unavailable);
    for (const { event } of events) storedPrefixes.add(event.value.text[0]);
  }
  const client = withMemory(openai, { memory: { ingest, recall: async () => ({ context: '' }) }, ingestTimeoutMs: 1 });
  for (const letter of 'abc') await client.chat.completions.create(createParams(createUserMessage(letter.repeat(6_000_000))));
  await expect.poll(() => errors).toEqual([{ step: 'ingest', code: Code.Unavailable }]);
  isDown = false;
  await flushMemory();
  expect([...storedPrefixes].sort()).toEqual(['N', 'b', 'c']);
});

test('a script exits while the service is down, and warns about its queued turn', async () => {
  const { chat } = await createFixture();
  const options = { url: `http://127.0.0.1:${await findFreePort()}`, workspace: 'acme', channel: 'support', ingestTimeoutMs: 200 };
  const script = `
    import { withMemory } from 'memoryd/openai';
    import OpenAI from 'openai';
    const openai = withMemory(new OpenAI({ baseURL: '${chat.url}', apiKey: 'unused' }), ${JSON.stringify(options)});
    await openai.chat.completions.create(${JSON.stringify(createParams(createUserMessage(QUESTION)))});`;
  const { stderr } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', script]);
  expect(stderr.match(/a turn was not stored/g)).toHaveLength(1);
});

test('a turn whose Ingest response is lost is retried and stored once', async () => {
  const { openai, ws, errors, listStoredMessages } = await createFixture();
  const responses = [];
  async function ingest(request) {
    if (responses.push(await ws.memory.ingest(request)) === 1) throw new ConnectError('connection reset', Code.Aborted);
  }
  await askQuestion(withMemory(openai, { memory: { ...ws.memory, ingest } }));
  expect(await listStoredMessages()).toEqual(EXPECTED_TURN);
  expect(responses).toMatchObject([{ accepted: 2 }, { duplicates: 2 }]);
  expect(errors).toEqual([]);
});

test("the completion does not wait for a slow Ingest, but the author's next turn does", async () => {
  const { openai, ws, getLastSentContent } = await createFixture();
  const ingestReleased = Promise.withResolvers();
  const slowIngestClient = withMemory(openai, {
    memory: { ...ws.memory, ingest: (request) => ingestReleased.promise.then(() => ws.memory.ingest(request)) },
  });
  await slowIngestClient.chat.completions.create(createParams(createUserMessage('The spare key is under the flowerpot.')));
  const nextCompletion = withMemory(openai, { channel: 'lounge' }).chat.completions.create(
    createParams(createUserMessage('Where is the spare key?')),
  );
  // A request by another author in another channel is not blocked by the pending Ingest.
  await askQuestion(withMemory(openai, { channel: 'sales', author: 'Ken' }));
  ingestReleased.resolve();
  await nextCompletion;
  expect(getLastSentContent()).toContain('under the flowerpot');
});

test.each([
  ['no hook', undefined],
  ['a hook that fails', () => Promise.reject(new Error('broken hook'))],
])('with %s, a read token recalls context and emits a warning for the failed Ingest', async (_, onError) => {
  const { openai, getLastSentContent } = await createFixture();
  const warned = once(process, 'warning');
  await askQuestion(withMemory(openai, { token: TOKENS.read, onError }));
  expect(getLastSentContent()).toContain(FACT);
  expect(await warned).toMatchObject([{ name: 'MemoryWarning', message: expect.stringContaining('not stored: [permission_denied]') }]);
});
