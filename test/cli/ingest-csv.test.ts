import { expect, test } from 'vitest';
import { createZip, startImportFixture, writeTestFile } from './ingest-support.js';

const { service, runIngest, importFiles, listStoredMessages } = await startImportFixture();

const importCsv = (content, options = {}) => importFiles(writeTestFile('chat.csv', content), { timeZone: 'Asia/Tokyo', ...options });
const buildCsvWithColumn = (name, cells) => `text,${name}\n${cells.map((cell, i) => `m${i},"${cell}"\n`).join('')}`;
const importTimes = async (cells, options) =>
  (await importCsv(buildCsvWithColumn('time', cells), options)).messages.map(({ time }) => time);

const HEADER = 'channel,author,time,text';
const ROWS = ['ops,Mina,2024-03-01 18:05,"Kobe, or\n""Osaka""?"', 'ops,健,2024-03-01 18:06,はい', 'ops,健,2024-03-01 18:06,はい'];
const CANONICAL_CSV = `${[HEADER, ...ROWS].join('\n')}\n`;
const withDelimiter = (delimiter) => CANONICAL_CSV.replace(/,(?! )/g, delimiter);

test.each([
  ['a byte-order mark and CRLF', `\ufeff${CANONICAL_CSV.replaceAll('\n', '\r\n')}`],
  ['CR', CANONICAL_CSV.replaceAll('\n', '\r')],
  ['semicolons', withDelimiter(';')],
  ['spaces after commas', withDelimiter(', ')],
  ['a sep= line', `sep=^\n${withDelimiter('^')}`],
  ['tabs in UTF-16', Buffer.from(`\ufeff${withDelimiter('\t')}`, 'utf16le')],
  ['a title, blank rows and a repeated header', ['Chat,,,', '', HEADER, ',,,', ROWS[0], HEADER, '', ROWS[1], ROWS[2]].join('\n')],
  ['other English headers', CANONICAL_CSV.replace(HEADER, 'Room, Sender Name ,CREATED_AT,Message')],
  ['Japanese headers', CANONICAL_CSV.replace(HEADER, 'チャンネル,投稿者,日時,本文')],
  ['Chinese headers', CANONICAL_CSV.replace(HEADER, '频道,发送者,时间,消息内容')],
  ['separate date and time columns', CANONICAL_CSV.replace('time', 'date,time').replaceAll('2024-03-01 ', '2024/3/1,')],
])('a file with %s imports the same messages as the canonical file', async (_, content) => {
  const { workspace, messages } = await importCsv(content);
  expect(messages).toMatchObject([
    { channel: 'ops', author: 'Mina', time: '2024-03-01T09:05:00.000Z', text: 'Kobe, or\n"Osaka"?', private: false },
    { author: '健', text: 'はい' },
    { author: '健', text: 'はい' },
  ]);
  expect((await importCsv(CANONICAL_CSV, { workspace })).counts).toMatchObject({ accepted: 0, duplicates: 3 });
});

test('every supported timestamp format parses to the same instant', async () => {
  const formats = [
    ...['2024-03-01T09:05:00Z', '2024-03-01 04:05:00-05', '2024-03-01 09:05 UTC', '2024-03-01 18:05 JST', '20240301T090500Z'],
    ...['2024/3/1 18:05', '2024.03.01 6:05 PM', '202403011805', '2024-03-01T18:05:00.000', '２０２４／３／１　１８：０５'],
    ...['2024年3月1日 18時5分', '2024年3月1日(金) 午後6:05', '2024年3月1日 星期五 下午6点05分', '2024年03月01日18:05:00'],
    ...[
      'March 1st, 2024 at 6:05 p.m.',
      'Fri, 01 Mar 2024 09:05:00 GMT',
      '01-Mar-24 06:05 PM',
      'Fri Mar 01 2024 18:05:00 GMT+0900 (Japan Standard Time)',
    ],
    ...['45352.753472222', '45352,753472222', '1709283900', '1709283900000', '1709283900.000100'],
  ];
  expect(await importTimes(formats)).toEqual(formats.map(() => '2024-03-01T09:05:00.000Z'));
});

test('parses midnight, noon and daylight saving time', async () => {
  expect(await importTimes(['2024-03-09', '2024-03-09 12:30 AM', '2024-03-10 12:30 PM'], { timeZone: 'America/New_York' })).toEqual([
    '2024-03-09T05:00:00.000Z',
    '2024-03-09T05:30:00.000Z',
    '2024-03-10T16:30:00.000Z',
  ]);
});

test.each([
  [['01/02/2024', '13/02/2024'], undefined, '2024-02-01'],
  [['01/02/2024', '2/13/2024'], undefined, '2024-01-02'],
  [['01.02.2024'], 'dmy', '2024-02-01'],
  [['24/03/01'], 'ymd', '2024-03-01'],
  [['02/02/2024'], undefined, '2024-02-02'],
])('another row or --date-order resolves the date order of %s', async (cells, dateOrder, day) => {
  expect((await importTimes(cells, { timeZone: 'UTC', dateOrder }))[0]).toBe(`${day}T00:00:00.000Z`);
});

