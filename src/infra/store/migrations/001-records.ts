import { randomBytes } from 'node:crypto';
import { type ColumnDataType, type Kysely, sql } from 'kysely';

type Columns = Record<string, ColumnDataType | { nullable: ColumnDataType }>;

const int = 'bigint';
const text = 'text';

const INDEXED: Columns = {
  workspaceId: int,
  seq: int,
  revision: int,
  recallable: int,
  indexedRevision: int,
  embeddedRevision: int,
  time: int,
  arrivedAt: int,
};

const USAGE: Columns = { inputTokens: int, outputTokens: int, calls: int, costUsd: 'double precision', unpricedCalls: int };

export async function up(db: Kysely<unknown>): Promise<void> {
  async function table(name: string, key: string[], columns: Columns) {
    let builder = db.schema.createTable<string>(name);
    for (const [column, type] of Object.entries(columns)) {
      builder = typeof type === 'string' ? builder.addColumn(column, type, (it) => it.notNull()) : builder.addColumn(column, type.nullable);
    }
    await builder.addPrimaryKeyConstraint(`${name}Key`, key as never[]).execute();
  }
  const index = (name: string, on: string, columns: string[]) =>
    db.schema
      .createIndex(name)
      .on(on)
      .columns(['workspaceId', ...columns]);
  const where = (condition: string) => sql.raw<boolean>(condition);

  await table('store', ['id'], { id: text, lastWorkspaceId: int, lastRebuild: int, running: int });
  await sql`insert into store values (${randomBytes(6).toString('hex')}, 0, 0, 0)`.execute(db);

  await table('workspaces', ['id'], {
    id: int,
    name: text,
    createdAt: int,
    lastSeq: int,
    consolidatedAt: int,
    droppedProposals: int,
    indexIdentity: text,
    refilling: int,
    auditedAt: int,
    prunedAt: int,
    enabled: int,
    timeZone: { nullable: text },
    messageThreshold: { nullable: int },
    timeThresholdMs: { nullable: int },
    instructions: text,
    tokenBudget: { nullable: int },
    costBudget: { nullable: 'double precision' },
  });
  await db.schema.createIndex('workspacesByName').on('workspaces').column('name').unique().execute();
  await table('workspaceTombstones', ['name'], { name: text, time: int });

  await table('channels', ['workspaceId', 'seq'], { workspaceId: int, seq: int, channel: text, name: text, scope: int });
  await index('channelsById', 'channels', ['channel']).unique().execute();
  await table('speakers', ['workspaceId', 'term', 'name'], { workspaceId: int, term: text, name: text });

  await table('events', ['workspaceId', 'seq'], {
    ...INDEXED,
    channelSeq: int,
    sourceId: text,
    role: text,
    author: text,
    authorId: text,
    thread: text,
    failed: int,
    editTime: int,
    consolidatedRevision: int,
    requested: int,
    parkedAt: { nullable: int },
    parkedReason: text,
    hidden: text,
    faded: int,
    span: text,
    // Last, so that SQLite reads the other columns without walking a long text's pages.
    task: text,
    text,
  });
  // Not led by the workspace, or PostgreSQL would take it for a way to read a whole one that it thinks is tiny.
  await db.schema.createIndex('eventsBySource').on('events').columns(['sourceId', 'workspaceId', 'channelSeq']).unique().execute();
  // Worded apart from the next two, so that a query can rule them out: PostgreSQL may read half a workspace by time for one neighbour.
  await index('eventsInOrder', 'events', ['channelSeq', 'thread', 'time', 'seq']).where(where('recallable > 0')).execute();
  await index('eventsByAuthor', 'events', ['author', 'time']).where(where('recallable = 1')).execute();
  await index('eventsByTime', 'events', ['time']).where(where('recallable = 1')).execute();
  await index('eventsWaiting', 'events', ['requested', 'time', 'seq'])
    .where(where('"consolidatedRevision" < revision and "parkedAt" is null'))
    .execute();
  await index('eventsParked', 'events', ['seq']).where(where('"parkedAt" is not null')).execute();

  await table('memories', ['workspaceId', 'seq'], {
    ...INDEXED,
    id: text,
    kind: text,
    origin: text,
    archivedBy: text,
    curatedAt: int,
    state: text,
    scope: int,
    subjectId: { nullable: text },
    standing: int,
    pinned: int,
    importance: int,
    validTo: { nullable: int },
    successor: { nullable: int },
    text,
  });
  await index('memoriesById', 'memories', ['id']).unique().execute();
  await index('memoriesByKind', 'memories', ['kind', 'scope', 'seq']).execute();
  await index('memoriesByState', 'memories', ['state', 'seq', 'scope', 'kind']).execute();
  await index('memoriesBySuccessor', 'memories', ['successor']).where(where('successor is not null')).execute();
  await index('memoriesStanding', 'memories', ['subjectId']).where(where('standing = 1')).execute();
  await index('memoriesPinned', 'memories', ['seq']).where(where('pinned = 1')).execute();

  for (const name of ['events', 'memories']) {
    await index(`${name}Unindexed`, name, ['seq']).where(where('"indexedRevision" < revision')).execute();
    await index(`${name}Unembedded`, name, ['seq']).where(where('"embeddedRevision" < "indexedRevision"')).execute();
  }

  await table('memorySources', ['workspaceId', 'memorySeq', 'eventSeq'], {
    workspaceId: int,
    memorySeq: int,
    eventSeq: int,
    eventRevision: int,
    cited: int,
    statedAt: int,
  });
  await index('memorySourcesByEvent', 'memorySources', ['eventSeq', 'memorySeq', 'cited']).execute();

  await table('tombstones', ['workspaceId', 'kind', 'key', 'channel'], {
    workspaceId: int,
    kind: text,
    key: text,
    channel: text,
    time: int,
  });
  await table('batches', ['workspaceId', 'seq'], { workspaceId: int, seq: int, scope: int, proposals: text });
  await table('batchEvents', ['workspaceId', 'batchSeq', 'eventSeq'], { workspaceId: int, batchSeq: int, eventSeq: int, isContext: int });
  await table('vectors', ['workspaceId', 'seq', 'documentId', 'model'], {
    workspaceId: int,
    seq: int,
    documentId: text,
    model: text,
    // SQLite takes any type name, and stores bytes as they are.
    vector: 'bytea',
  });
  await table('calibrations', ['model'], { model: text, profile: text });
  await table('indexRemovals', ['workspaceId', 'documentId'], { workspaceId: int, documentId: text });
  await table('strengths', ['workspaceId', 'seq'], { workspaceId: int, seq: int, touchedAt: int, uses: int });
  await table('usage', ['workspaceId', 'day', 'model', 'purpose'], {
    ...{ workspaceId: int, day: text, model: text, purpose: text },
    ...{ ...USAGE, failedCalls: int, cutOffCalls: int },
  });
  await db.schema.createIndex('usageByDay').on('usage').column('day').execute();
  await table('rebuilds', ['workspaceId', 'number'], {
    ...{ workspaceId: int, number: int, id: text, mode: text, phase: text, error: text },
    ...{ lookbackDays: int, since: int, upToSeq: int, cursor: int, done: int, total: int, memories: int, refused: int },
    ...{ workedMs: int, createdAt: int, endedAt: { nullable: int }, ...USAGE },
  });
  await table('stagedEvents', ['workspaceId', 'eventSeq'], { workspaceId: int, eventSeq: int, refused: int });
  await table('stagedNotes', ['workspaceId', 'memorySeq', 'relation', 'detail'], {
    workspaceId: int,
    memorySeq: int,
    relation: text,
    detail: text,
  });
  await table('droppedIndexes', ['workspaceId'], { workspaceId: int });
  await table('leases', ['workspaceId', 'job'], { workspaceId: int, job: text, token: text, expiresAt: int });
  await table('indexUses', ['workspaceId'], { workspaceId: int, usedAt: int });
  await table('jobErrors', ['workspaceId', 'job'], { workspaceId: int, job: text, message: text, time: int });
}
