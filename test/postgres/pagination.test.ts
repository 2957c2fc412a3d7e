import { sql } from 'kysely';
import { expect, onTestFinished, test } from 'vitest';
import { openPostgres } from '../../src/infra/store/dialects/postgres.js';
import { findChannels, findSpeakersByName } from '../../src/infra/store/queries/channels.js';
import { listEventsByColumn } from '../../src/infra/store/queries/deletion.js';
import { getEvents } from '../../src/infra/store/queries/events.js';
import { listEventsAfter } from '../../src/infra/store/queries/export-pages.js';
import { listRecallableSeqs } from '../../src/infra/store/queries/index-state.js';
import { listMessageKeys } from '../../src/infra/store/queries/message-listing.js';
import { loadNeighborhoods } from '../../src/infra/store/queries/message-lookup.js';
import { listDecayableMessages, listMessagesOlderThan } from '../../src/infra/store/queries/pruning.js';
import { listMessagePreviews } from '../../src/infra/store/queries/range-listing.js';
import { listWindowEvents } from '../../src/infra/store/queries/rebuild-staging.js';
import { recordAccesses } from '../../src/infra/store/queries/strengths.js';
import { createTestBackend } from '../support/backend.js';
import { startTestService } from '../support/service.js';
import { createSmallTalk } from '../support/small-talk.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const [UPPER_BOUND, PAGE_SIZE] = [9e12, 240];
/** The only channel gets the workspace's first sequence number. */
const LOUNGE_SEQ = 1;
const createKeyQuery = (filter, direction) => (db) =>
  listMessageKeys(
    db,
    { scopes: [0], withAllRoles: false, retentionStart: 0, from: 0, to: UPPER_BOUND, ...filter },
    { time: direction === 'asc' ? 0 : UPPER_BOUND, seq: 0 },
    direction,
    PAGE_SIZE,
  );
const PAGE_QUERIES = {
  workspaceMessages: createKeyQuery({}, 'desc'),
  channelMessages: createKeyQuery({ channelSeq: LOUNGE_SEQ }, 'desc'),
  earlierThreadMessages: createKeyQuery({ channelSeq: LOUNGE_SEQ, thread: '' }, 'desc'),
  laterThreadMessages: createKeyQuery({ channelSeq: LOUNGE_SEQ, thread: '' }, 'asc'),
  export: async (db) => (await listEventsAfter(db)).slice(0, PAGE_SIZE),
  decay: (db) => listDecayableMessages(db, UPPER_BOUND, 0, PAGE_SIZE),
  retention: (db) => listMessagesOlderThan(db, UPPER_BOUND, 0, PAGE_SIZE),
  forget: (db) => listEventsByColumn(db, 'e.channelSeq', LOUNGE_SEQ, { afterSeq: 0, upToSeq: UPPER_BOUND, limit: PAGE_SIZE }),
  extraction: (db) => listWindowEvents(db, { since: 0, upToSeq: UPPER_BOUND }, 0, PAGE_SIZE),
  async neighbors(db) {
    const seqs = Array.from({ length: PAGE_SIZE / 4 }, (_, i) => 100 + 200 * i);
    return [...(await loadNeighborhoods(db, seqs)).values()].flatMap((neighborhood) => neighborhood.seqs);
  },
  reindexing: (db) => listRecallableSeqs(db, 0, UPPER_BOUND, PAGE_SIZE),
};

/** Stores 16,000 messages that the planner has no statistics for. */
async function createUnanalyzedWorkspace() {
  const { DATABASE_URL } = await createTestBackend();
  const store = await openPostgres(DATABASE_URL, 15_000);
  onTestFinished(store.close);
  await sql`alter table events set (autovacuum_enabled = off)`.execute(store.kysely);
  const ws = createWorkspaceClient(await startTestService({ DATABASE_URL, EMBEDDING_MODEL_GROUP: 'none' }));
  await ws.ingestAndIndex(createSmallTalk(16_000, { channel: 'lounge' }));
  await ws.ingestAndIndex([
    createMessage('The build is green.', { channel: 'lounge', author: 'Quentin' }),
    createMessage('The safe is open.', { channel: 'direct', private: true }),
  ]);
  await sql`update events set "consolidatedRevision" = revision`.execute(store.kysely);
  return store;
}

const countRowsRead = async ({ kysely }) =>
  (await sql`select seq_tup_read + idx_tup_fetch as count from pg_stat_xact_user_tables where relname = 'events'`.execute(kysely)).rows[0]
    .count;

test('pages and lookups read about as many rows as they return when the workspace has no planner statistics', async () => {
  const store = await createUnanalyzedWorkspace();
  const [{ scope }] = await findChannels(store.getWorkspaceDb(1), ['direct']);
  const sparseSeqs = [10, 5000, 9000, 15_000];
  const lookups = {
    events: [(db) => getEvents(db, sparseSeqs), 4],
    noEvents: [(db) => getEvents(db, []), 0],
    accesses: [(db) => recordAccesses(db, sparseSeqs, 1), 4],
    speakers: [(db) => findSpeakersByName(db, ['Quentin', 'Nobody'], { scopes: [0] }), 1],
    privateSpeakers: [(db) => findSpeakersByName(db, ['Quentin'], { scopes: [scope] }), 0],
    privateMessages: [(db) => listMessagePreviews(db, { scopes: [scope], from: 0, to: UPPER_BOUND }, 10), 1],
  };
  const pages = Object.entries(PAGE_QUERIES).map(([name, readPage]) => [name, [readPage, PAGE_SIZE]]);
  for (const [name, [readRows, expectedCount]] of [...pages, ...Object.entries(lookups)]) {
    await store.write(1, async (tx) => {
      const initialCount = await countRowsRead(tx);
      expect(await readRows(tx), name).toHaveLength(expectedCount);
      expect.soft((await countRowsRead(tx)) - initialCount, name).toBeLessThan(2 * PAGE_SIZE);
    });
  }
});
