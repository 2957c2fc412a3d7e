import { spawnSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync, rmSync, statSync, truncateSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { createTestDirectory } from '../support/backend.js';
import { getDiagnosticCheck, getHealth } from '../support/health.js';
import { createManagedWorkspace, startDedicatedService } from '../support/lifecycle.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';

const FACT = 'The spare key is blue.';

async function startSeededService(settings = {}) {
  const service = await startTestService({ EMBEDDING_MODEL_GROUP: 'none', ...settings });
  const ws = createManagedWorkspace(service);
  await ws.ingestAndIndex([createMessage(FACT)]);
  return { service, ws, storeFile: join(service.dataDir, 'store.db') };
}

async function getReadiness({ httpUrl }) {
  const response = await fetch(`${httpUrl}/readyz`);
  return [response.status, await response.text()];
}

function overwriteRootPage(storeFile, table) {
  const database = new Database(storeFile);
  const pageNumber = database.prepare('select rootpage from sqlite_master where name = ?').pluck().get(table);
  const pageBytes = database.pragma('page_size', { simple: true });
  database.close();
  const descriptor = openSync(storeFile, 'r+');
  writeSync(descriptor, Buffer.alloc(pageBytes, 0xa5), 0, pageBytes, (pageNumber - 1) * pageBytes);
  closeSync(descriptor);
}

test('with a corrupt store page, the service starts, is live but not ready, and names the cause and the remedy', async () => {
  const { service, storeFile } = await startSeededService();
  await service.restart({}, () => overwriteRootPage(storeFile, 'tombstones'));
  expect(await getReadiness(service)).toEqual([503, 'not ready: the store file is corrupt\n']);
  expect(await getHealth(service)).toMatchObject({ liveness: true, ready: false, store: false });
  expect(await getDiagnosticCheck(service, 'store')).toMatchObject({
    ok: false,
    detail: expect.stringContaining('corrupt'),
    remedy: expect.stringContaining('backup'),
  });
});

test('on a full disk the store is unhealthy and Recall is still served, and freeing space is enough to recover', async ({ skip }) => {
  const DATA_DIR = createTestDirectory();
  if (spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=16m', 'tmpfs', DATA_DIR]).status !== 0) skip('mounting a tmpfs is not permitted');
  onTestFinished(() => void spawnSync('umount', ['--lazy', DATA_DIR]));
  const { service, ws } = await startSeededService({ DATA_DIR });
  const fillerFile = join(DATA_DIR, 'other-data');
  expect(() => writeFileSync(fillerFile, Buffer.alloc(16 * 2 ** 20))).toThrow(/ENOSPC/);

  expect(await getReadiness(service)).toEqual([200, "degraded: the store's disk is full\n"]);
  expect(await getHealth(service)).toMatchObject({ liveness: true, ready: true, store: false });
  expect(await getDiagnosticCheck(service, 'store')).toMatchObject({ ok: false, remedy: expect.stringContaining('free space') });
  const longMessages = Array.from({ length: 30 }, () => createMessage('-'.repeat(99_000)));
  await expect(ws.ingest(...longMessages)).rejects.toThrow(/^\[unavailable\] the store's disk is full/);
  expect(await ws.recallTexts('spare key')).toEqual([FACT]);

  rmSync(fillerFile);
  await ws.ingest(createMessage('Hello again.'));
  expect(await getReadiness(service)).toEqual([200, 'ok\n']);
  expect(await getDiagnosticCheck(service, 'store')).toEqual(expect.objectContaining({ ok: true, detail: 'sqlite' }));
});

test.each([
  ['empty', (file) => truncateSync(file, 0), /store.db is empty.*backup/],
  ['missing', (file) => rmSync(file), /store.db is missing.*backup/],
  ['cut in half', (file) => truncateSync(file, statSync(file).size / 2), /store file is corrupt.*backup/],
])('the service refuses to start if store.db is %s', async (_, damageFile, expectedError) => {
  const { service, storeFile } = await startSeededService();
  await expect(service.restart({}, () => damageFile(storeFile))).rejects.toThrow(expectedError);
  // The failed start must not have created a new store.
  await expect(service.restart()).rejects.toThrow(expectedError);
});

test('an empty store.db is refused without an index too, unless no store was ever created in its directory', async () => {
  const { service, storeFile } = await startSeededService();
  const emptyStore = () => {
    truncateSync(storeFile, 0);
    rmSync(join(service.dataDir, 'index'), { recursive: true });
  };
  await expect(service.restart({}, emptyStore)).rejects.toThrow(/store.db is empty/);
  await service.restart({}, () => rmSync(join(service.dataDir, 'initialized')));
  expect(await getReadiness(service)).toEqual([200, 'ok\n']);
});

test('an index that cannot be written is unhealthy until a write succeeds, and does not affect readiness', async () => {
  const { service, storeFile } = await startSeededService();
  const database = new Database(storeFile, { readonly: true });
  const storeId = database.prepare('select id from store').pluck().get();
  database.close();
  // File modes do not restrict root, so a directory occupies the path of the next workspace's index file instead.
  const indexFile = join(service.dataDir, 'index', storeId, '2.db');
  mkdirSync(indexFile);
  await service.memory.ingest({ workspace: 'second', events: [createMessage(FACT)], async: true });
  await expect.poll(() => getHealth(service)).toMatchObject({ index: false, store: true, ready: true });
  expect(await getDiagnosticCheck(service, 'index')).toMatchObject({
    ok: false,
    detail: expect.stringContaining('2.db'),
    remedy: expect.stringContaining('writable'),
  });

  rmSync(indexFile, { recursive: true });
  await createWorkspaceClient(service, 'second').waitUntilIndexed();
  await expect.poll(() => getHealth(service)).toMatchObject({ index: true });
});

test('a chat model that passes its self-test but fails a rebuild is unhealthy until the rebuild resumes', async () => {
  const { model, service, ws } = await startDedicatedService();
  await ws.ingestAndConsolidate(createMessage(FACT));
  const { extract } = model;
  model.extract = (call) => (call.user.includes(FACT) ? { status: 503 } : extract(call));
  const rebuilding = ws.rebuild();
  await expect.poll(() => getHealth(service)).toMatchObject({ chat: false, ready: true });
  await expect
    .poll(() => getDiagnosticCheck(service, 'chat'))
    .toMatchObject({ ok: false, detail: expect.stringContaining('HTTP 503'), remedy: expect.stringContaining('server') });

  model.extract = extract;
  await rebuilding;
  expect(await getHealth(service)).toMatchObject({ chat: true });
  expect(await getDiagnosticCheck(service, 'chat')).toMatchObject({ ok: true });
});
