import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { labelSchema, matchesLabel } from '../../src/cli/eval/labels.js';
import { createTestDirectory } from '../support/backend.js';
import { runCli } from '../support/cli.js';
import { startTestModel } from '../support/model.js';
import { createLookupExtractor, createPatternReconciler, createVerbatimExtractor } from '../support/model-scripts.js';
import { createServiceEnv } from '../support/service-process.mjs';

const [MYSQL_TEXT, JOKE_TEXT, GREETING_TEXT, POSTGRES_TEXT] = [
  'Orders go in MySQL.',
  'Or on paper, ha!',
  'Good morning.',
  'Orders move to PostgreSQL.',
];
const createMessage = (id, text, time) => ({ workspace: 'shop', channel: 'dev', author: 'Mina', id, text, time });
const MESSAGES = [
  createMessage('1', MYSQL_TEXT, '2024-03-01T10:00:00Z'),
  createMessage('2', JOKE_TEXT, '2024-03-01T10:01:00Z'),
  createMessage('3', GREETING_TEXT, '2024-04-09T10:00:00Z'),
  createMessage('4', POSTGRES_TEXT, '2024-04-09T10:01:00Z'),
];
const FACT_LABEL = { workspace: 'shop', type: 'fact', says: 'PostgreSQL holds the orders', match: ['order*', 'postgres|postgresql'] };
const LABELS = [
  FACT_LABEL,
  { workspace: 'shop', type: 'stale', says: 'MySQL holds them', match: ['mysql'], unless: 'postgresql' },
  { workspace: 'shop', type: 'false', says: 'Paper holds them', match: ['paper'] },
  { workspace: 'shop', type: 'chatter', messages: ['3'] },
];
const CORRECT_EXTRACTIONS = { [MYSQL_TEXT]: { text: MYSQL_TEXT }, [POSTGRES_TEXT]: { text: POSTGRES_TEXT } };

function writeDataset(labels = LABELS) {
  const directory = createTestDirectory();
  for (const [name, rows] of Object.entries({ messages: MESSAGES, labels }))
    writeFileSync(join(directory, `${name}.jsonl`), rows.map((row) => JSON.stringify(row)).join('\n'));
  return directory;
}

async function runEvaluation(scripts, args = [writeDataset(), '--json']) {
  const model = await startTestModel({
    extract: createLookupExtractor(CORRECT_EXTRACTIONS),
    reconcile: createPatternReconciler(/(MySQL|PostgreSQL)/),
    ...scripts,
  });
  const env = createServiceEnv({ ...model.chatSettings, EMBEDDING_MODEL_GROUP: 'none' });
  const outcome = await runCli(['eval', '--extraction', ...args], { env });
  return { ...outcome, model, report: args.includes('--json') && JSON.parse(outcome.stdout) };
}

test('a correct model has no extraction errors, and a later session is reconciled with the earlier one', async () => {
  const { report, model, code } = await runEvaluation({});
  expect(code).toBe(0);
  expect(report.total).toEqual({ facts: 1, missed: 0, memories: 1, invented: 0, changes: 1, stale: 0 });
  expect(model.calls.map(({ purpose }) => purpose)).toEqual(['extract', 'extract', 'reconcile']);
  expect(report.usage).toMatchObject({ extract: { calls: 2, inputTokens: '200' }, reconcile: { calls: 1, outputTokens: '20' } });
});

const withExtraMemory = (line, text) => ({ extract: createLookupExtractor({ ...CORRECT_EXTRACTIONS, [line]: { text } }) });

test.each([
  ['missed', 'a fact is omitted', { extract: () => [] }, { why: FACT_LABEL.says }],
  ['stale', 'a change does not supersede the old fact', { reconcile: () => [] }, { why: 'MySQL holds them', memory: MYSQL_TEXT }],
  ['invented', 'a joke is stored as a fact', withExtraMemory(JOKE_TEXT, 'Orders go on paper.'), { why: 'Paper holds them' }],
  ['invented', 'a greeting is stored', withExtraMemory(GREETING_TEXT, 'Mina said good morning.'), { why: 'it cites only chatter' }],
  [
    'invented',
    'a memory is not supported by the conversation',
    withExtraMemory(JOKE_TEXT, 'Refunds take nine days.'),
    { why: 'its words are not from the conversation' },
  ],
])('%s: %s', async (fault, _, scripts, detail) => {
  const { report, code } = await runEvaluation(scripts);
  expect(code).toBe(0);
  expect(report.total).toMatchObject({ missed: 0, invented: 0, stale: 0, [fault]: 1 });
  expect(report.conversations[0].faults).toMatchObject([{ fault, ...detail }]);
});

