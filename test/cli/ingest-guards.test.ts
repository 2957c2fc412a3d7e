import { expect, test } from 'vitest';
import { createZip, startImportFixture, writeTestFile } from './ingest-support.js';

const { importFiles } = await startImportFixture();

const importLine = (fields, options) =>
  importFiles(writeTestFile('chat.jsonl', JSON.stringify({ channel: 'c', text: 'Hello.', ...fields })), options);

test.each([
  [{ visibility: 'private' }, true],
  [{ channel_type: 'im' }, true],
  [{ channelType: 'private_channel' }, true],
  [{ is_private: 1 }, true],
  [{ is_im: false, is_mpim: true }, true],
  [{ public: false }, true],
  [{ private: false, 公開範囲: '非公開' }, true],
  [{ visibility: 'public' }, false],
  [{ channel_type: 'channel', is_private: false }, false],
  [{ type: 'message', user: { is_private: false } }, false],
])('a JSON line with %j has private: %s', async (fields, expected) => {
  expect((await importLine(fields)).messages).toMatchObject([{ private: expected }]);
});

test.each([
  [{ visibility: 'friends' }, 'line 1: the visibility "friends" must be private or public'],
  [{ visibility: 'private', channel: '' }, 'a private message needs a channel'],
  [{ type: 'dm' }, '"type": "dm" may mark a private message'],
  [{ room: { is_private: true } }, '"is_private": true may mark a private message'],
  [{ private_chat: true }, '"private_chat": true may mark a private message'],
])('a JSON line with %j is rejected', async (fields, expected) => {
  await expect(importLine(fields)).rejects.toThrow(expected);
});

test('a privacy option resolves an ambiguous JSON line', async () => {
  expect((await importLine({ type: 'dm' }, { public: true })).messages).toMatchObject([{ private: false }]);
  expect((await importLine({ visibility: 'friends' }, { private: true })).messages).toMatchObject([{ private: true }]);
});

const createSlackZip = (dayCount, dayBytes) =>
  createZip({
    'channels.json': [{ id: 'C1', name: 'general' }],
    ...Object.fromEntries(Array.from({ length: dayCount }, (_, i) => [`general/2024-03-1${i}.json`, Buffer.alloc(dayBytes, ' ')])),
  });

test('a zip with an entry that inflates a thousandfold is rejected, and the error names the entry', async () => {
  await expect(importFiles(writeTestFile('export.zip', createSlackZip(1, 20 * 2 ** 20)))).rejects.toThrow(
    /export\.zip as a zip: general\/2024-03-10\.json inflates to 20 MiB/,
  );
});

test('a zip with many smaller entries that inflate a thousandfold is rejected', async () => {
  await expect(importFiles(writeTestFile('export.zip', createSlackZip(9, 15 * 2 ** 20)))).rejects.toThrow(
    'the archive inflates to 135 MiB',
  );
});

test('a zip entry that inflates beyond its declared size is rejected', async () => {
  const zip = createSlackZip(1, 2 ** 20);
  const UNCOMPRESSED_SIZE_OFFSET = 24;
  zip.writeUint32LE(100, zip.lastIndexOf('PK\x01\x02') + UNCOMPRESSED_SIZE_OFFSET);
  await expect(importFiles(writeTestFile('export.zip', zip))).rejects.toThrow(/general\/2024-03-10\.json: too many bytes/);
});
