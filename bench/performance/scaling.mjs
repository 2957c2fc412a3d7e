// Times every RPC, MCP tool, console page, CLI command and importer at several workspace sizes on both stores, and flags those whose time
// grows faster than expected.
//
// An operation has `interfaceName`, `name`, `variant`, a timed `run`, and the untimed `prepare`, `isCorrect` and `after`. Options:
//   after              cleans up after each run
//   isLinear           its time is expected to be proportional to the workspace size, not constant
//   isOnce, rounds     limit the number of runs
//   isSizeIndependent  it needs no workspace, so it runs only once
//   isSelfTimed        `run` returns its own duration
import assert from 'node:assert/strict';
import { inspect } from 'node:util';
import { startBrowser } from '../../test/support/browser.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { withTempDirectory } from '../lib/embedded-service.mjs';
import { createMcpHttpTransport, STORES, selectNames, withMcpClient, withMockModels, withStore } from '../lib/fixtures.mjs';
import { computeQuantile } from '../lib/measurement.mjs';
import { groupTextsByLanguage } from '../lib/multilingual-corpus.mjs';
import { CLI_OPERATIONS, IMPORTER_OPERATIONS } from './scaling/cli-operations.mjs';
import { assertFullCoverage } from './scaling/coverage.mjs';
import { CONSOLE_OPERATIONS, MCP_OPERATIONS } from './scaling/mcp-and-console-operations.mjs';
import { OWNER_AND_TAG_OPERATIONS } from './scaling/owner-and-tag-operations.mjs';
import { DELETE_OPERATION, POPULATE_OPERATION, RPC_OPERATIONS } from './scaling/rpc-operations.mjs';
import { WorkspaceFixture, workspace } from './scaling/workspace-fixture.mjs';

/** In execution order. */
const OPERATIONS = [
  ...RPC_OPERATIONS,
  ...MCP_OPERATIONS,
  ...CONSOLE_OPERATIONS,
  ...OWNER_AND_TAG_OPERATIONS,
  ...CLI_OPERATIONS,
  DELETE_OPERATION,
  ...IMPORTER_OPERATIONS,
];
/** An operation starts no further round after this time. */
const MAX_OPERATION_MS = 500;
const WARM_UP_RECALL_COUNT = 60;
/** An operation is flagged if its time exceeds `TOLERANCE_FACTOR` times the expected time plus `NOISE_MS`. */
const [TOLERANCE_FACTOR, NOISE_MS] = [2, 5];
/** Thresholds high enough that consolidation runs only on request, never in the background of another operation. */
const MANUAL_CONSOLIDATION = { CONSOLIDATION_MSG_THRESHOLD: 1_000_000, CONSOLIDATION_TIME_THRESHOLD_HOURS: 8760 };

const formatLabel = ({ interfaceName, name, variant }) => `${interfaceName} ${name}${variant ? `: ${variant}` : ''}`;

async function measureMedianMs(
  { prepare, run, isCorrect, after, isOnce, isSelfTimed, rounds = isOnce ? 1 : Infinity },
  fixture,
  maxRounds,
) {
  const times = [];
  for (
    const end = performance.now() + MAX_OPERATION_MS;
    times.length === 0 || (times.length < Math.min(rounds, maxRounds) && performance.now() < end);
  ) {
    const input = await prepare?.(fixture);
    const start = performance.now();
    const response = await run(fixture, input).finally(() => fixture.releaseModel?.());
    times.push(isSelfTimed ? response : performance.now() - start);
    if (!(await isCorrect(response, fixture, input)))
      assert.fail(`incorrect, empty or degraded response: ${inspect(response).slice(0, 600)}`);
    await after?.(fixture);
  }
  return computeQuantile(times, 0.5);
}

