import type { Caller } from '../../core/domain/caller.js';
import type { Embedder } from '../../infra/models/embedding/embedder.js';
import type { RowCache } from '../../infra/store/cache/row-cache.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import type { Store } from '../../infra/store/store.js';
import { resolveVisibleScopes, type ScopedRequest } from '../../memory/scope-access.js';

export interface OpenWorkspaceDependencies {
  store: Store;
  rowCache: RowCache;
  embedder: Embedder | undefined;
}

/** Returns the workspace, the scopes that `request` sees, and a handle that reads through the cache. Undefined for an unknown workspace. */
export async function openWorkspace({ store, rowCache, embedder }: OpenWorkspaceDependencies, caller: Caller, request: ScopedRequest) {
  const { workspace, newEvents, ...access } = await resolveVisibleScopes(store, caller, request, rowCache.getLastSeq(request.workspace));
  if (!workspace) return undefined;
  const cache = { ...rowCache.getSnapshot(workspace, newEvents), hasEmbedder: embedder !== undefined };
  const db: WorkspaceDb = { ...store.getRecallDb(workspace.id), cache };
  return { ...access, workspace, db };
}
