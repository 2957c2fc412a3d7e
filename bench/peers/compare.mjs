// Compares memoryd with other memory systems ("peers") on the same messages, embedder and metrics, with no chat model.
//   --sets DIRECTORY  datasets, as for `memoryd eval`
//   --only SET,...    the datasets to use (default: all)
//   --systems A,...   memoryd, mem0, hindsight, hindsight-no-reranker
//   --workspaces N    use the first N workspaces of each dataset
//   --every N         use every Nth question, the same for all systems
//   --reranker MODEL  replaces Hindsight's default reranker: a cross-encoder's Hugging Face name or directory
//   --vectors FILE    caches the peers' document vectors between runs, which shortens their ingest times
// MEMORY_* variables configure memoryd and the local embedder that all systems share.
import { z } from 'zod';
import { averageRecallMetrics, computeRecallMetrics } from '../../dist/cli/eval/recall-metrics.js';
import { loadSettings } from '../../dist/cli/server-settings.js';
import { formatTable, printNotice } from '../../dist/cli/terminal/output.js';
import { readDatasets } from '../lib/datasets.mjs';
import { computeQuantile, measureMs } from '../lib/measurement.mjs';
import { serveEmbedder } from './embedder.mjs';
import { withHindsight } from './hindsight.mjs';
import { withMem0 } from './mem0.mjs';
import { withMemoryd } from './memoryd.mjs';

/** Each function starts a new system and calls `work({ description, store(workspace), search(workspace, question) })`. */
const SYSTEMS = {
  memoryd: withMemoryd,
  mem0: withMem0,
  hindsight: (deps, work) => withHindsight({ ...deps, useReranker: true }, work),
  'hindsight-no-reranker': (deps, work) => withHindsight({ ...deps, useReranker: false }, work),
};
const HEADINGS = [
  'SET',
  'SYSTEM',
  'MESSAGES',
  'QUESTIONS',
  'RECALL@10',
  'HIT@10',
  'IN CONTEXT',
  'ANSWER IN CONTEXT',
  'SEARCH MS',
  'INGEST S',
  'CACHED',
];

const listSchema = z.string().transform((text) => text.split(','));
const positiveIntegerSchema = z.coerce.number().int().min(1);
const optionsSchema = z.object({
  sets: z.string('must be a directory'),
  only: listSchema.optional(),
  systems: listSchema.pipe(z.array(z.enum(Object.keys(SYSTEMS)))).default(['memoryd', 'mem0', 'hindsight']),
  workspaces: positiveIntegerSchema.default(Infinity),
  every: positiveIntegerSchema.default(1),
  reranker: z.string().optional(),
  vectors: z.string().optional(),
});

async function runDataset(system, { workspaces }, embedder) {
  const [results, searchDurationsMs] = [[], []];
  let [ingestMs, messageCount] = [0, 0];
  const initialCounts = { ...embedder.documentCounts };
  for (const workspace of workspaces) {
    ingestMs += await measureMs(() => embedder.withDocumentCache(() => system.store(workspace)));
    messageCount += workspace.messages.length;
    for (const question of workspace.questions.filter(({ evidence }) => evidence.length > 0)) {
      let response;
      searchDurationsMs.push(await measureMs(async () => (response = await system.search(workspace, question))));
      results.push(computeRecallMetrics(response, question));
    }
  }
  const { questions, recallAt10, hitAt10, evidenceInContext, answerInContext } = averageRecallMetrics(results);
  const cachedShare = (embedder.documentCounts.cached - initialCounts.cached) / (embedder.documentCounts.all - initialCounts.all);
  return [
    messageCount,
    questions,
    ...[recallAt10, hitAt10, evidenceInContext, answerInContext].map((value) => value?.toFixed(3) ?? '-'),
    computeQuantile(searchDurationsMs, 0.5).toFixed(1),
    (ingestMs / 1000).toFixed(1),
    cachedShare > 0 ? `${Math.ceil(cachedShare * 100)}%` : '-',
  ];
}

export default async function comparePeers(flags) {
  const { data: options, error } = optionsSchema.safeParse(flags);
  if (error) throw new Error(`--${error.issues[0].path[0]}: ${error.issues[0].message}`);
  const datasets = await readDatasets(options);
  const settings = loadSettings(process.env);
  await using embedder = await serveEmbedder(settings, options.vectors);
  console.log(`embedder: ${embedder.name}, with the prefixes ${JSON.stringify(embedder.prefixes)}`);

  const rows = [];
  for (const name of options.systems) {
    try {
      for (const set of datasets) {
        await SYSTEMS[name]({ settings, embedder, reranker: options.reranker }, async (system) => {
          if (set === datasets[0]) console.log(`${name}: ${system.description}`);
          rows.push([set.name, name, ...(await runDataset(system, set, embedder))]);
          printNotice(rows.at(-1).join(' '));
        });
      }
    } catch (error) {
      // Continue, so that one failure does not discard the other systems' results.
      console.error(`${name} failed: ${error.message}`);
      process.exitCode = 1;
    }
  }
  console.log(formatTable([HEADINGS, ...datasets.flatMap(({ name }) => rows.filter(([set]) => set === name))]).join('\n'));
}
