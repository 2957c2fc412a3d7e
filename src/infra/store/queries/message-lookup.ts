import { sql } from 'kysely';
import type { Scope } from '../../../core/domain/scope.js';
import { cacheBySeq, ITEM_LOOKUP_NAMES } from '../cache/row-cache.js';
import { hideColumnFromIndexes, joinByPrimaryKey, matchEventsInOrderIndex } from '../dialects/planner-hints.js';
import { createBulkSelect, getSeqs, indexBySeq, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { EventRole, Flag } from '../schema.js';
import { loadLongTexts, SHORT_TEXT_SQL, type WithShortText } from './long-texts.js';

export interface RecalledMessage {
  seq: number;
  revision: number;
  sourceId: string;
  role: EventRole;
  author: string;
  authorId: string;
  thread: string;
  embeddedRevision: number;
  faded: Flag;
  text: string;
  time: number;
  tags: string;
  metadata: string;
  channelSeq: number;
  channel: string;
  channelName: string;
  scope: Scope;
  touchedAt: number;
  uses: number;
}

const selectWithShortTexts = createBulkSelect<WithShortText<RecalledMessage>>({
  ...{ seq: 'e.seq', revision: 'e.revision', sourceId: 'e."sourceId"', role: 'e.role', author: 'e.author', authorId: 'e."authorId"' },
  ...{ thread: 'e.thread', text: SHORT_TEXT_SQL, time: 'e.time', embeddedRevision: 'e."embeddedRevision"', faded: 'e.faded' },
  ...{ tags: 'e.tags', metadata: 'e.metadata', channelSeq: 'e."channelSeq"' },
  ...{ channel: 'c.channel', channelName: 'c.name', scope: 'c.scope' },
  ...{ touchedAt: 'coalesce(s."touchedAt", e."arrivedAt")', uses: 'coalesce(s.uses, 0)' },
});

/** Uses raw SQL, because the query builder would cost more than the query. */
const loadMessages = (db: WorkspaceDb, seqs: number[]) =>
  selectWithShortTexts(
    db,
    sql`from ${toValuesTable(db, seqs)} ${joinByPrimaryKey(db, 'cross', 'events', 'e', 'k.value')} ${joinByPrimaryKey(db, 'cross', 'channels', 'c', 'e."channelSeq"')}
      ${joinByPrimaryKey(db, 'left', 'strengths', 's', 'e.seq')}
    where ${hideColumnFromIndexes('e.recallable')} = 1`,
  );

/** Returns the recallable messages among `seqs`, keyed by `seq`. A long text is not cached, so it is loaded into a copy of its row. */
export async function getRecalledMessagesBySeq(db: WorkspaceDb, seqs: number[]): Promise<Map<number, RecalledMessage>> {
  const rowsBySeq = await cacheBySeq<WithShortText<RecalledMessage>>(db, 'events', seqs, {
    name: ITEM_LOOKUP_NAMES.events,
    load: async (missingSeqs) => indexBySeq(await loadMessages(db, missingSeqs)),
    // Storing a vector changes no revision of the workspace.
    isCacheable: (message) => !(message && db.cache?.hasEmbedder && message.embeddedRevision !== message.revision),
  });
  return indexBySeq(
    await loadLongTexts(
      db,
      Array.from(rowsBySeq.values(), (row) => (row.text === null ? { ...row } : row)),
    ),
  );
}

export const getRecalledMessages = async (db: WorkspaceDb, seqs: number[]) => [...(await getRecalledMessagesBySeq(db, seqs)).values()];

const NEIGHBORS_PER_SIDE = 2;

/** Selects the nearest messages before and after the row `hit`, in the same thread. */
const buildNeighborQuery = (columns: string) =>
  Object.entries({ '<': 'desc', '>': 'asc' })
    .map(
      ([comparison, order]) => `select * from (select ${columns} from events n
        where n."workspaceId" = hit."workspaceId" and n."channelSeq" = hit."channelSeq" and n.thread = hit.thread and ${matchEventsInOrderIndex('n')}
          and (n.time, n.seq) ${comparison} (hit.time, hit.seq)
        order by n.time ${order}, n.seq ${order} limit ${NEIGHBORS_PER_SIDE}) side`,
    )
    .join(' union all ');

const NEIGHBOR_JOINS = {
  sqlite: sql.raw(`events e on e.rowid in (${buildNeighborQuery('n.rowid')})`),
  postgres: sql.raw(`lateral (${buildNeighborQuery('n.seq, n.time')}) e`),
};

const selectNeighborKeys = createBulkSelect<{ hitSeq: number; seq: number; time: number; isLater: Flag }>({
  ...{ hitSeq: 'k.value', seq: 'e.seq', time: 'e.time' },
  isLater: 'case when (e.time, e.seq) > (hit.time, hit.seq) then 1 else 0 end',
});

interface Neighborhood {
  seqs: number[];
  /** Set near the end of a thread, where any new message can become a neighbor: the version of the cache section `latest`. */
  latestVersion: string | undefined;
}

export async function loadNeighborhoods(db: WorkspaceDb, seqs: number[]): Promise<Map<number, Neighborhood>> {
  const rows = await selectNeighborKeys(
    db,
    sql`from ${toValuesTable(db, seqs)} ${joinByPrimaryKey(db, 'cross', 'events', 'hit', 'k.value')} cross join ${NEIGHBOR_JOINS[db.dialect]}`,
  );
  const rowsByHit = Map.groupBy(rows, ({ hitSeq }) => hitSeq);
  const { neighbors: section, latest } = db.cache ?? {};
  return new Map(
    seqs.map((seq) => {
      const neighbors = rowsByHit.get(seq) ?? [];
      const isNearEnd = neighbors.filter(({ isLater }) => isLater).length < NEIGHBORS_PER_SIDE;
      if (section && !isNearEnd)
        section.latestNeighborTime = Math.max(section.latestNeighborTime ?? 0, ...neighbors.map(({ time }) => time));
      return [seq, { seqs: getSeqs(neighbors), latestVersion: isNearEnd ? latest?.version : undefined }];
    }),
  );
}

/** Returns up to `NEIGHBORS_PER_SIDE` messages before and after each of `seqs` in its thread, unordered. */
export async function getNeighborMessages(db: WorkspaceDb, seqs: number[]): Promise<Map<number, RecalledMessage[]>> {
  const lookup = { name: 'neighbors', load: (missingSeqs: number[]) => loadNeighborhoods(db, missingSeqs) };
  const cached = [...(await cacheBySeq(db, 'neighbors', seqs, lookup))];
  const outdatedSeqs = cached.flatMap(([seq, { latestVersion }]) =>
    latestVersion && latestVersion !== db.cache?.latest.version ? seq : [],
  );
  const neighborhoods = [...new Map([...cached, ...(await cacheBySeq(db, 'latest', outdatedSeqs, lookup))])];
  const messages = await getRecalledMessagesBySeq(db, [...new Set(neighborhoods.flatMap(([, neighborhood]) => neighborhood.seqs))]);
  return new Map(
    neighborhoods.map(([seq, neighborhood]) => [seq, neighborhood.seqs.flatMap((neighborSeq) => messages.get(neighborSeq) ?? [])]),
  );
}
