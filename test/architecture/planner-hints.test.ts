// Each test plans one query with the hint and without it, so that it also fails if a hint is no longer needed.
import { CompiledQuery, sql } from 'kysely';
import { describe, expect, inject, onTestFinished, test, vi } from 'vitest';
import * as hints from '../../src/infra/store/dialects/planner-hints.js';
import { openPostgres } from '../../src/infra/store/dialects/postgres.js';
import { openSqlite } from '../../src/infra/store/dialects/sqlite.js';
import { listMemoriesChangedDuringRebuild, listUnreproducedMemories } from '../../src/infra/store/queries/rebuild-staging.js';
import { createTestBackend } from '../support/backend.js';

async function openEmptyStore() {
  const { DATABASE_URL, DATA_DIR } = await createTestBackend();
  const store = await (DATABASE_URL ? openPostgres(DATABASE_URL, 15_000) : openSqlite(DATA_DIR));
  onTestFinished(store.close);
  async function getPlan(query) {
    const { rows } = await sql`explain ${sql.raw(DATABASE_URL ? '' : 'query plan')} ${query}`.execute(store.kysely);
    return rows.map((row) => row['QUERY PLAN'] ?? row.detail).join('\n');
  }
  return { store, db: store.getWorkspaceDb(1), getPlan };
}

const selectEvents = (condition) => sql`select * from events e where e."workspaceId" = 1 and ${condition}`;

/** Adds 16,000 events that PostgreSQL has no statistics for. It estimates a few dozen for the workspace. */
async function insertUnanalyzedEvents({ kysely }) {
  await sql`alter table events set (autovacuum_enabled = off)`.execute(kysely);
  const { columns } = (await kysely.introspection.getTables()).find(({ name }) => name === 'events');
  const values = columns.map(({ name, dataType }) => `cast(${['seq', 'sourceId'].includes(name) ? 'n' : 1} as ${dataType})`);
  const names = columns.map(({ name }) => `"${name}"`);
  await sql.raw(`insert into events (${names}) select ${values} from generate_series(1, 16000) n`).execute(kysely);
}

if (inject('backend') === 'embedded')
  describe('SQLite', () => {
    test('hideColumnFromIndexes keeps a condition on a number or a text out of the index search', async () => {
      const { getPlan } = await openEmptyStore();
      expect(await getPlan(selectEvents(sql`e.seq <= 5`))).toContain('seq<?');
      expect(await getPlan(selectEvents(sql`${hints.hideColumnFromIndexes('e.seq')} <= 5`))).not.toContain('seq<?');
      const selectByKind = (kind) => sql`select * from memories where "workspaceId" = 1 and ${kind} = 'event'`;
      expect(await getPlan(selectByKind(sql`kind`))).toContain('kind=?');
      expect(await getPlan(selectByKind(hints.hideColumnFromIndexes('kind', 'text')))).not.toContain('kind=?');
    });

    test('isFlagSet selects a partial index that a parameter does not', async () => {
      const { getPlan } = await openEmptyStore();
      const selectMemories = (condition) => sql`select * from memories where "workspaceId" = 1 and ${condition}`;
      expect(await getPlan(selectMemories(sql`pinned = ${1}`))).not.toContain('memoriesPinned');
      expect(await getPlan(selectMemories(hints.isFlagSet('pinned')))).toContain('memoriesPinned');
    });

    test('matchEventsInOrderIndex selects the index of a thread', async () => {
      const { getPlan } = await openEmptyStore();
      const selectThread = (flag) => selectEvents(sql`e."channelSeq" = 1 and e.thread = '' and ${sql.raw(flag)} order by e.time`);
      expect(await getPlan(selectThread('e.recallable = 1'))).not.toContain('eventsInOrder');
      expect(await getPlan(selectThread(hints.matchEventsInOrderIndex('e')))).toContain('eventsInOrder');
    });

    test('matchListingIndex selects the index that orders a workspace or a channel by time', async () => {
      const { getPlan } = await openEmptyStore();
      const getPagePlan = (condition) => getPlan(selectEvents(sql`e."channelSeq" = 1 and ${condition} order by e.time, e.seq`));
      expect(await getPagePlan(sql`e.hidden = ''`)).not.toContain('eventsListed');
      expect(await getPagePlan(hints.matchListingIndex('e', 'workspace'))).toContain('eventsListedByWorkspace');
      expect(await getPagePlan(hints.matchListingIndex('e', 'channel'))).toContain('eventsListedByChannel');
    });

    test("matchCitedLinks looks up a memory's sources instead of scanning the workspace's", async () => {
      const { getPlan } = await openEmptyStore();
      const selectSources = (condition) =>
        sql`select l."eventSeq" from json_each('[1]') k cross join "memorySources" l on l."workspaceId" = 1 and l."memorySeq" = k.value where ${condition}`;
      expect(await getPlan(selectSources(sql`l.cited = 1`))).not.toContain('memorySeq=?');
      expect(await getPlan(selectSources(hints.matchCitedLinks('l')))).toContain('memorySeq=?');
    });

    test.each(Object.entries({ listMemoriesChangedDuringRebuild, listUnreproducedMemories }))(
      '%s looks up the sources of each memory',
      async (_, listMemories) => {
        const { db } = await openEmptyStore();
        const executeQuerySpy = vi.spyOn(db.kysely.getExecutor(), 'executeQuery');
        await listMemories(db, { upToSeq: 1, createdAt: 1 });
        const [query] = executeQuerySpy.mock.lastCall;
        const { rows } = await db.kysely.executeQuery(CompiledQuery.raw(`explain query plan ${query.sql}`, query.parameters));
        const linkSearches = rows.map(({ detail }) => detail).filter((detail) => detail.startsWith('SEARCH l '));
        expect(linkSearches).not.toEqual([]);
        for (const search of linkSearches) expect(search).toContain('memorySeq=?');
      },
    );

    test('OpaqueParameterCompiler hides the value of a parameter from the planner', async () => {
      const { store, getPlan } = await openEmptyStore();
      const unhintedQuery = CompiledQuery.raw('explain query plan select * from memories where "workspaceId" = 1 and pinned = ?', [1n]);
      expect((await store.kysely.executeQuery(unhintedQuery)).rows[0].detail).toContain('memoriesPinned');
      expect(await getPlan(sql`select * from memories where "workspaceId" = 1 and pinned = ${1n}`)).not.toContain('memoriesPinned');
    });
  });
