import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { createZip, startImportFixture, writeDirectory, writeTestFile } from './ingest-support.js';

const { service, runIngest, importFiles } = await startImportFixture();

const toSlackTimestamp = (n) => `${1709283600 + n}.000100`;
const createPost = (n, text, fields = {}) => ({ type: 'message', user: 'U1', ts: toSlackTimestamp(n), text, ...fields });
const REFERENCE_FILES = {
  'users.json': [
    { id: 'U1', name: 'mina', profile: { display_name: 'Mina', real_name: 'Mina Sato' } },
    { id: 'U2', name: 'ken', profile: { display_name: '', real_name: '田中 健' } },
    { id: 'U3', name: 'deployer', is_bot: true, profile: { real_name: 'Deployer' } },
  ],
  'channels.json': [
    { id: 'C1', name: 'general' },
    { id: 'C2', name: 'デザイン' },
  ],
  'groups.json': [{ id: 'G1', name: 'board' }],
  'dms.json': [{ id: 'D1', members: ['U1', 'U2'] }],
  'mpims.json': [{ id: 'G2', name: 'mpdm-mina--ken-1', members: ['U1', 'U2', 'U3'] }],
};
const EXPORT_FILES = {
  ...REFERENCE_FILES,
  'general/2024-03-01.json': [
    createPost(0, '<@U1> has joined the channel', { subtype: 'channel_join' }),
    createPost(1, '<@U2> the office is in Kobe', { thread_ts: toSlackTimestamp(1) }),
    createPost(2, 'Noted', {
      user: 'U2',
      thread_ts: toSlackTimestamp(1),
      subtype: 'thread_broadcast',
      edited: { ts: toSlackTimestamp(60) },
    }),
  ],
  [`${'デザイン'.normalize('NFD')}/2024-03-01.json`]: [createPost(3, 'ロゴは青にします')],
  'board/2024-03-01.json': [createPost(4, 'merger plans')],
  'D1/2024-03-01.json': [createPost(5, 'merger gossip')],
  'mpdm-mina--ken-1/2024-03-01.json': [createPost(6, 'merger party')],
  'unlisted/2024-03-01.json': [createPost(7, 'merger secrets')],
};
const writeExportWithPosts = (...posts) => writeDirectory({ ...REFERENCE_FILES, 'general/2024-03-01.json': posts });

test('an import preserves ids, names, threads, times and privacy', async () => {
  const { workspace, messages, skipped } = await importFiles(writeDirectory(EXPORT_FILES));
  expect(messages.find(({ id }) => id === toSlackTimestamp(2))).toEqual({
    ...{
      channel: 'C1',
      channelName: 'general',
      id: toSlackTimestamp(2),
      thread: toSlackTimestamp(1),
      author: '田中 健',
      authorId: 'U2',
      role: 'user',
    },
    ...{ text: 'Noted', time: '2024-03-01T09:00:02.000Z', editTime: '2024-03-01T09:01:00.000Z', private: false },
  });
  expect(messages.map((m) => [m.channel, m.channelName, m.private, m.text]).sort()).toEqual([
    ['C1', 'general', false, '@田中 健 the office is in Kobe'],
    ['C1', 'general', false, 'Noted'],
    ['C2', 'デザイン', false, 'ロゴは青にします'],
    ['D1', 'Mina, 田中 健', true, 'merger gossip'],
    ['G1', 'board', true, 'merger plans'],
    ['G2', 'Mina, 田中 健, Deployer', true, 'merger party'],
  ]);
  expect(skipped).toEqual({
    'Slack notice (channel_join)': 1,
    'may be private, since no conversation list includes the directory unlisted': 1,
  });

  const workspaceClient = createWorkspaceClient(service, workspace);
  await workspaceClient.waitUntilIndexed();
  expect([await workspaceClient.recallTexts('merger'), await workspaceClient.recallTexts('merger', { channel: 'G1' })]).toEqual([
    [],
    ['merger plans'],
  ]);
  expect(await workspaceClient.ingest(createMessage('ロゴは青にします', { channel: 'C2', id: toSlackTimestamp(3) }))).toMatchObject({
    duplicates: 1,
  });
});

test('a macOS zip with a root directory, read from stdin, duplicates the directory import and reports skipped messages', async () => {
  const { workspace } = await importFiles(writeDirectory(EXPORT_FILES));
  const files = Object.entries(EXPORT_FILES).flatMap(([path, json]) => [
    [`Acme Slack/${path}`, `\ufeff${JSON.stringify(json)}\r\n`],
    [`__MACOSX/Acme Slack/${path}`, 'junk'],
  ]);
  const { stdout, stderr } = await runIngest(['-', '-w', workspace], { input: createZip(Object.fromEntries(files)) });
  expect(stdout).toBe('0 events stored in 1 workspace; 6 duplicates, 0 conflicts, 2 skipped\n');
  expect(stderr).toContain(
    'Skipped 1 message: Slack notice (channel_join); first at standard input/Acme Slack/general/2024-03-01.json message 1',
  );
});

