import { randomUUID } from 'node:crypto';
import { sql, type Updateable } from 'kysely';
import type { MemoryKind } from '../../../core/domain/kinds.js';
import { createRevisionState } from '../../../core/domain/revision.js';
import type { Scope } from '../../../core/domain/scope.js';
import { SHARED_SCOPE } from '../../../core/domain/scope.js';
import { cacheBySeq, cacheValue, ITEM_LOOKUP_NAMES } from '../cache/row-cache.js';
import { hideColumnFromIndexes, hideFromPlanner, isFlagSet, matchErasureIndex } from '../dialects/planner-hints.js';
import { getSeqs, indexBySeq, insertMany, lookUpRows, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { ArchiveCause, MemoryRow, MemoryState, Tables } from '../schema.js';
import { matchLiveRows, matchScopes, toStagedRow } from '../staged-rows.js';
import { addAliasKeys } from './aliases.js';
import { NEXT_UNRECALLABLE_REVISION } from './index-state.js';
import { matchLabels, refreshMemoryLabels } from './labels.js';
import { eraseSummariesOfMemories } from './summaries.js';
import { markSummariesStale } from './summary-schedules.js';

export type MemoryDraft = Pick<
  MemoryRow,
  'seq' | 'kind' | 'text' | 'origin' | 'scope' | 'subjectId' | 'standing' | 'importance' | 'time'
> & { promptSeq?: number; cues?: string };

export const createMemoryRow = (workspaceId: number, draft: MemoryDraft, now: number): MemoryRow => ({
  promptSeq: 0,
  cues: '',
  ...draft,
  withholding: '',
  restoredAt: 0,
  creationChannel: null,
  changeText: '',
  changeCues: '',
  unreconciled: 0,
  ...{ tags: '', writtenTags: '', channelSeqs: '', metadata: '' },
  workspaceId,
  id: randomUUID(),
  state: 'current',
  archivedBy: '',
  curatedAt: 0,
  pinned: 0,
  validTo: null,
  successor: null,
  arrivedAt: now,
  ...createRevisionState(1, true),
});

/** A withheld memory had its text erased with a source. It is hidden from every API until a new extraction restores it. */
export const isWithheld = ({ archivedBy }: Pick<MemoryRow, 'archivedBy'>): boolean => archivedBy === 'erasure';

/**
 * Whether the memory's text shows which sentences of its sources it came from. A person's edit has replaced the extracted text, and
 * release 0.1.0, which recorded no prompt, promised that a memory affects its whole sources.
 */
export const canLocatePassages = ({ origin, promptSeq }: MemoryRow): boolean => origin === 'extracted' && promptSeq !== 0;

export async function insertMemories(db: WorkspaceDb, rows: MemoryRow[]): Promise<void> {
  await insertMany(db, 'memories', rows);
  await addAliasKeys(db, rows);
  // The labels of the other memories are set with their source links.
  await refreshMemoryLabels(db, getSeqs(rows.filter(({ origin }) => origin === 'written')));
  await markSummariesStale(db, getSeqs(rows.filter(({ origin }) => origin !== 'task')));
}

/** A change to one of these columns can change a summary. */
const SUMMARIZED_COLUMNS = ['text', 'scope', 'state', 'kind', 'pinned', 'subjectId'] as const;

/** A change of `text` or `scope` also deletes the summaries that were written from those memories. */
export async function applyMemoryUpdates(db: WorkspaceDb, updates: { seqs: number[]; changes: Updateable<MemoryRow> }[]): Promise<void> {
  for (const { seqs, changes } of updates)
    await db.kysely
      .updateTable('memories')
      .set(changes)
      .where('workspaceId', '=', db.workspaceId)
      .where(matchAnyOf(db, 'seq', seqs))
      .execute();
  const listChangedSeqs = (columns: readonly (keyof MemoryRow)[]) =>
    updates.flatMap(({ seqs, changes }) => (columns.some((column) => changes[column] !== undefined) ? seqs : []));
  await eraseSummariesOfMemories(db, listChangedSeqs(['text', 'scope']));
  await markSummariesStale(db, listChangedSeqs(SUMMARIZED_COLUMNS));
  await addAliasKeys(
    db,
    updates.flatMap(({ seqs, changes: { cues } }) => (cues ? seqs.map((seq) => ({ seq, cues })) : [])),
  );
}

export const updateMemories = (db: WorkspaceDb, seqs: number[], changes: Updateable<MemoryRow>): Promise<void> =>
  applyMemoryUpdates(db, [{ seqs, changes }]);

/** Also increments `revision`, which invalidates work in flight that has read one of these memories. */
export async function markMemoriesArchived(db: WorkspaceDb, seqs: number[], archivedBy: ArchiveCause): Promise<void> {
  await db.kysely
    .updateTable('memories')
    .set({ ...NEXT_UNRECALLABLE_REVISION, state: 'archived', archivedBy })
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'seq', seqs))
    .execute();
  // Prune also runs on days without messages, so it must not cause a chat call.
  if (archivedBy === 'prune') return;
  await eraseSummariesOfMemories(db, seqs);
  await markSummariesStale(db, seqs);
}

