import { chownSync, copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { sql } from 'kysely';
import { expect, onTestFinished, test } from 'vitest';
import { openPostgres } from '../../src/infra/store/dialects/postgres.js';
import { createTestBackend } from '../support/backend.js';
import { createTestCertificate } from '../support/certificate.js';
import { spawnService } from '../support/cli.js';
import { getDiagnosticCheck, getHealth } from '../support/health.js';
import { startPgBouncer } from '../support/servers/pgbouncer.mjs';
import { runSql, SERVER_OWNER, startPostgres } from '../support/servers/postgres.mjs';
import { startService, startTestService } from '../support/service.js';
import { startSilenceableRelay } from '../support/silent-relay.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const FACT = 'The spare key is blue.';
const BASE_SETTINGS = { EMBEDDING_MODEL_GROUP: 'none' };

async function openTestStore(url, leaseMs = 600_000) {
  const store = await openPostgres(url, leaseMs, { timeoutMs: 100 });
  onTestFinished(store.close);
  return store;
}

async function startTestPgBouncer(databaseUrl) {
  const pgBouncer = await startPgBouncer(databaseUrl);
  onTestFinished(pgBouncer.remove);
  return pgBouncer.url;
}

test('after connections go silent, one statement times out, its locks are released, and the other connections are replaced', async () => {
  const { DATABASE_URL } = await createTestBackend();
  const relay = await startSilenceableRelay(DATABASE_URL);
  const store = await openTestStore(relay.url);
  await Promise.all([store.kysely, store.reader].flatMap((db) => [1, 2, 3].map(() => sql`select pg_sleep(0.01)`.execute(db))));

  const transaction = store.kysely.transaction().execute(async (tx) => {
    await sql`update store set running = 1`.execute(tx);
    relay.silenceConnections();
    await sql`select 1`.execute(tx);
  });
  await expect(transaction).rejects.toMatchObject({ reason: 'STORE_UNAVAILABLE', message: expect.stringContaining('timed out') });
  await store.ping();
  expect((await sql`update store set running = running returning running`.execute(store.kysely)).rows).toEqual([{ running: 0 }]);
});

test.each([
  ['directly', async (url) => url],
  ['through PgBouncer', startTestPgBouncer],
])('a statement that the server is running may exceed the timeout, when connected %s', async (_, getUrl) => {
  const store = await openTestStore(await getUrl((await createTestBackend()).DATABASE_URL));
  expect((await sql`select 1 as one from pg_sleep(0.5)`.execute(store.kysely)).rows).toEqual([{ one: 1 }]);
});

test('a statement that waits for a lock times out, but a migration waits', async () => {
  const { DATABASE_URL } = await createTestBackend();
  const [holder, waiter] = [await openTestStore(DATABASE_URL), await openTestStore(DATABASE_URL, 1000)];
  const { opening } = await holder.kysely.transaction().execute(async (tx) => {
    await sql`lock table kysely_migration`.execute(tx);
    const opening = openTestStore(DATABASE_URL, 1000);
    const countWaiters = () => runSql(DATABASE_URL, `select 1 from pg_locks where relation = 'kysely_migration'::regclass and not granted`);
    await expect.poll(countWaiters).toHaveLength(1);
    await expect(sql`select * from kysely_migration`.execute(waiter.kysely)).rejects.toThrow(/timed out.*blocked/);
    return { opening };
  });
  expect((await opening).id).toBe(holder.id);
});

test('the service exits after SIGTERM although PostgreSQL is silent for longer than the shutdown timeout', async () => {
  const relay = await startSilenceableRelay((await createTestBackend()).DATABASE_URL);
  const settings = { ...BASE_SETTINGS, DATABASE_URL: relay.url, DATABASE_TIMEOUT_SECONDS: 600, SHUTDOWN_SECONDS: 0, LOG_LEVEL: 'warn' };
  const service = await spawnService({ ...(await createTestBackend('embedded')), ...settings });
  relay.silenceConnections({ includingNew: true });
  expect(await service.kill('SIGTERM')).toBe(0);
  expect(await service.log).toContain('shutdown timed out');
});

test('replicas start behind PgBouncer in transaction mode, and leave no lock held', async () => {
  const { DATABASE_URL } = await createTestBackend();
  const pooledUrl = await startTestPgBouncer(DATABASE_URL);
  // Opens several server connections, so that consecutive statements of one client use different sessions.
  await Promise.all([1, 2, 3, 4, 5].map(() => runSql(pooledUrl, 'select pg_sleep(0.1)')));
  const stores = await Promise.all([1, 2, 3].map(() => openTestStore(pooledUrl)));
  expect(new Set(stores.map(({ id }) => id)).size).toBe(1);
  const advisoryLocks = `select 1 from pg_locks join pg_database d on d.oid = database where locktype = 'advisory' and datname = current_database()`;
  expect(await runSql(DATABASE_URL, advisoryLocks)).toEqual([]);

  const ws = createWorkspaceClient(await startTestService({ ...BASE_SETTINGS, DATABASE_URL: pooledUrl }));
  await ws.ingestAndIndex([createMessage(FACT)]);
  expect(await ws.recallTexts('spare key')).toEqual([FACT]);
});

test('a read-only database is unhealthy until it is writable again, and the replica stays ready for Recall', async () => {
  const service = await startTestService(BASE_SETTINGS);
  const ws = createWorkspaceClient(service);
  await ws.ingestAndIndex([createMessage(FACT)]);
  const database = new URL(service.backend.DATABASE_URL).pathname.slice(1);
  const runOnServer = (statement) => runSql(new URL('postgres', service.backend.DATABASE_URL).href, statement);

  await runOnServer(`alter database ${database} set default_transaction_read_only = on`);
  await runOnServer(`select pg_terminate_backend(pid) from pg_stat_activity where datname = '${database}'`);
  await expect.poll(async () => (await fetch(`${service.httpUrl}/readyz`)).text()).toBe('degraded: PostgreSQL is read-only\n');
  expect(await getHealth(service)).toMatchObject({ ready: true, liveness: true, store: false });
  expect(await getDiagnosticCheck(service, 'store')).toMatchObject({
    ok: false,
    detail: expect.stringContaining('read-only'),
    remedy: expect.stringContaining('primary'),
  });
  expect(await ws.recallTexts('spare key')).toEqual([FACT]);

  await runOnServer(`alter database ${database} reset default_transaction_read_only`);
  await expect.poll(() => ws.ingest(createMessage('Hello again.'))).toMatchObject({ accepted: 1 });
  await expect.poll(() => getHealth(service)).toMatchObject({ store: true });
});

test('sslmode=require verifies the server, and DATABASE_CA_FILE adds a private CA', async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.remove);
  const { cert, key } = createTestCertificate();
  for (const [source, name] of [
    [cert, 'server.crt'],
    [key, 'server.key'],
  ]) {
    const file = join(postgres.directory, 'data', name);
    copyFileSync(source, file);
    if (SERVER_OWNER.uid) chownSync(file, SERVER_OWNER.uid, SERVER_OWNER.gid);
  }
  await runSql(postgres.url, 'alter system set ssl = on');
  await postgres.stop();
  await postgres.start();

  const settings = { ...BASE_SETTINGS, DATABASE_URL: `${postgres.url.replace('127.0.0.1', 'localhost')}?sslmode=require` };
  await expect(startService(settings)).rejects.toThrow(/self-signed certificate.*MEMORY_DATABASE_CA_FILE/);
  const service = await startTestService({ ...settings, DATABASE_CA_FILE: cert });
  expect(await getDiagnosticCheck(service, 'store')).toMatchObject({ ok: true });
  const sessions = `select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid) where application_name like 'memoryd-%'`;
  expect(await runSql(postgres.url, sessions)).toEqual([{ ssl: true }]);
});
