import { sql } from 'kysely';
import { cacheBySeq } from '../cache/row-cache.js';
import { joinByLookup, joinByPrimaryKey, matchCitedLinks } from '../dialects/planner-hints.js';
import { getSeqs, insertMany, lookUpRows, matchAnyOf, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { EventRole, MemorySourceRow } from '../schema.js';
import { refreshMemoryLabels } from './labels.js';
import { listMergeBases } from './merge-inputs.js';

/** Matches the rows of `events` that are not a source of any memory. */
export const IS_UNREFERENCED_EVENT = sql<boolean>`not exists (
  select 1 from "memorySources" l where l."workspaceId" = events."workspaceId" and l."eventSeq" = events.seq)`;

/** Inserts source links. An existing link changes only from context (`cited` = 0) to cited, never the reverse. */
export async function addSourceLinks(db: WorkspaceDb, rows: Omit<MemorySourceRow, 'eventRevision'>[]): Promise<void> {
  if (rows.length === 0) return;
  const eventSeqs = rows.map(({ eventSeq }) => eventSeq);
  const eventQuery = db.kysely.selectFrom('events').select(['seq', 'revision']).where('workspaceId', '=', db.workspaceId);
  const revisionsBySeq = new Map(
    (await eventQuery.where(matchAnyOf(db, 'seq', eventSeqs)).execute()).map(({ seq, revision }) => [seq, revision]),
  );
  await insertMany(
    db,
    'memorySources',
    // The column is NOT NULL, so the insert fails if a source event no longer exists.
    rows.map((row) => ({ ...row, eventRevision: revisionsBySeq.get(row.eventSeq) as number })),
    `on conflict ("workspaceId", "memorySeq", "eventSeq") do update set cited = excluded.cited, "statedAt" = excluded."statedAt"
      where "memorySources".cited < excluded.cited`,
  );
  await refreshMemoryLabels(db, [...new Set(rows.map(({ memorySeq }) => memorySeq))]);
}

async function listSourceLinks(db: WorkspaceDb, column: 'memorySeq' | 'eventSeq', seqs: number[]): Promise<MemorySourceRow[]> {
  async function load(missingSeqs: number[]) {
    const links = await db.kysely
      .selectFrom(lookUpRows(db, 'memorySources', column, missingSeqs).as('l'))
      .selectAll()
      .execute();
    return Map.groupBy(links, (link) => link[column]);
  }
  return [
    ...(
      await cacheBySeq(
        db,
        'memories',
        seqs.toSorted((a, b) => a - b),
        { name: `links by ${column}`, load },
      )
    ).values(),
  ].flat();
}

export const listSourcesOfMemories = (db: WorkspaceDb, memorySeqs: number[]) => listSourceLinks(db, 'memorySeq', memorySeqs);

export const listSourceLinksOfEvents = (db: WorkspaceDb, eventSeqs: number[]) => listSourceLinks(db, 'eventSeq', eventSeqs);

/** Deletes the source links between `eventSeqs` and manually written memories. */
export async function detachFromWrittenMemories(db: WorkspaceDb, eventSeqs: number[]): Promise<void> {
  const links = await db.kysely
    .deleteFrom('memorySources')
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'eventSeq', eventSeqs))
    .where(sql<boolean>`(select origin from memories m where m."workspaceId" = ${db.workspaceId} and m.seq = "memorySeq") = 'written'`)
    .returning('memorySeq')
    .execute();
  await refreshMemoryLabels(
    db,
    links.map(({ memorySeq }) => memorySeq),
  );
}

/** Moves the source links with `statedAt` after `time` from `fromMemorySeq` to `toMemorySeq`. */
export async function moveLaterSources(db: WorkspaceDb, fromMemorySeq: number, toMemorySeq: number, time: number): Promise<void> {
  await db.kysely
    .updateTable('memorySources')
    .set({ memorySeq: toMemorySeq })
    .where('workspaceId', '=', db.workspaceId)
    .where('memorySeq', '=', fromMemorySeq)
    .where('statedAt', '>', time)
    .execute();
  await refreshMemoryLabels(db, [fromMemorySeq, toMemorySeq]);
}

export interface Citation {
  memorySeq: number;
  seq: number;
  statedAt: number;
  id: string;
  author: string;
  role: EventRole;
  channel: string;
  channelName: string;
  metadata: string;
}

/** Returns the events that each memory cites, oldest first, keyed by the memory's `seq`. A merged memory also cites those of its bases. */
export const getCitationsByMemory = (db: WorkspaceDb, memorySeqs: number[]) =>
  cacheBySeq(db, 'memories', memorySeqs, { name: 'citations', load: (seqs) => loadCitations(db, seqs) });

async function loadCitations(db: WorkspaceDb, memorySeqs: number[]): Promise<Map<number, Citation[]>> {
  const bases = await listMergeBases(db, memorySeqs);
  const rows = await db.kysely
    .selectFrom('memorySources as l')
    .innerJoin('events as e', (join) => join.onRef('e.workspaceId', '=', 'l.workspaceId').onRef('e.seq', '=', 'l.eventSeq'))
    .innerJoin('channels as c', (join) => join.onRef('c.workspaceId', '=', 'e.workspaceId').onRef('c.seq', '=', 'e.channelSeq'))
    .select([
      'l.memorySeq',
      'l.statedAt',
      'e.seq',
      'e.sourceId as id',
      'e.author',
      'e.role',
      'e.metadata',
      'c.channel',
      'c.name as channelName',
    ])
    .where('l.workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'l.memorySeq', [...new Set([...memorySeqs, ...bases.map(({ inputSeq }) => inputSeq)])]))
    .where('l.cited', '=', 1)
    .orderBy('e.time')
    .orderBy('e.seq')
    .execute();
  const basesByInput = Map.groupBy(bases, ({ inputSeq }) => inputSeq);
  const citationsByMemory = new Map<number, Citation[]>();
  for (const row of rows) {
    for (const { memorySeq } of [row, ...(basesByInput.get(row.memorySeq) ?? [])]) {
      const citations = citationsByMemory.getOrInsert(memorySeq, []);
      if (citations.at(-1)?.seq !== row.seq) citations.push({ ...row, memorySeq });
    }
  }
  return citationsByMemory;
}

/** Deletes the links of `memorySeqs` to `eventSeqs`, or to any event. */
export async function deleteSourceLinks(db: WorkspaceDb, memorySeqs: number[], eventSeqs?: number[]): Promise<void> {
  await db.kysely
    .deleteFrom('memorySources')
    .where('workspaceId', '=', db.workspaceId)
    .where(matchAnyOf(db, 'memorySeq', memorySeqs))
    .$if(eventSeqs !== undefined, (query) => query.where(matchAnyOf(db, 'eventSeq', eventSeqs ?? [])))
    .execute();
  await refreshMemoryLabels(db, memorySeqs);
}

/** Returns those of `memorySeqs` that cite the result of a failed task. */
export async function filterFailedTaskMemories(db: WorkspaceDb, memorySeqs: number[]): Promise<number[]> {
  if (memorySeqs.length === 0) return [];
  const { rows } = await sql<{ seq: number }>`
    select distinct l."memorySeq" as seq from ${toValuesTable(db, memorySeqs)}
    ${joinByLookup(db, 'memorySources', 'l', sql`l."workspaceId" = ${db.workspaceId} and l."memorySeq" = k.value`)}
    ${joinByPrimaryKey(db, 'cross', 'events', 'e', 'l."eventSeq"')}
    where ${matchCitedLinks('l')} and e.failed = 1`.execute(db.kysely);
  return getSeqs(rows);
}
