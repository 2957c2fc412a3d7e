import type { DeleteWorkspaceRequest } from '../../gen/memory/v1/admin_pb.js';
import { deleteRowsOfWorkspace, deleteWorkspaceRow, insertWorkspaceTombstone, scrubStore } from '../../infra/store/queries/deletion.js';
import { listUnfinishedDeletions, queueErasure } from '../../infra/store/queries/erasures.js';
import { findWorkspace, requireWorkspace } from '../../infra/store/queries/workspaces.js';
import type { Store } from '../../infra/store/store.js';
import { isIndexPurgePending } from '../../memory/erasure/index-purge.js';
import { runInPages, type TransactionRunner } from '../../memory/erasure/paging.js';
import { deleteWorkspacePage } from '../../memory/table-registry.js';
import type { ForgetDependencies } from './forget.js';

/** `runInPages` measures a page in events with their derived data. This many plain rows cost about as much to delete as one event. */
const ROWS_PER_EVENT = { sqlite: 4, postgres: 20 };

/** Deletes the rows of a workspace whose `workspaces` row is gone, and then its queue entry. Must run as a step of the `erase` job. */
export async function deleteWorkspaceRows(store: Store, workspaceId: number, signal: AbortSignal): Promise<void> {
  const db = store.getWorkspaceDb(workspaceId);
  // `Store.write` needs the `workspaces` row. For the same reason, nothing else can write to this workspace.
  const runInTransaction: TransactionRunner = (work) => store.kysely.transaction().execute((kysely) => work({ ...db, kysely }));
  await runInPages(store, runInTransaction, (tx, pageSize) => deleteWorkspacePage(tx, pageSize * ROWS_PER_EVENT[db.dialect]), signal);
  await deleteRowsOfWorkspace(db, 'erasures');
}

/**
 * Deletes a workspace. One short transaction makes it unreachable and frees its name; its rows are then deleted in pages. The tombstone
 * rejects only stream events published before the deletion. Repeating a request that failed midway completes it.
 */
export async function deleteWorkspace(
  { store, indexer, runner, eventConsumer, clock }: ForgetDependencies,
  { workspace }: DeleteWorkspaceRequest,
) {
  const workspaceIds = await listUnfinishedDeletions(store.kysely, workspace);
  // With NATS, a workspace that has no row may still have undelivered events and dead letters to purge.
  const existingWorkspace = await (eventConsumer || workspaceIds.length > 0 ? findWorkspace : requireWorkspace)(store.kysely, workspace);
  if (existingWorkspace) {
    await store.write(existingWorkspace.id, async (tx) => {
      await insertWorkspaceTombstone(tx.kysely, workspace, clock());
      await deleteRowsOfWorkspace(tx, 'erasures');
      await queueErasure(tx, { kind: 'workspace', key: workspace }, 0);
      await deleteWorkspaceRow(tx);
    });
    workspaceIds.push(existingWorkspace.id);
  } else await insertWorkspaceTombstone(store.kysely, workspace, clock());

  // First, because it frees disk space.
  const indexPending = await isIndexPurgePending(indexer.dropDeletedIndexes());
  // Before the rows, because the background job cannot do this: by then the name may belong to a new workspace.
  await eventConsumer?.purge(workspace, 'all');
  for (const id of workspaceIds) await runner.runExclusively('erase', id, (signal) => deleteWorkspaceRows(store, id, signal));
  return { indexPending, scrubPending: !(await scrubStore(store)) };
}
