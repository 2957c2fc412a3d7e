// Decides which member a memory is about. One member can have several display names, an author id and aliases.

import type { Scope } from '../../core/domain/scope.js';
import { listVisibleScopes } from '../../core/domain/scope.js';
import { containsName, isSameName, isShortFormOfName, matchName, stripDiacritics } from '../../core/text/member-names.js';
import { extractDocumentTerms } from '../../core/text/tokenizer.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { findAliasCandidates } from '../../infra/store/queries/aliases.js';
import { findSpeakersByTerm } from '../../infra/store/queries/channels.js';
import { findMembersByName, type Member } from '../../infra/store/queries/members.js';
import type { ProposedMemory } from './response-schemas.js';

const MAX_SPEAKER_CANDIDATES = 200;

/** The names by which a memory may refer to members. */
export interface MemberDirectory {
  /** The label of each speaker in the prompt, keyed by `authorId`. */
  labels: Map<string, string>;
  /** Display names and aliases, also of members who are not in the prompt. */
  members: Member[];
}

/** Returns the members of `scope` whose display name or alias the member memories among `proposedMemories` may contain. */
export async function loadMentionedMembers(db: WorkspaceDb, scope: Scope, proposedMemories: ProposedMemory[]): Promise<Member[]> {
  const text = proposedMemories.flatMap(({ kind, about, text }) => (kind === 'member' ? about || text : [])).join('\n');
  if (!text) return [];
  const readScope = { scopes: listVisibleScopes(scope) };
  const speakers = await findSpeakersByTerm(db, [...new Set(extractDocumentTerms(text))], readScope, MAX_SPEAKER_CANDIDATES);
  const names = new Set(speakers.flatMap(({ name, isVisible }) => (isVisible ? name : [])));
  return [...(await findMembersByName(db, [...names], readScope)), ...(await findAliasCandidates(db, text, readScope))];
}

const stripSuffix = (label: string) => label.replace(/§\d+$/, '');

/** Returns the ids of the members that the memory names, from the most exact comparison that has a match. */
function findNamedAuthorIds({ about, aliases, text }: ProposedMemory, { labels, members }: MemberDirectory): string[] {
  const speakers = Array.from(labels, ([authorId, label]) => ({ authorId, name: stripSuffix(label) }));
  const allMembers = [...speakers, ...members, ...speakers.map(({ authorId }) => ({ authorId, name: authorId }))];
  const subjectName = stripSuffix(about?.trim() ?? '');
  const plainText = stripDiacritics(text);
  const matchesByExactness = about
    ? [
        speakers.filter(({ name }) => name === subjectName),
        allMembers.filter(({ name }) => isSameName(name, subjectName)),
        allMembers.filter(({ name }) => isShortFormOfName(subjectName, name)),
        allMembers.filter(({ name }) => aliases.some((alias) => isSameName(name, alias))),
      ]
    : [
        speakers.filter(({ name }) => containsName(text, name)),
        // Another name later in the text may be the object of the sentence, as in "Prefers reviews by Ken".
        [...speakers, ...members].filter(({ name }) => plainText.startsWith(matchName(name, plainText) ?? '\0')),
      ];
  return [...new Set(matchesByExactness.find(({ length }) => length > 0)?.map(({ authorId }) => authorId))];
}

/**
 * Returns the `authorId` that a member memory is about: the member named in `about`, else in `text`, else the author of the cited messages.
 * Returns null if that is unknown or ambiguous.
 */
export function resolveSubjectId(proposed: ProposedMemory, citedAuthorIds: string[], directory: MemberDirectory): string | null {
  const { about } = proposed;
  const namedAuthorIds = findNamedAuthorIds(proposed, directory);
  const namedCitedAuthorIds = namedAuthorIds.filter((id) => citedAuthorIds.includes(id));
  const candidateIds =
    namedCitedAuthorIds.length > 0 ? namedCitedAuthorIds : namedAuthorIds.length > 0 || about ? namedAuthorIds : citedAuthorIds;
  const [subjectId, otherSubjectId] =
    candidateIds.length > 1 ? candidateIds.filter((id) => directory.labels.get(id) === about) : candidateIds;
  return subjectId && !otherSubjectId ? subjectId : null;
}
