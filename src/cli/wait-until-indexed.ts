import { setTimeout as sleep } from 'node:timers/promises';
import type { Clients, Workspace } from '../client/connect.js';
import { formatCount, printNotice, quoteShellArgument } from './terminal/output.js';
import { createProgressBar } from './terminal/progress-bar.js';

const [MIN_POLL_INTERVAL_MS, MAX_POLL_INTERVAL_MS] = [250, 10_000];
/** The poll interval as a multiple of the duration of the last GetWorkspace call. */
const POLL_INTERVAL_FACTOR = 10;

export async function fetchWorkspace({ admin }: Clients, workspaceName: string): Promise<Workspace> {
  const { workspace } = await admin.getWorkspace({ workspace: workspaceName });
  if (!workspace) throw new Error('the service returned no workspace');
  return workspace;
}

/** Polls with a progress bar until the workspace is fully indexed or indexing fails. Returns the last status. */
export async function waitUntilIndexed(clients: Clients, workspaceName: string): Promise<Workspace> {
  let workspace = await fetchWorkspace(clients, workspaceName);
  const initialUnindexedCount = workspace.unindexed;
  const progressBar = createProgressBar('Indexing', initialUnindexedCount);
  let pollIntervalMs = MIN_POLL_INTERVAL_MS;
  while (workspace.unindexed > 0 && !workspace.indexingFailed) {
    progressBar.update(initialUnindexedCount - workspace.unindexed);
    await sleep(pollIntervalMs);
    const startTime = performance.now();
    workspace = await fetchWorkspace(clients, workspaceName);
    // GetWorkspace counts rows, which competes with indexing in a large workspace, so the interval grows with the call's duration.
    pollIntervalMs = Math.min(MAX_POLL_INTERVAL_MS, Math.max(MIN_POLL_INTERVAL_MS, POLL_INTERVAL_FACTOR * (performance.now() - startTime)));
  }
  progressBar.clear();
  return workspace;
}

/** Prints each workspace condition that needs user action, with the command that resolves it. */
export function printBacklogNotices({ name, deferred, parked, lastError, settings }: Workspace): void {
  if (!settings?.enabled)
    printNotice(
      `${name}: memory is disabled. If \`memoryd doctor\` shows that the service is enabled, run: memoryd workspaces set --workspace=${quoteShellArgument(name)} --enable`,
    );
  const consolidateCommand = `memoryd consolidate --workspace=${quoteShellArgument(name)}`;
  if (deferred > 0)
    printNotice(
      `${name}: ${formatCount(deferred, 'older message')} can be recalled verbatim. To consolidate them too: ${consolidateCommand} --all-history`,
    );
  if (parked > 0)
    printNotice(`${name}: the chat model failed on ${formatCount(parked, 'message')}. To retry: ${consolidateCommand} --retry`);
  if (lastError) printNotice(`${name}: a background job is failing: ${lastError}`);
}
