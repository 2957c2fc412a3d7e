import OpenAI from 'openai';
import { zodResponseFormat, zodTextFormat } from 'openai/helpers/zod';
import { ChatCompletionStream } from 'openai/lib/ChatCompletionStream';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { withMemory } from '../../src/client/openai.js';
import { useAuthenticatedService } from './support.js';
import { createParams, createUserMessage, createWrapperFixture, FACT, QUESTION } from './wrapper-support.js';

const getService = useAuthenticatedService();
const createFixture = (...script) => createWrapperFixture(getService(), ...script);

const ANSWER = '{"database":"PostgreSQL"}';
const answerSchema = z.object({ database: z.string() });
const params = createParams(createUserMessage(QUESTION));
const streamParams = { ...params, stream: true };
const structuredParams = { ...params, response_format: zodResponseFormat(answerSchema, 'answer') };
const input = { model: 'scripted', input: QUESTION };

const getContent = ({ choices }) => choices[0].message.content;
const readStream = async (stream) => (await Array.fromAsync(stream, ({ choices }) => choices[0]?.delta.content ?? '')).join('');

test.each(
  Object.entries({
    create: (ai) => ai.chat.completions.create(params).then(getContent),
    'catch and finally': async (ai) => getContent(await ai.chat.completions.create(params).catch(String).finally(String)),
    async 'a call that is awaited twice'(ai) {
      const call = ai.chat.completions.create(params);
      expect(await call).toBe(await call);
      expect((await call)._request_id).toBe('r1');
      return getContent(await call);
    },
    async withResponse(ai) {
      const { data, response, request_id } = await ai.chat.completions.create(streamParams).withResponse();
      expect([response.status, request_id]).toEqual([200, 'r1']);
      return readStream(data);
    },
    parse: async (ai) => JSON.stringify((await ai.chat.completions.parse(structuredParams).withResponse()).data.choices[0].message.parsed),
    stream: async (ai) => JSON.stringify((await ai.chat.completions.stream(structuredParams).finalMessage()).parsed),
    async tee(ai) {
      const [left, right] = await Promise.all((await ai.chat.completions.create(streamParams)).tee().map(readStream));
      expect(left).toBe(right);
      return left;
    },
    toReadableStream: async (ai) =>
      ChatCompletionStream.fromReadableStream((await ai.chat.completions.create(streamParams)).toReadableStream()).finalContent(),
    withOptions: (ai) => ai.withOptions({ timeout: 60_000 }).chat.completions.create(params).then(getContent),
    'responses.create': async (ai) => (await ai.responses.create(input)).output_text,
    async 'responses.parse'(ai) {
      const list = [createUserMessage([{ type: 'input_text', text: QUESTION }])];
      const response = await ai.responses.parse({ ...input, input: list, text: { format: zodTextFormat(answerSchema, 'answer') } });
      return JSON.stringify(response.output_parsed);
    },
    'responses.stream': async (ai) => (await ai.responses.stream(input).finalResponse()).output[0].content[0].text,
  }),
)('%s recalls, answers and stores once', async (_, callSdk) => {
  const { openai, chat, listStoredMessages, errors } = await createFixture(ANSWER);
  expect(await callSdk(openai)).toBe(ANSWER);
  expect(JSON.stringify(chat.requests).split(FACT)).toHaveLength(2);
  expect(await listStoredMessages()).toEqual([`user: ${QUESTION}`, `assistant: ${ANSWER}`]);
  expect(errors).toEqual([]);
});

test("asResponse leaves the body to the caller, and stores the user's message", async () => {
  const { openai, listStoredMessages, getLastSentContent } = await createFixture(ANSWER);
  const response = await openai.chat.completions.create(params).asResponse();
  expect(getContent(await response.json())).toBe(ANSWER);
  expect(getLastSentContent()).toContain(FACT);
  expect(await listStoredMessages()).toEqual([`user: ${QUESTION}`]);
});

test('a tool loop using previous_response_id stores one turn, and repeating the input stores another', async () => {
  const { openai, listStoredMessages } = await createFixture({ text: 'Let me look.', tool: 'look' }, 'PostgreSQL.');
  const { id } = await openai.responses.create(input);
  const result = { type: 'function_call_output', call_id: 'call-1', output: 'a table' };
  await openai.responses.create({ model: 'scripted', previous_response_id: id, input: [result] });
  await openai.responses.create({ ...input, previous_response_id: id });
  expect(await listStoredMessages()).toEqual([`user: ${QUESTION}`, 'assistant: PostgreSQL.', `user: ${QUESTION}`, 'assistant: Noted.']);
});

test('the unwrapped client, other methods and a prompt with no user message bypass memory', async () => {
  const { openai, unwrapped, chat, listStoredMessages } = await createFixture();
  const systemOnlyParams = createParams({ role: 'system', content: QUESTION });
  await unwrapped.chat.completions.create(params);
  await openai.post('/chat/completions', { body: params });
  await openai.chat.completions.create(systemOnlyParams);
  expect(chat.requests).toEqual([params, params, systemOnlyParams]);
  expect(await listStoredMessages()).toEqual([]);
  expect(openai).toBeInstanceOf(OpenAI);
  expect(openai.baseURL).toBe(chat.url);
});

test('model errors keep their SDK error classes, and nothing is stored', async () => {
  const { openai, listStoredMessages, errors } = await createFixture({ status: 429 });
  await expect(openai.chat.completions.create(params)).rejects.toBeInstanceOf(OpenAI.RateLimitError);
  await expect(openai.chat.completions.create(params, { signal: AbortSignal.abort() })).rejects.toBeInstanceOf(OpenAI.APIUserAbortError);
  expect(await listStoredMessages()).toEqual([]);
  expect(errors).toEqual([]);
});

test('a client whose create returns a plain promise is wrapped too', async () => {
  const { unwrapped, ws, listStoredMessages } = await createFixture(ANSWER);
  const traced = { chat: { completions: { create: async (body) => unwrapped.chat.completions.create(body) } } };
  const openai = withMemory(traced, { memory: ws.memory, workspace: ws.name, channel: 'support' });
  expect(getContent(await openai.chat.completions.create(params))).toBe(ANSWER);
  expect(await listStoredMessages()).toEqual([`user: ${QUESTION}`, `assistant: ${ANSWER}`]);
});

test('withMemory throws if workspace or channel is missing', async () => {
  const { unwrapped } = await createFixture();
  expect(() => withMemory(unwrapped, { channel: 'support' })).toThrow('withMemory requires the workspace option');
  expect(() => withMemory(unwrapped, { workspace: 'acme' })).toThrow('withMemory requires the channel option');
  expect(() => withMemory(unwrapped, { workspace: 'acme', channel: 'support', ownerID: 'alice' })).toThrow('has no option ownerID');
});
