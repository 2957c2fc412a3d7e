import { sql } from 'kysely';
import { cacheValue } from '../cache/row-cache.js';
import type { WorkspaceDb } from '../dialects/sql-helpers.js';

/** A workspace with more rows is queried directly, because loading them all after each change would cost more. */
const MAX_CACHED_KEYS = 3000;

/** Removes from `keys` those that the cache knows to be absent from `column`, so that most requests need no query for the rest. */
export async function filterStoredKeys<Key extends string | number>(
  db: WorkspaceDb,
  table: 'speakers' | 'aliasKeys',
  column: 'term' | 'termHash',
  keys: Key[],
): Promise<Key[]> {
  if (!db.cache || keys.length === 0) return keys;
  const storedKeys = await cacheValue(db, 'memories', [table], async () => {
    const { rows } = await sql<{ key: Key }>`select ${sql.ref(column)} as key from ${sql.table(table)}
      where "workspaceId" = ${db.workspaceId} limit ${MAX_CACHED_KEYS + 1}`.execute(db.kysely);
    return rows.length > MAX_CACHED_KEYS ? undefined : new Set(rows.map(({ key }) => key));
  });
  return storedKeys ? keys.filter((key) => storedKeys.has(key)) : keys;
}
