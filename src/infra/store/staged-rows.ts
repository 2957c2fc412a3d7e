// A rebuild stages its memories and batches in the live tables, with `-1 - scope` in the `scope` column. No caller can read a negative
// scope, so a query that overlooks staging hides those rows instead of exposing them. Only this module knows the encoding.
import { type Expression, type SqlBool, sql } from 'kysely';
import type { Scope } from '../../core/domain/scope.js';

export const isStaged = (row: { scope: Scope }): boolean => row.scope < 0;

/** Returns a copy of `row` that is staged for its scope. */
export const toStagedRow = <Row extends { scope: Scope }>(row: Row): Row => ({ ...row, scope: -1 - row.scope });

/** Returns the scope of a live row, or the scope that a staged row will have once the rebuild makes it live. */
export const getTargetScope = (row: { scope: Scope }): Scope => (isStaged(row) ? -1 - row.scope : row.scope);

export const matchLiveRows = (scopeColumn: Expression<unknown>): Expression<SqlBool> => sql`${scopeColumn} >= 0`;

/** Matches the live rows in `scopes`, or in any scope if it is undefined. */
export const matchScopes = (scopeColumn: Expression<unknown>, scopes: Scope[] | undefined): Expression<SqlBool> =>
  scopes ? (scopes.length > 0 ? sql`${scopeColumn} in (${sql.join(scopes)})` : sql`false`) : matchLiveRows(scopeColumn);

export const matchStagedRows = (scopeColumn: Expression<unknown>): Expression<SqlBool> => sql`${scopeColumn} < 0`;
