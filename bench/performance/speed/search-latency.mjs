import { computeQuantile, measureMs } from '../../lib/measurement.mjs';

const CALLER_COUNT = 8;
const BATCH_SIZE = 200;

export const toRatePerSecond = (count, ms) => Math.round((1000 * count) / ms);
export const roundMs = (ms) => Number(ms.toFixed(2));

/**
 * Runs searches sequentially, and returns the milliseconds of those with hits. `queries` is an iterator, so no query repeats.
 * Continues while `shouldContinue(queryCount, sampleCount)` is true.
 */
export async function measureSearchTimes(search, queries, shouldContinue) {
  const durationsMs = [];
  for (let queryCount = 0; shouldContinue(queryCount, durationsMs.length); queryCount++) {
    const { value: query, done } = queries.next();
    if (done) throw new Error('no unused queries remain: increase --sizes');
    let hitCount = 0;
    const ms = await measureMs(async () => (hitCount = await search(query)));
    if (hitCount > 0) durationsMs.push(ms);
  }
  return durationsMs;
}

/** Runs `count` searches from `callerCount` concurrent callers. Returns the milliseconds of those with hits, and the elapsed time. */
async function measureBatch({ search, queries }, count, callerCount) {
  let remainingCount = count;
  const startTime = performance.now();
  const callers = Array.from({ length: callerCount }, () => measureSearchTimes(search, queries, () => remainingCount-- > 0));
  return { durationsMs: (await Promise.all(callers)).flat(), elapsedMs: performance.now() - startTime };
}

/** The systems alternate in batches, so that a change in the host's speed affects all alike. Returns each system's totals. */
async function measureAlternately(systems, count, callerCount) {
  const totals = systems.map(() => ({ durationsMs: [], elapsedMs: 0 }));
  for (let remainingCount = count; remainingCount > 0; remainingCount -= BATCH_SIZE) {
    for (const [i, system] of systems.entries()) {
      const { durationsMs, elapsedMs } = await measureBatch(system, Math.min(BATCH_SIZE, remainingCount), callerCount);
      totals[i].durationsMs.push(...durationsMs);
      totals[i].elapsedMs += elapsedMs;
    }
  }
  return totals;
}

/** Returns a row of metrics for each `{ search, queries }` in `systems`, after a warm-up of `count / 2` searches. */
export async function measureSearchSpeeds(systems, count) {
  await measureAlternately(systems, count / 2, 1);
  const sequentialTotals = await measureAlternately(systems, count, 1);
  const concurrentTotals = await measureAlternately(systems, count, CALLER_COUNT);
  return sequentialTotals.map(({ durationsMs }, i) => ({
    p50: roundMs(computeQuantile(durationsMs, 0.5)),
    p99: roundMs(computeQuantile(durationsMs, 0.99)),
    'calls/s': Number(((1000 * concurrentTotals[i].durationsMs.length) / concurrentTotals[i].elapsedMs).toFixed(1)),
    'not counted, %': Math.round(100 - (100 * durationsMs.length) / count),
  }));
}
