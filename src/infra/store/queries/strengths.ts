import { sql } from 'kysely';
import { DAY } from '../../../core/util/time.js';
import { insertMany, lookUpRows, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { Tables } from '../schema.js';

/** Sets `touchedAt` to `now` and increments `uses`, at most once a day per item. Ignores items that no longer exist. Returns the changed rows. */
export async function recordAccesses(db: WorkspaceDb, seqs: number[], now: number): Promise<Strength[]> {
  const changedRows: Strength[] = [];
  for (const table of ['events', 'memories'] as const) {
    const existingItemsQuery = db.kysely
      .selectFrom(lookUpRows(db, table, 'seq', seqs).as('item'))
      .select(['workspaceId', 'seq', sql`cast(${now} as bigint)`.as('touchedAt'), sql`1`.as('uses')])
      // SQLite cannot parse `on conflict` after a select without a condition.
      .where(sql<boolean>`true`);
    const rows = await db.kysely
      .insertInto('strengths')
      .columns(['workspaceId', 'seq', 'touchedAt', 'uses'])
      .expression(existingItemsQuery)
      .onConflict((conflict) =>
        conflict
          .columns(['workspaceId', 'seq'])
          .doUpdateSet((eb) => ({ touchedAt: now, uses: eb('strengths.uses', '+', 1) }))
          .where('strengths.touchedAt', '<=', now - DAY),
      )
      .returning(['seq', 'touchedAt', 'uses'])
      .execute();
    for (const row of rows) changedRows.push(row);
  }
  return changedRows;
}

export type Strength = Omit<Tables['strengths'], 'workspaceId'>;

export const insertStrengths = (db: WorkspaceDb, rows: Strength[]) =>
  insertMany(
    db,
    'strengths',
    rows.map((row) => ({ workspaceId: db.workspaceId, ...row })),
  );
