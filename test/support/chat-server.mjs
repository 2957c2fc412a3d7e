// A mock OpenAI server for testing the client wrapper: Chat Completions and Responses, with or without streaming.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

const splitInHalf = (text = '') => (text ? [text.slice(0, text.length >> 1), text.slice(text.length >> 1)] : []);

const createToolCalls = (name) => name && [{ index: 0, id: 'call-1', type: 'function', function: { name, arguments: '{}' } }];

function createChatCompletion({ text, others = [], tool, refusal, finishReason = tool ? 'tool_calls' : 'stop' }) {
  const commonFields = { id: 'chat-1', created: 1, model: 'scripted' };
  // Reversed, because the API does not guarantee the order of choices.
  const choices = [text, ...others].map((content, index) => ({ index, content })).reverse();
  const messageFields = { role: 'assistant', refusal, tool_calls: createToolCalls(tool) };
  const createChunk = (index, delta, finish_reason) => ({
    ...commonFields,
    object: 'chat.completion.chunk',
    choices: [{ index, delta, finish_reason }],
  });
  return {
    fullResponse: {
      ...commonFields,
      object: 'chat.completion',
      choices: choices.map(({ index, content = null }) => ({ index, message: { ...messageFields, content }, finish_reason: finishReason })),
    },
    initialEvents: choices.flatMap(({ index, content }) => [
      createChunk(index, messageFields),
      ...splitInHalf(content).map((half) => createChunk(index, { content: half })),
    ]),
    finalEvents: [
      ...choices.map(({ index }) => createChunk(index, {}, finishReason)),
      { ...commonFields, choices: [], usage: { total_tokens: 1 } },
    ],
  };
}

function createResponsesReply({ text, tool, toolArguments = {} }) {
  const content = [{ type: 'output_text', text, annotations: [] }];
  const messageItems = text ? [{ type: 'message', id: 'message-1', role: 'assistant', status: 'completed', content }] : [];
  const toolCallItems = tool ? [{ type: 'function_call', call_id: 'call-1', name: tool, arguments: JSON.stringify(toolArguments) }] : [];
  const fullResponse = { id: 'response-1', object: 'response', status: 'completed', output: [...messageItems, ...toolCallItems] };
  return {
    fullResponse,
    initialEvents: [{ type: 'response.created', sequence_number: 0, response: { ...fullResponse, status: 'in_progress', output: [] } }],
    finalEvents: [{ type: 'response.completed', sequence_number: 1, response: fullResponse }],
  };
}

const formatServerSentEvents = (events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('');

/**
 * Returns the replies in `script` in order, then "Noted.". A reply is a string, `{ status }` for an HTTP error, or `{ text, others, tool,
 * refusal, finishReason, ending }`. `others` holds the texts of additional choices. For a stream, `ending` can be `error` (send an error
 * event) or `never` (leave the stream open). A Responses reply also accepts `toolArguments`.
 */
export async function startChatServer(...script) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const body = await json(request);
    requests.push(body);
    const next = script.shift() ?? 'Noted.';
    const reply = typeof next === 'string' ? { text: next } : next;
    const { fullResponse, initialEvents, finalEvents } = (request.url.endsWith('/responses') ? createResponsesReply : createChatCompletion)(
      reply,
    );
    const failure = { error: { message: 'scripted failure' } };
    const isStream = body.stream && !reply.status;
    response.writeHead(reply.status ?? 200, { 'content-type': isStream ? 'text/event-stream' : 'application/json', 'x-request-id': 'r1' });
    if (!isStream) return response.end(JSON.stringify(reply.status ? failure : fullResponse));
    response.write(formatServerSentEvents(initialEvents));
    if (reply.ending !== 'never')
      response.end(reply.ending === 'error' ? formatServerSentEvents([failure]) : `${formatServerSentEvents(finalEvents)}data: [DONE]\n\n`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${server.address().port}/v1`, requests, stop: () => server.close().closeAllConnections() };
}
