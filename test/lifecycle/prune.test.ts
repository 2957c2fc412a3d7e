import { expect, test } from 'vitest';
import { Kind, State } from '../../src/client/connect.js';
import { DAY, HOUR } from '../../src/core/util/time.js';
import { countIndexedVectors } from '../support/data-residue.js';
import {
  createManagedWorkspace,
  createSource,
  startDedicatedService,
  startSharedService,
  waitForScheduledPrune,
} from '../support/lifecycle.js';
import { createLookupExtractor, createVerbatimExtractor } from '../support/model-scripts.js';
import { createSmallTalk } from '../support/small-talk.js';
import { createMessage, toTimestamp } from '../support/workspace.js';

const { model, service, createWorkspace } = await startSharedService();
const YEAR_MS = 365 * DAY;
const PICNIC_FACT = 'The picnic was rained off.';
const DECISION = 'We have decided to bill in euros.';

test('a dry run reports the affected items with reasons, changes nothing, and matches the actual run', async () => {
  const ws = createWorkspace();
  model.extract = createLookupExtractor({ 'Rain.': { text: PICNIC_FACT, kind: 'event' }, 'Euros.': { text: DECISION, kind: 'decision' } });
  await ws.ingestAndConsolidate(createMessage('Rain.', { id: '1' }), createMessage('Euros.'));
  const dryRun = await ws.prune({ validateOnly: true, now: toTimestamp(service.now() + YEAR_MS + HOUR) });
  expect(dryRun).toMatchObject({ memories: 1, messages: 2, expired: 0 });
  expect(dryRun.sample.slice(0, 2)).toMatchObject([
    { text: PICNIC_FACT, kind: Kind.EVENT, reason: 'archived: unused for 365 days, so its strength is 0.060, below 0.1' },
    { text: 'Rain.', source: createSource('1'), reason: expect.stringMatching(/^found by keyword only: unused for 365 days/) },
  ]);
  expect(await ws.prune()).toMatchObject({ memories: 0, messages: 0 });

  service.advanceClock(YEAR_MS + HOUR);
  expect(await ws.prune()).toEqual(dryRun);
  expect(await ws.listMemoryTexts()).toEqual([DECISION]);
  expect(await ws.prune()).toMatchObject({ memories: 0, messages: 0 });
});

test('a pruned memory is listed as archived, is not recalled, and is restored at full strength', async () => {
  const ws = createWorkspace();
  const { id } = await ws.createMemory(PICNIC_FACT, { kind: Kind.EVENT });
  service.advanceClock(3 * YEAR_MS);
  await ws.prune();
  expect(await ws.listMemories({ state: State.ARCHIVED })).toMatchObject([{ id, archivedBy: 'prune' }]);
  expect(await ws.recallTexts('picnic')).toEqual([]);
  expect(await ws.updateMemory(id, { archived: false })).toMatchObject({ state: State.CURRENT, strength: expect.closeTo(1) });
  expect(await ws.prune()).toMatchObject({ memories: 0 });
  expect(await ws.recallTexts('picnic')).toEqual([PICNIC_FACT]);
});

test('pinned, recently recalled and unconsolidated items are not pruned', async () => {
  const ws = createWorkspace();
  await ws.createMemory('The party is on the roof.', { kind: Kind.EVENT, pinned: true });
  await ws.createMemory(PICNIC_FACT, { kind: Kind.EVENT });
  await ws.createMemory('The regatta was won.', { kind: Kind.EVENT });
  await ws.ingest(createMessage('Nobody has read this.', { time: '2020-01-01' }));
  service.advanceClock(10 * YEAR_MS);
  await ws.recall('regatta', { peek: true });
  await ws.recall('picnic', { skipBrief: true });
  expect(await ws.prune()).toMatchObject({ memories: 1, messages: 0, sample: [{ text: 'The regatta was won.' }] });
});

test('history from three years ago, imported today, is not pruned', async () => {
  const ws = createWorkspace();
  model.extract = createVerbatimExtractor('event');
  expect(await ws.ingestAndConsolidate(createMessage(PICNIC_FACT, { time: service.now() - 3 * YEAR_MS }))).toHaveLength(1);
  expect(await ws.prune()).toMatchObject({ memories: 0, messages: 0 });
});

test('the sample omits private text', async () => {
  const ws = createWorkspace();
  model.extract = createVerbatimExtractor('event');
  await ws.ingestAndConsolidate(createMessage(PICNIC_FACT, { private: true }));
  expect((await ws.prune({ validateOnly: true, now: toTimestamp(service.now() + YEAR_MS) })).sample).toMatchObject([
    { text: '' },
    { text: '' },
  ]);
});

test('with scheduled pruning, a decision is not archived after 180 days without access, and an unextracted error code is found after two years', async () => {
  const { model, service, ws } = await startDedicatedService({ PRUNE_ENABLED: true });
  const errorText = 'Deploy failed with ERR_CONN_4471';
  model.extract = createLookupExtractor({ 'Euros.': { text: DECISION, kind: 'decision' } });
  await ws.ingestAndConsolidate(createMessage(errorText), createMessage('Euros.'), ...createSmallTalk(520));
  for (const days of [90, 90]) await waitForScheduledPrune(service, days * DAY);
  expect(await ws.recallTexts('What do we bill in?', { peek: true })).toEqual([DECISION]);

  await waitForScheduledPrune(service, 550 * DAY);
  await ws.waitUntilIndexed();
  expect(await countIndexedVectors(service)).toBe(1);
  expect(await ws.recall('ERR_CONN_4471')).toMatchObject({ items: [{ text: errorText }], degraded: [] });
});

test('scheduled pruning archives nothing while PRUNE_ENABLED is false or the workspace is disabled', async () => {
  const { service, ws } = await startDedicatedService();
  const disabledWorkspace = createManagedWorkspace(service);
  for (const workspace of [ws, disabledWorkspace]) await workspace.createMemory(PICNIC_FACT, { kind: Kind.EVENT });
  await disabledWorkspace.updateSettings({ enabled: false });
  await waitForScheduledPrune(service, 3 * YEAR_MS);
  expect(await ws.listMemoryTexts()).toEqual([PICNIC_FACT]);
  await service.restart({ PRUNE_ENABLED: true });
  await waitForScheduledPrune(service, 6 * HOUR);
  expect([await ws.listMemoryTexts(), await disabledWorkspace.listMemoryTexts()]).toEqual([[], [PICNIC_FACT]]);
});
