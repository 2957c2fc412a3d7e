import { SECOND } from '../../core/util/time.js';
import type { Indexer } from '../search/indexer.js';
import type { SearchIndex } from '../search/search-index.js';
import { scheduleAllAudits } from '../store/queries/index-state.js';
import type { Store } from '../store/store.js';
import type { Logger } from '../telemetry/logger.js';
import type { IndexHealth } from './index-health.js';
import type { IndexLease } from './index-lease.js';
import type { Job, JobRunner } from './job-runner.js';

interface IndexJobDependencies {
  store: Store;
  index: SearchIndex;
  indexer: Indexer;
  indexHealth: IndexHealth;
  indexLease: IndexLease;
  runner: JobRunner;
  log: Logger;
}

const PING_INTERVAL_MS = SECOND / 2;

/** Pings the index periodically. After an outage it schedules an audit of every workspace, as the index may have lost data. */
function monitorIndexHealth({ store, index, indexHealth, runner, log }: IndexJobDependencies) {
  const health = { isDown: false };
  runner.addPeriodicTask(async () => {
    try {
      await index.ping();
    } catch (error) {
      health.isDown = true;
      throw error;
    }
    if (!health.isDown) return;
    await scheduleAllAudits(store.kysely);
    health.isDown = false;
    indexHealth.clearSearchFailure();
    runner.resetBackoff();
    log.info('the search index has recovered');
  }, PING_INTERVAL_MS);
  return health;
}

/**
 * Registers the indexing jobs. Keywords and vectors are separate jobs, so that a slow embedding model never delays keyword search.
 * An audit compares a workspace's index with the store, and queues the differences for repair.
 */
export function addIndexJobs(deps: IndexJobDependencies): void {
  const { indexer, indexLease, runner } = deps;
  const health = monitorIndexHealth(deps);
  const canWriteToIndex = () => indexLease.isHeld && !health.isDown;
  const addIndexJob = (job: Job) => runner.addJob({ ...job, isPaused: () => !canWriteToIndex() });

  addIndexJob({
    name: 'keywords',
    concurrency: 4,
    listDueWorkspaces: () => indexer.listPendingWorkspaces('keywords'),
    async runStep(workspaceId) {
      const hasMore = await indexer.indexKeywords(workspaceId);
      runner.scheduleStep('vectors', workspaceId);
      return hasMore;
    },
  });
  if (indexer.stages.includes('vectors')) {
    addIndexJob({
      name: 'vectors',
      concurrency: 4,
      listDueWorkspaces: () => indexer.listPendingWorkspaces('vectors'),
      runStep: (workspaceId, signal) => indexer.indexVectors(workspaceId, signal),
    });
  }
  addIndexJob({
    name: 'audit',
    concurrency: 1,
    listDueWorkspaces: () => indexer.listWorkspacesDueForAudit(),
    runStep: (workspaceId) => indexer.auditIndex(workspaceId),
  });
  runner.addPeriodicTask(async () => (canWriteToIndex() ? indexer.dropDeletedIndexes() : undefined));
  runner.addPeriodicTask(() => indexLease.renew());
}
