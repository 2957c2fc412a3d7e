// The inputs of a merged memory are the memories that its text may be derived from.
import { insertMany, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { Tables } from '../schema.js';

export type MergeInput = Omit<Tables['mergeInputs'], 'workspaceId'>;

/** An existing input changes only from `isBase` 0 to 1, never the reverse. */
export async function addMergeInputs(db: WorkspaceDb, inputs: MergeInput[]): Promise<void> {
  const distinctInputs = new Map(
    inputs
      .filter(({ memorySeq, inputSeq }) => memorySeq !== inputSeq)
      .sort((a, b) => a.isBase - b.isBase)
      .map(({ memorySeq, inputSeq, isBase }) => [`${memorySeq} ${inputSeq}`, { workspaceId: db.workspaceId, memorySeq, inputSeq, isBase }]),
  );
  if (distinctInputs.size === 0) return;
  await insertMany(
    db,
    'mergeInputs',
    [...distinctInputs.values()],
    'on conflict ("workspaceId", "memorySeq", "inputSeq") do update set "isBase" = 1 where excluded."isBase" = 1',
  );
}

export const listMergeInputs = async (db: WorkspaceDb, column: 'memorySeq' | 'inputSeq', seqs: number[]): Promise<MergeInput[]> =>
  seqs.length === 0
    ? []
    : db.kysely
        .selectFrom('mergeInputs')
        .select(['memorySeq', 'inputSeq', 'isBase'])
        .where('workspaceId', '=', db.workspaceId)
        .where(matchAnyOf(db, column, seqs))
        .execute();

export const listMergeBases = async (db: WorkspaceDb, memorySeqs: number[]) =>
  (await listMergeInputs(db, 'memorySeq', memorySeqs)).filter(({ isBase }) => isBase);

export const listBaseSeqs = async (db: WorkspaceDb, memorySeqs: number[]) =>
  (await listMergeBases(db, memorySeqs)).map(({ inputSeq }) => inputSeq);

/** Returns the links from the memories in `baseSeqs` to the merged memories that update them, directly or not. */
export const listMergesOfBases = async (db: WorkspaceDb, baseSeqs: number[]) =>
  (await listMergeInputs(db, 'inputSeq', baseSeqs)).filter(({ isBase }) => isBase);

export const clearBaseFlags = (db: WorkspaceDb, memorySeqs: number[]) =>
  db.kysely
    .updateTable('mergeInputs')
    .set({ isBase: 0 })
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'memorySeq', memorySeqs))
    .execute();
