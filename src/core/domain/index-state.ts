import { IndexState } from '../../gen/memory/v1/admin_pb.js';

export interface IndexColumns {
  recallable: number;
  revision: number;
  indexedRevision: number;
  embeddedRevision: number;
  faded?: number;
}

export function toProtoIndexState({ recallable, revision, indexedRevision, embeddedRevision, faded }: IndexColumns): IndexState {
  if (!recallable) return IndexState.EXCLUDED;
  if (indexedRevision < revision) return IndexState.PENDING;
  return faded || embeddedRevision < revision ? IndexState.KEYWORDS_ONLY : IndexState.INDEXED;
}