else
  describe('PostgreSQL without statistics', () => {
    test('hideFromPlanner keeps a condition from selecting an index that needs a sort', async () => {
      const { store, getPlan } = await openEmptyStore();
      await insertUnanalyzedEvents(store);
      const selectPage = (condition) => selectEvents(sql`${condition} and e.seq > 0 order by e.seq limit 100`);
      const condition = sql`e.recallable = 1 and e.time = 5`;
      expect(await getPlan(selectPage(condition))).toMatch(/Index Cond: .*time/);
      expect(await getPlan(selectPage(hints.hideFromPlanner(condition)))).not.toMatch(/Index Cond: .*time/);
    });

    test('hideValueFromPlanner keeps a value out of the plan', async () => {
      const { getPlan } = await openEmptyStore();
      expect(await getPlan(selectEvents(sql`e.seq > ${777}`))).toContain('777');
      expect(await getPlan(selectEvents(sql`e.seq > ${hints.hideValueFromPlanner(777)}`))).not.toContain('777');
    });

    test('matchValueRange bounds the index scan of a list', async () => {
      const { getPlan } = await openEmptyStore();
      const seqs = Array.from({ length: 300 }, (_, index) => 400 - index);
      const inList = sql`e.seq = any(${seqs})`;
      expect(await getPlan(selectEvents(inList))).not.toMatch(/Index Cond: .*seq/);
      expect(await getPlan(selectEvents(sql`${inList} and ${hints.matchValueRange('e.seq', seqs)}`))).toMatch(/Index Cond: .*101.*400/);
    });

    test('buildExistsProbe runs as a subplan, not as a join', async () => {
      const { getPlan } = await openEmptyStore();
      const links = sql`select 1 from "memorySources" l where l."workspaceId" = e."workspaceId" and l."eventSeq" = e.seq`;
      expect(await getPlan(selectEvents(sql`exists (${links})`))).not.toContain('SubPlan');
      expect(await getPlan(selectEvents(hints.buildExistsProbe(links)))).toContain('SubPlan');
    });

    test('joinByPrimaryKey and joinEventsBySourceId look up each key', async () => {
      const { db, getPlan } = await openEmptyStore();
      const keys = sql`select e.text from generate_series(1, 300) k (value)`;
      const buildPlainJoin = (condition) => sql`${keys} join events e on e."workspaceId" = 1 and ${condition}`;
      expect(await getPlan(buildPlainJoin(sql`e.seq = k.value`))).not.toMatch(/Index Cond: .*k\.value/);
      expect(await getPlan(sql`${keys} ${hints.joinByPrimaryKey(db, 'cross', 'events', 'e', 'k.value')}`)).toMatch(
        /Index Cond: .*k\.value/,
      );
      expect(await getPlan(buildPlainJoin(sql`e."sourceId" = k.value::text`))).not.toContain('eventsBySource');
      expect(await getPlan(sql`${keys} ${hints.joinEventsBySourceId(db, 'k.value::text')}`)).toContain('eventsBySource');
    });

    test('OpaqueLimitCompiler reads a page in index order instead of sorting', async () => {
      const { store, getPlan } = await openEmptyStore();
      await insertUnanalyzedEvents(store);
      const query = store.kysely.selectFrom('events').selectAll().where('workspaceId', '=', 1).orderBy('seq');
      expect(await getPlan(sql`${query} limit 250`)).toContain('Sort');
      expect(await getPlan(query.limit(250))).not.toContain('Sort');
    });
  });
