import { once } from 'node:events';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { createTestDirectory } from '../support/backend.js';
import { runCli } from '../support/cli.js';
import { startService } from '../support/service.js';
import { createMessage, createTaskResult, createWorkspaceClient } from '../support/workspace.js';
import { exportRecords, importRecords, KEYWORDS_ONLY, toAsyncStream } from './support.js';

const service = await startService(KEYWORDS_ONLY);
afterAll(service.stop);
const runCommand = (args, input = '') => runCli(args, { env: { MEMORY_URL: service.httpUrl }, input });
const ws = createWorkspaceClient(service, 'acme');
await ws.ingest(createMessage('The cat\u2028is Tama.'), createTaskResult('The certificate had expired.'));
const { stdout: validExport } = await runCommand(['export', '-w', 'acme']);

test('export writes a file with mode 0600, and import reads a file or standard input', async () => {
  const file = join(createTestDirectory(), 'acme.jsonl');
  writeFileSync(file, 'the last backup', { mode: 0o644 });
  expect(await runCommand(['export', '-w', 'acme', file])).toMatchObject({ code: 0, stdout: `2 events and 1 memory written to ${file}\n` });
  expect(statSync(file).mode & 0o777).toBe(0o600);

  const { stdout } = await runCommand(['import', '-w', 'copy', file, '--json']);
  expect(JSON.parse(stdout)).toMatchObject({ events: { added: 2, existing: 0 }, memories: { added: 1 }, searchable: true });
  expect(await createWorkspaceClient(service, 'copy').recallTexts('cat')).toEqual(['The cat\u2028is Tama.']);
  expect((await runCommand(['import', '-w', 'copy', '-'], `\ufeff${validExport.replaceAll('\n', '\r\n')}`)).stdout).toBe(
    'Events: 0 added, 2 existing, 0 skipped\nMemories: 0 added, 1 existing, 0 skipped\n',
  );
});

test('an interrupted export leaves the existing output file unchanged', async () => {
  const outputDirectory = createTestDirectory();
  const file = join(outputDirectory, 'acme.jsonl');
  writeFileSync(file, 'the last backup');
  const proxy = createServer(async (request, response) => {
    const upstreamResponse = await fetch(service.httpUrl + request.url, {
      method: 'POST',
      headers: { 'content-type': request.headers['content-type'] },
      body: await buffer(request),
    });
    const body = Buffer.from(await upstreamResponse.arrayBuffer());
    response.writeHead(upstreamResponse.status, { 'content-type': upstreamResponse.headers.get('content-type') });
    // Forwards only the first envelope of an Export response, which drops the end-of-stream message.
    response.end(request.url.endsWith('/Export') ? body.subarray(0, 5 + body.readUInt32BE(1)) : body);
  }).listen(0, '127.0.0.1');
  onTestFinished(() => proxy.close());
  await once(proxy, 'listening');

  const { code, stderr } = await runCli(['export', '-w', 'acme', file], {
    env: { MEMORY_URL: `http://127.0.0.1:${proxy.address().port}` },
  });
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining('EndStream') });
  expect(readdirSync(outputDirectory)).toEqual(['acme.jsonl']);
  expect(readFileSync(file, 'utf8')).toBe('the last backup');
  expect((await runCommand(['export', '-w', 'acme', join(outputDirectory, 'no', 'file')])).stderr).toContain('cannot write');
});

const lines = validExport.trimEnd().split('\n');

test.each([
  ['the export is empty', ''],
  ['the export has no footer: it is truncated', lines.slice(0, -1).join('\n')],
  ['line 7: is not valid JSON', validExport.slice(0, -10)],
  ['line 6: footer.events is 2, but the export contains 1', lines.toSpliced(3, 1).join('\n')],
  ['line 1: settings comes before the header', lines.slice(1).join('\n')],
  ['line 8: header comes after the footer', validExport + validExport],
  [
    'line 1: header.version is 3, but this memoryd supports versions 1 to 2',
    validExport.replace('"version":2', '"novelty":true,"version":3'),
  ],
  ['line 1: is a message, not an export header', '{"text":"Hello."}'],
  ['line 3: channel.privat is not a field; the nearest is private', validExport.replace('"name"', '"privat":true,"name"')],
  ['line 4: event.role must be one of user,', validExport.replace('"user"', '"boss"')],
  ['line 4: event.arrivalTime is required', validExport.replace(/,"arrivalTime":".*?"/, '')],
  ['line 6: memory.importance must be 1, 2 or 3', validExport.replace('"importance":2', '"importance":9')],
  ['line 2: settings.timeZone must be an IANA', validExport.replace('"settings":{', '"settings":{"timeZone":"Mars"')],
])('an invalid file stores nothing: %s', async (expectedError, input) => {
  expect(await runCommand(['import', '-w', 'bad', '-'], input)).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining(expectedError),
  });
  await expect(createWorkspaceClient(service, 'bad').getStatus()).rejects.toThrow('does not exist');
});

test('the service validates the Import stream, and returns an error while the client is still sending', async () => {
  const [header, ...rest] = await exportRecords(service, 'acme');
  const newerHeader = { record: { case: 'header', value: { ...header.record.value, version: 3 } } };
  const largeRecord = {
    record: { case: 'settings', value: { instructions: crypto.getRandomValues(Buffer.alloc(60_000)).toString('base64') } },
  };
  await expect(importRecords(service, 'bad', [newerHeader, ...Array(300).fill(largeRecord)], 10)).rejects.toThrow(
    'records[0].header.version is 3',
  );
  await expect(importRecords(service, 'bad', [])).rejects.toThrow('is empty');
  await expect(importRecords(service, 'bad', [header, {}])).rejects.toThrow('records[1] must contain one of');
  await expect(createWorkspaceClient(service, 'bad').getStatus()).rejects.toThrow('does not exist');

  const requests = [
    { workspace: 'one', records: [header] },
    { workspace: 'other', records: rest },
  ];
  await expect(service.admin.import(toAsyncStream(requests))).rejects.toThrow('workspace must be the same');
});
