// `model` is derived from `Embedder.key`, and `profile` is a `Calibration` as JSON.
import { parseDocumentId } from '../../../core/domain/document-id.js';
import { decodeVector, encodeVector } from '../../../core/util/vector-math.js';
import { type Db, insertMany, lookUpRows, type WorkspaceDb } from '../dialects/sql-helpers.js';

/** Vectors keyed by document id. */
export type Vectors = Map<string, Int8Array>;

export async function getVectors(db: WorkspaceDb, model: string, seqs: number[]): Promise<Vectors> {
  const rows = await db.kysely
    .selectFrom(lookUpRows(db, 'vectors', 'seq', seqs).as('v'))
    .select(['documentId', 'vector'])
    .where('model', '=', model)
    .execute();
  return new Map(rows.map(({ documentId, vector }) => [documentId, decodeVector(vector)]));
}

export const saveVectors = (db: WorkspaceDb, model: string, vectors: [documentId: string, vector: Int8Array][]) =>
  insertMany(
    db,
    'vectors',
    vectors.map(([documentId, vector]) => ({
      workspaceId: db.workspaceId,
      seq: parseDocumentId(documentId).seq,
      documentId,
      model,
      vector: encodeVector(vector),
    })),
    'on conflict do nothing',
  );

export const getCalibration = async (kysely: Db, model: string) =>
  (await kysely.selectFrom('calibrations').select('profile').where('model', '=', model).executeTakeFirst())?.profile;

export const saveCalibration = (kysely: Db, model: string, profile: string) =>
  kysely
    .insertInto('calibrations')
    .values({ model, profile })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
