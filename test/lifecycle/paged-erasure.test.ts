import { expect, test } from 'vitest';
import { DAY, MINUTE, SECOND } from '../../src/core/util/time.js';
import { queryStore } from '../support/data-residue.js';
import { startSharedService } from '../support/lifecycle.js';
import { createSmallTalk } from '../support/small-talk.js';
import { createMessage } from '../support/workspace.js';

const { service, createWorkspace } = await startSharedService({ EMBEDDING_MODEL_GROUP: 'none', CONSOLIDATION_MSG_THRESHOLD: 10_000 });

const SELECTORS = [{ authorId: 'Mina' }, { channel: 'general' }];
const YEAR_MS = 365 * DAY;

test.each(SELECTORS)('Forget by %o deletes every stored message after the clock stepped back', async (selector) => {
  const ws = createWorkspace();
  await ws.ingest(createMessage('The ladder is red.'), createMessage('The ladder is tall.', { time: service.now() }));
  service.advanceClock(-30 * SECOND);
  expect(await ws.forget(selector)).toMatchObject({ messages: 2 });
  service.advanceClock(30 * SECOND);
  expect(await ws.recallTexts('ladder')).toEqual([]);
});

test.each([2 * SECOND, YEAR_MS])('a Forget while the clock was %i ms ahead rejects only earlier messages', async (skewMs) => {
  const ws = createWorkspace();
  await ws.ingest(createMessage('The ladder is red.', { id: '1' }));
  service.advanceClock(skewMs);
  for (const selector of SELECTORS) await ws.forget(selector);
  service.advanceClock(-skewMs);
  const laterMessages = [createMessage('The ladder is new.'), createMessage('The ladder is tall.', { time: service.now() - SECOND })];
  expect(await ws.ingest(...laterMessages)).toMatchObject({ accepted: 2 });
  const earlierMessages = [createMessage('The ladder is red.', { id: '1' }), createMessage('Old history.', { time: '2024-01-01' })];
  expect(await ws.ingest(...earlierMessages)).toMatchObject({ skipped: 2 });
});

test('after the clock was set back, a delayed message is accepted, and a second Forget applies to it', async () => {
  const [ws, deletedWorkspace] = [createWorkspace(), createWorkspace()];
  for (const { ingest } of [ws, deletedWorkspace]) await ingest(createMessage('Hello.', { author: 'Ken' }));
  service.advanceClock(YEAR_MS);
  await ws.forget({ authorId: 'Ken' });
  await deletedWorkspace.deleteWorkspace();
  service.advanceClock(-YEAR_MS);
  const maxTime = service.now() + MINUTE;
  const futureTombstonesSql = `select key from tombstones where key = 'Ken' and coalesce("correctedTime", time) > ${maxTime}
    union all select name from "workspaceTombstones" where time > ${maxTime}`;
  await expect.poll(() => queryStore(service, futureTombstonesSql)).toEqual([]);

  service.advanceClock(10 * MINUTE);
  const createDelayedMessage = () => createMessage('Sent five minutes ago.', { author: 'Ken', time: service.now() - 5 * MINUTE });
  expect(await ws.ingest(createDelayedMessage())).toMatchObject({ accepted: 1 });
  await ws.forget({ authorId: 'Ken' });
  expect(await ws.ingest(createDelayedMessage())).toMatchObject({ skipped: 1 });
});

test('nothing from a channel of several pages is recalled elsewhere once the Ingest that makes it private returns', async () => {
  const ws = createWorkspace();
  await ws.ingest(...createSmallTalk(700, { channel: 'general', time: '2020-01-01' }), createMessage('The ladder is in the garage.'));
  await ws.consolidate({});
  await ws.waitUntilIndexed();
  expect(await ws.recallTexts('ladder')).toHaveLength(2);
  await service.memory.ingest({ workspace: ws.name, async: true, events: [createMessage('Private from now on.', { private: true })] });
  expect(await ws.recallTexts('ladder')).toEqual([]);
  await ws.waitUntilIndexed();
  expect(await ws.recallTexts('ladder', { channel: 'general' })).toHaveLength(2);
});

test('Forget by memory id with eraseSources also deletes the cited messages', async () => {
  const ws = createWorkspace();
  const message = createMessage('The ladder is in the garage.', { id: '1' });
  const [{ id }] = await ws.ingestAndConsolidate(message);
  const request = { memoryIds: [id], eraseSources: true };
  expect(await ws.forget({ ...request, validateOnly: true })).toMatchObject({ memories: 1, messages: 1 });
  expect(await ws.forget(request)).toMatchObject({ memories: 1, messages: 1 });
  expect(await ws.getStatus()).toMatchObject({ memories: 0, messages: 0 });
  expect(await ws.ingest(message)).toMatchObject({ skipped: 1 });
  await expect(ws.forget({ authorId: 'Mina', eraseSources: true })).rejects.toThrow(/eraseSources/);
});
