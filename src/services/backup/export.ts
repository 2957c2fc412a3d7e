import { create } from '@bufbuild/protobuf';
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { ServiceError } from '../../core/api/errors.js';
import { EXPORT_FORMAT_VERSION, groupIntoChunks, isCorrection, RecordCounter } from '../../core/api/export-format.js';
import type { Clock } from '../../core/util/time.js';
import { ExportRecordSchema, type ExportRequest } from '../../gen/memory/v1/transfer_pb.js';
import {
  getLastSwapNumber,
  listChannelsAfter,
  listEventsAfter,
  listSupersessionsAfter,
  listTombstonesAfter,
  PAGE_SIZE,
} from '../../infra/store/queries/export-pages.js';
import { getWorkspace, requireWorkspace } from '../../infra/store/queries/workspaces.js';
import type { WorkspaceRow } from '../../infra/store/schema.js';
import type { Store } from '../../infra/store/store.js';
import type { ExportedRecordCase } from '../../memory/table-registry.js';
import { ExportTracker } from './export-corrections.js';
import { streamPersonRecords } from './export-person.js';
import { type RecordContent, toSettingsRecord, toSupersessionRecord } from './export-records.js';
import { listSummaryRecordsAfter } from './summary-records.js';

/** Sending corrections takes time, in which more can become necessary. The limit lets the export of a busy workspace end. */
const MAX_CORRECTION_PASSES = 3;

interface ExportDependencies {
  store: Store;
  accessRecorder: { flush(): Promise<void> };
  clock: Clock;
}

/** Yields the records of one type, such as events. */
type SectionEmitter = () => AsyncGenerator<RecordContent>;

/**
 * Returns a generator function; each call yields the rows added since the previous call. The workspace accepts writes during the export, so
 * `emitReferencedSection` runs before each page is yielded, to emit any new records that the page references.
 */
function createSectionEmitter<Row>(
  readPage: (lastRow: Row | undefined) => Promise<Row[]>,
  toRecord: (row: Row) => RecordContent,
  emitReferencedSection?: SectionEmitter,
): SectionEmitter {
  let lastRow: Row | undefined;
  return async function* () {
    for (;;) {
      const page = await readPage(lastRow);
      if (emitReferencedSection) yield* emitReferencedSection();
      lastRow = page.at(-1) ?? lastRow;
      yield* page.map(toRecord);
      // A busy workspace may never return an empty page.
      if (page.length < PAGE_SIZE) return;
    }
  };
}

async function* streamWorkspaceRecords(store: Store, workspace: WorkspaceRow): AsyncGenerator<RecordContent> {
  const db = store.getWorkspaceDb(workspace.id);
  const tracker = new ExportTracker(store, workspace.id);
  const emitChannels = createSectionEmitter((lastRow) => listChannelsAfter(db, lastRow?.seq), tracker.trackChannel);
  const emitEvents = createSectionEmitter((lastRow) => listEventsAfter(db, lastRow?.seq), tracker.trackEvent, emitChannels);
  const emitMemories = createSectionEmitter((lastRow) => tracker.listMemoriesAfter(lastRow?.seq), tracker.trackMemory, emitEvents);
  const emitSupersessions = createSectionEmitter((lastRow) => listSupersessionsAfter(db, lastRow?.seq), toSupersessionRecord, emitMemories);
  const emitSummaries = createSectionEmitter<{ seq: number; record: RecordContent }>(
    (lastRow) => store.write(workspace.id, (tx) => listSummaryRecordsAfter(tx, lastRow?.seq)),
    ({ record }) => record,
    emitSupersessions,
  );
  const emitTombstones = createSectionEmitter((lastRow) => listTombstonesAfter(db, lastRow), tracker.trackTombstone);
  const sections = {
    tombstone: emitTombstones,
    channel: emitChannels,
    event: emitEvents,
    memory: emitMemories,
    replacement: emitSupersessions,
    summary: emitSummaries,
  } satisfies Record<ExportedRecordCase | 'replacement', unknown>;

  const initialSwapNumber = await getLastSwapNumber(db);
  yield toSettingsRecord(workspace);
  for (const emitSection of Object.values(sections)) yield* emitSection();
  for (let pass = 0, hasCorrections = true; hasCorrections && pass < MAX_CORRECTION_PASSES; pass++) {
    hasCorrections = false;
    for await (const record of tracker.streamCorrections(emitSupersessions)) {
      hasCorrections ||= isCorrection(record);
      yield record;
    }
  }
  // Throws if the workspace was deleted during the export, in which case the sections are incomplete.
  await getWorkspace(db);
  // After a rebuild swap, the pages could lack both an old memory and the staged memory that replaced it.
  if ((await getLastSwapNumber(db)) !== initialSwapNumber)
    throw new ServiceError('REBUILD_RUNNING', 'a rebuild replaced the memories during the export: export again');
}

async function* streamRecordContents(
  { store, clock }: ExportDependencies,
  workspace: WorkspaceRow,
  request: ExportRequest,
): AsyncGenerator<RecordContent> {
  yield { case: 'header', value: { version: EXPORT_FORMAT_VERSION, workspace: workspace.name, exportTime: timestampFromMs(clock()) } };
  yield* request.authorId || request.ownerId ? streamPersonRecords(store, workspace.id, request) : streamWorkspaceRecords(store, workspace);
}

async function* streamRecordsWithFooter(records: AsyncIterable<RecordContent>) {
  const recordCounter = new RecordCounter();
  for await (const record of records) {
    const exportRecord = create(ExportRecordSchema, { record });
    recordCounter.countRecord(exportRecord);
    yield exportRecord;
  }
  yield create(ExportRecordSchema, { record: { case: 'footer', value: recordCounter.counts } });
}

/** Streams the export page by page. No lock or transaction is held between pages, so a slow client does not block other requests. */
export async function* exportWorkspace(deps: ExportDependencies, request: ExportRequest, signal: AbortSignal) {
  const workspace = await requireWorkspace(deps.store.kysely, request.workspace);
  await deps.accessRecorder.flush();
  for await (const chunk of groupIntoChunks(streamRecordsWithFooter(streamRecordContents(deps, workspace, request)))) {
    signal.throwIfAborted();
    yield { records: chunk };
  }
}
