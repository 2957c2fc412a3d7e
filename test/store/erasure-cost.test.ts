// Checks the work that the database does for an erasure: the query plans on SQLite, and the number of rows read on PostgreSQL.
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { sql } from 'kysely';
import { expect, onTestFinished, test, vi } from 'vitest';
import { openPostgres } from '../../src/infra/store/dialects/postgres.js';
import { openSqlite } from '../../src/infra/store/dialects/sqlite.js';
import { saveBatch } from '../../src/infra/store/queries/batches.js';
import { createMemoryRow, insertMemories } from '../../src/infra/store/queries/memories.js';
import { addSourceLinks } from '../../src/infra/store/queries/memory-sources.js';
import { insertPrompt } from '../../src/infra/store/queries/prompts.js';
import { insertStrengths } from '../../src/infra/store/queries/strengths.js';
import { insertSourceTombstones } from '../../src/infra/store/queries/tombstones.js';
import { ensureWorkspace, reserveSeqs } from '../../src/infra/store/queries/workspaces.js';
import { storeEvents } from '../../src/memory/ingestion/store-events.js';
import { ForgetOperation } from '../../src/services/forget/forget-operation.js';
import { createTestBackend } from '../support/backend.js';

const EVENT_COUNT = 3000;
const EVENTS_PER_PROMPT = 20;

function createEvent(i, fields = {}) {
  const author = `author${i}`;
  const content = { role: 'user', author, authorId: author, thread: '', text: `Note ${i}.`, task: '', failed: 0, time: i + 1, editTime: 0 };
  const channelFields = { channel: `c${Math.floor(i / EVENTS_PER_PROMPT)}`, channelName: '', private: false, ownerId: '' };
  return { ...channelFields, id: `m${i}`, sentAt: 1, content: { ...content, tags: '', metadata: '' }, ...fields };
}

/** Stores `EVENT_COUNT` events, each with a memory. Returns the memories. */
async function populateWorkspace(db) {
  const events = Array.from({ length: EVENT_COUNT }, (_, i) => createEvent(i));
  const { seqs } = await storeEvents(db, events, 1, 0);
  const allocateSeq = await reserveSeqs(db, EVENT_COUNT);
  const memories = [];
  for (let start = 0; start < EVENT_COUNT; start += EVENTS_PER_PROMPT) {
    const promptEvents = seqs.slice(start, start + EVENTS_PER_PROMPT).map((eventSeq) => ({ eventSeq, isContext: 0 }));
    const draft = { kind: 'event', origin: 'extracted', scope: 0, standing: 0, importance: 5, time: 1, text: 'A note.' };
    const promptSeq = await insertPrompt(db, promptEvents);
    for (let i = start; i < start + EVENTS_PER_PROMPT; i++)
      memories.push(createMemoryRow(db.workspaceId, { ...draft, promptSeq, seq: allocateSeq(), subjectId: `author${i}` }, 1));
  }
  await insertMemories(db, memories);
  const { workspaceId } = db;
  const links = memories.map(({ seq }, i) => ({ workspaceId, memorySeq: seq, eventSeq: seqs[i], cited: 1, statedAt: 1 }));
  await addSourceLinks(db, links);
  await saveBatch(db, { scope: 0, proposals: '[]', events: seqs.slice(0, EVENT_COUNT / 2), context: [] });
  const strengths = seqs.map((seq) => ({ seq, touchedAt: 1, uses: 1 }));
  await insertStrengths(db, strengths);
  const deletedSources = seqs.map((seq) => ({ channel: 'c0', id: `deleted${seq}` }));
  await insertSourceTombstones(db, deletedSources, 1);
  return memories;
}

/** Returns the statements that read a large part of a table, among those that `work` runs in `store.write`. */
async function listScans(store, dataDirectory, work) {
  const scans = new Set();
  const sqliteConnection = store.shared ? undefined : new Database(join(dataDirectory, 'store.db'), { readonly: true });
  const rowsReadQuery = sql`select sum(pg_stat_get_xact_tuples_returned(oid)) as count from pg_class where relnamespace = 'public'::regnamespace`;

  const checkStatement = (executeQuery, executor) => async (query) => {
    if (sqliteConnection) {
      const parameters = Array.isArray(query.parameters[0]) ? query.parameters[0] : query.parameters;
      for (const { detail } of sqliteConnection.prepare(`explain query plan ${query.sql}`).all(parameters))
        if (
          /\(workspaceId=\?( AND (kind=\?|(seq|time)[<>]\?))*\)|^SCAN (?!.*VIRTUAL|CONSTANT|kinds)/.test(detail) &&
          !detail.includes('erasures')
        )
          scans.add(`${detail}: ${query.sql}`);
      return executeQuery(query);
    }
    const countRowsRead = async () => (await executeQuery(rowsReadQuery.compile(executor))).rows[0].count;
    const [before, result, after] = [await countRowsRead(), await executeQuery(query), await countRowsRead()];
    if (after - before > EVENT_COUNT / 2) scans.add(`${after - before} rows: ${query.sql}`);
    return result;
  };
  const write = store.write.bind(store);
  const spy = vi.spyOn(store, 'write').mockImplementation((workspaceId, writeWork) =>
    write(workspaceId, async (tx) => {
      // These tables are so small that PostgreSQL may rightly prefer a sequential scan to a few index lookups.
      if (store.shared) await sql`set local enable_seqscan = off`.execute(tx.kysely);
      const executor = tx.kysely.getExecutor();
      executor.executeQuery = checkStatement(executor.executeQuery.bind(executor), tx.kysely);
      return writeWork(tx);
    }),
  );
  await work();
  spy.mockRestore();
  sqliteConnection?.close();
  return [...scans];
}

test('no statement of a Forget, an edit, a deletion or a privacy change scans the workspace', async () => {
  const { DATABASE_URL, DATA_DIR } = await createTestBackend();
  const store = await (DATABASE_URL ? openPostgres(DATABASE_URL, 15_000) : openSqlite(DATA_DIR));
  onTestFinished(store.close);
  const { id } = await ensureWorkspace(store.kysely, 'acme', 1);
  const memories = await store.write(id, populateWorkspace);

  async function eraseItems(firstEventIndex) {
    const operation = new ForgetOperation(store, id, false, 1);
    const ingestEvent = (event) => store.write(id, (tx) => storeEvents(tx, [event], 1, 0));
    await operation.forgetSources([createEvent(firstEventIndex)]);
    await operation.forgetMemories([memories[firstEventIndex + 100].id]);
    await operation.deleteInPages(await operation.startErasure('author', `author${firstEventIndex + 200}`));
    await ingestEvent(createEvent(firstEventIndex + 300, { private: true }));
    await operation.deleteInPages(await operation.startErasure('channel', createEvent(firstEventIndex + 300).channel));
    await ingestEvent(createEvent(firstEventIndex + 400, { content: { ...createEvent(0).content, editTime: 1 } }));
    await ingestEvent(createEvent(firstEventIndex + 500, { content: undefined }));
    expect(operation.messages.count).toBe(3 + EVENTS_PER_PROMPT);
  }
  expect(await listScans(store, DATA_DIR, () => eraseItems(1600))).toEqual([]);
  if (!store.shared) return;
  await sql`analyze`.execute(store.kysely);
  expect(await listScans(store, DATA_DIR, () => eraseItems(2300))).toEqual([]);
});
