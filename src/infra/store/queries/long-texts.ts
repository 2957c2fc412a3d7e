// Recall reads hundreds of messages on the main thread, and each may have 400 KB of text. Its queries therefore select only short texts.
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { sql } from 'kysely';
import { groupBySize } from '../../../core/util/batching.js';
import { joinByPrimaryKey } from '../dialects/planner-hints.js';
import { getSeqs, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';

const MAX_SHORT_TEXT_BYTES = 8192;
const MAX_BATCH_BYTES = 2 ** 18;

/** The text of the event `e`, or null if it is long. `octet_length` does not read the text. */
export const SHORT_TEXT_SQL = `case when octet_length(e.text) <= ${MAX_SHORT_TEXT_BYTES} then e.text end`;

export type WithShortText<Row> = Omit<Row, 'text'> & { text: string | null };

async function selectBySeq<Row>(db: WorkspaceDb, columns: string, seqs: number[]): Promise<Row[]> {
  const from = sql`${toValuesTable(db, seqs)} ${joinByPrimaryKey(db, 'cross', 'events', 'e', 'k.value')}`;
  return (await sql<Row>`select ${sql.raw(columns)} from ${from}`.execute(db.kysely)).rows;
}

/** Loads the texts that SHORT_TEXT_SQL omitted from `rows`, in small batches. Drops a message that was edited or deleted in the meantime. */
export async function loadLongTexts<Row extends { seq: number; revision: number; text: string | null }>(db: WorkspaceDb, rows: Row[]) {
  const hasText = (row: Row): row is Row & { text: string } => row.text !== null;
  if (rows.every(hasText)) return rows;
  const rowsBySeq = Map.groupBy(
    rows.filter(({ text }) => text === null),
    ({ seq }) => seq,
  );
  const sizes = await selectBySeq<{ seq: number; size: number }>(db, 'e.seq, octet_length(e.text) as size', [...rowsBySeq.keys()]);
  for (const batch of groupBySize(sizes, ({ size }) => size, MAX_BATCH_BYTES)) {
    await yieldToEventLoop();
    for (const { seq, revision, text } of await selectBySeq<Row>(db, 'e.seq, e.revision, e.text', getSeqs(batch)))
      for (const row of rowsBySeq.get(seq) ?? []) if (row.revision === revision) row.text = text;
  }
  return rows.filter(hasText);
}