/** Selects the memories with `seqs`, or all of the workspace's. */
export const selectMemoriesWithStrength = (db: WorkspaceDb, seqs?: number[]) =>
  db.kysely
    .selectFrom((seqs ? lookUpRows(db, 'memories', 'seq', seqs) : sql.table('memories').$castTo<Tables['memories']>()).as('m'))
    .leftJoin('strengths as s', (join) => join.onRef('s.workspaceId', '=', 'm.workspaceId').onRef('s.seq', '=', 'm.seq'))
    .selectAll('m')
    .select([sql<number>`coalesce(s."touchedAt", m."arrivedAt")`.as('touchedAt'), sql<number>`coalesce(s.uses, 0)`.as('uses')])
    .where('m.workspaceId', '=', db.workspaceId);

export type StoredMemory = MemoryRow & { touchedAt: number; uses: number };

export async function getMemories(db: WorkspaceDb, seqs: number[]): Promise<StoredMemory[]> {
  const load = async (missingSeqs: number[]) => indexBySeq(await selectMemoriesWithStrength(db, missingSeqs).execute());
  return [
    ...(
      await cacheBySeq(
        db,
        'memories',
        seqs.toSorted((a, b) => a - b),
        { name: ITEM_LOOKUP_NAMES.memories, load },
      )
    ).values(),
  ];
}

export const findMemories = (db: WorkspaceDb, ids: string[]) =>
  selectMemoriesWithStrength(db)
    .where(matchAnyOf(db, 'm.id', ids))
    .execute();

export const listPrunableMemories = (db: WorkspaceDb, afterSeq: number, limit: number) =>
  selectMemoriesWithStrength(db)
    .where(hideFromPlanner(sql`m.state != 'archived' and m.pinned = 0 and ${matchLiveRows(sql`m.scope`)}`))
    .where('m.seq', '>', afterSeq)
    .orderBy('m.seq')
    .limit(limit)
    .execute();

export const listPredecessors = (db: WorkspaceDb, seqs: number[]) =>
  selectMemoriesWithStrength(db)
    .where('m.successor', 'is not', null)
    .where(matchAnyOf(db, 'm.successor', seqs))
    .execute();

export interface MemoryFilter {
  kinds: string[];
  state: MemoryState;
  /** Undefined for all scopes. */
  scopes: Scope[] | undefined;
  tags: string[];
  subjectId?: string | undefined;
  pinned?: boolean | undefined;
}

