// Runs each benchmark at a tiny size, and checks its exit status and the shape of its report. No test asserts a speed.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, describe, expect, inject, test } from 'vitest';
import { BENCHMARKS } from '../../bench/benchmarks.mjs';
import { createCorpus } from '../../bench/lib/corpus.mjs';
import { timestampDate } from '../../src/client/connect.js';

const RUN_SCRIPT = fileURLToPath(new URL('../../bench/run.mjs', import.meta.url));
const TIMEOUT_MS = 300_000;

/** Writes a dataset of two workspaces with 20 messages each, in which every fifth message has a question and an observation. */
function writeDataset(directory) {
  mkdirSync(directory);
  const messages = createCorpus(40).events.map(({ event: { value } }, i) => ({
    ...value,
    workspace: `team-${Math.floor(i / 20)}`,
    author: ['Mina', 'Omar', 'Priya'][i % 3],
    time: timestampDate(value.time),
  }));
  const labels = messages
    .filter((_, i) => i % 5 === 0)
    .map(({ workspace, id, author, text }) => ({ workspace, author, text, evidence: [id] }));
  const questions = labels.map(({ author, text, ...fields }) => ({ ...fields, question: `When did ${author} say ${text}`, answer: text }));
  for (const [name, rows] of Object.entries({ messages, questions, observations: labels })) {
    writeFileSync(join(directory, `${name}.jsonl`), rows.map((row) => JSON.stringify(row)).join('\n'));
  }
}

const tempDirectory = mkdtempSync(join(tmpdir(), 'memoryd-test-'));
const datasetDirectory = join(tempDirectory, 'generated');
writeDataset(datasetDirectory);
afterAll(() => rmSync(tempDirectory, { recursive: true }));

/**
 * Each case is `[command line, expected rows]`. A row is the start of a report line, without table borders, where `#` is a finite number.
 * The slowest cases come first, because two run at a time.
 */
const EMBEDDED_CASES = [
  [
    'wide --sizes 200 --rounds 1 --only sqlite',
    [
      'Covered: # rpc, # cli, # mcp, # console',
      'rpc Recall: English #',
      'rpc DeleteWorkspace #',
      'mcp recall #',
      'console memories #',
      'cli recall #',
      'importer ingest: slack, until stored #',
    ],
  ],
  [
    'ranking --sets DATASET --queries 1 --fit',
    [
      'recall #',
      'with recent #',
      'unseen lookup # #',
      'unseen offTopic # # #',
      'keywordScore: #',
      'bias: #',
      'workspaces held out # #',
      'without wording # #',
    ],
  ],
  ['soak --minutes 0.01 --only sqlite --skip-growth-check', ['1 # # # # # # # # # # #', '10 # # # # # # # # # # #', 'Passed: no errors.']],
  [
    'speed --sizes 200 --queries 10 --rounds 1 --only embedded',
    [
      'p50 #',
      'calls/s #',
      'lower bound #',
      'agreement with exact 1',
      'p99 in prune #',
      'start #',
      'ingest/s, JetStream #',
      'embedded 200: p50 / lower bound #',
    ],
  ],
  [
    'overload --sizes 50 --seconds 1 --callers 10',
    [
      '16 MiB and a byte # #',
      'MCP: a query of 16 MiB # #',
      '10 × Recall # # / #',
      '10 × Ingest of 10 # # / #',
      '10 × Ingest of 4 MB # # / #',
    ],
  ],
  ['history --sizes 20', ['jsonl 20 20 # # # #', 'csv 20 20 # # # #', 'slack 20 20 # # # #', 'discord 20 20 # # # #']],
  [
    'rebuild --sizes 40 --latency-ms 1',
    ['That is # times as fast', 'consolidated, MODE_EXTRACT # / # (#%) # / # (#%)', 'never consolidated, MODE_RESET # / # (#%)'],
  ],
  [
    'cost --set DATASET',
    [
      'total # # # # #',
      'With 8 memories: recall@10 #, hit@10 #, answer in context #',
      'Live replay, per message. The model received 40 of 40 messages, and replayed 8 of 8 facts.',
    ],
  ],
  ['forget --sizes 50 --rounds 1', ['one message #', 'idle # # # #', 'DeleteWorkspace # # # #', 'Files with forgotten text: 0']],
  ['adversarial --sizes 1 --only marks,counts', ['marks # # # # # # # #', 'counts # # #', 'Largest added wait: # ms']],
  ['transfer --sizes 20', ['export 20 20 # # # #', 'import 20 20 # # #']],
  ['peers --sets DATASET --systems memoryd', ['generated memoryd 40 8 # # # # # #']],
  ['workspaces --sizes 3 --seconds 0.1', ['cache of 16 # # # # #', 'cache of 256 # # # # #']],
  ['console --sizes 20 --rounds 1', ['memories #', 'search with a full scan #', 'prune preview #', 'workspaces #']],
  [
    'fairness --sizes 50 --queries 10 --only embedded',
    ['Recall, idle # # # #', 'Searchable, idle # # # #', 'Recall, in import # # # #', 'Searchable, in import # # # #'],
  ],
  ['cli --sizes 20 --rounds 1', ['node -e 0 # # 1', 'recall # # #', 'UserPromptSubmit # # #', 'Stop # # #']],
  ['filters --sizes 200 --queries 5 --only embedded', ['embedded 200 tag # # 1 0 #', 'embedded 200 owner # # 1 0 #']],
  ['embedder --sizes 20 --queries 2', ['current # # # # # #']],
  ['tracing --sizes 20 --queries 1', ['20 # → # (#%) # → # (#%) # → # (#%) #']],
];

