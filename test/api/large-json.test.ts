// A JSON body over 1 MiB is parsed in steps, by different code than a small one.
import { afterAll, expect, test } from 'vitest';
import { startService } from '../support/service.js';
import { createWorkspaceClient } from '../support/workspace.js';

const service = await startService({ EMBEDDING_MODEL_GROUP: 'none' });
afterAll(service.stop);

async function postIngest(json, paddingBytes) {
  const response = await fetch(`${service.httpUrl}/memory.v1.MemoryService/Ingest`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: json + ' '.repeat(paddingBytes),
  });
  return { status: response.status, body: await response.json() };
}

test('a large JSON request is stored', async () => {
  const ws = createWorkspaceClient(service);
  const json = JSON.stringify({ workspace: ws.name, events: [{ message: { text: 'The launch is in 大阪.' } }] });
  expect(await postIngest(json, 5 * 2 ** 20)).toMatchObject({ status: 200, body: { accepted: 1 } });
  expect(await ws.recallTexts('launch')).toEqual(['The launch is in 大阪.']);
});

test.each([
  '{"workspace": "w", "events": [{"message": {"text": "a", "privte": true}}]}',
  '{"workspace": "w", "events": [{"message": {"text": "a"}, "deletion": {"id": "1"}}]}',
  '{"events": []}',
  '{"workspace": ',
])('the large JSON request %s gets the same error as a small one', async (json) => {
  const expected = await postIngest(json, 0);
  expect(expected.status).toBe(400);
  expect(await postIngest(json, 2 ** 20)).toEqual(expected);
});