/** Maps each operation to its median milliseconds, or to NaN if it failed. */
async function measureOperations(fixture, operations, maxRounds) {
  const times = new Map();
  try {
    await fixture.start();
    times.set(POPULATE_OPERATION, await measureMedianMs(POPULATE_OPERATION, fixture, maxRounds));
    for (let i = 0; i < WARM_UP_RECALL_COUNT; i++)
      await fixture.service.memory.recall({ workspace, query: fixture.pickQuery(), peek: true });
    await withMcpClient(createMcpHttpTransport(fixture.service, workspace), async (callTool) => {
      fixture.callTool = callTool;
      for (const operation of operations) {
        try {
          if (operation.interfaceName !== 'importer') await fixture.waitUntilIndexed();
          times.set(operation, await measureMedianMs(operation, fixture, maxRounds));
        } catch (error) {
          console.error(`FAILED at ${fixture.size}, ${formatLabel(operation)}: ${error.message}`);
          times.set(operation, Number.NaN);
          process.exitCode = 1;
        }
      }
    });
  } finally {
    await fixture.stop();
  }
  return times;
}

function printTable(store, sizes, columns) {
  const formatMs = (ms) => (ms === undefined ? '' : Number.isNaN(ms) ? 'FAILED' : ms.toFixed(ms < 100 ? 1 : 0));
  const printRow = (label, cells, mark = '') =>
    console.log(`${label.padEnd(40)}${cells.map((cell) => `${cell}`.padStart(9)).join('')}${mark}`);
  console.log(`\n${store}: median ms by messages in the workspace. Growth is between the last two sizes.`);
  printRow('', [...sizes, 'growth', 'expected']);
  for (const operation of columns[0].keys()) {
    const times = columns.map((column) => column.get(operation));
    const [previousMs, lastMs] = times.slice(-2);
    const expectedGrowth = operation.isLinear ? sizes.at(-1) / sizes.at(-2) : 1;
    const growth = lastMs ? [lastMs / previousMs, expectedGrowth].map((factor) => `×${factor.toFixed(1)}`) : [];
    printRow(
      formatLabel(operation),
      [...times.map(formatMs), ...growth],
      lastMs > TOLERANCE_FACTOR * expectedGrowth * previousMs + NOISE_MS ? '  ← grows faster than expected' : '',
    );
  }
}

export default async function benchmarkScaling({ only, messages, rounds = 15, sizes = [200, 5000, 50_000] }) {
  assert(
    sizes.every((size, i) => size >= 200 && size > (sizes[i - 1] ?? 0)),
    '--sizes must be ascending and at least 200',
  );
  const [stores, interfaces] = selectNames(only, STORES, [...new Set(OPERATIONS.map(({ interfaceName }) => interfaceName))]);
  await assertFullCoverage([POPULATE_OPERATION, ...OPERATIONS]);
  const textsByLanguage = messages ? groupTextsByLanguage(createCorpus(Infinity, messages).events) : {};
  let operations = OPERATIONS.filter(({ interfaceName }) => interfaces.includes(interfaceName));
  await using browser = interfaces.includes('console') ? await startBrowser() : undefined;
  const page = await browser?.newPage({ bypassCSP: true });
  await withMockModels(async (model, modelSettings) => {
    for (const store of stores) {
      const columns = [];
      for (const size of sizes) {
        const start = performance.now();
        const createFixture = (storeSettings, directory) =>
          new WorkspaceFixture({
            size,
            model,
            directory,
            page,
            textsByLanguage,
            settings: { ...modelSettings, ...MANUAL_CONSOLIDATION, ...storeSettings },
          });
        columns.push(
          await withStore(store, (storeSettings) =>
            withTempDirectory((directory) => measureOperations(createFixture(storeSettings, directory), operations, rounds)),
          ),
        );
        operations = operations.filter(({ isSizeIndependent }) => !isSizeIndependent);
        console.error(`${store} at ${size} took ${Math.round((performance.now() - start) / 1000)} s`);
      }
      printTable(store, sizes, columns);
    }
  });
}
