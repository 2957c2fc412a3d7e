// Measures how a rebuild scales with the chat model's concurrency, and the accuracy of its cost estimate.
import { setTimeout as sleep } from 'node:timers/promises';
import { crc32 } from 'node:zlib';
import { Mode, Phase } from '../../dist/client/connect.js';
import { startModelServer } from '../../test/support/model-server.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { withService } from '../lib/embedded-service.mjs';
import { ingestEvents, measureMs, startMockEmbedder, waitUntilIndexed } from '../lib/measurement.mjs';
import { countTokenUsage } from '../lib/token-usage.mjs';

/** One in this many messages yields a memory. The estimate must be accurate at both densities. */
const MESSAGES_PER_MEMORY = [8, 4];
const SUBJECT_COUNT = 60;

/** Extracts a memory from one in `count` lines. They share `SUBJECT_COUNT` subjects, so that they are similar enough to be reconciled. */
const extractSampledMemories = (count, { lines }) =>
  lines
    .filter(({ text }) => crc32(text) % count === 0)
    .map(({ n, speaker, text }) => ({
      text: `${speaker} on subject${(crc32(text) >>> 8) % SUBJECT_COUNT}: ${text}`,
      kind: 'project',
      sources: [n],
    }));

/** Starts a mock chat model with an adjustable `latencyMs` and real token counts. */
async function startMockChatModel() {
  const model = await startModelServer({
    latencyMs: 0,
    messagesPerMemory: MESSAGES_PER_MEMORY[0],
    extract: (call) => sleep(model.latencyMs, extractSampledMemories(model.messagesPerMemory, call)),
    reconcile: () => sleep(model.latencyMs, []),
    usage: countTokenUsage,
  });
  return model;
}

async function populateWorkspace(service, workspace, events, isConsolidated) {
  await ingestEvents(service, workspace, events);
  if (isConsolidated) await service.memory.consolidate({ workspace, allHistory: true });
  await waitUntilIndexed(service, workspace);
}

async function runRebuild(service, request) {
  const { progress } = (await Array.fromAsync(service.memory.rebuild({ allHistory: true, ...request }))).at(-1);
  if (progress.phase !== Phase.DONE) throw new Error(`the rebuild failed: ${progress.error}`);
  return progress.usage;
}

async function timeRebuild(service, model, events, latencyMs) {
  await populateWorkspace(service, 'timed', events, true);
  model.latencyMs = latencyMs;
  const ms = await measureMs(() => runRebuild(service, { workspace: 'timed' }));
  model.latencyMs = 0;
  return ms / 1000;
}

async function compareEstimates(service, model, events, messagesPerMemory) {
  model.messagesPerMemory = messagesPerMemory;
  const rows = {};
  for (const isConsolidated of [true, false]) {
    for (const mode of ['EXTRACT', 'RESET']) {
      const workspace = `${isConsolidated ? 'consolidated' : 'never consolidated'}, MODE_${mode}`;
      await populateWorkspace(service, workspace, events, isConsolidated);
      const estimate = await runRebuild(service, { workspace, mode: Mode[mode], validateOnly: true });
      const actual = await runRebuild(service, { workspace, mode: Mode[mode] });
      const formatComparison = (key) =>
        `${estimate[key]} / ${actual[key]} (${Math.round((Number(estimate[key]) / Number(actual[key]) - 1) * 100)}%)`;
      rows[workspace] = { calls: formatComparison('calls'), 'input tokens': formatComparison('inputTokens') };
    }
  }
  console.log(`Estimate / actual, with a memory in ${messagesPerMemory} messages. The goal is to be within 20%.`);
  console.table(rows);
}

export default async function benchmarkRebuild({ messages, sizes: [messageCount] = [1000], 'latency-ms': latencyMs = 1000 }) {
  const { events } = createCorpus(messageCount, messages);
  const model = await startMockChatModel();
  const settings = { ...model.chatSettings, ...(await startMockEmbedder()), CONSOLIDATION_MSG_THRESHOLD: 1_000_000 };
  const withConcurrency = (concurrency, work) => withService({ ...settings, MODEL_GROUP_CHAT_CONCURRENCY: concurrency }, work);
  try {
    const serialSeconds = await withConcurrency(1, (service) => timeRebuild(service, model, events, latencyMs));
    const concurrentSeconds = await withConcurrency(8, (service) => timeRebuild(service, model, events, latencyMs));
    console.log(
      `${events.length} messages, ${latencyMs} ms a call: ${serialSeconds.toFixed(1)} s at concurrency 1, ${concurrentSeconds.toFixed(1)} s at 8.`,
    );
    console.log(`That is ${(serialSeconds / concurrentSeconds).toFixed(1)} times as fast. The goal is 4.`);
    for (const count of MESSAGES_PER_MEMORY) await withConcurrency(8, (service) => compareEstimates(service, model, events, count));
  } finally {
    await model.stop();
  }
}
