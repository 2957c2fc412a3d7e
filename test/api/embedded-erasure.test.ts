// Erasure from the files of the embedded store and index.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { EmbeddedIndex } from '../../src/infra/search/embedded/embedded-index.js';
import { toTagKey } from '../../src/infra/search/tag-key.js';
import { SqliteScrubber } from '../../src/infra/store/dialects/sqlite-scrubber.js';
import { createTestDirectory } from '../support/backend.js';
import { findDataResidue, queryStore } from '../support/data-residue.js';
import { createManagedWorkspace, createSource, startDedicatedService } from '../support/lifecycle.js';
import { startService } from '../support/service.js';
import { createSmallTalk } from '../support/small-talk.js';
import { createDeletion, createMessage } from '../support/workspace.js';

const KEYWORDS_ONLY = { EMBEDDING_MODEL_GROUP: 'none', CONSOLIDATION_MSG_THRESHOLD: 10_000 };
const SECRET = 'The safe opens with Xylophrenzik.';

const SQLITE_PAGE_BYTES = 4096;

const createToken = (seed) => createHash('sha1').update(String(seed)).digest('hex').slice(0, 20);
const getStoreFile = (service) => join(service.dataDir, 'store.db');

function withDatabase(file, work) {
  const database = new Database(file);
  try {
    return work(database);
  } finally {
    database.close();
  }
}

/** Messages of uneven length by two alternating authors. Updating and deleting them makes SQLite rebalance pages. */
const createUnevenMessages = (count) =>
  Array.from({ length: count }, (_, i) => {
    const padding = 'ab '.repeat(Number.parseInt(createToken(i).slice(0, 2), 16));
    return i % 3 === 0 ? createMessage(`Kept. ${padding}`) : createMessage(`${padding}${SECRET}`, { author: 'Quizzlebarth', id: `m${i}` });
  });

test.each([
  ['a scrub', 0],
  ['an automatic checkpoint', 1500],
])('%s zeroes the unallocated space of a page that was written', (_, laterPageCount) => {
  const file = join(createTestDirectory(), 'test.db');
  withDatabase(file, (database) => database.exec('pragma journal_mode = wal; create table items (text); create table blobs (data)'));
  // Rebalancing leaves such a copy only rarely, so this writes one into the root page of `items`.
  const content = readFileSync(file);
  content.write(SECRET, 4096 + 2000);
  writeFileSync(file, content);

  const database = new Database(file);
  const scrubber = new SqliteScrubber(database);
  database.exec(`insert into items values ('first'); insert into blobs values (zeroblob(${laterPageCount * 4096}))`);
  scrubber.checkpointIfDue();
  // After a checkpoint, this write restarts the WAL.
  database.exec(`insert into blobs values ('')`);
  expect(scrubber.scrub()).toBe('done');
  expect(spawnSync('grep', ['-laF', SECRET, file, `${file}-wal`], { encoding: 'utf8' })).toMatchObject({ status: 1, stdout: '' });

  // The page cache must not write the copy back.
  database.exec(`insert into items values ('second')`);
  expect(readFileSync(`${file}-wal`).includes(SECRET)).toBe(false);
  expect(database.pragma('integrity_check', { simple: true })).toBe('ok');
  scrubber.close();
});

test('Forget erases the text from the files, and changes only a few pages of the store', async () => {
  const { service, ws } = await startDedicatedService(KEYWORDS_ONLY);
  await ws.ingestAndIndex(createUnevenMessages(900));
  await service.restart();
  const readPages = () =>
    spawnSync('cat', [getStoreFile(service)], { maxBuffer: 2 ** 30 })
      .stdout.toString('latin1')
      .match(/.{4096}/gs);
  const pagesBefore = readPages();
  await ws.forget({ sources: [createSource('m1')] });
  expect(readPages().filter((page, i) => page !== pagesBefore[i]).length).toBeLessThan(pagesBefore.length / 4);

  expect(await ws.forget({ authorId: 'Quizzlebarth' })).toMatchObject({ messages: 599, indexPending: false, scrubPending: false });
  expect(await findDataResidue(service, 'Xylophrenzik')).toEqual([]);
  expect(await queryStore(service, 'pragma integrity_check')).toEqual([{ integrity_check: 'ok' }]);
});

test('the copies in a store that an earlier release or a backup tool wrote are erased', async () => {
  const { service, ws } = await startDedicatedService(KEYWORDS_ONLY);
  await ws.ingestAndIndex([createMessage('Hello.')]);
  await service.restart({}, () => {
    const { rootpage } = withDatabase(getStoreFile(service), (database) =>
      database.exec('pragma user_version = 0').prepare(`select rootpage from sqlite_schema where name = 'batches'`).get(),
    );
    const content = readFileSync(getStoreFile(service));
    content.write(SECRET, (rootpage - 1) * SQLITE_PAGE_BYTES + 2000);
    writeFileSync(getStoreFile(service), content);
  });
  await expect.poll(() => findDataResidue(service, 'Xylophrenzik')).toEqual([]);
});

