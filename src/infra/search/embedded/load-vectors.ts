import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { ItemKind } from '../../../core/domain/kinds.js';
import type { Scope } from '../../../core/domain/scope.js';
import { decodeVector } from '../../../core/util/vector-math.js';
import type { IndexFile } from './index-file.js';
import type { VectorIndex } from './vector-index.js';

/**
 * Concatenates many vectors into each result row, because allocating a buffer per vector would dominate the load time. An unqualified `key`
 * in `order by` would refer to `documents`, and make SQLite sort all remaining rows for each page.
 */
export const VECTOR_PAGE_QUERY = `
  select scope, kind, max(key) as last, cast(group_concat(vector, '') as blob) as bytes,
    json_group_array(json_array(id, time, templateKey, tagKeys, json(channelSeqs))) as fields
  from (select documents.*, vector from vectors cross join documents using (key) where key > ? order by vectors.key limit 500)
  group by scope, kind`;

type VectorGroupRow = { scope: Scope; kind: ItemKind; last: number; bytes: Buffer; fields: string };
type DocumentFields = [id: string, time: number, templateKey: number, tagKeys: string, channelSeqs: number[]];

/** Loads all vectors of a file into `vectorIndex`. Yields to the event loop between pages, so the caller must apply concurrent writes afterwards. */
export async function loadVectors(getFile: () => IndexFile, vectorIndex: VectorIndex): Promise<VectorIndex> {
  for (let afterKey = 0; ; await yieldToEventLoop()) {
    const rows = getFile().prepareCached<VectorGroupRow>(VECTOR_PAGE_QUERY).all(afterKey);
    if (rows.length === 0) return vectorIndex;
    for (const { scope, kind, last, bytes, fields } of rows) {
      const documents: DocumentFields[] = JSON.parse(fields);
      const [vectors, dimension] = [decodeVector(bytes), bytes.length / documents.length];
      for (const [i, [id, time, templateKey, tagKeys, channelSeqs]] of documents.entries())
        vectorIndex.set({ id, scope, kind, time, templateKey, tagKeys, channelSeqs }, vectors.subarray(i * dimension, (i + 1) * dimension));
      afterKey = Math.max(afterKey, last);
    }
  }
}
