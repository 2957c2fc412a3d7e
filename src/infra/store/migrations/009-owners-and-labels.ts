import { type Kysely, sql } from 'kysely';

/** Adds owners, tags and metadata, and stores with each memory the channels that it comes from. */
export async function up(db: Kysely<unknown>): Promise<void> {
  const columnsByTable = {
    channels: ['ownerId'],
    events: ['tags', 'metadata'],
    memories: ['tags', 'writtenTags', 'channelSeqs', 'metadata'],
  };
  const statements = [
    ...Object.entries(columnsByTable).flatMap(([table, columns]) =>
      columns.map((column) => `alter table ${table} add column "${column}" text not null default ''`),
    ),
    `create index "channelsByOwner" on channels ("ownerId", "workspaceId", seq) where "ownerId" != ''`,
    // `scope >= 0` is always true. It keeps the planner from choosing this index for a join by `seq`.
    'create index "channelsByScope" on channels (scope, "workspaceId", seq) where scope >= 0',
    'create index "memoriesPinnedByScope" on memories ("workspaceId", scope) where pinned = 1',
    `update memories set "channelSeqs" = coalesce(
      (select string_agg(cast(cited."channelSeq" as text), ',' order by cited."channelSeq") from (
        select distinct e."channelSeq" from "memorySources" l join events e on e."workspaceId" = l."workspaceId" and e.seq = l."eventSeq"
        where l."workspaceId" = memories."workspaceId" and l."memorySeq" = memories.seq and l.cited = 1) cited),
      case when scope > 0 then cast(scope as text) else '' end)`,
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
