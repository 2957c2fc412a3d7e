import { createInvalidFieldError, ServiceError } from '../../core/api/errors.js';
import type { Caller } from '../../core/domain/caller.js';
import { resolveChannel } from '../../core/domain/scope.js';
import { getEventSource, toSourceKey } from '../../core/domain/source-id.js';
import type { Clock } from '../../core/util/time.js';
import type { ForgetRequest } from '../../gen/memory/v1/memory_pb.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { listOwnerChannels } from '../../infra/store/queries/channels.js';
import { scrubStore } from '../../infra/store/queries/deletion.js';
import { deleteErasure, type ErasureKey } from '../../infra/store/queries/erasures.js';
import { findEvents } from '../../infra/store/queries/events.js';
import { findMemories } from '../../infra/store/queries/memories.js';
import { ensureWorkspace, getWorkspace, requireWorkspace } from '../../infra/store/queries/workspaces.js';
import type { ErasureRow } from '../../infra/store/schema.js';
import type { Store } from '../../infra/store/store.js';
import { type DeadLetterFilter, isIndexPurgePending, type PurgeDependencies } from '../../memory/erasure/index-purge.js';
import { assertScopesWritable, assertSourcesWritable, resolveOwnerId, resolveVisibleScopes } from '../../memory/scope-access.js';
import { ForgetOperation } from './forget-operation.js';

export type ForgetDependencies = PurgeDependencies & { clock: Clock };

type Workspace = { id: number; name: string };

/**
 * Throws NOT_FOUND unless every target exists and is visible to the request. Otherwise a guessed or leaked id could delete data in a
 * private channel, or create a tombstone that blocks a future message.
 */
async function assertTargetsAccessible(store: Store, db: WorkspaceDb, request: ForgetRequest, caller: Caller): Promise<void> {
  const { workspace, fromChannel, fromOwnerId, sources, memoryIds } = request;
  const { scopes } = await resolveVisibleScopes(store, caller, { workspace, channel: fromChannel, ownerId: fromOwnerId });
  const memories = (await findMemories(db, memoryIds)).filter(({ archivedBy }) => archivedBy !== 'privacy');
  const scopesByKey = new Map([
    ...(await findEvents(db, sources)).map((event) => [toSourceKey(getEventSource(event)), event.scope] as const),
    ...memories.map(({ id, scope }) => [id, scope] as const),
  ]);
  const targetScopes = [...sources.map(toSourceKey), ...memoryIds].map((key) => scopesByKey.get(key) ?? Number.NaN);
  if (!targetScopes.every((scope) => scopes.includes(scope)))
    throw new ServiceError(
      'NOT_FOUND',
      'an entry of sources or memoryIds does not exist, or is not visible from fromChannel and fromOwnerId',
    );
  await assertScopesWritable(db, caller, targetScopes);
  await assertSourcesWritable(db, caller, memories);
}

/** Erases what was deleted in SQL from the index, the store's files and the dead letters that match `filter`. */
async function purgeCopies(
  { store, indexer, runner, eventConsumer }: ForgetDependencies,
  { id, name }: Workspace,
  filter?: DeadLetterFilter,
) {
  const indexPending = await isIndexPurgePending(runner.runExclusively('keywords', id, () => indexer.purgeRemovals(id)));
  const scrubPending = !(await scrubStore(store));
  runner.scheduleStep('consolidate', id);
  if (filter) await eventConsumer?.purge(name, filter);
  return { indexPending, scrubPending };
}

/** Purges the copies of a deleted author, channel or owner, and removes `erasure` from the queue. */
async function finishErasure(deps: ForgetDependencies, workspace: Workspace, erasure: ErasureKey) {
  const { kind, key } = erasure;
  const ownerChannels = kind === 'owner' ? await listOwnerChannels(deps.store.getWorkspaceDb(workspace.id), key) : [];
  const pendingCleanup = await purgeCopies(deps, workspace, ({ authorId, channel, ownerId }) =>
    kind === 'owner'
      ? ownerId === key || ownerChannels.some((row) => row.channel === channel)
      : key === (kind === 'author' ? authorId : channel),
  );
  await deps.store.write(workspace.id, (tx) => deleteErasure(tx, erasure));
  return pendingCleanup;
}

