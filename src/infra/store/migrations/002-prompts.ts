import { type Kysely, sql } from 'kysely';

/** Records the extraction prompt of each new memory. Existing memories get `promptSeq` 0, because their prompts were not recorded. */
export async function up(db: Kysely<unknown>): Promise<void> {
  const statements = [
    `create table "promptEvents" ("workspaceId" bigint not null, "promptSeq" bigint not null, "eventSeq" bigint not null,
      "isContext" bigint not null, constraint "promptEventsKey" primary key ("workspaceId", "promptSeq", "eventSeq"))`,
    'create index "promptEventsByEvent" on "promptEvents" ("workspaceId", "eventSeq", "promptSeq")',
    'alter table memories add column "promptSeq" bigint not null default 0',
    `alter table memories add column withholding text not null default ''`,
    'alter table memories add column "restoredAt" bigint not null default 0',
    'alter table rebuilds add column "recordsPrompts" bigint not null default 0',
    'create index "memoriesByPrompt" on memories ("workspaceId", "promptSeq")',
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
