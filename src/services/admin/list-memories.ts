import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { fetchPage } from '../../core/api/pagination.js';
import type { Caller } from '../../core/domain/caller.js';
import { resolveKindFilter } from '../../core/domain/kinds.js';
import type { Clock } from '../../core/util/time.js';
import { mapInTimeSlices } from '../../core/util/time-slicing.js';
import { type ListMemoriesRequest, State } from '../../gen/memory/v1/admin_pb.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getMemories, listMemoryTextsBefore, type MemoryFilter } from '../../infra/store/queries/memories.js';
import { requireWorkspace } from '../../infra/store/queries/workspaces.js';
import type { Store } from '../../infra/store/store.js';
import { resolveListedScopes } from '../../memory/scope-access.js';
import { isReadable, toProtoMemories } from './get-memory.js';
import { containsAllSubstrings, parseSearchQuery, SCAN_BATCH_SIZE } from './search-query.js';

const STATE_BY_PROTO_STATE = {
  [State.UNSPECIFIED]: 'current',
  [State.CURRENT]: 'current',
  [State.REPLACED]: 'replaced',
  [State.ARCHIVED]: 'archived',
} as const;

/**
 * Returns up to `limit` sequence numbers below `beforeSeq`, in descending order, of memories that contain all `substrings`. Scans texts in
 * JavaScript: the search index has neither archived memories nor substrings, and SQLite case-folds only ASCII.
 */
async function findMatchingSeqs(
  db: WorkspaceDb,
  filter: MemoryFilter,
  substrings: string[],
  beforeSeq: number,
  limit: number,
): Promise<number[]> {
  const batchSize = substrings.length > 0 ? SCAN_BATCH_SIZE : limit;
  const matchingSeqs: number[] = [];
  for (;;) {
    const rows = await listMemoryTextsBefore(db, filter, beforeSeq, batchSize);
    await mapInTimeSlices(rows, (row) => {
      if (matchingSeqs.length === limit) return;
      if (containsAllSubstrings(row.text, substrings)) matchingSeqs.push(row.seq);
      beforeSeq = row.seq;
    });
    if (matchingSeqs.length === limit || rows.length < batchSize) return matchingSeqs;
    await yieldToEventLoop();
  }
}

export async function listMemories({ store, clock }: { store: Store; clock: Clock }, request: ListMemoriesRequest, caller: Caller) {
  const db = store.getWorkspaceDb((await requireWorkspace(store.kysely, request.workspace)).id);
  const filter = {
    kinds: resolveKindFilter(request.kinds),
    state: STATE_BY_PROTO_STATE[request.state],
    scopes: await resolveListedScopes(db, caller, request.ownerId),
    tags: request.tags,
    subjectId: request.subjectId || undefined,
    pinned: request.pinned,
  };
  const substrings = await parseSearchQuery(request.query);
  const { rows: seqs, nextPageToken } = await fetchPage({
    request,
    queryKey: ['memories', db.workspaceId, filter, substrings],
    fetchRows: (beforeSeq = Number.MAX_SAFE_INTEGER, limit) => findMatchingSeqs(db, filter, substrings, beforeSeq, limit),
    getCursor: (seq) => seq,
  });
  // A memory may have been made private since its text was read.
  const rows = (await getMemories(db, seqs)).filter((memory) => isReadable(memory, filter.scopes)).sort((a, b) => b.seq - a.seq);
  return { memories: await toProtoMemories(db, rows, clock()), nextPageToken };
}
