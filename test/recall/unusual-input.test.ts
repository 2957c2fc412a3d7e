import { afterAll, expect, test } from 'vitest';
import { startService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const service = await startService({ EMBEDDING_MODEL_GROUP: 'none' });
afterAll(service.stop);

const QUOTATION_FORMATS = {
  'with quote markers': (block) => block.replace(/^/gm, '> '),
  'with nested quote markers and CRLF': (block) => block.replace(/^/gm, '> > ').replaceAll('\n', '\r\n'),
  'on one line': (block) => block.replaceAll('\n', ' '),
  'with its line breaks removed': (block) => block.replaceAll('\n', ''),
  'indented in a code fence': (block) => `\`\`\`\n${block.replace(/^/gm, '    ')}\n\`\`\``,
  'with wrapped lines': (block) => block.replaceAll(' is ', '\nis '),
  'as a JSON string': (block) => JSON.stringify({ context: block }),
  'as HTML': (block) => block.replaceAll('<', '&lt;').replaceAll('>', '&gt;').replaceAll('\n', '<br>'),
  'with other bullets': (block) => block.replaceAll('\n- ', '\n\n• '),
  'without its closing tag': (block) => block.replace('\n</memory>', ''),
  'without its opening tag': (block) => block.replace('<memory>\n', ''),
};

test.each(Object.entries(QUOTATION_FORMATS))('a private context block quoted %s is not recalled elsewhere', async (_, formatQuotation) => {
  const ws = createWorkspaceClient(service);
  const privateFields = { channel: 'hr', private: true };
  await ws.ingest(
    createMessage('The salary of Omar is 91000.', privateFields),
    createMessage('The salary review is in May.', privateFields),
  );
  const { context } = await ws.recall('salary', { channel: 'hr' });
  expect(context.split('\n')).toHaveLength(4);
  await ws.ingest(createMessage(`Preamble\n${formatQuotation(context)}\nPostscript`));
  expect(await ws.recallTexts('salary')).toEqual([]);
  const [text] = await ws.recallTexts('postscript');
  expect(text.match(/[A-Z][a-z]+|\d+/g)).toEqual(['Preamble', 'Postscript']);
});

test('a text that only mentions the tags is recalled unchanged', async () => {
  const ws = createWorkspaceClient(service);
  const text = 'Use #include <memory> since 2024-03-10: and set <memory>1024</memory> in libvirt.';
  await ws.ingest(createMessage(text));
  expect(await ws.recallTexts('libvirt')).toEqual([text]);
});

test('finds a member by full name among many whose names start with the same word', async () => {
  const ws = createWorkspaceClient(service);
  const authors = [...Array.from({ length: 250 }, (_, i) => [`Guest ${i}`, `访客${i}`]).flat(), 'Ken Sato'];
  await ws.ingestAndIndex([
    ...authors.map((author, i) => createMessage(`Where is parcel p${i}?`, { author })),
    createMessage('Where is the safe?', { author: 'Guest 900', channel: 'dm', private: true }),
  ]);
  const findSpeakers = async (query) => (await ws.recall(query, { explain: true })).explanation.speakers.toSorted();
  expect(await ws.recallTexts('What did Guest 77 ask?')).toEqual(['Where is parcel p154?']);
  expect(await findSpeakers('what did guest 77 and guest 7 tell Ken?')).toEqual(['Guest 7', 'Guest 77', 'Ken Sato']);
  expect(await findSpeakers('访客77说了什么？')).toEqual(['访客77']);
  expect(await findSpeakers('What did Guest 900 ask?')).toEqual([]);
});

test('recalls long messages by keyword and by author, and omits one that is in `recent`', async () => {
  const ws = createWorkspaceClient(service);
  const texts = ['alpha', 'beta', 'gamma'].map((word) => `Report ${word}. ${'Filler sentence. '.repeat(5800)}`);
  await ws.ingestAndIndex(texts.map((text) => createMessage(text)));
  const recallTitles = async (query, fields) => (await ws.recallTexts(query, fields)).map((text) => text.split('.')[0]).toSorted();
  expect(await recallTitles('beta')).toEqual(['Report beta']);
  expect(await recallTitles('What did Mina say?')).toEqual(['Report alpha', 'Report beta', 'Report gamma']);
  expect(await recallTitles('report', { channel: 'general', recent: [texts[0], 'a', 'b'] })).toEqual(['Report beta', 'Report gamma']);
});