test('an edit and a deletion event erase the old text from the files', async () => {
  const { service, ws } = await startDedicatedService();
  const fields = { id: '2', channel: 'ops', author: 'Quizzlebarth', authorId: 'u1' };
  await ws.ingestAndConsolidate(createMessage(SECRET, { id: '1' }), createMessage('Ask Wobblethwaite.', fields), ...createSmallTalk(20));
  expect((await findDataResidue(service, 'Xylophrenzik')).join()).toMatch(/index.*store|store.*index/);

  await ws.ingest(createMessage('The safe is open.', { id: '1', editTime: service.now() }));
  await expect.poll(() => findDataResidue(service, 'Xylophrenzik')).toEqual([]);
  await ws.ingest(createDeletion('2', 'ops'));
  await expect.poll(() => findDataResidue(service, 'Wobblethwaite', 'Quizzlebarth')).toEqual([]);
});

test("Forget reports scrubPending during another program's read transaction, and the bytes are erased when it ends", async () => {
  const { service, ws } = await startDedicatedService(KEYWORDS_ONLY);
  await ws.ingestAndIndex([createMessage(SECRET, { id: '1' })]);
  const reader = new Database(getStoreFile(service), { readonly: true }).exec('begin; select count(*) from events');
  expect(await ws.forget({ sources: [createSource('1')] })).toMatchObject({ messages: 1, scrubPending: true });
  reader.close();
  await expect.poll(() => findDataResidue(service, 'Xylophrenzik')).toEqual([]);
});

test('the index keeps no removed term in a segment, a page separator or an unfinished merge', async () => {
  const directory = createTestDirectory();
  const index = new EmbeddedIndex(directory, 'test', 2 ** 20);
  onTestFinished(() => index.close());
  await index.create(1);
  const file = join(directory, '1.db');
  const termsById = new Map();
  for (let segment = 0; segment < 4; segment++) {
    const documents = Array.from({ length: 100 }, (_, i) => {
      const terms = Array.from({ length: 20 }, (_, j) => `${segment}x${createToken([segment, i, j])}`);
      termsById.set(`${segment}-${i}`, terms);
      return {
        id: `${segment}-${i}`,
        scope: 0,
        kind: 'message',
        time: 0,
        tags: [],
        channelSeqs: [],
        getTerms: () => [...terms, '0common'],
      };
    });
    await index.upsert(1, documents);
  }
  // Each segment has its own range of terms, so this merge consumes the first one and stops inside the second.
  withDatabase(file, (database) => database.exec(`pragma secure_delete = on; insert into terms (terms, rank) values ('merge', 20)`));

  const removedIds = [...termsById.keys()].filter((id) => !id.endsWith('0'));
  const removedSuffixes = new Set(removedIds.flatMap((id) => termsById.get(id)).map((term) => term.slice(-12)));
  await index.remove(1, removedIds);
  for (const id of removedIds) termsById.delete(id);
  const content = spawnSync('cat', [file, `${file}-wal`], { maxBuffer: 2 ** 30 }).stdout.toString('latin1');
  expect.soft(content.match(/[0-9a-f]{12}(?![0-9a-f])/g).filter((suffix) => removedSuffixes.has(suffix)).length).toBe(0);

  const liveTerms = [...termsById.values()].flat();
  const livePrefixes = new Set(liveTerms.flatMap((term) => Array.from(term, (_, i) => term.slice(0, i + 1))));
  withDatabase(file, (database) => {
    const separators = database.prepare('select cast(substr(term, 2) as text) from terms_idx').pluck().all();
    expect.soft(separators.filter((prefix) => /^\dx/.test(prefix) && !livePrefixes.has(prefix))).toEqual([]);
    for (const command of ['integrity-check', 'optimize', 'integrity-check'])
      database.exec(`insert into terms (terms) values ('${command}')`);
    expect(database.pragma('integrity_check', { simple: true })).toBe('ok');
  });
  const hits = await index.searchKeywords(1, ['0common'], { scopes: [0], kinds: ['message'] }, 10_000);
  expect(hits.map(({ id }) => id).sort()).toEqual([...termsById.keys()].sort());
});

test('the index keeps no tag of a removed document', async () => {
  const directory = createTestDirectory();
  const index = new EmbeddedIndex(directory, 'test', 2 ** 20);
  onTestFinished(() => index.close());
  await index.create(1);
  const fields = { scope: 0, kind: 'message', time: 0, channelSeqs: [], getTerms: () => ['tea'] };
  await index.upsert(
    1,
    ['kept', 'removed'].map((id) => ({ ...fields, id, tags: [id] })),
  );
  await index.remove(1, ['removed']);
  const isInFiles = (tag) => spawnSync('grep', ['-rqaF', '-e', toTagKey(tag), directory]).status === 0;
  expect([isInFiles('kept'), isInFiles('removed')]).toEqual([true, false]);
});

