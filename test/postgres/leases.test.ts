import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { JobRunner } from '../../src/infra/jobs/job-runner.js';
import { LEASE_UNAVAILABLE, LeaseManager } from '../../src/infra/jobs/lease-manager.js';
import { openPostgres } from '../../src/infra/store/dialects/postgres.js';
import { ensureWorkspace, getWorkspace, incrementDroppedCount } from '../../src/infra/store/queries/workspaces.js';
import { createLogger } from '../../src/infra/telemetry/logger.js';
import { createTestBackend } from '../support/backend.js';

const LEASE_MS = 1000;

async function openTwoStores() {
  const { DATABASE_URL } = await createTestBackend();
  const stores = await Promise.all([0, 1].map(() => openPostgres(DATABASE_URL, LEASE_MS)));
  onTestFinished(() => Promise.all(stores.map((store) => store.close())));
  const { id } = await ensureWorkspace(stores[0].kysely, 'acme', 0);
  return { stores, id, getDroppedCount: async () => (await getWorkspace(stores[1].getWorkspaceDb(id))).droppedProposals };
}

test('writes fail with LEASE_LOST after another replica acquires the lease', async () => {
  const { stores, id, getDroppedCount } = await openTwoStores();
  const [firstManager, secondManager] = stores.map((store) => new LeaseManager(store, LEASE_MS));
  const takeOverLease = () => secondManager.withLease(id, 'job', () => stores[1].write(id, (tx) => incrementDroppedCount(tx, 10)));
  const staleHolder = firstManager.withLease(id, 'job', async () => {
    await stores[0].write(id, (tx) => incrementDroppedCount(tx, 1));
    await expect.poll(takeOverLease).not.toBe(LEASE_UNAVAILABLE);
    await stores[0].write(id, (tx) => incrementDroppedCount(tx, 100));
  });
  await expect(staleHolder).rejects.toMatchObject({ reason: 'LEASE_LOST' });
  expect(await getDroppedCount()).toBe(11);
});

test('a transaction that is idle for longer than the lease is aborted and releases its lock', async () => {
  const { stores, id, getDroppedCount } = await openTwoStores();
  const idleTransaction = stores[0].write(id, async (tx) => {
    await incrementDroppedCount(tx, 1);
    await stores[1].write(id, (other) => incrementDroppedCount(other, 10));
  });
  await expect(idleTransaction).rejects.toMatchObject({ reason: 'STORE_UNAVAILABLE' });
  expect(await getDroppedCount()).toBe(10);
});

test('work that takes longer than the lease duration never runs on two replicas concurrently', async () => {
  const { stores, id } = await openTwoStores();
  const steps = [];
  const runners = stores.map((store) => new JobRunner({ store, clock: Date.now, log: createLogger('silent'), leaseMs: LEASE_MS }));
  for (const runner of runners) runner.start();
  const runSlowStep = async () => {
    steps.push('start');
    await sleep(2 * LEASE_MS);
    steps.push('end');
  };
  await Promise.all(runners.map((runner) => runner.runExclusively('job', id, runSlowStep)));
  await Promise.all(runners.map((runner) => runner.stop()));
  expect(steps).toEqual(['start', 'end', 'start', 'end']);
});
