// A summary is exported with the ids of its inputs and a fingerprint of their texts. Import stores it only if they are all unchanged.

import { SHARED_SCOPE } from '../../core/domain/scope.js';
import { MAX_SUMMARY_LINE_LENGTH, SUMMARY_TOPICS } from '../../core/domain/summary.js';
import { collapseWhitespace, truncateText } from '../../core/text/strings.js';
import type { ExportedSummary } from '../../gen/memory/v1/transfer_pb.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { PAGE_SIZE } from '../../infra/store/queries/export-pages.js';
import { findMemories, getMemories } from '../../infra/store/queries/memories.js';
import {
  insertSummary,
  listSummaries,
  listSummariesAfter,
  listSummaryInputSeqs,
  type StoredSummary,
} from '../../infra/store/queries/summaries.js';
import { computeFingerprint } from '../../memory/summaries/subjects.js';
import type { RecordContent } from './export-records.js';

/** Call it under the workspace's write lock, so that no input is erased between the queries. */
export async function toSummaryRecord(
  db: WorkspaceDb,
  { seq, scope, memberId, fingerprint, lines }: StoredSummary,
): Promise<RecordContent> {
  const inputs = await getMemories(db, await listSummaryInputSeqs(db, seq));
  const idsBySeq = new Map(inputs.map((memory) => [memory.seq, memory.id]));
  const value = {
    memberId,
    private: scope !== SHARED_SCOPE,
    fingerprint,
    inputIds: [...idsBySeq.values()].sort(),
    inputFingerprint: computeFingerprint(inputs),
    lines: lines.map(({ text, topic, memorySeqs }) => ({
      text,
      topic,
      memoryIds: memorySeqs.flatMap((cited) => idsBySeq.get(cited) ?? []),
    })),
  };
  return { case: 'summary', value };
}

export const listSummaryRecordsAfter = async (db: WorkspaceDb, afterSeq = 0) =>
  Array.fromAsync(await listSummariesAfter(db, afterSeq, PAGE_SIZE), async (summary) => ({
    seq: summary.seq,
    record: await toSummaryRecord(db, summary),
  }));

/** Skips a summary if an input is missing, differs or has another scope than the rest, or if the workspace already has that summary. */
export async function importSummaries(db: WorkspaceDb, records: ExportedSummary[]): Promise<void> {
  for (const { memberId, private: isPrivate, fingerprint, inputIds, inputFingerprint, lines: exportedLines } of records) {
    const inputs = await findMemories(db, inputIds);
    const scope = inputs[0]?.scope;
    if (scope === undefined || isPrivate === (scope === SHARED_SCOPE) || inputs.some((memory) => memory.scope !== scope)) continue;
    if (computeFingerprint(inputs) !== inputFingerprint || (await listSummaries(db, [scope], memberId)).length > 0) continue;
    const seqsById = new Map(inputs.map(({ id, seq }) => [id, seq]));
    const lines = exportedLines
      .filter(({ memoryIds }) => memoryIds.length > 0 && memoryIds.every((id) => seqsById.has(id)))
      .map(({ text, topic, memoryIds }) => ({
        text: truncateText(collapseWhitespace(text), MAX_SUMMARY_LINE_LENGTH),
        topic: SUMMARY_TOPICS.find((name) => name === topic) ?? ('' as const),
        memorySeqs: memoryIds.flatMap((id) => seqsById.get(id) ?? []),
      }));
    await insertSummary(db, { scope, memberId, fingerprint, lines }, getSeqs(inputs));
  }
}
