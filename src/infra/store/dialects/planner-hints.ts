// Every SQL construct that exists only to steer a query planner. None changes a result.
// PostgreSQL has no statistics for a workspace until the next ANALYZE and estimates it at one row, so most hints remove its choice of plan.
import { type Expression, type LimitNode, PostgresQueryCompiler, type RawBuilder, type SqlBool, SqliteQueryCompiler, sql } from 'kysely';
import type { Tables } from '../schema.js';
import type { WorkspaceDb } from './sql-helpers.js';

/** Returns `column` as an expression that no index matches, so that a condition on it does not choose the index. */
export const hideColumnFromIndexes = (column: string, type: 'number' | 'text' = 'number'): RawBuilder<unknown> =>
  type === 'number' ? sql`${sql.ref(column)} + 0` : sql`${sql.ref(column)} || ''`;

/** Hides the selectivity of `condition` in keyset pagination. A planner that estimates it as rare would sort all matches for each page. */
export const hideFromPlanner = (condition: Expression<unknown>): RawBuilder<SqlBool> =>
  sql`case when ${condition} then true else false end`;

/** Hides `value` from the estimates. PostgreSQL plans a prepared statement again on each run while known values make the plan look cheaper. */
export const hideValueFromPlanner = (value: number): RawBuilder<number> => sql`(select cast(${value} as bigint))`;

/** `column = 1` with a literal, because a planner uses a partial index only if it can match the condition at plan time. */
export const isFlagSet = (column: string): RawBuilder<SqlBool> => sql`${sql.ref(column)} = 1`;

/** Matches recallable rows of the events table `alias`, spelled so that the only partial index that applies is `eventsInOrder`. */
export const matchEventsInOrderIndex = (alias: string): string => `${alias}.recallable > 0`;

/** Matches every event or memory. Only a query with this condition can use the indexes by author id, channel, subject and scope. */
export const matchErasureIndex = (alias: string): RawBuilder<SqlBool> => sql.raw(`${alias}.revision > 0`);

/** Matches unhidden events, spelled so that the only partial index that applies is the one that orders a workspace or a channel by time. */
export const matchListingIndex = (alias: string, extent: 'workspace' | 'channel'): RawBuilder<SqlBool> =>
  sql.raw(extent === 'workspace' ? `length(${alias}.hidden) = 0` : `${alias}.hidden || '' = ''`);

/** Matches the cited links `alias` of a memory. It reads a column that the index by event lacks, or SQLite would scan that whole index. */
export const matchCitedLinks = (alias: string): RawBuilder<SqlBool> =>
  sql.raw(`${alias}.cited = 1 and ${alias}."statedAt" + 0 is not null`);

/** A redundant range over `values`. PostgreSQL uses it as an index condition even where it would scan the workspace for `= any(...)`. */
export function matchValueRange(column: string, values: readonly number[]): RawBuilder<SqlBool> {
  const sortedValues = values.toSorted((a, b) => a - b);
  return sql`${sql.ref(column)} between ${sortedValues[0]} and ${sortedValues.at(-1)}`;
}

/** `exists`, evaluated once per row. PostgreSQL would otherwise plan a join, which is quadratic on tables that it estimates as tiny. */
export const buildExistsProbe = (query: Expression<unknown>): RawBuilder<boolean> => sql`exists (${query} limit 1 offset 0)`;

/** `column = value` as the last condition of a query. The order makes PostgreSQL choose the index on `column` over others that cost the same. */
export const matchInIndexOrder = (column: string, value: Expression<unknown>): RawBuilder<unknown> =>
  sql`${sql.ref(column)} between ${value} and ${value} order by ${sql.ref(column)}`;

/** Joins the workspace's row of `table` whose `seq` is `keyExpression`, by primary key. `offset 0` stops PostgreSQL from flattening it. */
export function joinByPrimaryKey(
  { dialect, workspaceId }: WorkspaceDb,
  joinType: 'cross' | 'left',
  table: keyof Tables,
  alias: string,
  keyExpression: string,
) {
  const [aliasedTable, condition] = [`"${table}" ${alias}`, `${alias}.seq = ${keyExpression} and ${alias}."workspaceId" =`];
  return dialect === 'sqlite'
    ? sql`${sql.raw(`${joinType} join ${aliasedTable} on ${condition}`)} ${workspaceId}`
    : sql`${sql.raw(`${joinType} join lateral (select * from ${aliasedTable} where ${condition}`)} ${workspaceId} offset 0) ${sql.raw(joinType === 'left' ? `${alias} on true` : alias)}`;
}

/** Joins the rows of `table` that match `condition`, with one index lookup for each outer row. */
export function joinByLookup(
  { dialect }: WorkspaceDb,
  table: keyof Tables,
  alias: string,
  condition: Expression<unknown>,
): RawBuilder<unknown> {
  const aliasedTable = sql.raw(`"${table}" ${alias}`);
  return dialect === 'sqlite'
    ? sql`cross join ${aliasedTable} on ${condition}`
    : sql`cross join lateral (select * from ${aliasedTable} where ${condition} offset 0) ${sql.raw(alias)}`;
}

/** Joins, as `e`, the events whose `sourceId` is `keyExpression`. On PostgreSQL only `eventsBySource` matches the row comparison. */
export function joinEventsBySourceId({ dialect, workspaceId }: WorkspaceDb, keyExpression: string): RawBuilder<unknown> {
  const indexKey = sql`(${sql.raw(keyExpression)}, cast(${workspaceId} as bigint))`;
  return dialect === 'sqlite'
    ? sql`cross join events e on (e."sourceId", e."workspaceId") = ${indexKey}`
    : sql`cross join lateral (
        select * from events where "sourceId" = ${sql.raw(keyExpression)} and ("sourceId", "workspaceId") between ${indexKey} and ${indexKey} offset 0) e`;
}

/**
 * Compiles each limit as a subquery. For an unknown limit, PostgreSQL plans to stop after a tenth of the rows, which favors index order.
 * With a known limit above its row estimate, it would sort the whole workspace for each page.
 */
export class OpaqueLimitCompiler extends PostgresQueryCompiler {
  protected override visitLimit({ limit }: LimitNode): void {
    this.append('limit (select cast(');
    this.visitNode(limit);
    this.append(' as bigint))');
  }
}

/** Compiles each parameter as `+?`. SQLite recompiles a statement on every run if its planner has read a bare parameter, as in a limit. */
export class OpaqueParameterCompiler extends SqliteQueryCompiler {
  protected override getCurrentParameterPlaceholder(): string {
    return '+?';
  }
}