/** Makes the store fail a statement, as a full disk or a crash would interrupt it. Returns a function that restarts without the fault. */
async function injectStoreFault(service, trigger) {
  const execute = (sql) => service.restart({}, () => withDatabase(getStoreFile(service), (database) => database.exec(sql)));
  await execute(`create trigger fault before ${trigger} begin select raise(abort, 'injected fault'); end`);
  return () => execute('drop trigger fault');
}

const AFTER_FIRST_PAGE_TRIGGER = 'update on erasures when old.cursor > 0';

test('an interrupted Forget by author is completed after a restart', async () => {
  const { service, ws } = await startDedicatedService(KEYWORDS_ONLY);
  await ws.ingestAndIndex(createUnevenMessages(600));
  const removeFault = await injectStoreFault(service, AFTER_FIRST_PAGE_TRIGGER);
  await expect(ws.forget({ authorId: 'Quizzlebarth' })).rejects.toThrow();
  expect(await ws.getStatus()).toMatchObject({ messages: 500 });
  await removeFault();
  await expect.poll(() => queryStore(service, 'select * from erasures')).toEqual([]);
  expect(await findDataResidue(service, 'Xylophrenzik')).toEqual([]);
  expect(await ws.getStatus()).toMatchObject({ messages: 200 });
});

test('an Ingest that makes a channel private is not acknowledged until an interrupted change is complete', async () => {
  const { service, ws } = await startDedicatedService(KEYWORDS_ONLY);
  await ws.ingestAndIndex(createSmallTalk(400, { channel: 'general', time: '2020-01-01' }));
  await ws.ingest(createMessage(SECRET));
  await ws.consolidate({});
  const removeFault = await injectStoreFault(service, AFTER_FIRST_PAGE_TRIGGER);
  const privateMessage = createMessage('This channel is private now.', { id: 'p', private: true });
  for (const _attempt of ['first', 'retry']) await expect(ws.ingest(privateMessage)).rejects.toThrow();
  await removeFault();
  await expect.poll(() => ws.recallTexts('safe Xylophrenzik')).toEqual([]);
  expect(await ws.recallTexts('safe Xylophrenzik', { channel: 'general' })).toContain(SECRET);
});

test('an interrupted DeleteWorkspace frees the name, and a retry completes it', async () => {
  const { service, ws } = await startDedicatedService(KEYWORDS_ONLY);
  await ws.ingestAndIndex(createUnevenMessages(900));
  await injectStoreFault(
    service,
    `delete on events when old.seq > 800 and not exists (select 1 from "workspaceTombstones" where name = 'go')`,
  );
  await expect(ws.deleteWorkspace()).rejects.toThrow();
  await expect(ws.getStatus()).rejects.toThrow(/not_found/);
  withDatabase(getStoreFile(service), (database) => database.exec(`insert into "workspaceTombstones" values ('go', 0)`));
  await ws.deleteWorkspace();
  expect(await findDataResidue(service, 'Xylophrenzik')).toEqual([]);
});

test('Forget and DeleteWorkspace succeed with less free disk space than the store occupies', async ({ skip }) => {
  const DATA_DIR = createTestDirectory();
  if (spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=96m', 'tmpfs', DATA_DIR]).status !== 0) skip('mounting a tmpfs is not permitted');
  onTestFinished(() => void spawnSync('umount', ['--lazy', DATA_DIR]));
  const service = await startService({ EMBEDDING_MODEL_GROUP: 'none', DATA_DIR });
  onTestFinished(service.stop);
  const [ws, other] = [createManagedWorkspace(service), createManagedWorkspace(service)];
  const createLongMessage = (i) => createMessage(`Note ${i} ${'-'.repeat(15_000)}`, { id: `m${i}`, author: `u${i % 4}` });
  for (let batch = 0; batch < 8; batch++) await ws.ingest(...Array.from({ length: 100 }, (_, i) => createLongMessage(batch * 100 + i)));
  await ws.waitUntilIndexed();
  await service.restart();
  const getFreeBytes = () => statfsSync(DATA_DIR).bavail * statfsSync(DATA_DIR).bsize;
  const freeBytes = 9 * 2 ** 20;
  writeFileSync(join(DATA_DIR, 'other-data'), Buffer.alloc(getFreeBytes() - freeBytes));

  expect(await ws.forget({ sources: [createSource('m0')] })).toMatchObject({ messages: 1 });
  expect(await ws.forget({ authorId: 'u1' })).toMatchObject({ messages: 200 });
  await ws.deleteWorkspace();
  expect(getFreeBytes()).toBeGreaterThan(freeBytes);
  expect(await other.ingest(createMessage('Hello.'))).toMatchObject({ accepted: 1 });
});
