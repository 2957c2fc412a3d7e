import { expect, test } from 'vitest';
import { exportRecords, getRecordValues } from '../transfer/support.js';
import { startImportFixture, writeTestFile } from './ingest-support.js';

const { service, importFiles, runIngest } = await startImportFixture();

const toJsonLines = (...rows) => rows.map((row) => JSON.stringify(row)).join('\n');

async function importEvents(content, options = {}) {
  const { workspace } = await importFiles(writeTestFile(content.startsWith('{') ? 'chat.jsonl' : 'chat.csv', content), options);
  return getRecordValues(await exportRecords(service, workspace), 'event');
}

test.each(['ownerId', 'owner_id', 'Owner ID', 'ｏｗｎｅｒ_ｉｄ', '所有者ID', 'オーナーID'])('reads the owner from %s', async (name) => {
  for (const content of [`text,${name}\nHello.,42`, toJsonLines({ text: 'Hello.', [name]: 42 })])
    expect(await importEvents(content)).toMatchObject([{ ownerId: '42', channel: 'owner:42', private: true }]);
});

test.each(['OWNER', 'owned-by', 'ｏｗｎｅｒ', '所有者', 'オーナー', '拥有者'])(
  'asks what %s means, and neither shares nor privatizes',
  async (name) => {
    for (const content of [`text,${name}\nHello.,42`, toJsonLines({ text: 'Hello.', [name]: 42 })])
      await expect(importEvents(content)).rejects.toThrow('may name the message');
  },
);

test.each([
  'text,tags,metadata,metadata.Run\nHello.,"b; a, 7","{""n"": 1, ""x"": null}",r1',
  'text,タグ,metadata.n,Metadata.Run,metadata.x\nHello.,"[""a"", ""b"", 7]",1,r1,',
  toJsonLines({ text: 'Hello.', tags: ['a', 'b', 7], metadata: { n: 1, x: null, Run: 'r1' } }),
  toJsonLines({ text: 'Hello.', tags: 'a,b,7', metadata: '{"n": 1, "Run": "r1"}' }),
])('reads the tags and metadata of %j, and adds --tag', async (content) => {
  const [{ tags, metadata, ownerId }] = await importEvents(content, { tags: ['a', 'c'] });
  expect({ tags, metadata, ownerId }).toEqual({ tags: ['7', 'a', 'b', 'c'], metadata: { n: '1', Run: 'r1' }, ownerId: '' });
});

test.each([
  ['text,owner_email\nHello.,a@example.com', 'pass --column "ownerId=owner_email"'],
  ['text,owner_id,owner\nHello.,,alice', '"owner" may name the message'],
  ['text,ownr_id\nHello.,alice', 'may name the message'],
  ['text,metadata.owner\nHello.,alice', 'may name the message'],
  ['text,metadata\nHello.,"{""ownerId"": ""alice""}"', 'add an ownerId column'],
  ['text,metadata\nHello.,"{""private"": true}"', 'may mark a private message'],
  ['text,tags\nHello.,private', 'may mark a private message'],
  ['text,metadata\nHello.,none', 'line 2: metadata is not valid JSON'],
  ['text,channel,owner_id\nHello.,c1,alice\nHi.,c1,bob', 'has two owners'],
  [`text,tags\nHello.,${[...Array(17).keys()].join(';')}`, 'line 2: tags has more than 16 entries'],
  [toJsonLines({ text: 'Hello.', channelOwner: { id: 'alice' } }), '"channelOwner" may name the message'],
  [toJsonLines({ text: 'Hello.', metadata: { owner_id: 'alice' } }), '"owner_id" may name the message'],
  [toJsonLines({ text: 'Hello.', metadata: { visibility: 'private' } }), 'may mark a private message'],
  [toJsonLines({ text: 'Hello.', ownerId: { id: 'alice' } }), 'ownerId must be a string'],
  [toJsonLines({ text: 'Hello.', owner_id: 'alice', ownerId: 'bob' }), 'ownerId is given twice'],
])('rejects %j', async (content, expectedError) => {
  await expect(importEvents(content)).rejects.toThrow(expectedError);
});

test('--column and --public resolve a column that may name an owner, and --owner-id applies to rows without one', async () => {
  const content = 'text,owner_email\nHello.,a@example.com\nHi.,';
  const listOwnerIds = async (options) => (await importEvents(content, options)).map(({ ownerId }) => ownerId);
  expect(await listOwnerIds({ public: true })).toEqual(['', '']);
  expect(await listOwnerIds({ column: ['ownerId=owner_email'], ownerId: 'bob' })).toEqual(['a@example.com', 'bob']);
});

test('the command lists the owners and the channels that stay shared, and a row without text can name an owner', async () => {
  const path = writeTestFile('chat.csv', 'text,channel,owner_id\nHello.,c1,\n,c1,alice\nHi.,general,');
  const { stderr } = await runIngest([path, '-w', 'owners', '--tag', 'history']);
  expect(stderr).toMatch(/^Owners .*: alice\nShared channels.*: general$/m);
  expect((await service.admin.listMessages({ workspace: 'owners', ownerId: 'alice' })).messages).toMatchObject([
    { text: 'Hello.', tags: ['history'] },
  ]);
});