/** Matches `state`, `subjectId`, `pinned` and `scopes`, and exposes only the most selective of them to an index. */
function matchMemoryFilter({ state, subjectId, pinned, scopes }: MemoryFilter) {
  const hasPinFlag = pinned === undefined ? sql`true` : sql`pinned = ${pinned ? 1 : 0}`;
  const residualCondition = hideFromPlanner(sql`state = ${state} and ${hasPinFlag}`);
  if (scopes?.length === 1 && scopes[0] !== SHARED_SCOPE) {
    const hasSubject = subjectId === undefined ? sql`true` : hideFromPlanner(sql`"subjectId" = ${subjectId}`);
    return sql<boolean>`scope = ${scopes[0]} and ${matchErasureIndex('m')} and ${hasSubject} and ${residualCondition}`;
  }
  if (subjectId !== undefined) return sql<boolean>`"subjectId" = ${subjectId} and ${matchErasureIndex('m')} and ${residualCondition}`;
  return pinned ? sql<boolean>`${isFlagSet('pinned')} and ${residualCondition}` : sql<boolean>`state = ${state} and ${hasPinFlag}`;
}

export function listMemoryTextsBefore(db: WorkspaceDb, filter: MemoryFilter, beforeSeq: number, limit: number) {
  return db.kysely
    .selectFrom('memories as m')
    .select(['seq', 'text'])
    .where('workspaceId', '=', db.workspaceId)
    .where(matchMemoryFilter(filter))
    .where('archivedBy', 'not in', filter.scopes ? ['erasure', 'privacy'] : ['erasure'])
    .where(matchScopes(hideColumnFromIndexes('scope'), filter.scopes))
    .where(matchLabels('m', filter))
    .where(sql<boolean>`${hideColumnFromIndexes('kind', 'text')} in (${sql.join(filter.kinds)})`) // Using the index on `kind` would require sorting every row.
    .where('seq', '<', beforeSeq)
    .orderBy('seq', 'desc')
    .limit(limit)
    .execute();
}

/** Returns the `limit` newest live memories of `kind` in `scope`, and as many that are staged for it. */
export async function listLatestMemories(db: WorkspaceDb, kind: MemoryKind, scope: Scope, limit: number): Promise<StoredMemory[]> {
  const latestQuery = selectMemoriesWithStrength(db)
    .where('m.kind', '=', kind)
    .where('m.state', '=', 'current')
    .orderBy('m.seq', 'desc')
    .limit(limit);
  return (
    await Array.fromAsync([{ scope }, toStagedRow({ scope })], (row) => latestQuery.where('m.scope', '=', row.scope).execute())
  ).flat();
}

export const listPersistentPreferences = (db: WorkspaceDb, subjectId: string) =>
  cacheValue(db, 'memories', ['preferences', subjectId], () =>
    selectMemoriesWithStrength(db)
      .where(isFlagSet('m.standing'))
      .where('m.subjectId', '=', subjectId)
      .where('m.state', '!=', 'archived')
      .execute(),
  );

export const listPinnedMemories = (db: WorkspaceDb, scopes: Scope[]) =>
  cacheValue(db, 'memories', ['pinned', scopes], () =>
    selectMemoriesWithStrength(db).where(isFlagSet('m.pinned')).where('m.scope', 'in', scopes).where('m.state', '!=', 'archived').execute(),
  );

export const listSharedMemoriesCreatedIn = (db: WorkspaceDb, channels: string[]) =>
  selectMemoriesWithStrength(db)
    .where('m.creationChannel', 'is not', null)
    .where(matchAnyOf(db, 'm.creationChannel', channels))
    .where(hideColumnFromIndexes('m.scope'), '=', SHARED_SCOPE)
    .execute();

/** Returns the current memories that CreateMemory stored with exactly this `text`, in any scope. */
export const listWrittenMemoriesByText = (db: WorkspaceDb, text: string) =>
  selectMemoriesWithStrength(db)
    .where(sql<boolean>`m.origin = 'written' and length(m.text) = length(cast(${text} as text))`)
    .where(hideFromPlanner(sql`m.text = ${text} and m.state = 'current'`))
    .execute();

/** Returns the seqs of the first `limit` current project memories of `scope`. */
export async function listEarliestProjectSeqs(db: WorkspaceDb, scope: Scope, limit: number): Promise<number[]> {
  const query = db.kysely.selectFrom('memories').select('seq').where('workspaceId', '=', db.workspaceId).where('scope', '=', scope);
  return getSeqs(await query.where('kind', '=', 'project').where('state', '=', 'current').orderBy('seq').limit(limit).execute());
}
