import { type Kysely, sql } from 'kysely';

/** Adds the queue of paged erasures, and the indexes that keep an erasure from scanning its workspace. */
export async function up(db: Kysely<unknown>): Promise<void> {
  const statements = [
    `create table erasures ("workspaceId" bigint not null, kind text not null, key text not null, cursor bigint not null,
      "upToSeq" bigint not null, constraint "erasuresKey" primary key ("workspaceId", kind, key))`,
    // `revision > 0` is always true. It restricts these indexes to the queries that use `matchErasureIndex`.
    'create index "eventsByAuthorId" on events ("workspaceId", "authorId", seq) where revision > 0',
    'create index "eventsByChannel" on events ("workspaceId", "channelSeq", seq) where revision > 0',
    'create index "memoriesBySubject" on memories ("workspaceId", "subjectId", seq) where revision > 0',
    'create index "memoriesByScope" on memories ("workspaceId", scope, seq) where revision > 0',
    'create index "eventsUnrecallableByAuthor" on events ("workspaceId", author) where recallable = 0',
    'create index "speakersByName" on speakers (name, "workspaceId")',
    'create index "batchEventsByEvent" on "batchEvents" ("workspaceId", "eventSeq", "batchSeq")',
    'alter table events add column "expiredTextChecksum" integer',
    'alter table memories add column "creationChannel" text',
    'create index "memoriesByCreationChannel" on memories ("creationChannel", "workspaceId") where "creationChannel" is not null',
    'alter table tombstones add column "correctedTime" bigint',
    `create index "tombstonesByTime" on tombstones (time) where kind in ('author', 'channel', 'owner')`,
    'create index "workspaceTombstonesByTime" on "workspaceTombstones" (time)',
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
