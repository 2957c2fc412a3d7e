import { SECOND } from '../../core/util/time.js';
import { scrubStore } from '../../infra/store/queries/deletion.js';
import { findNextErasure, listWorkspacesWithErasures } from '../../infra/store/queries/erasures.js';
import { finishPrivacyChanges } from '../../memory/erasure/channel-privacy.js';
import { correctTombstonesForClock } from '../../memory/tombstone-filter.js';
import { deleteWorkspaceRows } from './delete-workspace.js';
import { type ForgetDependencies, resumeForget } from './forget.js';

/** Scrubbing erases deleted text from SQLite's files. This bounds how long the old text of an edit or a deletion event stays there. */
const SCRUB_INTERVAL_MS = SECOND / 2;

/** Registers the background work of erasure. Like Forget, it also runs while memory is disabled. */
export function addErasureJobs(deps: ForgetDependencies): void {
  const { store, runner, clock } = deps;
  runner.addJob({
    name: 'erase',
    concurrency: 4,
    listDueWorkspaces: () => listWorkspacesWithErasures(store.kysely),
    async runStep(workspaceId, signal) {
      await finishPrivacyChanges(store, workspaceId, signal);
      const erasure = await findNextErasure(store.getWorkspaceDb(workspaceId), ['author', 'channel', 'owner', 'workspace']);
      if (!erasure) return false;
      await (erasure.kind === 'workspace' ? deleteWorkspaceRows(store, workspaceId, signal) : resumeForget(deps, erasure, signal));
      return true;
    },
  });
  // The timeout splits the sweep of a large file into several runs, so that it does not delay shutdown.
  runner.addPeriodicTask(async () => void (await scrubStore(store, 'ifErased', AbortSignal.timeout(SCRUB_INTERVAL_MS))), SCRUB_INTERVAL_MS);
  runner.addPeriodicTask(() => correctTombstonesForClock(store.kysely, clock()));
}
