// Measures how the time of Forget depends on the size of the store, and how erasure affects another workspace's Ingest.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { createCorpus } from '../lib/corpus.mjs';
import { withService } from '../lib/embedded-service.mjs';
import { STORES, selectNames, withStore } from '../lib/fixtures.mjs';
import { measureLatency, measureLatencyDuring, measureMs, waitUntilIndexed } from '../lib/measurement.mjs';

const workspace = 'large';
const CONCURRENT_CALL_COUNT = 10;
/** The number of Forget calls per round while the other workspace's Ingest is measured. */
const LOADED_FORGETS_PER_ROUND = 5;
const IDLE_INGESTS_PER_ROUND = 20;

const createToken = (id) => createHash('sha1').update(id).digest('hex').slice(0, 20);
const createMessage = (value) => ({ event: { case: 'message', value } });

/** Gives `count` evenly spaced messages a unique token and their own author, and returns those messages. */
function markTargets(events, count) {
  assert(events.length >= 2 * count, `--sizes must be at least ${2 * count} for this number of --rounds`);
  return Array.from({ length: count }, (_, i) => {
    const message = events[Math.floor((i * events.length) / count)].event.value;
    return Object.assign(message, { text: `${message.text} ${createToken(message.id)}`, authorId: `author-${message.id}` });
  });
}

/** Matches the end of each token, because the index compresses common prefixes. */
function countFilesWithTokens(directory, messages) {
  const input = messages.map(({ id }) => createToken(id).slice(-12)).join('\n');
  const { status, stdout } = spawnSync('grep', ['-rlaF', '-f', '-', directory], {
    input,
    encoding: 'utf8',
    env: { ...process.env, LC_ALL: 'C' },
  });
  assert(status === 0 || status === 1, `grep exited with status ${status}`);
  return stdout.split('\n').length - 1;
}

async function measureSize(service, dataDirectory, { size, rounds, messages }) {
  const { memory, admin } = service;
  const { events } = createCorpus(size, messages);
  const targets = markTargets(events, rounds * (2 + LOADED_FORGETS_PER_ROUND) + CONCURRENT_CALL_COUNT);
  const loadMs = await measureMs(async () => {
    for (let i = 0; i < events.length; i += 1000) await memory.ingest({ workspace, events: events.slice(i, i + 1000), async: true });
    await waitUntilIndexed(service, workspace);
  });
  assert(countFilesWithTokens(dataDirectory, targets) > 0, 'the tokens must be in the files before Forget');

  // The order mixes old and new messages.
  const remainingTargets = targets.toSorted((a, b) => createToken(a.id).localeCompare(createToken(b.id)));
  async function forget(selector, expectedCount) {
    const response = await memory.forget({ workspace, ...selector });
    assert(!response.indexPending && !response.scrubPending && response.messages === (expectedCount ?? response.messages));
    return response.messages;
  }
  const forgetMessage = () => forget({ sources: [remainingTargets.pop()].map(({ channel, id }) => ({ channel, id })) }, 1);
  const measureMedian = async (call) => (await measureLatency(call, (i) => i < rounds)).p50;
  const ingestIntoOtherWorkspace = (i) =>
    memory.ingest({ workspace: 'other', events: [createMessage({ text: `Ticket ${i} is closed.` })] });
  const measureIdleIngest = () => measureLatency(ingestIntoOtherWorkspace, (i) => i < rounds * IDLE_INGESTS_PER_ROUND);

  await measureIdleIngest();
  const times = {
    'load, s': loadMs / 1000,
    'one message': await measureMedian(forgetMessage),
    'an author of one message': await measureMedian(() => forget({ authorId: remainingTargets.pop().authorId }, 1)),
    'no match': await measureMedian((i) => forget({ sources: [{ channel: 'none', id: `absent-${i}` }] }, 0)),
    'ten at once': await measureMs(() => Promise.all(Array.from({ length: CONCURRENT_CALL_COUNT }, forgetMessage))),
  };
  const otherIngest = { idle: await measureIdleIngest() };
  async function measureWithOtherIngest(name, work) {
    const timeWork = async () => {
      times[`${name}, s`] = (await measureMs(work)) / 1000;
    };
    otherIngest[name] = await measureLatencyDuring(timeWork, ingestIntoOtherWorkspace);
  }
  await measureWithOtherIngest('Forget in a loop', async () => {
    while (remainingTargets.length > 0) await forgetMessage();
  });
  const fileCount = countFilesWithTokens(dataDirectory, targets);

  const [{ author, channel }] = targets;
  await measureWithOtherIngest('a large author', async () => {
    times['messages of that author'] = await forget({ authorId: author });
  });
  const privateMessage = createMessage({ channel, private: true, text: 'This channel is private now.' });
  await measureWithOtherIngest('a channel becomes private', () => memory.ingest({ workspace, events: [privateMessage], async: true }));
  await measureWithOtherIngest('DeleteWorkspace', () => admin.deleteWorkspace({ workspace }));
  return { times, otherIngest, fileCount };
}

export default async function benchmarkForget({ sizes = [5000, 500_000], rounds = 40, only = 'sqlite', messages }) {
  const [stores] = selectNames(only, STORES);
  for (const store of stores) {
    const results = [];
    for (const size of sizes) {
      const result = await withStore(store, (settings) =>
        withService({ ...settings, EMBEDDING_MODEL_GROUP: 'none' }, (service) =>
          measureSize(service, settings.DATA_DIR, { size, rounds, messages }),
        ),
      );
      results.push(result);
      console.log(`${store}, ${size} messages. Times are in ms unless noted. The second table is another workspace's Ingest.`);
      console.table(Object.fromEntries(Object.entries(result.times).map(([name, value]) => [name, Number(value.toFixed(2))])));
      console.table(result.otherIngest);
      assert.equal(result.fileCount, 0, 'forgotten text is still in the data directory');
    }
    const [smallest, largest] = [results[0], results.at(-1)];
    const formatRatio = (value, baseline, limit) => `${(value / baseline).toFixed(2)} (target: at most ${limit})`;
    console.log(`Forget, largest / smallest: ${formatRatio(largest.times['one message'], smallest.times['one message'], 2)}`);
    console.log(
      `Ingest p99, during Forget / idle: ${formatRatio(largest.otherIngest['Forget in a loop'].p99, largest.otherIngest.idle.p99, 3)}`,
    );
    console.log('Files with forgotten text: 0');
  }
}
