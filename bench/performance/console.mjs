// Measures the console's page load times in Chromium for small and large workspaces.
import { startBrowser } from '../../test/support/browser.mjs';
import { createCorpus } from '../lib/corpus.mjs';
import { withService } from '../lib/embedded-service.mjs';
import { generateImportRequests, toMemoryRecord } from '../lib/import-requests.mjs';
import { computeQuantile, waitUntilIndexed } from '../lib/measurement.mjs';

const workspace = 'bench';
const PINNED_MEMORY_COUNT = 10;

/** Maps each view to its page, the selector of an element that appears once it has loaded, and its parameters. */
const defineViews = ({ channel, id, author, text }) => ({
  workspaces: ['workspaces', '.statistics', { workspace: '' }],
  home: ['home', 'main:has(.lines li):has(.changes li) h3'],
  memories: ['memories', '.links li'],
  'one kind': ['memories', '.links li', { kind: 'decision' }],
  'one memory': ['memories', 'main:has(.links li) .timeline li', { id }],
  messages: ['messages', '.links li'],
  'one channel': ['messages', '.links li', { channel }],
  'one author': ['messages', '.links li', { author }],
  conversation: ['messages', '.turns li', { sourceChannel: channel, sourceId: id }],
  'recall result': ['recall', '.context-block', { query: text }],
  rebuild: ['rebuild', 'form'],
  prune: ['prune', 'form'],
  failures: ['failures', '.empty'],
  usage: ['usage', '.empty'],
  settings: ['settings', '.statistics'],
  'search with matches': ['memories', '.links li', { search: 'a' }],
  'search with a full scan': ['memories', '.empty', { search: 'nowhere' }],
  'message search with a full scan': ['messages', '.empty', { search: 'nowhere' }],
  'prune preview': ['prune', '.empty', { days: '0' }],
});

/** Imports a memory for each message. Every second message is pending consolidation. */
async function seedWorkspace(service, records) {
  const messages = records.map((record, i) => ({ ...record, authorId: record.author, consolidated: i % 2 === 0 }));
  const memories = records.map((record, i) => ({ ...toMemoryRecord(record, i), pinned: i < PINNED_MEMORY_COUNT }));
  await service.admin.import(generateImportRequests(workspace, messages, memories));
  await waitUntilIndexed(service, workspace);
}

/** Returns the milliseconds from the start of the navigation to `url` until `selector` matches. */
export async function measurePageLoad(page, url, selector) {
  await page.goto('about:blank');
  await page.goto(url, { waitUntil: 'commit' });
  const shownAt = await page.waitForFunction((expectedSelector) => document.querySelector(expectedSelector) && performance.now(), selector);
  return shownAt.jsonValue();
}

export default async function benchmarkConsole({ messages, rounds = 15, sizes = [100, 100_000] }) {
  const browser = await startBrowser();
  const page = await browser.newPage({ bypassCSP: true });
  const rows = {};
  for (const size of sizes) {
    await withService({ EMBEDDING_MODEL_GROUP: 'none' }, async (service) => {
      const records = createCorpus(size, messages).events.map(({ event }) => event.value);
      await seedWorkspace(service, records);
      for (const [name, [pageName, selector, parameters]] of Object.entries(defineViews(records[size >> 1]))) {
        const path = `${pageName}?${new URLSearchParams({ workspace, ...parameters })}`;
        const loadTimesMs = [];
        while (loadTimesMs.length < rounds) loadTimesMs.push(await measurePageLoad(page, `${service.httpUrl}/#/${path}`, selector));
        rows[name] = { ...rows[name], [`${size} memories`]: Math.round(computeQuantile(loadTimesMs, 0.5)) };
      }
    });
  }
  await browser.close();
  console.log('Median milliseconds from the start of a page load until its content is rendered. SQLite.');
  console.table(rows);
}
