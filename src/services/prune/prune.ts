import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { timestampMs } from '@bufbuild/protobuf/wkt';
import { AffectedItems, type AffectedReasonCode } from '../../core/api/affected-items.js';
import { createInvalidFieldError } from '../../core/api/errors.js';
import { computeDecayDurationMs, computeStrength, DEFAULT_IMPORTANCE, type DecayInput } from '../../core/domain/strength.js';
import { type Clock, DAY, HOUR } from '../../core/util/time.js';
import type { PruneRequest } from '../../gen/memory/v1/memory_pb.js';
import { getRetentionStart, type Settings } from '../../infra/config/settings.js';
import { assertMemoryEnabled } from '../../infra/config/workspace-settings.js';
import type { Job, JobRunner } from '../../infra/jobs/job-runner.js';
import type { Embedder } from '../../infra/models/embedding/embedder.js';
import type { Indexer } from '../../infra/search/indexer.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { scrubStore } from '../../infra/store/queries/deletion.js';
import { listPrunableMemories } from '../../infra/store/queries/memories.js';
import * as pruning from '../../infra/store/queries/pruning.js';
import { getWorkspace, requireWorkspace, updateWorkspace } from '../../infra/store/queries/workspaces.js';
import type { Store } from '../../infra/store/store.js';
import { expireMessages } from '../../memory/erasure/expiry.js';

import { isIndexPurgePending } from '../../memory/erasure/index-purge.js';
import { archiveMemories, dropMessageVectors } from '../../memory/revisions.js';

const PRUNE_INTERVAL_MS = 6 * HOUR;
const PAGE_SIZE = 500;

interface PruneDependencies {
  settings: Settings;
  store: Store;
  indexer: Indexer;
  embedder: Embedder | undefined;
  runner: JobRunner;
  accessRecorder: { flush(): Promise<void> };
  clock: Clock;
}

interface PruneOptions {
  workspaceId: number;
  now: number;
  isDryRun: boolean;
  /** If false, only the retention period is applied: items below `PRUNE_THRESHOLD` are kept. */
  applyDecay: boolean;
  signal?: AbortSignal;
}

async function pruneItems(
  { settings, store, accessRecorder }: PruneDependencies,
  { workspaceId, now, isDryRun, applyDecay, signal }: PruneOptions,
) {
  // Flush buffered accesses first, so that recently recalled items have their current strength.
  await store.runWithoutLeases(() => accessRecorder.flush());

  /**
   * Applies `applyAction` to each item for which `getReason` returns a non-empty string. Each page is read and updated in one transaction,
   * so an item that is concurrently pinned or accessed is not pruned.
   */
  async function processPages<Item extends Parameters<AffectedItems['add']>[0][number] & { seq: number }>(
    readPage: (db: WorkspaceDb, afterSeq: number) => Promise<Item[]>,
    reasonCode: AffectedReasonCode,
    getReason: (item: Item) => string,
    applyAction: (db: WorkspaceDb, items: Item[]) => Promise<void>,
  ): Promise<AffectedItems> {
    const affected = new AffectedItems();
    const createPageStep = (afterSeq: number) => async (db: WorkspaceDb) => {
      const page = await readPage(db, afterSeq);
      const items = page.filter(getReason);
      affected.add(items, reasonCode, getReason);
      if (!isDryRun && items.length > 0) await applyAction(db, items);
      return page[PAGE_SIZE - 1]?.seq;
    };
    for (let afterSeq: number | undefined = 0; afterSeq !== undefined;) {
      signal?.throwIfAborted();
      afterSeq = await (isDryRun
        ? createPageStep(afterSeq)(store.getWorkspaceDb(workspaceId))
        : store.write(workspaceId, createPageStep(afterSeq)));
      // SQLite reads run on the main thread, so a dry run would block Recall unless it yields between pages.
      await yieldToEventLoop();
    }
    return affected;
  }

  const strengthThreshold = settings.PRUNE_THRESHOLD;
  const formatDecayReason = (action: string, item: DecayInput) =>
    computeStrength(item, now) < strengthThreshold
      ? `${action}: unused for ${Math.floor((now - item.touchedAt) / DAY)} days, so its strength is ${computeStrength(item, now).toFixed(3)}, below ${strengthThreshold}`
      : '';
  const messageDecayInput = { kind: 'message', importance: DEFAULT_IMPORTANCE } as const;
  const retentionCutoff = getRetentionStart(settings, now);
  const noneAffected = new AffectedItems();

  const expired = settings.RETENTION_DAYS
    ? await processPages(
        (db, afterSeq) => pruning.listMessagesOlderThan(db, retentionCutoff, afterSeq, PAGE_SIZE),
        'EXPIRED',
        () => `destroyed: older than ${settings.RETENTION_DAYS} days`,
        expireMessages,
      )
    : noneAffected;
  if (!applyDecay) return { expired, memories: noneAffected, messages: noneAffected };
  const memories = await processPages(
    (db, afterSeq) => listPrunableMemories(db, afterSeq, PAGE_SIZE),
    'ARCHIVED',
    // In a dry run, provisional memories of expired task results still exist. Skip them: the actual run deletes them on expiry.
    (memory) => (memory.origin === 'task' && memory.time < retentionCutoff ? '' : formatDecayReason('archived', memory)),
    (db, items) => archiveMemories(db, items, 'prune'),
  );
  const messages = await processPages(
    (db, afterSeq) =>
      pruning.listDecayableMessages(db, Math.ceil(now - computeDecayDurationMs(messageDecayInput, strengthThreshold)), afterSeq, PAGE_SIZE),
    'VECTOR_REMOVED',
    (message) => (message.time < retentionCutoff ? '' : formatDecayReason('found by keyword only', { ...message, ...messageDecayInput })),
    dropMessageVectors,
  );
  return { expired, memories, messages };
}