test('ingest reports the system time zone, and accepts --encoding, --column and --channel', async () => {
  const shiftJis = Buffer.concat([Buffer.from('date,Remarks\n2024/3/1 18:05,'), Buffer.from('905f8ccb', 'hex')]);
  const args = ['-', '-w', 'excel', '--encoding', 'sjis', '--column', 'text=remarks', '--channel', 'notes', '--private'];
  const { stderr } = await runIngest(args, { input: shiftJis, env: { TZ: 'Asia/Shanghai' } });
  expect(stderr).toContain('read as Asia/Shanghai');
  expect(await listStoredMessages('excel')).toMatchObject([
    { text: '神戸', time: '2024-03-01T10:05:00.000Z', channel: 'notes', private: true },
  ]);
});

test.each([
  ['private', ['yes', 'TRUE', 'はい', '是', '1'], ['no', 'FALSE', 'いいえ', '否', '']],
  ['Is Public?', ['no', ''], ['yes']],
  ['公開範囲', ['非公開', 'DM'], ['公開']],
])('a column %s marks private channels', async (name, privateValues, publicValues) => {
  const { messages } = await importCsv(
    `channel,text,${name}\n${[...privateValues, ...publicValues].map((cell, i) => `c${i},hello,${cell}\n`).join('')}`,
  );
  expect(messages.map((message) => message.private)).toEqual([...privateValues.map(() => true), ...publicValues.map(() => false)]);
});

test('platform ids are preserved', async () => {
  const { messages } = await importCsv(
    'id,message_id,channel_id,channel,user_id,user,thread_ts,role,text\n1,="1213048593812345678",C1,ops,42.0,Ada,1709283600.000100,Bot,hi',
  );
  expect(messages).toMatchObject([
    {
      id: '1213048593812345678',
      channel: 'C1',
      channelName: 'ops',
      authorId: '42',
      author: 'Ada',
      thread: '1709283600.000100',
      role: 'assistant',
    },
  ]);
});

test.each([
  [
    buildCsvWithColumn('time', ['01/02/2024']),
    'line 2: the date "01/02/2024" is ambiguous: pass --date-order dmy for 01 Feb 2024, or --date-order mdy',
  ],
  [buildCsvWithColumn('time', ['13/02/2024', '02/13/2024']), 'line 3: "02/13/2024" does not match the date order dmy'],
  [buildCsvWithColumn('time', ['2024-02-30']), '"2024-02-30" is not a valid timestamp'],
  [buildCsvWithColumn('time', ['2024-03-01 25:00']), 'is not a valid timestamp'],
  [buildCsvWithColumn('time', ['2024-03-01 09:00 CST']), 'the zone CST is ambiguous'],
  ['text,time\n"a\r\nb",2024-03-01\n\nc,\n', 'line 5: the timestamp is missing'],
  [buildCsvWithColumn('id', ['1.21305E+18']), 'id 1.21305E+18 was rounded'],
  [buildCsvWithColumn('user id', ['1213048593812340000', '1213048593898760000']), 'authorId 1213048593812340000 was rounded'],
  [buildCsvWithColumn('private', ['maybe']), 'private is "maybe"'],
  [buildCsvWithColumn('private', ['yes']), 'a private message needs a channel'],
  [buildCsvWithColumn('privte', ['yes']), 'did you mean private?'],
  [buildCsvWithColumn('Private chat', ['yes']), 'may mark private messages'],
  [buildCsvWithColumn('Type', ['public', 'DM']), '"DM" may mark a private message'],
  [buildCsvWithColumn('類型', ['私訊']), 'may mark a private message'],
  ['message,content\na,b', 'choose with --column text=HEADER'],
  ['kind,remarks\nmessage,hello', 'pass --column text=HEADER'],
  ['author,text\nMina,one, two', 'line 2: has 3 cells'],
  ['author,text\nMina,fine\nMina,"open\nKen,lost', 'line 3: a quote is not closed'],
  ['author,text\nMina,"open\nKen,a "b" c\n', 'line 2: a quote is not closed'],
  [Buffer.concat([Buffer.from(`text\n${'hello\n'.repeat(30_000)}`), Buffer.from('905f8ccb', 'hex')]), 'is not UTF-8: pass its encoding'],
])('ambiguous or corrupt input is reported, and nothing is stored: %#', async (content, expectedError) => {
  await expect(importCsv(content, { workspace: 'broken', timeZone: undefined })).rejects.toThrow(expectedError);
  await expect(service.admin.getWorkspace({ workspace: 'broken' })).rejects.toThrow(/not_found/);
});

test('an Excel workbook is rejected, and a zip of CSV files is imported', async () => {
  await expect(importFiles(writeTestFile('chat.xlsx', createZip({ '[Content_Types].xml': '' })))).rejects.toThrow('save it as CSV');
  expect(
    (await importFiles(writeTestFile('chat.zip', createZip({ 'a.csv': CANONICAL_CSV, 'copy.csv': CANONICAL_CSV })))).counts,
  ).toMatchObject({
    accepted: 3,
    duplicates: 3,
  });
});
