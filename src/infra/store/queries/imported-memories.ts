import type { WorkspaceDb } from '../dialects/sql-helpers.js';

/** Makes current the memories that an import stored as superseded, and whose successor it did not store. */
export const resetMemoriesWithoutSuccessor = (db: WorkspaceDb) =>
  db.kysely
    .updateTable('memories')
    .set({ state: 'current', validTo: null })
    .where('workspaceId', '=', db.workspaceId)
    .where('state', '=', 'replaced')
    .where('successor', 'is', null)
    .execute();
