import { expect, onTestFinished, test, vi } from 'vitest';
import { insertMany } from '../../src/infra/store/dialects/sql-helpers.js';
import { openSqlite } from '../../src/infra/store/dialects/sqlite.js';
import { createTestDirectory } from '../support/backend.js';

const createRemovals = (...ids) => ids.map((documentId) => ({ workspaceId: 1, documentId }));

test('insertMany on SQLite is atomic and uses one statement for any row count', async () => {
  const store = await openSqlite(createTestDirectory());
  onTestFinished(store.close);
  const executeQuerySpy = vi.spyOn(store.kysely, 'executeQuery');
  await insertMany(store, 'indexRemovals', createRemovals('a'));
  await insertMany(store, 'indexRemovals', createRemovals('b', 'c', 'd'));
  await expect(insertMany(store, 'indexRemovals', createRemovals('e', 'a'))).rejects.toThrow(/UNIQUE/);
  expect(new Set(executeQuerySpy.mock.calls.map(([query]) => query.sql)).size).toBe(1);
  expect(await store.kysely.selectFrom('indexRemovals').selectAll().orderBy('documentId').execute()).toEqual(
    createRemovals('a', 'b', 'c', 'd'),
  );
});
