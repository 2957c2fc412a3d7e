// Runs a steady mixed workload against one service process at a constant data size, to detect resource leaks and latency drift.
import { setTimeout as sleep } from 'node:timers/promises';
import { jetstream } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import { connectGrpc } from '../../dist/client/grpc.js';
import { publisher } from '../../dist/client/nats.js';
import { MINUTE } from '../../dist/core/util/time.js';
import { startNats } from '../../test/support/servers/nats.mjs';
import { startServiceProcess } from '../../test/support/service-process.mjs';
import { STORES, selectNames, withMockModels, withStore } from '../lib/fixtures.mjs';
import { measureMs } from '../lib/measurement.mjs';
import { collectMetrics, findExcessiveGrowth, GC_ON_SIGNAL_FLAGS } from './soak/process-metrics.mjs';
import { MESSAGE_COUNT, startActivities, workspace } from './soak/workload.mjs';

/** Rejects after a minute, so that a hung call is reported as an error and does not block the run. */
function withTimeout(work) {
  const { promise, reject } = Promise.withResolvers();
  const timer = setTimeout(() => reject(new Error('timed out after 60 seconds')), MINUTE);
  return Promise.race([work, promise]).finally(() => clearTimeout(timer));
}

/** Runs an activity every `intervalMs` until `signal` aborts, adds its errors to `failures`, and returns the run count. */
async function repeatActivity([name, intervalMs, work], signal, failures) {
  let runCount = 0;
  for (; !signal.aborted; runCount++) {
    const intervalElapsed = sleep(intervalMs, undefined, { signal }).catch(() => {});
    await withTimeout(work()).catch((error) => failures.push(`${name}: ${error.message}`));
    await intervalElapsed;
  }
  return runCount;
}

/** Waits up to 15 seconds for all events, including those from JetStream, to be applied. Returns failure messages. */
async function checkFinalState({ admin }) {
  for (let attempt = 1; ; attempt++) {
    const { messages, unindexed, parked, lastError } = (await admin.getWorkspace({ workspace })).workspace;
    if (messages === MESSAGE_COUNT && unindexed + parked === 0 && !lastError) return [];
    if (attempt === 30)
      return [`at the end, ${messages} messages for ${MESSAGE_COUNT}, ${unindexed} unindexed, ${parked} parked ${lastError}`];
    await sleep(500);
  }
}

async function runWorkload(clients, { minutes, skipGrowthCheck }, interruptSignal, failures) {
  const { service } = clients;
  const times = { Recall: [], Ingest: [] };
  const activities = await startActivities({ ...clients, recordLatency: async (name, work) => times[name].push(await measureMs(work)) });
  const stopController = new AbortController();
  const activitySummaries = Promise.all(
    activities.map(async (activity) => `${await repeatActivity(activity, stopController.signal, failures)} × ${activity[0]}`),
  );
  const [start, samples] = [performance.now(), []];
  const printRow = (cells) => console.log(cells.map((cell) => `${cell}`.padStart(11)).join(''));
  try {
    for (let tenth = 1; tenth <= 10; tenth++) {
      await sleep(Math.max(0, start + (tenth * minutes * MINUTE) / 10 - performance.now()), undefined, { signal: interruptSignal });
      // In a very short run, an interval can end before each RPC has a latency sample.
      while (failures.length === 0 && Object.values(times).some(({ length }) => length === 0))
        await sleep(50, undefined, { signal: interruptSignal });
      const intervalTimes = { Recall: times.Recall.splice(0), Ingest: times.Ingest.splice(0) };
      const metrics = await withTimeout(collectMetrics(service, intervalTimes, skipGrowthCheck ? 1 : 3));
      if (samples.push(metrics) === 1) printRow(['tenth', ...Object.keys(metrics)]);
      printRow([tenth, ...Object.values(metrics)]);
    }
  } finally {
    stopController.abort();
    console.log(`Ran ${(await activitySummaries).join('; ')}.`);
  }
  if (!skipGrowthCheck) failures.push(...findExcessiveGrowth(samples));
  failures.push(...(await withTimeout(checkFinalState(service))));
}

/** Returns failure messages. */
async function runSoak(settings, options, interruptSignal) {
  const failures = [];
  await using resources = new AsyncDisposableStack();
  const nats = resources.adopt(await startNats(), (server) => server.remove());
  const service = resources.adopt(await startServiceProcess({ ...settings, NATS_URL: nats.url, LOG_LEVEL: 'warn' }), ({ kill }) => kill());
  const grpc = resources.adopt(connectGrpc(new URL(service.grpcUrl).host), ({ close }) => close());
  const connection = resources.adopt(await connect({ servers: nats.url }), (client) => client.close());
  const clients = { service, grpc, stream: publisher(jetstream(connection)) };
  await runWorkload(clients, options, interruptSignal, failures).catch((error) => failures.push(`the run was aborted: ${error.message}`));
  const code = await withTimeout(service.kill('SIGTERM'));
  if (code !== 0) failures.push(`the service exited with code ${code}`);
  const logLines = (await service.log).split('\n').filter(Boolean);
  return [...failures, ...logLines.map((line) => `logged: ${line.replace(/"time":[^,]+,/, '')}`)];
}

export default async function benchmarkSoak({ minutes = 30, only, 'skip-growth-check': skipGrowthCheck }) {
  const [stores] = selectNames(only, STORES);
  process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ''} ${GC_ON_SIGNAL_FLAGS}`;
  const interrupt = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => interrupt.abort());
  await withMockModels(async (_, modelSettings) => {
    for (const store of stores) {
      if (interrupt.signal.aborted) return;
      console.log(`\n${store}, ${minutes} minutes. Times are ms. The heap is the main thread's, after a collection.`);
      const failures = await withStore(store, (storeSettings) =>
        runSoak({ ...modelSettings, ...storeSettings }, { minutes, skipGrowthCheck }, interrupt.signal),
      );
      console.log(failures.length > 0 ? 'FAILED' : `Passed: no errors${skipGrowthCheck ? '' : ', no growth and no drift'}.`);
      for (const [failure, occurrences] of Map.groupBy(failures, String)) console.log(`  ${occurrences.length} × ${failure}`);
      if (failures.length > 0) process.exitCode = 1;
    }
  });
}
