import { sql } from 'kysely';
import { expect, onTestFinished, test } from 'vitest';
import { openPostgres } from '../../src/infra/store/dialects/postgres.js';
import { createTestBackend } from '../support/backend.js';
import { getDiagnosticCheck, getHealth } from '../support/health.js';
import { startPostgres } from '../support/servers/postgres.mjs';
import { startService, startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const BASE_SETTINGS = { EMBEDDING_MODEL_GROUP: 'none', LEASE_SECONDS: 2 };

test('replicas that start concurrently run the migrations once', async () => {
  const { DATABASE_URL } = await createTestBackend();
  const stores = await Promise.all(Array.from({ length: 6 }, () => openPostgres(DATABASE_URL, 15_000)));
  await Promise.all(stores.map((store) => store.close()));
  expect(new Set(stores.map(({ id }) => id)).size).toBe(1);
});

test.each([
  ['are deallocated, as by an old connection pooler', 'deallocate all'],
  ['are invalidated by a column from a newer release', 'alter table store add column extra text'],
])('reads succeed when their prepared statements %s', async (_, statement) => {
  const store = await openPostgres((await createTestBackend()).DATABASE_URL, 15_000);
  onTestFinished(store.close);
  const readStoreRows = () => store.reader.selectFrom('store').selectAll().execute();
  await readStoreRows();
  const { rows } = await sql`select statement from pg_prepared_statements`.execute(store.reader);
  expect(rows).toContainEqual({ statement: 'select * from "store"' });
  await sql.raw(statement).execute(store.reader);
  expect([await readStoreRows(), await readStoreRows()]).toMatchObject([[{ id: store.id }], [{ id: store.id }]]);
});

test('a second replica with an embedded index fails to start', async () => {
  const { DATABASE_URL } = await createTestBackend();
  await startTestService({ ...BASE_SETTINGS, DATABASE_URL });
  await expect(startService({ ...BASE_SETTINGS, DATABASE_URL })).rejects.toThrow(/MEMORY_WEAVIATE_URL/);
});

test('while PostgreSQL is down, the readiness check fails and RPCs return UNAVAILABLE', async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.remove);
  const service = await startTestService({ ...BASE_SETTINGS, DATABASE_URL: postgres.url });
  const ws = createWorkspaceClient(service);
  await ws.ingest(createMessage('The spare key is blue.'));

  await postgres.stop();
  expect(await getHealth(service)).toMatchObject({ ready: false, store: false, liveness: true, index: true });
  expect((await fetch(`${service.httpUrl}/readyz`)).status).toBe(503);
  expect(await getDiagnosticCheck(service, 'store')).toMatchObject({ ok: false, remedy: expect.stringContaining('MEMORY_DATABASE_URL') });
  await expect(ws.ingest(createMessage('Lost?'))).rejects.toThrow(/^\[unavailable\] PostgreSQL/);
  await expect(ws.recall('spare key')).rejects.toThrow(/^\[unavailable\] PostgreSQL/);
  await expect(startService({ ...BASE_SETTINGS, DATABASE_URL: postgres.url })).rejects.toThrow(/MEMORY_DATABASE_URL/);

  await postgres.start();
  expect(await getHealth(service)).toMatchObject({ ready: true, store: true });
  await ws.ingestAndIndex([createMessage('The spare key is under the mat.')]);
  expect(await ws.recallTexts('spare key')).toHaveLength(2);
});
