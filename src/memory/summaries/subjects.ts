// Determines what the summaries of a scope are about, and which memories each can be written from.
import { hash } from 'node:crypto';
import { parseCues } from '../../core/domain/cues.js';
import { MEMORY_KINDS } from '../../core/domain/kinds.js';
import { listVisibleScopes, type Scope } from '../../core/domain/scope.js';
import { NO_MEMBER_ID } from '../../core/domain/summary.js';
import { mapInTimeSlices } from '../../core/util/time-slicing.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { listRecentMembers } from '../../infra/store/queries/members.js';
import { getMemories, listEarliestProjectSeqs, listLatestMemories, listPinnedMemories } from '../../infra/store/queries/memories.js';
import { listSummaries, type StoredSummary } from '../../infra/store/queries/summaries.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { createNamePatterns, isBotName, type MemberNames } from './member-names.js';

/** A refresh reads this many of the newest memories of each kind, the pinned memories, and those that the summaries cite. */
const MAX_MEMORIES_PER_KIND = 500;
/** The earliest project memories usually state what the project is, so they are read too, and selected first. */
export const EARLIEST_MEMORY_COUNT = 15;
/** The active members are the authors of this many of the newest events, and the subjects of those memories. */
const RECENT_EVENT_COUNT = 5000;
const MAX_EXAMINED_MEMBERS = 200;
const MAX_MEMBER_SUMMARIES = 32;

/** The workspace with its rules, or one member. */
export interface SummarySubject {
  memberId: string;
  /** Undefined for the workspace, and for a member with no message and no alias. */
  names: MemberNames | undefined;
  /** The number of members' messages among the last RECENT_EVENT_COUNT events. */
  messageCount?: number;
  memories: MemoryRow[];
  /** Changes when an input of the subject does. */
  fingerprint: string;
  previous: StoredSummary | undefined;
}

/** Depends only on ids and texts, so it is the same after an export and import. */
export const computeFingerprint = (memories: Pick<MemoryRow, 'id' | 'text'>[]): string =>
  hash('sha256', JSON.stringify(memories.map(({ id, text }) => `${id} ${text}`).sort()), 'base64url');

/** Returns the subjects of `scope` that have memories, the workspace first, and the stored summaries whose subject has none. */
export async function loadSummarySubjects(db: WorkspaceDb, scope: Scope) {
  const listUsableMemories = (memories: MemoryRow[]) => {
    const usableMemories = memories.filter((memory) => memory.scope === scope && memory.state === 'current' && memory.origin !== 'task');
    return [...new Map(usableMemories.map((memory) => [memory.seq, memory])).values()];
  };
  const latestMemories = await Array.fromAsync(MEMORY_KINDS, (kind) => listLatestMemories(db, kind, scope, MAX_MEMORIES_PER_KIND));
  const earliestMemories = await getMemories(db, await listEarliestProjectSeqs(db, scope, EARLIEST_MEMORY_COUNT));
  const memories = listUsableMemories([...latestMemories.flat(), ...earliestMemories, ...(await listPinnedMemories(db, [scope]))]);
  const summaries = await listSummaries(db, [scope]);

  const authors = await listRecentMembers(db, listVisibleScopes(scope), RECENT_EVENT_COUNT);
  const messageCount = authors.reduce((sum, author) => sum + author.messageCount, 0);
  const botIds = new Set(authors.filter(({ name }) => isBotName(name)).map(({ authorId }) => authorId));
  const aliases = memories.flatMap(({ subjectId: authorId, cues }) =>
    authorId ? parseCues(cues).aliases.map((name) => ({ name, authorId })) : [],
  );
  const namePatterns = createNamePatterns(
    [authors, aliases].flatMap((members) => members.filter(({ authorId }) => !botIds.has(authorId)).slice(0, MAX_EXAMINED_MEMBERS)),
  );
  const memberIds = [...new Set([...namePatterns.keys(), ...memories.flatMap(({ subjectId }) => subjectId || [])]).difference(botIds)];
  const memberGroups = await mapInTimeSlices(memberIds.slice(0, MAX_EXAMINED_MEMBERS), (memberId) => {
    const names = namePatterns.get(memberId);
    return { memberId, names, memories: memories.filter(({ subjectId, text }) => subjectId === memberId || names?.anyName.test(text)) };
  });
  const activeGroups = memberGroups.filter((group) => group.memories.length > 0).slice(0, MAX_MEMBER_SUMMARIES);
  const memberMemories = new Set(activeGroups.flatMap((group) => group.memories));
  const workspaceMemories = memories.filter((memory) => memory.kind !== 'member' || memory.pinned || !memberMemories.has(memory));
  const groups = [{ memberId: NO_MEMBER_ID, names: undefined, memories: workspaceMemories }, ...activeGroups];

  const subjects: SummarySubject[] = [];
  for (const group of groups.filter(({ memories: { length } }) => length > 0)) {
    const previous = summaries.find(({ memberId }) => memberId === group.memberId);
    const citedMemories = await getMemories(db, previous?.lines.flatMap(({ memorySeqs }) => memorySeqs) ?? []);
    // The fingerprint excludes `citedMemories`, or each refresh could change it and cause another.
    const fingerprint = computeFingerprint(group.memories);
    subjects.push({ ...group, previous, fingerprint, messageCount, memories: listUsableMemories([...citedMemories, ...group.memories]) });
  }
  return { subjects, obsoleteSummaries: summaries.filter((summary) => !subjects.some(({ previous }) => previous === summary)) };
}

/** Whether an input of `subject` has changed since its summary was written, or it has none. */
export const isSubjectStale = ({ previous, fingerprint }: SummarySubject): boolean => previous?.fingerprint !== fingerprint;
