import { type Clock, MINUTE } from '../../core/util/time.js';
import type { Settings } from '../config/settings.js';
import type { WeaviateIndex } from '../search/weaviate/weaviate-index.js';
import { listIndexesUsedSince, saveIndexUses } from '../store/queries/index-access.js';
import type { Store } from '../store/store.js';
import type { IndexLease } from './index-lease.js';
import type { JobRunner } from './job-runner.js';

/**
 * Periodically deactivates idle tenants, which Weaviate does not do itself. Replicas share their access times through the store.
 * Returns a function that saves this replica's unsaved accesses; call it at shutdown.
 */
export function scheduleTenantDeactivation(
  index: WeaviateIndex,
  deps: { settings: Settings; store: Store; indexLease: IndexLease; runner: JobRunner; clock: Clock },
): () => Promise<void> {
  const { settings, store, indexLease, runner, clock } = deps;
  const idleMs = settings.WEAVIATE_IDLE_MINUTES * MINUTE;
  const saveAccesses = () => saveIndexUses(store, index.drainUsedWorkspaceIds(), clock());
  // Saved frequently, so that another replica does not deactivate a tenant that this one has just started to use.
  runner.addPeriodicTask(saveAccesses);
  runner.addPeriodicTask(
    async () => {
      await saveAccesses();
      if (indexLease.isHeld) await index.deactivateIdleTenants(await listIndexesUsedSince(store.kysely, clock() - idleMs));
    },
    Math.min(idleMs / 4, MINUTE),
  );
  return saveAccesses;
}
