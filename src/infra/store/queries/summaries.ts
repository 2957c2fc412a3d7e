import { sql } from 'kysely';
import type { Scope } from '../../../core/domain/scope.js';
import { NO_MEMBER_ID, type SummaryLine } from '../../../core/domain/summary.js';
import { cacheValue } from '../cache/row-cache.js';
import { buildExistsProbe, joinByLookup, joinByPrimaryKey, matchErasureIndex, matchInIndexOrder } from '../dialects/planner-hints.js';
import { getSeqs, insertMany, matchAnyOf, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { SummaryRow } from '../schema.js';
import { UNPLANNED_DUE_TIME, updateSummarySchedule } from './summary-schedules.js';
import { reserveSeq } from './workspaces.js';

export type StoredSummary = Omit<SummaryRow, 'lines'> & { lines: SummaryLine[] };

const parseSummaryRow = (row: SummaryRow): StoredSummary => ({ ...row, lines: JSON.parse(row.lines) });

const selectSummaries = (db: WorkspaceDb) => db.kysely.selectFrom('summaries').selectAll().where('workspaceId', '=', db.workspaceId);

/** Returns the summaries of `scopes`, or only those of `memberId` if it is given. */
export const listSummaries = (db: WorkspaceDb, scopes: Scope[], memberId?: string): Promise<StoredSummary[]> =>
  cacheValue(db, 'memories', ['summaries', scopes, memberId], async () => {
    const rows = await selectSummaries(db)
      .where('scope', 'in', scopes)
      .$if(memberId !== undefined, (query) => query.where('memberId', '=', memberId ?? NO_MEMBER_ID))
      .orderBy('scope')
      .orderBy('memberId')
      .execute();
    return rows.map(parseSummaryRow);
  });

/** Skips the summaries that have no lines. */
export const listSummariesAfter = async (db: WorkspaceDb, afterSeq: number, limit: number) =>
  (await selectSummaries(db).where('seq', '>', afterSeq).where('lines', '!=', '[]').orderBy('seq').limit(limit).execute()).map(
    parseSummaryRow,
  );

/** Returns the seqs of the memories in the prompt that the summary was written from. */
export async function listSummaryInputSeqs(db: WorkspaceDb, summarySeq: number): Promise<number[]> {
  const query = db.kysely.selectFrom('summaryInputs').select('memorySeq').where('workspaceId', '=', db.workspaceId);
  return (await query.where('summarySeq', '=', summarySeq).execute()).map(({ memorySeq }) => memorySeq);
}

export async function insertSummary(db: WorkspaceDb, summary: Omit<StoredSummary, 'workspaceId' | 'seq'>, inputSeqs: number[]) {
  const [{ workspaceId }, seq] = [db, await reserveSeq(db)];
  await insertMany(db, 'summaries', [{ ...summary, workspaceId, seq, lines: JSON.stringify(summary.lines) }]);
  await insertMany(
    db,
    'summaryInputs',
    inputSeqs.map((memorySeq) => ({ workspaceId, summarySeq: seq, memorySeq })),
  );
}

export const updateSummaryFingerprint = (db: WorkspaceDb, seq: number, fingerprint: string) =>
  db.kysely.updateTable('summaries').set({ fingerprint }).where('workspaceId', '=', db.workspaceId).where('seq', '=', seq).execute();

export async function deleteSummaries(db: WorkspaceDb, seqs: number[]): Promise<void> {
  if (seqs.length === 0) return;
  await db.kysely
    .deleteFrom('summaries')
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'seq', seqs))
    .execute();
  await db.kysely
    .deleteFrom('summaryInputs')
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'summarySeq', seqs))
    .execute();
}

/** Deletes each summary whose prompt contained a memory in `memorySeqs`, cited or not, and schedules its refresh. */
export async function eraseSummariesOfMemories(db: WorkspaceDb, memorySeqs: number[]): Promise<void> {
  if (memorySeqs.length === 0) return;
  const { rows } = await sql<{ seq: number; scope: Scope }>`
    select distinct s.seq, s.scope from ${toValuesTable(db, [...new Set(memorySeqs)])}
    ${joinByLookup(db, 'summaryInputs', 'i', sql`i."workspaceId" = ${db.workspaceId} and i."memorySeq" = k.value`)}
    ${joinByPrimaryKey(db, 'cross', 'summaries', 's', 'i."summarySeq"')}`.execute(db.kysely);
  await deleteSummaries(db, getSeqs(rows));
  for (const scope of new Set(rows.map((row) => row.scope)))
    await updateSummarySchedule(db, scope, { isStale: 1, isErased: 1, failureCount: 0, dueAt: UNPLANNED_DUE_TIME });
}

/** Deletes the summaries of those of `authorIds` that have no event left. */
export async function eraseSummariesOfFormerMembers(db: WorkspaceDb, authorIds: string[]): Promise<void> {
  const hasEvent = buildExistsProbe(sql`select 1 from events e where e."workspaceId" = summaries."workspaceId"
    and ${matchErasureIndex('e')} and ${matchInIndexOrder('e.authorId', sql.ref('summaries.memberId'))}`);
  const memberIds = [...new Set(authorIds)].filter((id) => id !== NO_MEMBER_ID);
  if (memberIds.length === 0) return;
  const query = selectSummaries(db).where(matchAnyOf(db, 'memberId', memberIds));
  await deleteSummaries(db, getSeqs(await query.where(sql<boolean>`not ${hasEvent}`).execute()));
}
