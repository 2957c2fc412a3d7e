// Compares Recall under a selective filter with an unfiltered Recall of the same messages. Workspace `shared` has a tag on 1% of them.
// In workspace `owned`, four fifths of them are private to an owner, four messages each.
import { Kind } from '../../dist/client/connect.js';
import { findProgram } from '../../test/support/servers/programs.mjs';
import { withCluster } from '../lib/cluster.mjs';
import { createCorpus, createSeededRandom } from '../lib/corpus.mjs';
import { withService } from '../lib/embedded-service.mjs';
import { selectNames } from '../lib/fixtures.mjs';
import { computeQuantile, ingestEvents, measureMs, startMockEmbedder, waitUntilIdle, waitUntilIndexed } from '../lib/measurement.mjs';

const TAG_COUNT = 100;
/** Of each group of consecutive messages, the first is shared and the others belong to one owner. */
const GROUP_SIZE = 5;
const QUERY_WORD_COUNT = 6;

const getTag = (i) => `repo:${i % TAG_COUNT}`;
const getOwnerId = (i) => (i % GROUP_SIZE === 0 ? '' : `owner-${Math.floor(i / GROUP_SIZE)}`);
const splitWords = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

/** `createRequest(i)` has a filter that message `i` passes, and `isIncluded(i, j)` is whether message `j` passes it too. */
const CASES = {
  unfiltered: { createRequest: () => ({ workspace: 'shared' }), isIncluded: () => true },
  tag: { createRequest: (i) => ({ workspace: 'shared', tags: [getTag(i)] }), isIncluded: (i, j) => getTag(i) === getTag(j) },
  owner: {
    createRequest: (i) => ({ workspace: 'owned', ownerId: getOwnerId(i) }),
    isIncluded: (i, j) => [getOwnerId(i), ''].includes(getOwnerId(j)),
  },
};

async function loadWorkspaces(service, messages) {
  const fieldsByWorkspace = {
    shared: (i) => ({ tags: [getTag(i)] }),
    owned: (i) => getOwnerId(i) && { ownerId: getOwnerId(i), channel: `chat-${getOwnerId(i)}` },
  };
  for (const [workspace, getFields] of Object.entries(fieldsByWorkspace)) {
    const events = messages.map((message, i) => ({ event: { case: 'message', value: { ...message, ...getFields(i) } } }));
    await ingestEvents(service, workspace, events);
    await waitUntilIndexed(service, workspace);
    await service.memory.recall({ workspace, query: messages[0].text });
  }
  await waitUntilIdle(service.child.pid);
}

/** The cases take turns. Each query has the first words of a random message, and the first half of the queries is a warm-up. */
async function measureCases(service, messages, queryCount) {
  await loadWorkspaces(service, messages);
  const random = createSeededRandom(11);
  const samples = [];
  for (let round = 0; round < 2 * queryCount; round++) {
    for (const [name, { createRequest }] of Object.entries(CASES)) {
      const sourceIndex = GROUP_SIZE * Math.floor((random() * messages.length) / GROUP_SIZE) + 1 + (round % (GROUP_SIZE - 1));
      const words = splitWords(messages[Math.min(sourceIndex, messages.length - 1)].text).slice(0, QUERY_WORD_COUNT);
      let response = null;
      const request = { ...createRequest(sourceIndex), query: words.join(' ') || 'empty' };
      const ms = await measureMs(async () => (response = await service.memory.recall(request)));
      if (response.degraded.length > 0) throw new Error(`a Recall of case ${name} was degraded: ${response.degraded}`);
      const foundIndexes = response.items.filter(({ kind }) => kind === Kind.MESSAGE).map(({ sources }) => Number(sources[0].id.slice(1)));
      if (round >= queryCount) samples.push({ name, sourceIndex, words, ms, foundIndexes });
    }
  }
  return Map.groupBy(samples, ({ name }) => name);
}

/** The exact search scans the messages for those that pass the filter and have every word of the query. */
function summarizeCase(name, samples, wordSets) {
  const { isIncluded } = CASES[name];
  let [expectedCount, foundCount, outsideCount] = [0, 0, 0];
  for (const { sourceIndex, words, foundIndexes } of samples) {
    for (const [j, wordSet] of wordSets.entries()) {
      if (!words.every((word) => wordSet.has(word)) || !isIncluded(sourceIndex, j)) continue;
      expectedCount++;
      if (foundIndexes.includes(j)) foundCount++;
    }
    outsideCount += foundIndexes.filter((j) => !isIncluded(sourceIndex, j)).length;
  }
  const durationsMs = samples.map(({ ms }) => ms);
  const [p50, p99] = [0.5, 0.99].map((fraction) => Number(computeQuantile(durationsMs, fraction).toFixed(2)));
  return { p50, p99, 'exact matches found': Number((foundCount / expectedCount).toFixed(3)), 'items outside the filter': outsideCount };
}

export default async function benchmarkFilters({ sizes = [50_000], queries: queryCount = 200, only, messages: file }) {
  const [indexes] = selectNames(only, ['embedded', 'weaviate']);
  const settings = await startMockEmbedder();
  const runners = {
    embedded: (work) => withService(settings, work),
    weaviate: (work) => withCluster(settings, async ({ startReplica }) => work(await startReplica())),
  };
  const rows = {};
  for (const index of indexes) {
    if (index === 'weaviate' && !findProgram('weaviate')) {
      console.warn('Skipping Weaviate, which is not on PATH.');
      continue;
    }
    for (const size of sizes) {
      const messages = createCorpus(size, file).events.map(({ event }) => event.value);
      const samplesByCase = await runners[index]((service) => measureCases(service, messages, queryCount));
      const wordSets = messages.map(({ text }) => new Set(splitWords(text)));
      for (const [name, samples] of samplesByCase) {
        const row = summarizeCase(name, samples, wordSets);
        const unfilteredMs = rows[`${index} ${size} unfiltered`]?.p50 ?? row.p50;
        rows[`${index} ${size} ${name}`] = { ...row, 'p50 / unfiltered': Number((row.p50 / unfilteredMs).toFixed(2)) };
      }
    }
  }
  console.log('Times in ms. Embeddings: a zero-latency mock on loopback.');
  console.table(rows);
}
