// A memory's `tags` and `channelSeqs` are copies of those of its cited events, so that a filter needs no join.

import { type RawBuilder, type SqlBool, sql } from 'kysely';
import { type LabelFilter, parseTags, serializeChannelSeqs, serializeTags } from '../../../core/domain/labels.js';
import { SHARED_SCOPE } from '../../../core/domain/scope.js';
import { hideFromPlanner, joinByLookup, joinByPrimaryKey, matchCitedLinks } from '../dialects/planner-hints.js';
import { getSeqs, matchAnyOf, toValuesTable, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { MemoryRow } from '../schema.js';
import { getTargetScope } from '../staged-rows.js';
import { listMergeBases, listMergesOfBases } from './merge-inputs.js';

type LabeledMemory = Pick<MemoryRow, 'seq' | 'scope' | 'tags' | 'writtenTags' | 'channelSeqs'> & { creationChannelSeq: number | null };

const containsText = (column: RawBuilder<unknown>, text: string) => sql`replace(${column}, ${text}, '') != ${column}`;

/** The SQL form of `matchesStoredLabels`, for the events `e` or the memories `m`. */
export function matchLabels(alias: 'e' | 'm', { tags = [], channelSeqs }: LabelFilter): RawBuilder<SqlBool> {
  const conditions = tags.map((tag) => containsText(sql.ref(`${alias}.tags`), serializeTags([tag])));
  const channelList = alias === 'e' ? sql`(',' || e."channelSeq" || ',')` : sql`(',' || m."channelSeqs" || ',')`;
  if (channelSeqs)
    conditions.push(sql`(${sql.join([sql`false`, ...channelSeqs.map((seq) => containsText(channelList, `,${seq},`))], sql` or `)})`);
  return conditions.length > 0 ? hideFromPlanner(sql.join(conditions, sql` and `)) : sql`true`;
}

/** Returns the tags of those events in `seqs` that have any. */
export async function getTagsByEvent(db: WorkspaceDb, seqs: number[]): Promise<Map<number, string[]>> {
  if (seqs.length === 0) return new Map();
  const { rows } = await sql<{ seq: number; tags: string }>`
    select e.seq, e.tags from ${toValuesTable(db, [...new Set(seqs)])} ${joinByPrimaryKey(db, 'cross', 'events', 'e', 'k.value')}
    where e.tags != ''`.execute(db.kysely);
  return new Map(rows.map(({ seq, tags }) => [seq, parseTags(tags)]));
}

async function loadLabelSources(db: WorkspaceDb, memorySeqs: number[]) {
  const { rows: memories } = await sql<LabeledMemory>`
    select m.seq, m.scope, m.tags, m."writtenTags", m."channelSeqs",
      (select seq from channels where "workspaceId" = ${db.workspaceId} and channel = m."creationChannel") as "creationChannelSeq"
    from ${toValuesTable(db, memorySeqs)} ${joinByPrimaryKey(db, 'cross', 'memories', 'm', 'k.value')}`.execute(db.kysely);
  const { rows: citedEvents } = await sql<{ memorySeq: number; tags: string; channelSeq: number | null }>`
    select distinct l."memorySeq", e.tags, e."channelSeq" from ${toValuesTable(db, memorySeqs)}
    ${joinByLookup(db, 'memorySources', 'l', sql`l."workspaceId" = ${db.workspaceId} and l."memorySeq" = k.value`)}
    ${joinByPrimaryKey(db, 'cross', 'events', 'e', 'l."eventSeq"')} where ${matchCitedLinks('l')}`.execute(db.kysely);
  const writtenLabels = memories.map((memory) => ({
    memorySeq: memory.seq,
    tags: memory.writtenTags,
    channelSeq: memory.creationChannelSeq,
  }));
  return { memories, sourcesByMemory: Map.groupBy([...writtenLabels, ...citedEvents], ({ memorySeq }) => memorySeq) };
}

/** Recomputes the labels of these memories and of the merges that update them, and queues those that changed for indexing. */
export async function refreshMemoryLabels(db: WorkspaceDb, memorySeqs: number[]): Promise<void> {
  if (memorySeqs.length === 0) return;
  const seqs = new Set([...memorySeqs, ...(await listMergesOfBases(db, memorySeqs)).map(({ memorySeq }) => memorySeq)]);
  const bases = await listMergeBases(db, [...seqs]);
  const basesByMemory = Map.groupBy(bases, ({ memorySeq }) => memorySeq);
  const { memories, sourcesByMemory } = await loadLabelSources(db, [...new Set([...seqs, ...bases.map(({ inputSeq }) => inputSeq)])]);

  const changes = memories.flatMap((memory) => {
    if (!seqs.has(memory.seq)) return [];
    const baseSeqs = (basesByMemory.get(memory.seq) ?? []).map(({ inputSeq }) => inputSeq);
    const sources = [memory.seq, ...baseSeqs].flatMap((seq) => sourcesByMemory.get(seq) ?? []);
    const scope = getTargetScope(memory);
    const labels = {
      tags: serializeTags(sources.flatMap(({ tags }) => parseTags(tags))),
      // A written memory of release 0.1.0 has no `creationChannel`.
      channelSeqs:
        serializeChannelSeqs(sources.flatMap(({ channelSeq }) => channelSeq ?? [])) || (scope === SHARED_SCOPE ? '' : `${scope}`),
    };
    return labels.tags === memory.tags && labels.channelSeqs === memory.channelSeqs ? [] : { seq: memory.seq, labels };
  });
  const resetIfRecallable = (column: string) => sql<number>`case when recallable = 1 then 0 else ${sql.ref(column)} end`;
  for (const group of Map.groupBy(changes, ({ labels }) => labels.channelSeqs + labels.tags).values())
    await db.kysely
      .updateTable('memories')
      .set({
        ...group[0]?.labels,
        indexedRevision: resetIfRecallable('indexedRevision'),
        embeddedRevision: resetIfRecallable('embeddedRevision'),
      })
      .where('workspaceId', '=', db.workspaceId)
      .where(matchAnyOf(db, 'seq', getSeqs(group)))
      .execute();
}