/** Prunes one workspace, then erases expired messages and the vectors of a previous embedding model from the store and the index. */
async function runPrune(deps: PruneDependencies, workspaceId: number, applyDecay: boolean, signal: AbortSignal) {
  const { store, indexer, embedder, runner, clock } = deps;
  const now = clock();
  const result = await pruneItems(deps, { workspaceId, now, isDryRun: false, applyDecay, signal });
  await store.write(workspaceId, async (tx) => {
    const workspace = await getWorkspace(tx);
    if (embedder && indexer.isIndexCurrent(workspace) && !workspace.refilling) await pruning.deleteVectorsOfOtherModels(tx, embedder.key);
    await updateWorkspace(tx, { prunedAt: now });
  });
  if (!runner.isPaused('keywords'))
    await isIndexPurgePending(runner.runExclusively('keywords', workspaceId, () => indexer.purgeRemovals(workspaceId)));
  await scrubStore(store);
  runner.scheduleStep('keywords', workspaceId);
  return result;
}

export function createPruneJob(deps: PruneDependencies): Job {
  const { settings, store, clock } = deps;
  return {
    name: 'prune',
    concurrency: 1,
    listDueWorkspaces: () => pruning.listWorkspacesDueForPrune(store.kysely, clock(), PRUNE_INTERVAL_MS),
    async runStep(workspaceId, signal) {
      const { prunedAt, enabled } = await getWorkspace(store.getWorkspaceDb(workspaceId));
      if (Math.abs(clock() - prunedAt) >= PRUNE_INTERVAL_MS)
        await runPrune(deps, workspaceId, settings.PRUNE_ENABLED && enabled === 1, signal);
      return false;
    },
  };
}

export async function prune(deps: PruneDependencies, request: PruneRequest) {
  const { settings, store, runner, clock } = deps;
  if (request.now && !request.validateOnly) throw createInvalidFieldError('now', 'is only for a dry run: set validateOnly, or omit now');
  const workspace = await requireWorkspace(store.kysely, request.workspace);
  if (!request.validateOnly) assertMemoryEnabled(settings, workspace);
  const { memories, messages, expired } = await (request.validateOnly
    ? pruneItems(deps, {
        workspaceId: workspace.id,
        now: request.now ? timestampMs(request.now) : clock(),
        isDryRun: true,
        applyDecay: true,
      })
    : runner.runExclusively('prune', workspace.id, (signal) => runPrune(deps, workspace.id, true, signal)));
  const expiredSample = expired.sample.map((item) => (request.validateOnly ? item : { ...item, text: '' }));
  return {
    memories: memories.count,
    messages: messages.count,
    expired: expired.count,
    sample: [...memories.sample, ...messages.sample, ...expiredSample],
  };
}
