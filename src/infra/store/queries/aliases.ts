// An alias is stored in the cues of a memory about the member, so it is forgotten, withheld or made private with that memory.

import { sql } from 'kysely';
import { parseCues } from '../../../core/domain/cues.js';
import type { ReadScope } from '../../../core/domain/scope.js';
import { hashTerm } from '../../../core/text/term-hash.js';
import { extractDocumentTerms } from '../../../core/text/tokenizer.js';
import { hideFromPlanner, joinByPrimaryKey } from '../dialects/planner-hints.js';
import { insertMany, matchAnyOf, type WorkspaceDb } from '../dialects/sql-helpers.js';
import type { MemoryRow } from '../schema.js';
import type { Member } from './members.js';
import { filterStoredKeys } from './stored-keys.js';

const MAX_ALIAS_MEMORIES = 200;

/** A name has a term for each word, and any of them may start a mention. */
const listTermHashes = (text: string) => [...new Set(extractDocumentTerms(text).map(hashTerm))];

export const addAliasKeys = (db: WorkspaceDb, memories: Pick<MemoryRow, 'seq' | 'cues'>[]) =>
  insertMany(
    db,
    'aliasKeys',
    memories.flatMap(({ seq, cues }) =>
      listTermHashes(parseCues(cues).aliases.join('\n')).map((termHash) => ({ workspaceId: db.workspaceId, termHash, memorySeq: seq })),
    ),
    'on conflict do nothing',
  );

/** Returns the aliases, visible in `readScope`, that `text` may contain. Each is the `name` of a member. */
export async function findAliasCandidates(db: WorkspaceDb, text: string, readScope: ReadScope): Promise<Member[]> {
  const termHashes = await filterStoredKeys(db, 'aliasKeys', 'termHash', listTermHashes(text));
  if (termHashes.length === 0) return [];
  const isVisible = hideFromPlanner(sql`m.state != 'archived' and m.scope in (${sql.join(readScope.scopes)})`);
  const { rows } = await sql<Pick<MemoryRow, 'cues' | 'subjectId'>>`
    select m.cues, m."subjectId" from "aliasKeys" a ${joinByPrimaryKey(db, 'cross', 'memories', 'm', 'a."memorySeq"')}
    where a."workspaceId" = ${db.workspaceId} and ${matchAnyOf(db, 'a.termHash', termHashes)} and ${isVisible}
    limit ${sql.lit(MAX_ALIAS_MEMORIES)}`.execute(db.kysely);
  const members = rows.flatMap(({ cues, subjectId: authorId }) =>
    authorId ? parseCues(cues).aliases.map((name) => ({ name, authorId })) : [],
  );
  return [...new Map(members.map((member) => [`${member.authorId}\n${member.name}`, member])).values()];
}
