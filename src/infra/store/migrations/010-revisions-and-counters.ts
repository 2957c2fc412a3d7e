import { type Kysely, SqliteAdapter, sql } from 'kysely';

/** The changes that renew each revision of a workspace. A new event changes `lastSeq` instead. */
const REVISION_TRIGGERS = [
  ['eventRevision', 'events', ['update of revision, recallable, text, time, tags, metadata, faded', 'delete']],
  ['eventRevision', 'channels', ['update', 'delete']],
  ...['memories', 'memorySources', 'mergeInputs', 'aliasKeys', 'summaries', 'speakers'].map(
    (table) => ['memoryRevision', table, ['insert', 'update', 'delete']] as const,
  ),
] as const;

/** In `condition` and `day`, `@` stands for the row. `columns` are those that the two read. */
const COUNTERS = [
  { name: 'messages', table: 'events', columns: 'text', condition: 'octet_length(@.text) > 0', day: '0' },
  { name: 'memories', table: 'memories', columns: 'state, scope', condition: `@.state = 'current' and @.scope >= 0`, day: '0' },
  {
    name: 'waiting',
    table: 'events',
    columns: '"consolidatedRevision", revision, "parkedAt", requested, time',
    condition: '@."consolidatedRevision" < @.revision and @."parkedAt" is null and @.requested = 0',
    day: '@.time / 86400000',
  },
];

type Counter = (typeof COUNTERS)[number];

/** The row versions that each kind of statement removes from a count (`old`) or adds to it (`new`). */
const ROW_VERSIONS = { insert: ['new'], delete: ['old'], update: ['old', 'new'] } as const;

/** Adds to `counter` the `sign` of each row `alias` that satisfies its condition. `from` is empty if the row is a trigger's own. */
function buildCounterUpdate({ name, condition, day }: Counter, sources: { alias: string; sign: number; from: string }[]): string {
  const changes = sources.map(({ alias, sign, from }) =>
    `select @."workspaceId" as id, '${name}' as name, ${day} as day, ${sign} as sign ${from} where ${condition}`.replaceAll('@', alias),
  );
  const sums = `select id, name, day, sum(sign) from (${changes.join(' union all ')}) changes group by id, name, day having sum(sign) != 0`;
  return (sources[0]?.from ? [sums] : changes)
    .map(
      (rows) =>
        `insert into counters ${rows} on conflict ("workspaceId", name, day) do update set count = counters.count + excluded.count;`,
    )
    .join(' ');
}

function buildTrigger(isSqlite: boolean, prefix: string, table: string, event: string, body: string, level = 'for each row'): string[] {
  const name = `"${prefix} ${table} ${event.split(' ')[0]}"`;
  const header = `create trigger ${name} after ${event} on "${table}"`;
  if (isSqlite) return [`${header} begin ${body} end`];
  return [
    `create function ${name}() returns trigger language plpgsql as $$ begin ${body} return null; end $$`,
    `${header} ${level} execute function ${name}()`,
  ];
}

function buildRevisionTriggers(isSqlite: boolean): string[] {
  return REVISION_TRIGGERS.flatMap(([column, table, events]) =>
    events.flatMap((event) => {
      const isWorkspace = `id = ${event === 'insert' ? 'new' : 'old'}."workspaceId"`;
      // With the transaction's id as the revision, PostgreSQL writes the workspace's row once for any number of changed rows.
      const body = isSqlite
        ? `update workspaces set "${column}" = "${column}" + 1 where ${isWorkspace};`
        : `update workspaces set "${column}" = txid_current() where ${isWorkspace} and "${column}" != txid_current();`;
      return buildTrigger(isSqlite, 'revise', table, event, body);
    }),
  );
}

/** PostgreSQL counts once per statement, because updating one counter for each row of a transaction takes quadratic time. */
function buildCounterTriggers(isSqlite: boolean, counter: Counter): string[] {
  const { name, table, columns } = counter;
  const triggers = Object.entries(ROW_VERSIONS).flatMap(([event, versions]) => {
    const sources = versions.map((version) => ({
      alias: isSqlite ? version : `${version}_rows`,
      sign: version === 'new' ? 1 : -1,
      from: isSqlite ? '' : `from ${version}_rows`,
    }));
    const level = `referencing ${versions.map((version) => `${version} table as ${version}_rows`).join(' ')} for each statement`;
    const columnList = isSqlite && event === 'update' ? ` of ${columns}` : '';
    return buildTrigger(isSqlite, `count ${name}`, table, event + columnList, buildCounterUpdate(counter, sources), level);
  });
  return [buildCounterUpdate(counter, [{ alias: table, sign: 1, from: `from ${table}` }]), ...triggers];
}

/**
 * Adds the revisions that validate cached rows, and the counters of GetWorkspace. Triggers maintain both, so that no write can omit them,
 * including one by a replica of an earlier release.
 */
export async function up(db: Kysely<unknown>): Promise<void> {
  const isSqlite = db.getExecutor().adapter instanceof SqliteAdapter;
  const statements = [
    'alter table workspaces add column "eventRevision" bigint not null default 0',
    'alter table workspaces add column "memoryRevision" bigint not null default 0',
    `create table counters ("workspaceId" bigint not null, name text not null, day bigint not null, count bigint not null,
      constraint "countersKey" primary key ("workspaceId", name, day))`,
    ...buildRevisionTriggers(isSqlite),
    ...COUNTERS.flatMap((counter) => buildCounterTriggers(isSqlite, counter)),
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