test('markup, files, attachments and blocks are rendered as plain text', async () => {
  const createRichTextBlocks = (...elements) => [{ type: 'rich_text', elements: [{ type: 'rich_text_section', elements }] }];
  const cases = [
    [{ text: '<!here> <!subteam^S1|@ops> <@U9> <@U8|old>' }, '@here @ops @U9 @old'],
    [{ text: '<#C1|old> <#C2|> <#C9|gone> <#G1>' }, '#general #デザイン #gone #private-channel'],
    [{ text: 'a &amp;&amp; b &lt;@U1&gt; &amp;lt;' }, 'a && b <@U1> &lt;'],
    [{ text: '<https://a.test/?x=1&amp;y=2|the plan> <http://b.test|b.test>' }, 'the plan (https://a.test/?x=1&y=2) b.test'],
    [{ text: '<mailto:a@b.test|a@b.test> <!date^1709283600^{date}|1 March>' }, 'a@b.test 1 March'],
    [{ text: '', files: [{ name: 'plan.pdf' }, { mode: 'tombstone' }] }, '[file: plan.pdf]'],
    [{ text: '<https://a.test>', attachments: [{ from_url: 'https://a.test', text: 'Advert' }] }, 'https://a.test'],
    [{ text: 'See', attachments: [{ is_share: true, from_url: 'x', author_name: 'Ken', text: 'I quit' }] }, 'See\n> Ken: I quit'],
    [{ text: '', attachments: [{ title: 'Build', fallback: 'x', fields: [{ title: 'Errors', value: 0 }] }] }, 'Build\nErrors: 0'],
    [{ text: 'Alert', blocks: [{ type: 'section', text: { type: 'mrkdwn', text: 'Disk full, <@U1>' } }] }, 'Alert\nDisk full, @Mina'],
    [{ text: '*once*', blocks: createRichTextBlocks({ type: 'text', text: 'once' }) }, '*once*'],
    [{ text: '', blocks: createRichTextBlocks({ type: 'text', text: '<@U2> is ' }, { type: 'user', user_id: 'U2' }) }, '<@U2> is @田中 健'],
  ];
  const { messages } = await importFiles(writeExportWithPosts(...cases.map(([fields], i) => createPost(i, '', fields))));
  expect(messages.map(({ text }) => text)).toEqual(cases.map(([, text]) => text));
});

test('bots are assistants, and a person who posts through an app is not', async () => {
  const { messages } = await importFiles(
    writeExportWithPosts(
      createPost(1, 'a', { user: undefined, subtype: 'bot_message', bot_id: 'B1', username: 'Jenkins' }),
      createPost(2, 'b', { user: 'U3', bot_id: 'B3' }),
      createPost(3, 'c', { bot_id: 'B4' }),
      createPost(4, 'd', { user: 'U7', user_profile: { real_name: 'Guest' } }),
    ),
  );
  expect(messages.map(({ author, authorId, role }) => `${author} ${authorId} ${role}`)).toEqual([
    'Jenkins B1 assistant',
    'Deployer U3 assistant',
    'Mina U1 user',
    'Guest U7 user',
  ]);
});

test('a later export applies its edits and deletions, and an earlier one does not undo them', async () => {
  const earlier = writeExportWithPosts(...[1, 2, 3, 4, 5, 6].map((n) => createPost(n, `draft ${n}`)));
  const later = writeExportWithPosts(
    createPost(1, 'final 1', { edited: { ts: toSlackTimestamp(50) } }),
    createPost(51, 'final 2', { subtype: 'message_changed', original_ts: toSlackTimestamp(2), previous: { text: 'draft 2' } }),
    { subtype: 'message_changed', ts: toSlackTimestamp(52), message: createPost(3, 'final 3') },
    createPost(53, '', { subtype: 'message_deleted', original_ts: toSlackTimestamp(4) }),
    { subtype: 'message_deleted', ts: toSlackTimestamp(54), deleted_ts: toSlackTimestamp(5) },
    createPost(6, 'This message was deleted.', { subtype: 'tombstone', user: 'USLACKBOT' }),
  );
  const { workspace } = await importFiles(earlier);
  await importFiles(later, { workspace });
  const { counts, messages } = await importFiles([later, earlier], { workspace });
  expect(counts).toMatchObject({ accepted: 0, conflicts: 0 });
  expect(messages.map(({ id, text }) => [id, text])).toEqual([1, 2, 3].map((n) => [toSlackTimestamp(n), `final ${n}`]));
});

test('a directory that matches both a public and a private channel is skipped', async () => {
  const { messages, skipped } = await importFiles(writeDirectory({ ...EXPORT_FILES, 'channels.json': [{ id: 'C5', name: 'board' }] }));
  expect(messages.map(({ text }) => text)).not.toContain('merger plans');
  expect(skipped).toHaveProperty(['may be private, since two conversations have the name board'], 1);
});

test.each([
  [() => writeDirectory({ ...EXPORT_FILES, 'general/2024-03-02.json': '[{"ts": "17' }), /2024-03-02.json is truncated/],
  [() => writeExportWithPosts(createPost(1, 'a'), createPost(2, 'b', { ts: 1709283600.0001 })), /2024-03-01.json message 2: ts/],
  [() => join(writeDirectory(EXPORT_FILES), 'board'), /pass the whole export/],
  [() => join(writeDirectory(EXPORT_FILES), 'board/2024-03-01.json'), /pass the whole export/],
  [() => writeTestFile('cut.zip', createZip(EXPORT_FILES).subarray(0, 500)), /cannot read .*cut.zip as a zip/],
])('a corrupt or partial export stores nothing: %#', async (path, expectedError) => {
  await expect(importFiles(path(), { workspace: 'broken' })).rejects.toThrow(expectedError);
  await expect(service.admin.getWorkspace({ workspace: 'broken' })).rejects.toThrow(/not_found/);
});
