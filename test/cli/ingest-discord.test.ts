import { expect, test } from 'vitest';
import { startImportFixture, writeDirectory, writeTestFile } from './ingest-support.js';

const { service, runIngest, importFiles, listStoredMessages } = await startImportFixture();

const MINA = { id: '900000000000000011', name: 'mina_s', nickname: 'Mina', isBot: false };
const BOT = { id: '900000000000000012', name: 'Helper', nickname: 'Helper', isBot: true };
const createPost = (id, content, fields = {}) => ({
  ...{ id, type: 'Default', timestamp: '2024-03-01T18:00:00.25+09:00', timestampEdited: null, content, author: MINA },
  ...{ attachments: [], embeds: [], stickers: [], reactions: [], mentions: [], ...fields },
});
const createChannelExport = (channel, ...messages) => ({
  guild: { id: '1', name: 'Acme' },
  channel: { id: '10', type: 'GuildTextChat', categoryId: '2', category: 'Text', name: 'general', ...channel },
  dateRange: { after: null, before: null },
  messages,
  messageCount: messages.length,
});
const SERVER_FILES = {
  'general.json': createChannelExport({}, createPost('101', 'one')),
  'general [part 2].json': createChannelExport({}, createPost('102', 'two')),
  'general [part 10].json': createChannelExport({}, createPost('103', 'three')),
  'general.json_Files/attached.json': createChannelExport({}, createPost('104', 'an attachment')),
  'mods.json': createChannelExport({ id: '20', name: 'mods' }, createPost('201', 'restricted')),
  'ban.json': createChannelExport(
    { id: '21', type: 'GuildPublicThread', categoryId: '20', category: 'mods', name: 'Ban?' },
    createPost('21', 'in a thread'),
  ),
  'quiet.json': createChannelExport(
    { id: '30', type: 'GuildPrivateThread', categoryId: '10', category: 'general', name: 'quiet' },
    createPost('301', 'aside'),
  ),
  'ken.json': createChannelExport(
    { id: '40', type: 'DirectTextChat', categoryId: null, category: null, name: 'Ken' },
    createPost('401', 'direct'),
  ),
};

test('a directory import preserves ids, partition order, threads and privacy, and is idempotent', async () => {
  const args = [writeDirectory(SERVER_FILES), '-w', 'server', '--private-channel', '#Mods', '--json'];
  expect(JSON.parse((await runIngest(args)).stdout)).toMatchObject({ accepted: 7 });
  expect((await listStoredMessages('server')).map((m) => [m.channel, m.channelName, m.thread, m.id, m.private, m.text])).toEqual([
    ['20', 'mods', '21', '21', true, 'Ban?\nin a thread'],
    ['10', 'general', '', '101', false, 'one'],
    ['10', 'general', '', '102', false, 'two'],
    ['10', 'general', '', '103', false, 'three'],
    ['40', 'Ken', '', '401', true, 'direct'],
    ['20', 'mods', '', '201', true, 'restricted'],
    ['30', 'quiet', '', '301', true, 'aside'],
  ]);
  expect((await importFiles(args[0], { workspace: 'server', public: true })).counts).toMatchObject({ accepted: 0, duplicates: 7 });
});

test('replies, edits, bots, embeds, forwards and raw mentions are imported, and system messages are skipped', async () => {
  const embed = { title: 'Weather', url: 'https://a.test', description: 'Rain', fields: [{ name: 'Kobe', value: '12°' }] };
  const json = createChannelExport(
    {},
    createPost('1', 'Joined the server.', { type: 'GuildMemberJoin' }),
    createPost('2', '', { type: '21' }),
    createPost('3', '', { stickers: [{ name: 'wave' }] }),
    createPost('4', `<@!${BOT.id}> <:ok:55> <t:1709283600:R>`, {
      type: 'Reply',
      mentions: [BOT],
      timestampEdited: '2024-03-01 10:00:00+0000',
    }),
    createPost('5', '', { type: '20', author: BOT, embeds: [embed] }),
    createPost('6', 'https://a.test', { embeds: [embed], attachments: [{ fileName: '図.png' }] }),
    createPost('7', '', { forwardedMessage: { content: 'I quit', attachments: [], embeds: [] } }),
  );
  const { messages, skipped } = await importFiles(writeTestFile('chat.json', json), { public: true });
  expect(messages).toMatchObject([
    { text: '@Helper :ok: 2024-03-01T09:00Z', author: 'Mina', authorId: MINA.id, role: 'user' },
    { text: 'Weather\nRain\nKobe: 12°', role: 'assistant' },
    { text: 'https://a.test\n[file: 図.png]' },
    { text: '> I quit' },
  ]);
  expect(messages[0]).toMatchObject({ time: '2024-03-01T09:00:00.250Z', editTime: '2024-03-01T10:00:00.000Z' });
  expect(skipped).toEqual({ 'Discord notice (GuildMemberJoin)': 1, 'Discord notice (type 21)': 1, 'no text': 1 });
});

