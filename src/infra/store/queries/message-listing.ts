// The queries of ListMessages, ListChannels and ListMembers.

import { sql } from 'kysely';
import type { IndexColumns } from '../../../core/domain/index-state.js';
import type { Scope } from '../../../core/domain/scope.js';
import {
  hideColumnFromIndexes,
  hideFromPlanner,
  hideValueFromPlanner,
  joinByPrimaryKey,
  matchErasureIndex,
  matchEventsInOrderIndex,
  matchInIndexOrder,
  matchListingIndex,
} from '../dialects/planner-hints.js';
import { createBulkSelect, matchAnyOf, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { ChannelRow, EventRow } from '../schema.js';
import { matchScopes } from '../staged-rows.js';
import { matchLabels } from './labels.js';

export interface MessageVisibility {
  /** Undefined for all scopes. */
  scopes: Scope[] | undefined;
  /** Includes system prompts and tool outputs. */
  withAllRoles: boolean;
  /** If the listing is filtered by owner, the owner's channels. */
  ownerChannelSeqs: number[] | undefined;
  /** Earlier messages have expired, even if Prune has not deleted them yet. */
  retentionStart: number;
}

export interface MessageListFilter extends MessageVisibility {
  channelSeq?: number | undefined;
  /** Requires `channelSeq`. Matches only recallable messages. */
  thread?: string | undefined;
  authorId?: string | undefined;
  tags: string[];
  from: number;
  /** Exclusive. */
  to: number;
}

/** The sort key of a listed message. */
export interface MessageKey {
  time: number;
  seq: number;
}

export type SortDirection = 'asc' | 'desc';

export type ListedMessage = Pick<
  EventRow,
  'seq' | 'time' | 'sourceId' | 'role' | 'author' | 'authorId' | 'thread' | 'text' | 'task' | 'failed' | 'editTime' | 'tags' | 'metadata'
> &
  IndexColumns & { channel: string; channelName: string; scope: Scope; ownerId: string };

const joinChannel = (db: WorkspaceDb) => joinByPrimaryKey(db, 'cross', 'channels', 'c', 'e."channelSeq"');

/** Matches the events `e`, of the channels `c`, that may be listed. */
function matchVisibleMessages({ scopes, withAllRoles, retentionStart }: MessageVisibility) {
  const isAuthorized = sql`${matchScopes(sql`c.scope`, scopes)} and ${withAllRoles ? sql`true` : sql`e.role not in ('system', 'tool')`}`;
  return hideFromPlanner(sql`e.hidden = '' and octet_length(e.text) > 0 and e.time >= ${retentionStart} and ${isAuthorized}`);
}

function matchFilter(filter: MessageListFilter) {
  const isByAuthor = filter.authorId === undefined ? sql`true` : sql`e."authorId" = ${filter.authorId}`;
  return sql`${matchVisibleMessages(filter)} and ${matchLabels('e', filter)} and ${hideFromPlanner(sql`e.time >= ${filter.from} and e.time < ${filter.to} and ${isByAuthor}`)}`;
}

/** Returns the conditions that select the index for `filter`. Those of an author and of an owner are not ordered by time. */
function matchListingExtent(db: WorkspaceDb, { channelSeq, thread, authorId, ownerChannelSeqs }: MessageListFilter) {
  if (thread !== undefined)
    return sql`e."channelSeq" = ${channelSeq} and e.thread = ${thread} and ${sql.raw(matchEventsInOrderIndex('e'))}`;
  if (channelSeq !== undefined) return sql`e."channelSeq" = ${channelSeq} and ${matchListingIndex('e', 'channel')}`;
  if (ownerChannelSeqs) return sql`${matchAnyOf(db, 'e.channelSeq', ownerChannelSeqs)} and ${matchListingIndex('e', 'channel')}`;
  return authorId === undefined ? matchListingIndex('e', 'workspace') : sql`e."authorId" = ${authorId} and ${matchErasureIndex('e')}`;
}

/** Returns the keys and text sizes of up to `limit` messages that follow `cursor` in `direction`. */
export async function listMessageKeys(
  db: WorkspaceDb,
  filter: MessageListFilter,
  cursor: MessageKey,
  direction: SortDirection,
  limit: number,
) {
  const range =
    direction === 'asc'
      ? sql`(e.time, e.seq) > (${cursor.time}, ${cursor.seq}) and e.time < ${filter.to}`
      : sql`(e.time, e.seq) < (${cursor.time}, ${cursor.seq}) and e.time >= ${Math.max(filter.from, filter.retentionStart)}`;
  const { rows } = await sql<MessageKey & { byteCount: number }>`
    select e.time, e.seq, octet_length(e.text) + octet_length(e.task) as "byteCount" from events e ${joinChannel(db)}
    where e."workspaceId" = ${db.workspaceId} and ${matchListingExtent(db, filter)} and ${range} and ${matchFilter(filter)}
    order by ${sql.raw(`e.time ${direction}, e.seq ${direction}`)} limit ${hideValueFromPlanner(limit)}`.execute(db.kysely);
  return rows;
}

const selectListedMessages = createBulkSelect<ListedMessage>({
  ...{ seq: 'e.seq', time: 'e.time', sourceId: 'e."sourceId"', role: 'e.role', author: 'e.author', authorId: 'e."authorId"' },
  ...{ thread: 'e.thread', text: 'e.text', task: 'e.task', failed: 'e.failed', editTime: 'e."editTime"' },
  ...{ channel: 'c.channel', channelName: 'c.name', scope: 'c.scope', ownerId: 'c."ownerId"', tags: 'e.tags', metadata: 'e.metadata' },
  ...{ recallable: 'e.recallable', revision: 'e.revision', faded: 'e.faded' },
  ...{ indexedRevision: 'e."indexedRevision"', embeddedRevision: 'e."embeddedRevision"' },
});

/** Returns the messages in the order of `seqs`. Applies `filter` again, because one may have been hidden since its key was read. */
export async function getListedMessages(db: WorkspaceDb, filter: MessageListFilter, seqs: number[]): Promise<ListedMessage[]> {
  const rows = await selectListedMessages(
    db,
    sql`from ${toValuesTable(db, seqs)} ${joinByPrimaryKey(db, 'cross', 'events', 'e', 'k.value')} ${joinChannel(db)} where ${matchFilter(filter)}`,
  );
  const rowsBySeq = new Map(rows.map((row) => [row.seq, row]));
  return seqs.flatMap((seq) => rowsBySeq.get(seq) ?? []);
}

/** Returns up to `limit` channels after `afterSeq` that have a visible message. */
export async function listVisibleChannels(db: WorkspaceDb, visibility: MessageVisibility, afterSeq: number, limit: number) {
  const lastMessageTime = sql`(select e.time from events e
    where e."workspaceId" = ${db.workspaceId} and e."channelSeq" = c.seq and ${matchListingIndex('e', 'channel')} and ${matchVisibleMessages(visibility)}
    order by e.time desc, e.seq desc limit 1)`;
  // The `case` skips a private channel without reading its messages.
  const isAuthorized = matchScopes(sql`c.scope`, visibility.scopes);
  const isOfOwner = visibility.ownerChannelSeqs ? matchAnyOf(db, 'c.seq', visibility.ownerChannelSeqs) : sql`true`;
  const { rows } = await sql<ChannelRow & { lastMessageTime: number }>`
    select c.*, ${lastMessageTime} as "lastMessageTime" from channels c
    where c."workspaceId" = ${db.workspaceId} and c.seq > ${afterSeq} and ${isOfOwner}
      and case when ${isAuthorized} then ${lastMessageTime} is not null else false end
    order by c.seq limit ${hideValueFromPlanner(limit)}`.execute(db.kysely);
  return rows;
}

/**
 * Returns up to `limit` author ids after `afterAuthorId`, with one index lookup for each. `name` is from the author's last visible and
 * recallable message. It is null if there is none, or if that is not a user message.
 */
export async function listAuthorsAfter(db: WorkspaceDb, visibility: MessageVisibility, afterAuthorId: string, limit: number) {
  const isInWorkspace = sql`e."workspaceId" = ${db.workspaceId} and ${matchErasureIndex('e')}`;
  const { rows } = await sql<{ authorId: string; name: string | null }>`
    with recursive authors (id, ordinal) as (
      select cast(${afterAuthorId} as text), 0
      union all
      select (select e."authorId" from events e where ${isInWorkspace} and e."authorId" > a.id order by e."authorId" limit 1), a.ordinal + 1
      from authors a where a.id is not null and a.ordinal < ${limit})
    select a.id as "authorId", (
      select case when e.role = 'user' then e.author end from events e ${joinChannel(db)}
      where ${isInWorkspace} and ${hideColumnFromIndexes('e.recallable')} = 1 and ${matchVisibleMessages(visibility)}
        and ${matchInIndexOrder('e.authorId', sql.ref('a.id'))} desc, e.seq desc limit 1) as name
    from authors a where a.id is not null and a.ordinal > 0 order by a.ordinal`.execute(db.kysely);
  return rows;
}
