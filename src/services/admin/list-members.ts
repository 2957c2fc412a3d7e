import { decodePageToken, encodePageToken, getPageSize } from '../../core/api/pagination.js';
import type { Caller } from '../../core/domain/caller.js';
import type { ListMembersRequest } from '../../gen/memory/v1/admin_pb.js';
import type { Member } from '../../infra/store/queries/members.js';
import { listAuthorsAfter } from '../../infra/store/queries/message-listing.js';
import { type ListingDependencies, resolveListingScope } from './listing-scope.js';

/** The cursor is an author id. */
const CURSOR_PATTERN = /^[^\0]+$/;
/** Keeps a small page from needing one query for every few authors that are skipped. */
const MIN_BATCH_SIZE = 100;

export async function listMembers(deps: ListingDependencies, request: ListMembersRequest, caller: Caller) {
  const { db, visibility } = await resolveListingScope(deps, request, caller);
  const [queryKey, pageSize] = [['members', db.workspaceId], getPageSize(request)];
  const batchSize = Math.max(pageSize + 1, MIN_BATCH_SIZE);
  const members: Member[] = [];
  let afterAuthorId: string | undefined = decodePageToken(request.pageToken, queryKey, CURSOR_PATTERN) ?? '';
  while (afterAuthorId !== undefined && members.length <= pageSize) {
    const authors = await listAuthorsAfter(db, visibility, afterAuthorId, batchSize);
    members.push(...authors.flatMap(({ authorId, name }) => (name === null ? [] : { authorId, name })));
    afterAuthorId = authors[batchSize - 1]?.authorId;
  }
  const lastMember = members.length > pageSize ? members[pageSize - 1] : undefined;
  return { members: members.slice(0, pageSize), nextPageToken: lastMember ? encodePageToken(lastMember.authorId, queryKey) : '' };
}
