// Selects the data that a workspace holds by and about one person.
import { type Scope, SHARED_SCOPE } from '../../core/domain/scope.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getChannels, listOwnerChannels } from '../../infra/store/queries/channels.js';
import { listEventsByColumn, listMemoriesByColumn, type SeqPage } from '../../infra/store/queries/deletion.js';
import { hasOtherMember, PAGE_SIZE } from '../../infra/store/queries/export-pages.js';
import { getMemories } from '../../infra/store/queries/memories.js';
import { listSourceLinksOfEvents } from '../../infra/store/queries/memory-sources.js';
import { listMergesOfBases } from '../../infra/store/queries/merge-inputs.js';
import type { ChannelRow, MemoryRow } from '../../infra/store/schema.js';

export interface Person {
  authorId: string;
  ownerId: string;
}

export interface PersonSelection {
  /** The private scopes that hold nobody else's data. */
  personalScopes: Set<Scope>;
  channels: ChannelRow[];
  eventSeqs: number[];
  memorySeqs: number[];
}

async function* streamPages<Row extends { seq: number }>(readPage: (page: SeqPage) => Promise<Row[]>): AsyncGenerator<Row[]> {
  for (let afterSeq: number | undefined = 0; afterSeq !== undefined;) {
    const rows = await readPage({ afterSeq, upToSeq: Number.MAX_SAFE_INTEGER, limit: PAGE_SIZE });
    yield rows;
    afterSeq = rows[PAGE_SIZE - 1]?.seq;
  }
}

/** Returns the channels of each private scope among `channels` that is the author's own, and in which no other member has written. */
async function listPersonalChannels(db: WorkspaceDb, channels: ChannelRow[], authorId: string): Promise<ChannelRow[]> {
  const groups = channels.filter(({ scope, ownerId }) => scope !== SHARED_SCOPE && !ownerId).map((channel) => [channel]);
  groups.push(await listOwnerChannels(db, authorId));
  const personalGroups = await Array.fromAsync(groups, async (group) => {
    const isAuthorsScope = group.some(({ scope }) => channels.some((channel) => channel.scope === scope));
    return isAuthorsScope && !(await hasOtherMember(db, getSeqs(group), authorId)) ? group : [];
  });
  return personalGroups.flat();
}

async function listCitingMemories(db: WorkspaceDb, eventSeqs: number[]): Promise<MemoryRow[]> {
  const seqs = (await listSourceLinksOfEvents(db, eventSeqs)).flatMap(({ memorySeq, cited }) => (cited ? memorySeq : []));
  return getMemories(db, [...new Set([...seqs, ...(await listMergesOfBases(db, seqs)).map(({ memorySeq }) => memorySeq)])]);
}

export async function selectPersonData(db: WorkspaceDb, { authorId, ownerId }: Person): Promise<PersonSelection> {
  const [eventSeqs, memorySeqs, authorChannelSeqs] = [new Set<number>(), new Set<number>(), new Set<number>()];
  // A memory that is archived for privacy was derived from two private channels.
  function addMemories(memories: MemoryRow[], expectedScope: Scope): void {
    for (const { seq, scope, archivedBy } of memories) if (scope === expectedScope && archivedBy !== 'privacy') memorySeqs.add(seq);
  }

  if (authorId) {
    for await (const events of streamPages((page) => listEventsByColumn(db, 'e.authorId', authorId, page))) {
      for (const { seq, channelSeq } of events) {
        eventSeqs.add(seq);
        authorChannelSeqs.add(channelSeq);
      }
      addMemories(await listCitingMemories(db, getSeqs(events)), SHARED_SCOPE);
    }
    for await (const memories of streamPages((page) => listMemoriesByColumn(db, 'm.subjectId', authorId, page)))
      addMemories(memories, SHARED_SCOPE);
  }
  const authorChannels = await getChannels(db, [...authorChannelSeqs]);
  const personalChannels = [...(await listOwnerChannels(db, ownerId)), ...(await listPersonalChannels(db, authorChannels, authorId))];
  const personalScopes = new Set(personalChannels.map(({ scope }) => scope));
  for (const channelSeq of new Set(getSeqs(personalChannels)))
    for await (const events of streamPages((page) => listEventsByColumn(db, 'e.channelSeq', channelSeq, page)))
      for (const { seq } of events) eventSeqs.add(seq);
  for (const scope of personalScopes)
    for await (const memories of streamPages((page) => listMemoriesByColumn(db, 'm.scope', scope, page))) addMemories(memories, scope);

  const sortSeqs = (seqs: Set<number>) => [...seqs].sort((a, b) => a - b);
  const channels = new Map([...authorChannels, ...personalChannels].map((channel) => [channel.seq, channel]));
  return { personalScopes, channels: [...channels.values()], eventSeqs: sortSeqs(eventSeqs), memorySeqs: sortSeqs(memorySeqs) };
}
