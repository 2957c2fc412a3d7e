import { expect, test } from 'vitest';
import { detectScript } from '../../src/core/text/script-detection.js';
import { startSharedService } from '../support/lifecycle.js';
import { computeWordVector } from '../support/model-server.mjs';
import { createMessage } from '../support/workspace.js';

const DIMENSION = 384;
const SCRIPTS = ['latin', 'japanese', 'chinese'];
/** Relative to the unit-length vector of a text's words, so any two texts of one script are closer than a text and its translation. */
const SCRIPT_OFFSET = 3;

const QUESTIONS = ['Where is the ladder?', 'はしごはどこですか？', '梯子在哪里？'];
const FACTS = ['The ladder is in the garage.', 'はしごは車庫にあります。', '梯子在车库里。'];
const DISTRACTORS = [
  ['Lunch starts at noon.', 'Invoices go out on Mondays.'],
  ['昼食を正午に始めます。', '請求書を月曜に送ります。'],
  ['午饭中午开始。', '发票周一寄出。'],
];

function embedWithScriptOffset(text) {
  const vector = computeWordVector([QUESTIONS, FACTS].find((translations) => translations.includes(text))?.[0] ?? text, DIMENSION);
  const norm = Math.hypot(...vector);
  const scriptIndex = SCRIPTS.indexOf(detectScript(text));
  return vector.map((value, i) => value / norm + (i % 3 === scriptIndex ? SCRIPT_OFFSET / Math.sqrt(DIMENSION / 3) : 0));
}

const { createWorkspace } = await startSharedService({}, { embed: (texts) => texts.map(embedWithScriptOffset) });

const createSeparateMessages = (texts, fields = {}) => texts.map((text, i) => createMessage(text, { channel: `channel-${i}`, ...fields }));

async function recallFactSimilarity(ws) {
  const { items } = await ws.recall(QUESTIONS[0], { explain: true });
  return items.find(({ text }) => text === FACTS[0]).signals.find(({ name }) => name === 'similarity').value;
}

test.each(SCRIPTS)('a fact in %s script is found from the other scripts, although the model groups vectors by script', async (script) => {
  const ws = createWorkspace();
  const fact = FACTS[SCRIPTS.indexOf(script)];
  await ws.ingestAndIndex(createSeparateMessages([fact, ...DISTRACTORS.flat()]));
  for (const question of QUESTIONS) expect((await ws.recallTexts(question))[0], question).toBe(fact);
});

test('messages enter the background vector also if no message has an even sequence number', async () => {
  async function getFactSimilarity(backgroundText) {
    const ws = createWorkspace();
    await ws.ingest(createMessage('Hello.'), createMessage(FACTS[0]));
    // Each new channel takes a number too.
    for (let i = 0; i < 64; i++) await ws.ingest(createMessage(backgroundText, { channel: `board-${i}`, time: '2020-01-01' }));
    await ws.ingestAndIndex([createMessage('Bye.', { channel: 'exit' })]);
    return recallFactSimilarity(ws);
  }
  expect(await getFactSimilarity('The garage is in the yard.')).toBeLessThan(await getFactSimilarity(DISTRACTORS[0][0]));
});

test('shared messages enter the background vector, and private messages do not', async () => {
  async function getFactSimilarity(backgroundText, isPrivate) {
    const ws = createWorkspace();
    const fields = { channel: 'board', private: isPrivate, time: '2020-01-01' };
    const backgroundMessages = Array.from({ length: 70 }, (_, i) => createMessage(backgroundText, { id: `m${i}`, ...fields }));
    await ws.ingestAndIndex([createMessage(FACTS[0]), ...backgroundMessages]);
    return recallFactSimilarity(ws);
  }
  const [relatedText, unrelatedText] = ['The garage is in the yard.', DISTRACTORS[0][0]];
  expect(await getFactSimilarity(relatedText, true)).toBe(await getFactSimilarity(unrelatedText, true));
  expect(await getFactSimilarity(relatedText, false)).toBeLessThan(await getFactSimilarity(unrelatedText, false));
});
