// Measures `memoryd recall` and each Claude Code hook against a running service, relative to an empty Node process. The commands
// alternate, so that machine drift affects all equally.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createCorpus } from '../lib/corpus.mjs';
import { withService, withTempDirectory } from '../lib/embedded-service.mjs';
import { createRepository } from '../lib/fixtures.mjs';
import { computeQuantile, ingestEvents, measureMs, startMockEmbedder, waitUntilIndexed } from '../lib/measurement.mjs';
import { runCli } from './scaling/cli-operations.mjs';

const workspace = 'bench';
/** Lets V8 optimize the service, as in one that has been running. */
const WARM_UP_RECALL_COUNT = 60;
const BASELINE = 'node -e 0';

/** Each command takes a text that differs in every round, so that the service's caches do not answer it. */
function defineCommands(env, cwd) {
  const runHook = (eventName, fields) =>
    runCli(['mcp', 'hook', '-w', workspace], env, JSON.stringify({ hook_event_name: eventName, session_id: 'bench', cwd, ...fields }));
  return {
    [BASELINE]: () => promisify(execFile)(process.execPath, ['-e', '0']),
    recall: async (query) => assert.match(await runCli(['recall', '-w', workspace, query], env), /<memory>/),
    SessionStart: async () => assert.match(await runHook('SessionStart'), /<memory>/),
    UserPromptSubmit: async (prompt) => assert.match(await runHook('UserPromptSubmit', { prompt }), /<memory>/),
    Stop: (text) => runHook('Stop', { last_assistant_message: text }),
    '--help': () => runCli(['--help'], env),
  };
}

async function measureCommands(service, directory, { events, queries }, roundCount) {
  await ingestEvents(service, workspace, events);
  await waitUntilIndexed(service, workspace);
  await service.admin.createMemory({ workspace, text: 'Releases are cut from the main branch.', pinned: true });
  for (const query of queries.slice(0, Math.min(WARM_UP_RECALL_COUNT, events.length)))
    await service.memory.recall({ workspace, query, peek: true });
  const commands = Object.entries(defineCommands({ MEMORY_URL: service.httpUrl, XDG_STATE_HOME: directory }, createRepository(directory)));
  const times = commands.map(() => []);
  // Round 0 fills the compile cache, and is not counted.
  for (let round = 0; round <= roundCount; round++) {
    for (const [i, [name, runCommand]] of commands.entries()) {
      await waitUntilIndexed(service, workspace, 10);
      const durationMs = await measureMs(() => runCommand(`${queries[round % queries.length]} ${name} ${round}`));
      if (round > 0) times[i].push(durationMs);
    }
  }
  const baselineMs = computeQuantile(times[0], 0.5);
  const toRow = (durationsMs) => {
    const [p50, p95] = [0.5, 0.95].map((fraction) => computeQuantile(durationsMs, fraction));
    return { 'p50 ms': Math.round(p50), 'p95 ms': Math.round(p95), [`p50 / ${BASELINE}`]: Number((p50 / baselineMs).toFixed(1)) };
  };
  return Object.fromEntries(commands.map(([name], i) => [name, toRow(times[i])]));
}

export default async function benchmarkCliStartup({ messages, local, sizes = [10_000], rounds = 30 }) {
  const settings = local ? {} : await startMockEmbedder();
  for (const size of sizes) {
    const rows = await withService(settings, (service) =>
      withTempDirectory((directory) => measureCommands(service, directory, createCorpus(size, messages), rounds)),
    );
    console.log(`${size} messages. Embeddings: ${local ? 'the local model' : 'a zero-latency mock on loopback'}.`);
    console.table(rows);
  }
}