const WEAVIATE_CASES = [
  ['faults --workspaces 2 --sizes 8 --seconds 0.5 --only kill,nats', ['# s NATS restarted', '# s passed: 16 events are stored']],
  ['speed --sizes 200 --queries 10 --only weaviate', ['p50 #', 'lower bound #', 'agreement with exact #', 'p99 in prune #']],
  ['tenants --workspaces 3 --seconds 1', ['active # # #', 'idle, service restarted # # #', 'first Recall of an idle one, ms # # # #']],
];

/** The other cases together take about as long as all behavior tests, so CI only loads their modules. */
const CI_BENCHMARKS = ['speed', 'cli', 'filters', 'forget'];

const getBenchmarkName = ([commandLine]) => commandLine.split(' ')[0];
const toRowPattern = (row) => new RegExp(`^ ?${row.split('#').map(RegExp.escape).join('-?\\d+(?:\\.\\d+)?')}`, 'm');

/** Returns stdout without table borders, quotes and padding. Rejects if the exit status is not 0. */
async function runBenchmark(commandLine, signal) {
  const args = commandLine.split(' ').map((arg) => (arg === 'DATASET' ? datasetDirectory : arg));
  const { stdout } = await promisify(execFile)(process.execPath, [RUN_SCRIPT, ...args], {
    env: { ...process.env, NO_COLOR: '1' },
    signal,
  }).catch((error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`)));
  return stdout.replace(/[│' ]+/g, ' ');
}

test('every benchmark has a smoke test case', () => {
  expect(new Set([...EMBEDDED_CASES, ...WEAVIATE_CASES].map(getBenchmarkName))).toEqual(new Set(Object.keys(BENCHMARKS)));
});

// In a child process, because Vitest's module loader does not reject an import of a missing export.
test('every benchmark module loads, including those that need Weaviate or a peer', async () => {
  const registryUrl = new URL('../../bench/benchmarks.mjs', import.meta.url);
  const script = `import { BENCHMARKS } from '${registryUrl}';
    for (const loadModule of Object.values(BENCHMARKS)) console.log(typeof (await loadModule()).default);`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', script]);
  expect(stdout).toBe('function\n'.repeat(Object.keys(BENCHMARKS).length));
});

test.each([
  ['nonexistent', 'unknown benchmark "nonexistent"'],
  ['speed --sizes 200,1.5', '--sizes must be a positive integer, not "1.5"'],
  ['soak --minutes 0', '--minutes must be a positive number, not "0"'],
])('rejects the command line "%s"', async (commandLine, expectedError) => {
  await expect(runBenchmark(commandLine, undefined)).rejects.toThrow(expectedError);
});

describe.concurrent('exits with status 0 and reports finite values', { timeout: TIMEOUT_MS }, () => {
  test.for(inject('backend') === 'weaviate' ? WEAVIATE_CASES : EMBEDDED_CASES)(
    '%s',
    async ([commandLine, expectedRows], { signal, skip }) => {
      skip(Boolean(process.env.CI) && !CI_BENCHMARKS.includes(getBenchmarkName([commandLine])), 'not run in CI');
      const report = await runBenchmark(commandLine, signal);
      expect(report).not.toMatch(/NaN|Infinity|undefined|FAILED/);
      for (const row of expectedRows) expect(report).toMatch(toRowPattern(row));
    },
  );
});
