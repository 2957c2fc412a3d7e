import { parseCues, serializeCues } from '../../core/domain/cues.js';
import type { MemoryKind } from '../../core/domain/kinds.js';
import { isAcknowledgement } from '../../core/text/acknowledgements.js';
import { createTermMatcher } from '../../core/text/term-matcher.js';
import { analyzeQuery } from '../../core/text/tokenizer.js';
import { getSeqs } from '../../infra/store/dialects/sql-helpers.js';
import type { Member } from '../../infra/store/queries/members.js';
import {
  buildSpeakerLabels,
  getConversationKey,
  listMemberLines,
  stripSpeakerSuffixes,
  type Transcript,
  type TranscriptLine,
} from './extraction-prompt.js';
import type { ProposedMemory } from './response-schemas.js';
import { resolveSubjectId } from './subject-resolution.js';

/** A memory proposed by the model that passed validation. Stored as JSON in `batches.proposals`, so the keys must not be renamed. */
export interface Proposal {
  text: string;
  /** See `MemoryRow.cues`. Undefined in a batch that release 0.1.0 stored. */
  cues?: string;
  kind: MemoryKind;
  importance: number;
  subjectId: string | null;
  /** True for a persistent preference: one that Recall always includes for `subjectId`. */
  standing: boolean;
  /** True if it changes an earlier fact, which `text` may not mention. */
  changes: boolean;
  /** The time of its latest source, ignoring assistant messages unless there are no others. */
  time: number;
  /** The `seq` of each cited event. */
  sources: number[];
  /** The `seq` of each context message in the prompt from the same conversations as `sources`. */
  context: number[];
  /** True if all its sources are assistant messages, which may only be repeating a recalled memory. */
  hearsay: boolean;
  /** The prompt that `text` came from. Not stored in the JSON: it is the `seq` of the batch. */
  promptSeq?: number;
  /** Set only if the proposal is a stored memory: its `tags`. */
  tags?: string;
}

/** An acceptance refers to one of this many preceding lines. */
const MAX_PROPOSAL_DISTANCE = 5;
const MIN_PROPOSAL_TERMS = 2;

/** If `citedLines` only accept something, returns the preceding line of another member that proposed `text`. */
function findAcceptedLine(text: string, citedLines: TranscriptLine[], { lines, context }: Transcript): TranscriptLine | undefined {
  const [acceptance] = citedLines;
  if (!acceptance || !citedLines.every((line) => line.role === 'user' && isAcknowledgement(line.text))) return undefined;
  const conversation = [...context, ...lines].filter((line) => getConversationKey(line) === getConversationKey(acceptance));
  const matchTerms = createTermMatcher(analyzeQuery(text).terms);
  return conversation
    .slice(0, conversation.indexOf(acceptance))
    .slice(-MAX_PROPOSAL_DISTANCE)
    .map((line) => ({ line, matchCount: matchTerms(line.text).size }))
    .filter(({ line, matchCount }) => line.role === 'user' && line.authorId !== acceptance.authorId && matchCount >= MIN_PROPOSAL_TERMS)
    .sort((a, b) => a.matchCount - b.matchCount)
    .at(-1)?.line;
}

/** Validates the memories of one reply. An alias that one of them gives a member identifies that member in the others. */
export function validateProposals(proposedMemories: ProposedMemory[], transcript: Transcript, members: Member[] = []): Proposal[] {
  const declaredAliases = proposedMemories.flatMap((proposed) => {
    const { subjectId: authorId, cues = '' } = (proposed.aliases.length > 0 && validateProposal(proposed, transcript, members)) || {};
    return authorId ? parseCues(cues).aliases.map((name) => ({ name, authorId })) : [];
  });
  return proposedMemories.flatMap((proposed) => validateProposal(proposed, transcript, [...members, ...declaredAliases]) ?? []);
}

/** Returns undefined if `proposed` cites no existing line or, for a member memory, no user message. */
function validateProposal(proposed: ProposedMemory, transcript: Transcript, members: Member[] = []): Proposal | undefined {
  const { lines, context } = transcript;
  const { kind, importance } = proposed;
  const citedLines = proposed.sources.flatMap((lineNumber) => lines[lineNumber - 1] ?? []);
  const citedUserLines = citedLines.filter(({ role }) => role === 'user');
  if ((kind === 'member' ? citedUserLines : citedLines).length === 0) return undefined;

  const labels = buildSpeakerLabels(transcript);
  const speakers = listMemberLines(transcript).flatMap(({ author, authorId }) => (author ? { name: author, authorId } : []));
  const citedAuthorIds = [...new Set(citedUserLines.map(({ authorId }) => authorId))];
  const subjectId = kind === 'member' ? resolveSubjectId(proposed, citedAuthorIds, { labels, members: [...speakers, ...members] }) : null;
  const acceptedLine = findAcceptedLine(proposed.text, citedLines, transcript);
  const sources = [...new Set(getSeqs(acceptedLine ? [acceptedLine, ...citedLines] : citedLines))];
  const conversationKeys = new Set(citedLines.map(getConversationKey));
  const nonAssistantSources = citedLines.filter(({ role }) => role !== 'assistant');
  return {
    text: stripSpeakerSuffixes(proposed.text, labels),
    cues: serializeCues({ cues: proposed.cues, aliases: subjectId ? proposed.aliases : [] }),
    kind,
    importance,
    changes: proposed.changes || kind === 'decision',
    subjectId,
    // A persistent preference must be stated by the member that it applies to.
    standing: (proposed.standing ?? true) && citedUserLines.some(({ authorId }) => authorId === subjectId),
    time: Math.max(...(nonAssistantSources.length > 0 ? nonAssistantSources : citedLines).map(({ time }) => time)),
    sources,
    context: context.filter((line) => line !== acceptedLine && conversationKeys.has(getConversationKey(line))).map(({ seq }) => seq),
    hearsay: nonAssistantSources.length === 0,
  };
}
