import { hasErrorReason } from '../../core/api/errors.js';
import type { Clock } from '../../core/util/time.js';
import type { RowCache } from '../../infra/store/cache/row-cache.js';
import { recordAccesses } from '../../infra/store/queries/strengths.js';
import type { Store } from '../../infra/store/store.js';

/**
 * Buffers which items were included in context blocks, so that Recall itself never writes.
 * A crash loses the accesses since the last `flush`, about one second's worth.
 */
export class AccessRecorder {
  #pendingSeqsByWorkspace = new Map<number, Set<number>>();

  constructor(private readonly deps: { store: Store; rowCache: RowCache; clock: Clock }) {}

  recordAccess(workspaceId: number, seqs: ReadonlySet<number>): void {
    if (seqs.size === 0) return;
    const pendingSeqs = this.#pendingSeqsByWorkspace.getOrInsert(workspaceId, new Set());
    for (const seq of seqs) pendingSeqs.add(seq);
  }

  /** Writes the buffered accesses. Skips workspaces that have been deleted. */
  async flush(): Promise<void> {
    const seqsByWorkspace = this.#pendingSeqsByWorkspace;
    this.#pendingSeqsByWorkspace = new Map();
    const { store, rowCache, clock } = this.deps;
    for (const [workspaceId, seqs] of seqsByWorkspace) {
      const strengths = await store
        .write(workspaceId, (tx) => recordAccesses(tx, [...seqs], clock()))
        .catch((error) => (hasErrorReason(error, 'NOT_FOUND') ? [] : Promise.reject(error)));
      if (strengths.length > 0) rowCache.updateStrengths((await store.getWorkspaceName(workspaceId)) ?? '', strengths);
    }
  }
}
