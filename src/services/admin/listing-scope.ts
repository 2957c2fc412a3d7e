import { type Caller, canReadPrivate } from '../../core/domain/caller.js';
import type { Clock } from '../../core/util/time.js';
import { getRetentionStart, type Settings } from '../../infra/config/settings.js';
import { getSeqs } from '../../infra/store/dialects/sql-helpers.js';
import { listOwnerChannels } from '../../infra/store/queries/channels.js';
import type { MessageVisibility } from '../../infra/store/queries/message-listing.js';
import { requireWorkspace } from '../../infra/store/queries/workspaces.js';
import type { Store } from '../../infra/store/store.js';
import { resolveListedScopes } from '../../memory/scope-access.js';

export interface ListingDependencies {
  settings: Settings;
  store: Store;
  clock: Clock;
}

/** Returns the workspace's database handle, and which of its messages `caller` may list. Throws NOT_FOUND for an unknown workspace. */
export async function resolveListingScope(
  { settings, store, clock }: ListingDependencies,
  { workspace, ownerId = '' }: { workspace: string; ownerId?: string },
  caller: Caller,
) {
  const db = store.getWorkspaceDb((await requireWorkspace(store.kysely, workspace)).id);
  const retentionStart = Math.max(0, Math.ceil(getRetentionStart(settings, clock())));
  const visibility: MessageVisibility = {
    scopes: await resolveListedScopes(db, caller, ownerId),
    ownerChannelSeqs: ownerId ? getSeqs(await listOwnerChannels(db, ownerId)) : undefined,
    withAllRoles: canReadPrivate(caller),
    retentionStart,
  };
  return { db, visibility };
}
