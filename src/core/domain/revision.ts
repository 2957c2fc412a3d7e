/**
 * Returns the index columns of a new revision of an event or a memory. A recallable revision is pending in both index stages.
 * Any other is marked as indexed, so that the indexer skips it.
 */
export function createRevisionState(revision: number, isRecallable: boolean) {
  const indexedRevision = isRecallable ? 0 : revision;
  return { revision, recallable: isRecallable ? 1 : 0, indexedRevision, embeddedRevision: indexedRevision } as const;
}
