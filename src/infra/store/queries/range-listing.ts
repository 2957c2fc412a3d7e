// Lists the newest items of a time range, for a query that has no terms to search for.

import { sql } from 'kysely';
import type { MemoryKind } from '../../../core/domain/kinds.js';
import type { LabelFilter } from '../../../core/domain/labels.js';
import { type Scope, SHARED_SCOPE } from '../../../core/domain/scope.js';
import { cacheValue } from '../cache/row-cache.js';
import {
  hideColumnFromIndexes,
  hideValueFromPlanner,
  isFlagSet,
  joinByPrimaryKey,
  matchErasureIndex,
  matchInIndexOrder,
  matchListingIndex,
} from '../dialects/planner-hints.js';
import { getSeqs, matchAnyOf, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';
import { matchLiveRows } from '../staged-rows.js';
import { matchLabels } from './labels.js';
import { SHORT_TEXT_SQL } from './long-texts.js';

const PREVIEW_LENGTH = 600;
const [MAX_SPARSE_CHANNELS, MIN_CHANNELS_FOR_SPARSE_SCAN] = [100, 400];

export interface RangeFilter extends LabelFilter {
  scopes: Scope[];
  from: number;
  /** Exclusive. */
  to: number;
}

export interface MessageFilter extends RangeFilter {
  author?: string;
  authorId?: string;
  minTextBytes?: number;
}

export interface MessagePreview {
  seq: number;
  time: number;
  author: string;
  /** The start of the text, or null if the text is too long to read in bulk. */
  preview: string | null;
}

/** Returns the last condition of a query for recallable messages, followed by its order. */
function matchAuthorNewestFirst({ author, authorId }: MessageFilter) {
  if (authorId !== undefined)
    return sql`${matchErasureIndex('e')} and ${hideColumnFromIndexes('e.recallable')} = 1
      and ${matchInIndexOrder('e.authorId', sql.val(authorId))} desc, e.seq desc`;
  const order = author === undefined ? sql`order by` : sql`and ${matchInIndexOrder('e.author', sql.val(author))} desc,`;
  return sql`${isFlagSet('e.recallable')} ${order} e.time desc`;
}

/** Returns the channels of `scopes` if they are private, or a few among many. A scan by time would skip most of its rows. */
const findSparseChannelSeqs = (db: WorkspaceDb, scopes: Scope[]) =>
  cacheValue(db, 'latest', ['sparse channels', scopes], async () => {
    const channels = db.kysely.selectFrom('channels').select('seq').where('workspaceId', '=', db.workspaceId);
    if (scopes.includes(SHARED_SCOPE) && !(await channels.limit(1).offset(MIN_CHANNELS_FOR_SPARSE_SCAN).executeTakeFirst()))
      return undefined;
    const rows = await channels
      .where(matchLiveRows(sql`scope`))
      .where('scope', 'in', scopes)
      .limit(MAX_SPARSE_CHANNELS + 1)
      .execute();
    return rows.length > MAX_SPARSE_CHANNELS ? undefined : getSeqs(rows);
  });

/** Returns the newest messages that match `filter`. With `authorId`, they are the last to have arrived, which is the order of its index. */
export async function listMessagePreviews(db: WorkspaceDb, filter: MessageFilter, limit: number): Promise<MessagePreview[]> {
  const { scopes, from, to, minTextBytes = 0, author, authorId } = filter;
  const columns = sql.raw(`e.seq, e.time, e.author, substr(${SHORT_TEXT_SQL}, 1, ${PREVIEW_LENGTH}) as preview`);
  const limitClause = sql`limit ${hideValueFromPlanner(limit)}`;
  const isMatch = sql`e."workspaceId" = ${db.workspaceId} and e.time >= ${from} and e.time < ${to}
    and octet_length(e.text) >= ${minTextBytes} and ${matchLabels('e', filter)}`;
  const joinChannel = joinByPrimaryKey(db, 'cross', 'channels', 'c', 'e."channelSeq"');
  const isVisible = sql`c.scope in (${sql.join(scopes)})`;
  const channelSeqs = (author ?? authorId) === undefined ? (filter.channelSeqs ?? (await findSparseChannelSeqs(db, scopes))) : undefined;
  if (channelSeqs?.length === 0) return [];

  const selectNewestInChannel = (selection: string) => sql`(select ${sql.raw(selection)} from events e
    where e."channelSeq" = k.value and ${matchListingIndex('e', 'channel')} and ${hideColumnFromIndexes('e.recallable')} = 1 and ${isMatch}
    order by e.time desc, e.seq desc ${limitClause})`;
  const query = channelSeqs
    ? sql<MessagePreview>`select ${columns} from ${toValuesTable(db, channelSeqs)} cross join
        ${db.dialect === 'sqlite' ? sql`events e on e.rowid in ${selectNewestInChannel('e.rowid')}` : sql`lateral ${selectNewestInChannel('e.*')} e`}
        ${joinChannel} where ${isVisible} order by e.time desc, e.seq desc ${limitClause}`
    : sql<MessagePreview>`select ${columns} from events e ${joinChannel}
        where ${isVisible} and ${isMatch} and ${matchAuthorNewestFirst(filter)} ${limitClause}`;
  return (await query.execute(db.kysely)).rows;
}

/** Returns the newest memories of `kinds` in the range that were not superseded at `validAt`. */
export const listMemoriesInRange = (db: WorkspaceDb, filter: RangeFilter & { kinds: MemoryKind[]; validAt: number }, limit: number) =>
  db.kysely
    .selectFrom('memories as m')
    .select(['seq', 'revision', 'text', 'kind', 'subjectId'])
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'kind', filter.kinds))
    .where('scope', 'in', filter.scopes)
    .where(matchLabels('m', filter))
    .where(isFlagSet('recallable'))
    .where('time', '>=', filter.from)
    .where('time', '<', filter.to)
    .where(({ eb, or }) => or([eb('validTo', 'is', null), eb('validTo', '>', filter.validAt)]))
    .orderBy('time', 'desc')
    .limit(limit)
    .execute();
