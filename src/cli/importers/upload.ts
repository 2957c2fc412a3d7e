import { setImmediate } from 'node:timers/promises';
import { ConnectError } from '@connectrpc/connect';
import { getEventContent } from '../../client/channel-privacy.js';
import { type Clients, CreateMemoryRequestSchema, type Event, EventSchema } from '../../client/connect.js';
import { getErrorMessage } from '../../core/api/errors.js';
import { countCharacters } from '../../core/api/export-format.js';
import { validateMessage } from '../../core/api/validation.js';
import { addCounts } from '../../core/domain/usage.js';
import { printNotice } from '../terminal/output.js';
import { clearProgressBar, createProgressBar, drawCount } from '../terminal/progress-bar.js';
import { ChannelRegistry, formatPrivacyNotices } from './channel-registry.js';
import { openImporter } from './detect-format.js';
import type { WorkspaceEvent } from './event-parser.js';
import {
  formatResumeNotice,
  ImportDiagnostics,
  type Importer,
  type ImportOptions,
  type WorkspaceMemory,
  withErrorLocation,
} from './importer.js';
import type { InputPath } from './json-lines.js';
import { uploadMemories } from './upload-memories.js';

/** Events per Ingest request. Small enough for the service to handle Recall calls between requests. */
export const INGEST_BATCH_SIZE = 250;
/** Limit on the characters buffered across all workspaces. It also keeps each request well below the service's size limit. */
const MAX_BUFFERED_CHARACTERS = 2 ** 21;

type ChannelsByWorkspace = Map<string, ChannelRegistry>;

/** Applies `--owner-id` and `--tag`. mem0 exports, CSV and JSON Lines have already applied the owner, on which their ids depend. */
function applyAttributeOptions(item: WorkspaceEvent | WorkspaceMemory, { ownerId = '', tags = [] }: ImportOptions): void {
  const content = 'request' in item ? item.request : getEventContent(item.event);
  if (!content || (!ownerId && tags.length === 0)) return;
  content.ownerId ||= ownerId;
  content.tags = [...new Set([...content.tags, ...tags])];
  withErrorLocation('with --owner-id and --tag', () =>
    'request' in item
      ? validateMessage(CreateMemoryRequestSchema, item.request, Date.now())
      : validateMessage(EventSchema, item.event, Date.now()),
  );
}

async function* batchByWorkspace(workspaceEvents: AsyncIterable<WorkspaceEvent>): AsyncGenerator<[workspace: string, events: Event[]]> {
  const pendingBatches = new Map<string, Event[]>();
  let characterCount = 0;
  for await (const { workspace, event } of workspaceEvents) {
    const events = pendingBatches.getOrInsert(workspace, []);
    characterCount += countCharacters(event);
    if (events.push(event) === INGEST_BATCH_SIZE && pendingBatches.delete(workspace)) yield [workspace, events];
    if (characterCount < MAX_BUFFERED_CHARACTERS) continue;
    yield* pendingBatches;
    pendingBatches.clear();
    characterCount = 0;
  }
  yield* pendingBatches;
}

/** First pass: parses and validates all inputs, finds the private channels and collects the memories. Stores nothing. */
async function validateInputs({ memory }: Clients, inputs: InputPath[], options: ImportOptions) {
  const diagnostics = new ImportDiagnostics();
  const importers = await Array.fromAsync(inputs, (input) => openImporter(input, options));
  const channelsByWorkspace: ChannelsByWorkspace = new Map();
  const memories: WorkspaceMemory[] = [];
  let eventCount = 0;
  for (const importer of importers) {
    for await (const item of importer(diagnostics)) {
      const { workspace } = item;
      // An empty Ingest fails early if the service is down or rejects the workspace, before a large input is read.
      if (!channelsByWorkspace.has(workspace)) await memory.ingest({ workspace });
      const channels = channelsByWorkspace.getOrInsertComputed(workspace, () => new ChannelRegistry());
      applyAttributeOptions(item, options);
      if ('request' in item) {
        memories.push(item);
        continue;
      }
      if (++eventCount % INGEST_BATCH_SIZE === 0) drawCount('Checking', eventCount);
      const content = getEventContent(item.event);
      if (content) channels.recordContent(content, options, diagnostics);
    }
  }
  // A misspelled --private-channel value would otherwise leave the channel public.
  const unmatchedOptionValue = options.privateChannel?.find((optionValue) => !diagnostics.matchedPrivateChannels.has(optionValue));
  if (unmatchedOptionValue !== undefined)
    throw new Error(`--private-channel ${unmatchedOptionValue} is not the name or id of any channel with messages in the input`);
  return { importers, diagnostics, channelsByWorkspace, eventCount, memories };
}

/** Second pass: gives every message the privacy and owner of its channel, even if only a later message has them. */
async function* readEventsWithPrivacy(
  importers: Importer[],
  channelsByWorkspace: ChannelsByWorkspace,
  options: ImportOptions,
): AsyncGenerator<WorkspaceEvent> {
  for (const importer of importers) {
    for await (const workspaceEvent of importer(new ImportDiagnostics())) {
      if ('request' in workspaceEvent) continue;
      applyAttributeOptions(workspaceEvent, options);
      const content = getEventContent(workspaceEvent.event);
      if (content) channelsByWorkspace.get(workspaceEvent.workspace)?.privacy.applyToContent(content);
      yield workspaceEvent;
    }
  }
}

/** Reads the inputs twice: no event is sent until every message has passed validation. */
export async function uploadFiles(clients: Clients, inputs: InputPath[], options: ImportOptions = {}) {
  const { importers, diagnostics, channelsByWorkspace, eventCount, memories } = await validateInputs(clients, inputs, options)
    .catch((error) => Promise.reject(error instanceof ConnectError ? error : new Error(`${getErrorMessage(error)} (nothing was stored)`)))
    .finally(clearProgressBar);
  for (const notice of diagnostics.notices) printNotice(notice);

  const counts = { accepted: 0, duplicates: 0, conflicts: 0, skipped: 0 };
  const progressBar = createProgressBar('Storing', eventCount);
  let sentCount = 0;
  async function sendBatch(workspace: string, events: Event[]) {
    addCounts(counts, await clients.memory.ingest({ workspace, events, async: true }));
    sentCount += events.length;
    progressBar.update(sentCount);
  }
  try {
    // Reads the next batch while the service stores the current one. At most one request is in flight, which preserves event order.
    const batchIterator = batchByWorkspace(readEventsWithPrivacy(importers, channelsByWorkspace, options));
    for (let batch = await batchIterator.next(); !batch.done;)
      [, batch] = await Promise.all([sendBatch(...batch.value), setImmediate().then(() => batchIterator.next())]);
  } finally {
    progressBar.clear();
    if (sentCount > 0 && sentCount < eventCount) printNotice(formatResumeNotice(sentCount, eventCount));
  }
  const { created, duplicates } = await uploadMemories(clients, memories, diagnostics);
  counts.accepted += created;
  counts.duplicates += duplicates;
  return {
    counts,
    hasMemories: memories.length > 0,
    privacyNotices: formatPrivacyNotices(channelsByWorkspace.values()),
    workspaces: [...channelsByWorkspace.keys()],
    skips: [...diagnostics.skipsByReason.values()],
  };
}
