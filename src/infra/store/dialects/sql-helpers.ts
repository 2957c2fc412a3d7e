import { CompiledQuery, type Expression, type Kysely, type SqlBool, sql } from 'kysely';
import type { RequestCache } from '../cache/row-cache.js';
import type { Tables } from '../schema.js';
import { joinByLookup, matchValueRange } from './planner-hints.js';

export type Db = Kysely<Tables>;
export type DialectName = 'sqlite' | 'postgres';

/** A connection or transaction, bound to one workspace. */
export interface WorkspaceDb {
  kysely: Db;
  dialect: DialectName;
  workspaceId: number;
  /** Set only for Recall and GetSummary. */
  cache?: RequestCache;
}

/** `column in (values)` with a single list parameter, so that one prepared statement handles lists of any length. */
export function matchAnyOf(
  { dialect }: Pick<WorkspaceDb, 'dialect'>,
  column: string,
  values: readonly (number | string)[],
): Expression<SqlBool> {
  const columnReference = sql.ref(column);
  if (dialect === 'sqlite') return sql`${columnReference} in (select value from json_each(${JSON.stringify(values)}))`;
  // PostgreSQL would scan the workspace for an empty array.
  if (values.length === 0) return sql`false`;
  const numbers = values.filter((value) => typeof value === 'number');
  return numbers.length > 0
    ? sql`(${columnReference} = any(${values}) and ${matchValueRange(column, numbers)})`
    : sql`${columnReference} = any(${values})`;
}

/** Returns a table expression `k` with one row per element of `values`, in the column `value`. The values must be distinct. */
export const toValuesTable = ({ dialect }: WorkspaceDb, values: number[] | string[]) =>
  dialect === 'sqlite'
    ? sql`json_each(${JSON.stringify(values)}) k`
    : sql`unnest(cast(${values} as ${sql.raw(typeof values[0] === 'number' ? 'bigint' : 'text')}[])) k (value)`;

/**
 * Returns a table expression with the workspace's rows of `table` whose `column` is one of `keys`, with one index lookup for each key.
 * Use it where the keys are far apart: for `matchAnyOf`, PostgreSQL without current statistics reads the whole range between them.
 */
export function lookUpRows<Table extends keyof Tables>(
  db: WorkspaceDb,
  table: Table,
  column: keyof Tables[Table] & string,
  keys: number[],
) {
  const condition = sql`t."workspaceId" = ${db.workspaceId} and ${sql.ref(`t.${column}`)} = cast(k.value as bigint)`;
  return sql<Tables[Table]>`(select t.* from ${toValuesTable(db, [...new Set(keys)])} ${joinByLookup(db, table, 't', condition)})`;
}

/**
 * Creates a select function that fetches each column as one JSON array, because the PostgreSQL driver takes longer to parse individual
 * values than the server takes to run the query. Binary columns are not supported.
 */
export function createBulkSelect<Row>(columns: Record<keyof Row & string, string>) {
  const columnNames = Object.keys(columns);
  const emptyRow = Object.fromEntries(columnNames.map((name) => [name, null]));
  const buildSelectList = (aggregateFunction: string) =>
    sql.raw(columnNames.map((name) => `${aggregateFunction}(${Reflect.get(columns, name)}) as "${name}"`).join());
  const selectListsByDialect = { sqlite: buildSelectList('json_group_array'), postgres: buildSelectList('json_agg') };

  return async ({ kysely, dialect }: WorkspaceDb, fromClause: Expression<unknown>): Promise<Row[]> => {
    const [aggregateRow] = (await sql<Record<string, string | null>>`select ${selectListsByDialect[dialect]} ${fromClause}`.execute(kysely))
      .rows;
    const valuesByColumn: unknown[][] = columnNames.map((name) => JSON.parse(aggregateRow?.[name] ?? '[]'));
    const rows = (valuesByColumn[0] ?? []).map((): Record<string, unknown> => ({ ...emptyRow }));
    for (const [columnIndex, name] of columnNames.entries()) {
      rows.forEach((row, i) => {
        row[name] = valuesByColumn[columnIndex]?.[i];
      });
    }
    return rows as Row[];
  };
}

/** Keeps an insert into the widest table below PostgreSQL's limit of 65,535 parameters. */
const ROWS_PER_INSERT = 1000;

/**
 * Inserts any number of rows with raw SQL. Kysely's builder would take longer to process the values than the database does, and would
 * produce a different SQLite prepared statement for each row count.
 */
export async function insertMany<Table extends keyof Tables>(
  { kysely, dialect }: Omit<WorkspaceDb, 'workspaceId'>,
  table: Table,
  rows: readonly Tables[Table][],
  conflictClause = '',
): Promise<void> {
  const columns = Object.keys(rows[0] ?? {}) as (keyof Tables[Table] & string)[];
  const insertTuples = (tuples: string, values: unknown[]) =>
    kysely.executeQuery(CompiledQuery.raw(`insert into "${table}" ("${columns.join('","')}") values ${tuples} ${conflictClause}`, values));
  for (let start = 0; start < rows.length; start += ROWS_PER_INSERT) {
    const rowValues = rows.slice(start, start + ROWS_PER_INSERT).map((row) => columns.map((column) => row[column]));
    const formatPlaceholders = (_: unknown, rowIndex: number) => `(${columns.map((_, i) => `$${rowIndex * columns.length + i + 1}`)})`;
    await (dialect === 'sqlite'
      ? insertTuples(`(${columns.map(() => '?')})`, rowValues)
      : insertTuples(rowValues.map(formatPlaceholders).join(), rowValues.flat()));
  }
}

export const getSeqs = (items: readonly { seq: number }[]) => items.map(({ seq }) => seq);

export const indexBySeq = <Item extends { seq: number }>(items: readonly Item[]) => new Map(items.map((item) => [item.seq, item]));