const LARGE_EXPORT = createChannelExport({}, ...Array.from({ length: 300 }, (_, i) => createPost(`${i + 1}`, `${i} ${'語😀'.repeat(60)}`)));

test.each([
  ['on one line', JSON.stringify(LARGE_EXPORT)],
  ['with a byte-order mark and CRLF', `\ufeff${JSON.stringify(LARGE_EXPORT, null, 2).replaceAll('\n', '\r\n')}`],
  ['in UTF-16', Buffer.from(`\ufeff${JSON.stringify(LARGE_EXPORT)}`, 'utf16le')],
  ['with its channel last', JSON.stringify({ messages: LARGE_EXPORT.messages, channel: LARGE_EXPORT.channel })],
])('a multi-chunk file is read completely %s', async (_, content) => {
  const { messages } = await importFiles(writeTestFile('chat.json', content), { public: true });
  expect(messages.map(({ text }) => text)).toEqual(LARGE_EXPORT.messages.map(({ content }) => content));
});

test("the exporter's CSV takes its channel from the file name", async () => {
  const buildCsv = (...contents) =>
    `AuthorID,Author,Date,Content,Attachments,Reactions\n${contents.map(([text, files = '']) => `"${MINA.id}","mina_s","2024-03-01T18:00:00.0000000+09:00","${text}","${files}",""\n`).join('')}`;
  const directory = writeDirectory({
    'Acme - Text - general [10].csv': buildCsv(['Joined the server.'], ['Look', 'https://cdn.test/1/a.png?ex=1']),
    'Acme - mods - Ban [21].csv': buildCsv(['thread']),
    'Direct Messages - Ken [40].csv': buildCsv(['direct']),
  });
  await expect(importFiles(directory)).rejects.toThrow(/does not include the permissions of/);
  const { messages, skipped } = await importFiles(directory, { privateChannel: ['mods'] });
  expect(messages.map((m) => [m.channel, m.channelName, m.private, m.authorId, m.time, m.text]).sort()).toEqual([
    ['10', 'general', false, MINA.id, '2024-03-01T09:00:00.000Z', 'Look\n[file: a.png]'],
    ['21', 'Ban', true, MINA.id, '2024-03-01T09:00:00.000Z', 'thread'],
    ['40', 'Ken', true, MINA.id, '2024-03-01T09:00:00.000Z', 'direct'],
  ]);
  expect(skipped).toEqual({ 'Discord notice': 1 });
});

test.each([
  [{ 'a.json': createChannelExport({ type: '18' }, createPost('1', 'a')) }, { public: true }, /unknown channel type "18"/],
  [SERVER_FILES, {}, /does not include the permissions of #mods: pass --public/],
  [SERVER_FILES, { privateChannel: ['mods', 'mdos'] }, /--private-channel mdos is not/],
  [{ 'a.json': JSON.stringify(LARGE_EXPORT).slice(0, -25) }, { public: true }, /a.json is truncated/],
  [{ 'a.json': createChannelExport({}, createPost('1', 'a'), createPost(2, 'b')) }, { public: true }, /a.json message 2: id/],
  [
    { 'a.json': createChannelExport({}, createPost('1', 'a', { timestamp: '2024-03-01T18:00:00' })) },
    { public: true },
    /timestamp: must be a time with its zone/,
  ],
])('ambiguous or invalid input stores nothing: %#', async (files, options, expectedError) => {
  await expect(importFiles(writeDirectory(files), { ...options, workspace: 'broken' })).rejects.toThrow(expectedError);
  await expect(service.admin.getWorkspace({ workspace: 'broken' })).rejects.toThrow(/not_found/);
});
