import { afterAll, expect, test } from 'vitest';
import { ErrorInfoSchema } from '../../src/client/connect.js';
import { startService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const service = await startService({ EMBEDDING_MODEL_GROUP: 'none' });
afterAll(service.stop);

async function postJson(method, body) {
  const response = await fetch(`${service.httpUrl}/memory.v1.MemoryService/${method}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  });
  return response.json();
}

test.each([
  [{ role: 'ROLE_ROBOT' }, 'events[1].message.role'],
  [{ role: 17 }, 'events[1].message.role'],
  [{ time: '2024-02-30T00:00:00Z' }, 'events[1].message.time'],
  [{ time: '2024-02-03T00:00:00' }, 'events[1].message.time'],
  [{ time: '9000-01-01T00:00:00Z' }, 'events[1].message.time'],
  [{ editTime: '1900-01-01T00:00:00Z' }, 'events[1].message.editTime'],
  [{ text: 'x'.repeat(100_001) }, 'events[1].message.text'],
  [{ text: 5 }, 'events[1].message.text'],
  [{ id: 'a\0b' }, 'events[1].message.id'],
  [{ privat: true }, 'events[1].message.privat is not a field; the nearest is private'],
])('invalid JSON field %# is named in the error, and nothing is stored', async (fields, expectedText) => {
  const ws = createWorkspaceClient(service);
  const events = [{ message: { text: 'Fine.' } }, { message: { text: 'Hello.', ...fields } }];
  expect(await postJson('Ingest', { workspace: ws.name, events })).toMatchObject({
    code: 'invalid_argument',
    message: expect.stringContaining(expectedText),
  });
  await expect(ws.getStatus()).rejects.toThrow(/not_found/);
});

test.each([
  [[createMessage('Fine.'), createMessage('x', { role: 17 })], 'events[1].message.role'],
  [[createMessage('Fine.'), {}], 'events[1] must contain one of'],
  [Array.from({ length: 1001 }, () => createMessage('x')), 'events has more than 1000 entries'],
])('invalid binary request %# is rejected with INVALID_FIELD', async (events, expectedText) => {
  const ws = createWorkspaceClient(service);
  const error = await ws.ingest(...events).catch((thrown) => thrown);
  expect(error.rawMessage).toContain(expectedText);
  expect(error.findDetails(ErrorInfoSchema)).toMatchObject([{ reason: 'INVALID_FIELD' }]);
  await expect(ws.getStatus()).rejects.toThrow(/not_found/);
});

test.each([
  [{ workspace: '' }, 'workspace'],
  [{ workspace: 'x'.repeat(129) }, 'workspace'],
  [{ limit: 101 }, 'limit'],
  [{ maxLength: -1 }, 'maxLength'],
  [{ minSimilarity: 'NaN' }, 'minSimilarity'],
  [{ kinds: ['KIND_UNSPECIFIED'] }, 'kinds[0]'],
])('Recall with %j names the field', async (fields, expectedText) => {
  expect((await postJson('Recall', { workspace: 'w', query: 'q', ...fields })).message).toContain(expectedText);
});

test('a body that is not JSON, or is over 16 MiB, is rejected', async () => {
  expect(await postJson('Ingest', '{"workspace":')).toMatchObject({ code: 'invalid_argument' });
  const oversizedEvents = Array.from({ length: 200 }, () => createMessage('x'.repeat(100_000)));
  await expect(createWorkspaceClient(service).ingest(...oversizedEvents)).rejects.toThrow(/resource_exhausted/);
});