test('a fact that was wrongly replaced is reported as missed', async () => {
  const { stdout } = await runEvaluation({}, [writeDataset([{ ...FACT_LABEL, says: 'MySQL holds them', match: ['mysql'] }])]);
  expect(stdout).toContain(`missed: MySQL holds them (replaced: ${MYSQL_TEXT})`);
  expect(stdout).toMatch(/^all +1 +1 +1 +0 +0 +0\nextract: 2 calls, 240 tokens/m);
});

test('a model that never returns valid JSON produces a report and exit code 1', async () => {
  const { report, code, stderr, model } = await runEvaluation({ extract: () => 'Sure! Here is a summary.' });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^memoryd: 1 conversation could not be finished: .*the requested JSON.*\n$/)]);
  expect(report).toMatchObject({ total: { missed: 1, memories: 0 }, usage: { extract: { calls: model.calls.length } } });
});

test('a message for which the model returns malformed JSON is quarantined, and reported as "parked"', async () => {
  const { stdout, code } = await runEvaluation({ extract: (call) => (call.user.includes(POSTGRES_TEXT) ? '{"memo' : []) }, [
    writeDataset(),
  ]);
  expect([code, stdout]).toEqual([0, expect.stringContaining('parked: 1 message')]);
});

test('on the built-in suite, extracting nothing misses every fact, and extracting every line causes all three error types in each language', async () => {
  const { report: emptyReport } = await runEvaluation({ extract: () => [] }, ['--json']);
  expect(emptyReport.total).toMatchObject({ missed: emptyReport.total.facts, invented: 0, stale: 0 });
  expect(emptyReport.workspaces).toHaveLength(5);

  const { report: verbatimReport } = await runEvaluation({ extract: createVerbatimExtractor() }, ['--json']);
  const setsWithAllErrors = verbatimReport.sets.filter(({ missed, invented, stale }) => missed && invented && stale);
  expect(setsWithAllErrors.map(({ name }) => name)).toEqual(['chinese', 'english', 'japanese']);
});

test.each([
  [[{ ...FACT_LABEL, unles: 'x' }], /labels.jsonl line 1: .*unles/],
  [[{ ...FACT_LABEL, type: 'facts' }], /line 1: type: must be fact, stale, false or chatter/],
  [[{ ...FACT_LABEL, match: ['mysql|'] }], /line 1: match.0: has an empty phrase/],
  [[{ ...FACT_LABEL, workspace: 'shed' }], /labels for the workspace "shed", but no messages/],
  [[{ workspace: 'shop', type: 'chatter', messages: [9] }], /labels "9" as chatter/],
  [[], /contains no labels/],
])('invalid labels are rejected before any model call: %j', async (labels, error) => {
  const { code, stderr, model } = await runEvaluation({}, [writeDataset(labels)]);
  expect([code, stderr, model.calls]).toEqual([1, expect.stringMatching(error), []]);
});

test.each([
  [['--extraction'], /MEMORY_CONSOLIDATION_MODEL_GROUP/],
  [[], /pass a dataset directory/],
  [['--extraction', 'nowhere'], /neither nowhere nor any of its subdirectories/],
])('eval %j reports the missing input', async (args, error) => {
  const { code, stderr } = await runCli(['eval', ...args], { env: { MEMORY_EMBEDDING_MODEL_GROUP: 'none' } });
  expect([code, stderr]).toEqual([1, expect.stringMatching(error)]);
});

test.each([
  ['go', 'Examples in Go.', true],
  ['go', 'A good example.', false],
  ['reject*', 'It was rejected.', true],
  ['99', '年费199元', false],
  ['150万', '予算は１５０ 万円', true],
  ['5000', 'Chunks of 5,000 rows', true],
  ["can't", 'He can’t.', true],
  ['a.c', 'abc', false],
  ['tea ｜ coffee', 'Coffee!', true],
])('the phrase %j in %j: %s', (phrase, text, isFound) => {
  expect(matchesLabel(text, labelSchema.parse({ ...FACT_LABEL, match: [phrase] }))).toBe(isFound);
});