/** Completes a Forget by author, channel or owner that was interrupted. Must run as a step of the `erase` job. */
export async function resumeForget(deps: ForgetDependencies, erasure: ErasureRow, signal: AbortSignal): Promise<void> {
  const workspace = await getWorkspace(deps.store.getWorkspaceDb(erasure.workspaceId));
  await new ForgetOperation(deps.store, workspace.id, false, deps.clock()).deleteInPages(erasure, signal);
  await finishErasure(deps, workspace, erasure);
}

async function runForget(deps: ForgetDependencies, workspace: Workspace, operation: ForgetOperation, request: ForgetRequest) {
  const { sources, memoryIds, authorId, channel, ownerId, validateOnly } = request;
  if (authorId || channel || ownerId) {
    const startErasure = () => operation.startErasure(authorId ? 'author' : channel ? 'channel' : 'owner', authorId || channel || ownerId);
    if (validateOnly) return operation.deleteInPages(await startErasure());
    // Excludes the background job, which would otherwise delete pages that the response must count.
    return deps.runner.runExclusively('erase', workspace.id, async (signal) => {
      const erasure = await startErasure();
      await operation.deleteInPages(erasure, signal);
      return finishErasure(deps, workspace, erasure);
    });
  }
  if (sources.length > 0) await operation.forgetSources(sources);
  const deletedSources = sources.length > 0 ? sources : await operation.forgetMemories(memoryIds, request.eraseSources);
  if (validateOnly) return undefined;
  const sourceKeys = new Set(deletedSources.map(toSourceKey));
  return purgeCopies(deps, workspace, sourceKeys.size > 0 ? (deadLetter) => sourceKeys.has(toSourceKey(deadLetter)) : undefined);
}

/** Applies an owner's default channel to `sources`, as Ingest does to events. */
const resolveSourceChannels = (request: ForgetRequest, ownerId: string): ForgetRequest => ({
  ...request,
  sources: request.sources.map((source) => ({ ...source, channel: resolveChannel(source.channel, ownerId) })),
});

/** Works even while memory is disabled. Idempotent: repeating a request that failed midway completes it. */
export async function forget(deps: ForgetDependencies, originalRequest: ForgetRequest, caller: Caller) {
  const request = resolveSourceChannels(originalRequest, resolveOwnerId(caller, originalRequest.fromOwnerId));
  const { store, eventConsumer } = deps;
  const { workspace: name, sources, memoryIds, authorId, channel, ownerId, validateOnly } = request;
  if ([sources, memoryIds, authorId, channel, ownerId].filter(({ length }) => length > 0).length !== 1)
    throw createInvalidFieldError('sources', 'or memoryIds or authorId or channel or ownerId must be set, and only one of them');
  const namesItems = sources.length + memoryIds.length > 0;
  for (const field of ['fromChannel', 'fromOwnerId'] as const)
    if (request[field] && !namesItems) throw createInvalidFieldError(field, 'is valid only with sources or memoryIds');
  const isRestricted = namesItems && Boolean(request.fromChannel || request.fromOwnerId || caller.boundOwnerId !== undefined);
  if (request.eraseSources && memoryIds.length === 0) throw createInvalidFieldError('eraseSources', 'is valid only with memoryIds');

  const now = deps.clock();
  // Create the workspace to hold the tombstones if necessary: all of its events may still be undelivered in the NATS stream.
  const mayExistOnlyInStream = eventConsumer && !validateOnly && !isRestricted && memoryIds.length === 0;
  const workspace = await (mayExistOnlyInStream ? ensureWorkspace(store.kysely, name, now) : requireWorkspace(store.kysely, name));
  if (isRestricted) await assertTargetsAccessible(store, store.getWorkspaceDb(workspace.id), request, caller);
  const operation = new ForgetOperation(store, workspace.id, validateOnly, now);
  const pendingCleanup = await runForget(deps, workspace, operation, request);
  const { memories, messages } = operation;
  return {
    memories: memories.count,
    withheldMemories: operation.withheldMemoryCount,
    messages: messages.count,
    sample: [...memories.sample, ...messages.sample],
    reinstated: validateOnly ? await operation.sampleReinstatedMemories() : [],
    ...(pendingCleanup ?? {}),
  };
}
