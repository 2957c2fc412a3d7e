import { randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { crc32, deflateRawSync } from 'node:zlib';
import { afterAll } from 'vitest';
import { uploadFiles } from '../../src/cli/importers/upload.js';
import { timestampDate } from '../../src/client/connect.js';
import { createTestDirectory } from '../support/backend.js';
import { runCli } from '../support/cli.js';
import { startService } from '../support/service.js';
import { exportRecords, getRecordValues } from '../transfer/support.js';

const toBuffer = (content) =>
  Buffer.from(typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content, null, 2));

/** Writes `files` (relative path -> text, bytes or JSON value) to a temporary directory and returns its path. */
export function writeDirectory(files) {
  const directory = createTestDirectory();
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), toBuffer(content));
  }
  return directory;
}

export const writeTestFile = (name, content) => join(writeDirectory({ [name]: content }), name);

const [LOCAL_HEADER_SIGNATURE, CENTRAL_HEADER_SIGNATURE, END_RECORD_SIGNATURE] = [0x04034b50, 0x02014b50, 0x06054b50];
const [ZIP_VERSION, DEFLATE_METHOD] = [20, 8];

/** Builds a zip archive whose entry names are UTF-8 but do not have the UTF-8 flag set. */
export function createZip(files) {
  const encodeUint16 = (n) => Buffer.from(Uint16Array.of(n).buffer);
  const encodeUint32 = (n) => Buffer.from(Uint32Array.of(n).buffer);
  let [body, centralDirectory] = [Buffer.alloc(0), Buffer.alloc(0)];
  for (const [path, content] of Object.entries(files)) {
    const [name, data] = [Buffer.from(path), toBuffer(content)];
    const compressed = deflateRawSync(data);
    const fields = [
      encodeUint16(ZIP_VERSION),
      encodeUint16(0),
      encodeUint16(DEFLATE_METHOD),
      encodeUint32(0),
      encodeUint32(crc32(data)),
      encodeUint32(compressed.length),
      encodeUint32(data.length),
      encodeUint16(name.length),
      encodeUint16(0),
    ];
    centralDirectory = Buffer.concat([
      centralDirectory,
      encodeUint32(CENTRAL_HEADER_SIGNATURE),
      encodeUint16(ZIP_VERSION),
      ...fields,
      Buffer.alloc(10),
      encodeUint32(body.length),
      name,
    ]);
    body = Buffer.concat([body, encodeUint32(LOCAL_HEADER_SIGNATURE), ...fields, name, compressed]);
  }
  const encodedEntryCount = encodeUint16(Object.keys(files).length);
  return Buffer.concat([
    body,
    centralDirectory,
    encodeUint32(END_RECORD_SIGNATURE),
    encodeUint32(0),
    encodedEntryCount,
    encodedEntryCount,
    encodeUint32(centralDirectory.length),
    encodeUint32(body.length),
    encodeUint16(0),
  ]);
}

/** Starts a service for the test file and returns helpers that import into it. */
export async function startImportFixture() {
  const service = await startService({ EMBEDDING_MODEL_GROUP: 'none' });
  afterAll(service.stop);

  async function listStoredMessages(workspace) {
    const records = await exportRecords(service, workspace);
    const channelNamesById = new Map(getRecordValues(records, 'channel').map(({ channel, name }) => [channel, name]));
    const toIsoString = (time) => time && timestampDate(time).toISOString();
    return getRecordValues(records, 'event').map(({ channel, id, role, author, authorId, thread, text, time, editTime, ...event }) => ({
      ...{ channel, channelName: channelNamesById.get(channel), id, role, author, authorId, thread, text },
      ...{ private: event.private, time: toIsoString(time), editTime: toIsoString(editTime) },
    }));
  }

  return {
    service,
    listStoredMessages,
    runIngest: (args, options = {}) => runCli(['ingest', ...args], { ...options, env: { MEMORY_URL: service.httpUrl, ...options.env } }),
    /** Runs the upload step of `memoryd ingest` in-process, which avoids the cost of spawning the CLI. */
    async importFiles(paths, options = {}) {
      const { workspace = randomUUID() } = options;
      const inputs = [paths].flat().map((path) => ({ path, name: path }));
      const { counts, skips } = await uploadFiles(service, inputs, { ...options, workspace });
      const skipped = Object.fromEntries(skips.map(({ reason, count }) => [reason, count]));
      return { workspace, counts, skipped, messages: await listStoredMessages(workspace) };
    },
  };
}
