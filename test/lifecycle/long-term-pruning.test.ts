import { expect, test } from 'vitest';
import { Kind, State } from '../../src/client/connect.js';
import { DAY } from '../../src/core/util/time.js';
import { countIndexedVectors } from '../support/data-residue.js';
import { startDedicatedService, waitForScheduledPrune } from '../support/lifecycle.js';
import { createLookupExtractor } from '../support/model-scripts.js';
import { createSmallTalk } from '../support/small-talk.js';
import { createMessage } from '../support/workspace.js';

const MONTH_MS = 30.5 * DAY;
const MESSAGES_PER_MONTH = 60;
const TOPICS = 'billing hosting logging hiring travel testing branding pricing backups security support licensing'.split(' ');
const [RECALLED_FACT, UNRECALLED_FACT] = ['The regatta was held in Oslo.', 'The marathon was held in Rome.'];
const formatDecision = (topic) => `For ${topic} the team chose vendor-${topic}.`;
const formatPreference = (month) => `Member${month} wants answers in ${month + 2} lines.`;

test('over a year, the vector count stabilizes, and decisions, preferences and recalled memories are kept', async () => {
  const { model, service, ws } = await startDedicatedService({ PRUNE_ENABLED: true });
  model.extract = createLookupExtractor({
    ...Object.fromEntries([RECALLED_FACT, UNRECALLED_FACT].map((text) => [text, { text, kind: 'event' }])),
    ...Object.fromEntries(TOPICS.map((topic) => [formatDecision(topic), { text: formatDecision(topic), kind: 'decision' }])),
    ...Object.fromEntries(TOPICS.map((_, month) => [`Be brief, ${month}.`, { text: formatPreference(month), kind: 'member' }])),
  });
  await ws.ingestAndConsolidate(createMessage(RECALLED_FACT), createMessage(UNRECALLED_FACT));

  const messageVectorCounts = [];
  for (const [month, topic] of TOPICS.entries()) {
    const longTermMessages = [createMessage(formatDecision(topic)), createMessage(`Be brief, ${month}.`, { author: `Member${month}` })];
    await ws.ingestAndConsolidate(
      ...longTermMessages,
      ...createSmallTalk(MESSAGES_PER_MONTH - longTermMessages.length, { id: '', time: service.now() }),
    );
    await ws.recall('regatta', { kinds: [Kind.EVENT] });
    // Only the last month waits for the scheduled prune. The other months call Prune directly, which is faster.
    if (month === 11) await waitForScheduledPrune(service, MONTH_MS);
    else service.advanceClock(MONTH_MS);
    await ws.prune();
    await ws.waitUntilIndexed();
    messageVectorCounts.push((await countIndexedVectors(service)) - (await ws.getStatus()).memories);
  }

  // A message's strength falls below PRUNE_THRESHOLD in its fourth month.
  expect(messageVectorCounts).toEqual([62, 122, 182, ...Array(9).fill(3 * MESSAGES_PER_MONTH)]);
  for (const [month, topic] of TOPICS.entries()) {
    const texts = await ws.recallTexts(`What did we choose for ${topic}?`, { authorId: `Member${month}`, kinds: [Kind.DECISION] });
    expect(texts).toEqual(expect.arrayContaining([formatDecision(topic), formatPreference(month)]));
  }
  expect(await ws.listMemoryTexts({ kinds: [Kind.EVENT] })).toEqual([RECALLED_FACT]);
  expect(await ws.listMemoryTexts({ state: State.ARCHIVED })).toEqual([UNRECALLED_FACT]);
});
