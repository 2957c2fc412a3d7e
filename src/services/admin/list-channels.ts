import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { fetchPage } from '../../core/api/pagination.js';
import type { Caller } from '../../core/domain/caller.js';
import { SHARED_SCOPE } from '../../core/domain/scope.js';
import type { ListChannelsRequest } from '../../gen/memory/v1/admin_pb.js';
import { listVisibleChannels } from '../../infra/store/queries/message-listing.js';
import { type ListingDependencies, resolveListingScope } from './listing-scope.js';

export async function listChannels(deps: ListingDependencies, request: ListChannelsRequest, caller: Caller) {
  const { db, visibility } = await resolveListingScope(deps, request, caller);
  const { rows, nextPageToken } = await fetchPage({
    request,
    queryKey: ['channels', db.workspaceId, request.ownerId],
    fetchRows: (afterSeq = 0, limit) => listVisibleChannels(db, visibility, afterSeq, limit),
    getCursor: ({ seq }) => seq,
  });
  const channels = rows.map(({ channel, name, scope, ownerId, lastMessageTime }) => ({
    ownerId,
    channel,
    name,
    private: scope !== SHARED_SCOPE,
    lastMessageTime: timestampFromMs(lastMessageTime),
  }));
  return { channels, nextPageToken };
}
