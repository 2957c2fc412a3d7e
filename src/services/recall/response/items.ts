import { parseTags } from '../../../core/domain/labels.js';
import { type Metadata, parseMetadata, resolveMemoryMetadata } from '../../../core/domain/metadata.js';
import type { ReadScope } from '../../../core/domain/scope.js';
import type { Source } from '../../../core/domain/source-id.js';
import type { WorkspaceDb } from '../../../infra/store/dialects/sql-helpers.js';
import { getCitationsByMemory } from '../../../infra/store/queries/memory-sources.js';
import type { Candidate } from '../retrieval/candidate.js';
import { findCreditedSources } from './attribution.js';
import type { BlockEntry } from './context-block.js';

/** A candidate with its attribution. `citedMemories` is set for a line of a summary. */
export type RecallItem = BlockEntry & {
  id: string;
  sources: Source[];
  tags: string[];
  metadata: Metadata;
  candidate: Candidate;
  citedMemories?: { seq: number; id: string }[];
};

/** Loads the sources, author and channel name of each candidate. */
export async function loadItems(db: WorkspaceDb, candidates: readonly Candidate[], readScope: ReadScope): Promise<RecallItem[]> {
  const memorySeqs = candidates.flatMap(({ memory }) => memory?.seq ?? []);
  const citationsByMemory = await getCitationsByMemory(db, memorySeqs);
  const creditedSeqs = await findCreditedSources(db, candidates, citationsByMemory);
  return candidates.map((candidate) => {
    const { seq, kind, text, time, outdated, message, memory } = candidate;
    const citations = memory
      ? (citationsByMemory.get(seq) ?? []).filter(({ statedAt }) => statedAt <= (readScope.asOf ?? Infinity))
      : [{ ...message, id: message.sourceId, statedAt: time }];
    // An item has the time of its first statement, so it shows the author and channel of that statement.
    const firstStatement =
      citations.find((citation) => citation.seq === creditedSeqs.get(seq)) ??
      citations.findLast(({ statedAt, role }) => statedAt === time && role !== 'assistant') ??
      citations[0];
    // No source message contains the text of an edited memory, so it has no author.
    const isEdited = memory?.origin === 'edited';
    return {
      seq,
      kind,
      text,
      time,
      outdated,
      candidate,
      id: memory?.id ?? `message-${seq}`,
      author: isEdited ? '' : (firstStatement?.author ?? ''),
      isAssistant: !isEdited && firstStatement?.role === 'assistant',
      channelName: firstStatement?.channelName ?? '',
      messageText: message?.text,
      isMerged: Boolean(memory?.changeText),
      tags: parseTags((memory ?? message).tags),
      metadata: memory ? resolveMemoryMetadata(memory, citations) : parseMetadata(message.metadata),
      eventSeqs: citations.map((citation) => citation.seq),
      sources: citations.map(({ channel, id }) => ({ channel, id })),
    };
  });
}
