import { workerData } from 'piscina';
import { encodeVector } from '../../../core/util/vector-math.js';
import { createWorkerHandler } from '../../../core/util/worker-thread.js';
import type { ScrubState } from '../../store/dialects/sqlite-scrubber.js';
import { createDocumentKey } from './bm25.js';
import { type DocumentRow, splitTagKeys } from './document-row.js';
import { type IndexFile, IndexFiles } from './index-file.js';
import { eraseSegmentResidue } from './segment-residue.js';

/** `body` is the document's terms, separated by spaces, or undefined if they are already indexed. */
export type FileDocument = DocumentRow & { body: string | undefined; vector: Int8Array | undefined };

const files = new IndexFiles(workerData as string, { readonly: false });

/** The total length of the bodies that one `remove` call deletes. Other workspaces' writes wait for the call. */
const REMOVAL_LENGTH_PER_CALL = 500;

/** A separate query instead of `returning`: a write with `returning` opens a savepoint, which makes FTS5 flush a segment per document. */
const findDocumentKey = (file: IndexFile, id: string) =>
  file.prepareCached<number>('select key from documents where id = ?').pluck().get(id);

function deleteTags(file: IndexFile, documentKey: number): void {
  const tagKeys = file.prepareCached<string>('select tagKeys from documents where key = ?').pluck().get(documentKey);
  for (const tagKey of splitTagKeys(tagKeys)) file.prepareCached('delete from tags where tagKey = ? and key = ?').run(tagKey, documentKey);
}

const api = {
  create: (workspaceId: number) => files.create(workspaceId),
  drop: (workspaceId: number) => files.delete(workspaceId),

  upsert(workspaceId: number, documents: FileDocument[]): void {
    const file = files.get(workspaceId);
    file.write(() => {
      let lastKey = file.prepareCached<number | null>('select max(key) from documents').pluck().get() ?? 0;
      for (const { id, scope, kind, time, templateKey, tagKeys, channelSeqs, body, vector } of documents) {
        const mutableFields = [scope, kind, time, tagKeys, JSON.stringify(channelSeqs)];
        let documentKey = findDocumentKey(file, id);
        if (documentKey !== undefined) {
          deleteTags(file, documentKey);
          file
            .prepareCached('update documents set scope = ?, kind = ?, time = ?, tagKeys = ?, channelSeqs = ? where key = ?')
            .run(...mutableFields, documentKey);
          if (!vector) file.prepareCached('delete from vectors where key = ?').run(documentKey);
        } else {
          // A vector-only update of a document that was lost in a crash. The post-crash audit reindexes it.
          if (body === undefined) continue;
          lastKey = createDocumentKey(lastKey, body ? body.split(' ').length : 0);
          documentKey = lastKey;
          file
            .prepareCached(
              'insert into documents (scope, kind, time, tagKeys, channelSeqs, templateKey, id, key) values (?, ?, ?, ?, ?, ?, ?, ?)',
            )
            .run(...mutableFields, templateKey, id, documentKey);
          file.prepareCached('insert into terms (rowid, body) values (cast(? as integer), ?)').run(documentKey, body);
        }
        for (const tagKey of splitTagKeys(tagKeys)) file.prepareCached('insert or ignore into tags values (?, ?)').run(tagKey, documentKey);
        if (vector) file.prepareCached('replace into vectors (key, vector) values (?, ?)').run(documentKey, encodeVector(vector));
      }
    });
  },

  /** Removes a prefix of `ids`, and returns its length. */
  remove(workspaceId: number, ids: string[]): number {
    const file = files.get(workspaceId);
    return file.write(() => {
      const bodies: string[] = [];
      let [idCount, totalLength] = [0, 0];
      for (const id of ids) {
        if (totalLength >= REMOVAL_LENGTH_PER_CALL) break;
        idCount++;
        const documentKey = findDocumentKey(file, id);
        if (documentKey === undefined) continue;
        const body = file.prepareCached<string>('select body from terms where rowid = cast(? as integer)').pluck().get(documentKey) ?? '';
        bodies.push(body);
        totalLength += body.length;
        deleteTags(file, documentKey);
        file.prepareCached('delete from documents where key = ?').run(documentKey);
        file.prepareCached('delete from terms where rowid = cast(? as integer)').run(documentKey);
        file.prepareCached('delete from vectors where key = ?').run(documentKey);
      }
      eraseSegmentResidue(file, bodies);
      return idCount;
    });
  },

  scrub: (workspaceId: number): ScrubState => files.get(workspaceId).scrubber?.scrub() ?? 'done',

  listIds: (workspaceId: number) => files.get(workspaceId).prepareCached<string>('select id from documents').pluck().all(),

  close: () => files.close(),
};

export type IndexWorker = typeof api;
export default createWorkerHandler(api);
