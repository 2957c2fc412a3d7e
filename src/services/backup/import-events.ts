import { createProcessingState, type HiddenReason } from '../../core/domain/event-state.js';
import { getFullText, redactPassages } from '../../core/domain/hidden-passages.js';
import { serializeTags } from '../../core/domain/labels.js';
import { serializeMetadata } from '../../core/domain/metadata.js';
import { resolveChannel } from '../../core/domain/scope.js';
import { toSourceKey } from '../../core/domain/source-id.js';
import { collapseWhitespace, sanitizeText } from '../../core/text/strings.js';
import { createTimeSlicer, mapInTimeSlices } from '../../core/util/time-slicing.js';
import type { ExportedEvent } from '../../gen/memory/v1/transfer_pb.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { addSpeakers } from '../../infra/store/queries/channels.js';
import { insertEvents } from '../../infra/store/queries/events.js';
import type { Strength } from '../../infra/store/queries/strengths.js';
import { insertStrengths } from '../../infra/store/queries/strengths.js';
import { reserveSeqs } from '../../infra/store/queries/workspaces.js';
import type { EventRole, EventRow } from '../../infra/store/schema.js';
import { getSpanReference } from '../../infra/telemetry/spans.js';
import { applyChannelChanges } from '../../memory/ingestion/apply-channels.js';
import type { EventContent } from '../../memory/ingestion/normalize-event.js';
import { extractSpeakers } from '../../memory/ingestion/store-events.js';
import { loadTombstoneFilter } from '../../memory/tombstone-filter.js';
import { correctEvents } from './import-corrections.js';
import { findEventsByKey, type ImportState, toEpochMs, toFlag, toStrengthRows } from './import-state.js';

/** An event older than `retentionCutoff` is imported as expired, without its text, so that memories can still cite it. */
function parseEventRecord(record: ExportedEvent, retentionCutoff: number) {
  const { id, authorId, thread, ownerId } = record;
  const channel = resolveChannel(record.channel, ownerId);
  const time = toEpochMs(record.time);
  const hidden = time < retentionCutoff ? 'expired' : (record.hidden as HiddenReason);
  const content: EventContent = {
    role: record.role as EventRole,
    author: collapseWhitespace(record.author),
    authorId,
    thread,
    ...(hidden === 'expired'
      ? { text: '', task: '', metadata: '' }
      : { text: record.text, task: record.task, metadata: serializeMetadata(record.metadata) }),
    tags: serializeTags(record.tags),
    failed: toFlag(record.failed),
    time,
    editTime: toEpochMs(record.editTime),
  };
  return { record, hidden, channel, id, channelName: '', private: record.private, ownerId, content, sentAt: toEpochMs(record.arrivalTime) };
}

export type ImportedEvent = ReturnType<typeof parseEventRecord>;

function toProcessingState({ record, content, hidden }: ImportedEvent) {
  const textColumns = redactPassages(content.text, record.hiddenPassages);
  const processingState = createProcessingState({ ...content, ...textColumns, hidden }, 1);
  const isQuarantined = record.parkedTime && hidden !== 'expired';
  return {
    ...processingState,
    ...(record.consolidated && { consolidatedRevision: processingState.revision }),
    ...(isQuarantined && { parkedAt: toEpochMs(record.parkedTime), parkedReason: sanitizeText(record.parkedReason) }),
    requested: toFlag(record.requested),
    faded: toFlag(record.faded),
    ...textColumns,
  };
}

function detectEventChange(importState: ImportState, stored: EventRow, { record, content, hidden }: ImportedEvent): void {
  const isConflict = [stored.hidden, hidden].includes('expired')
    ? stored.editTime !== content.editTime
    : getFullText(stored) !== content.text || stored.task !== content.task;
  const isHiddenLocally = (stored.hidden === 'forgotten' || stored.hidden === 'archived') && stored.hidden !== hidden;
  if (isConflict) importState.result.conflicts++;
  const hasLocalHiddenPassages = stored.hiddenPassages !== '' && stored.text !== redactPassages(content.text, record.hiddenPassages).text;
  if (isConflict || isHiddenLocally || hasLocalHiddenPassages) importState.changedEventSeqs.add(stored.seq);
}

export async function importEvents(db: WorkspaceDb, importState: ImportState, records: ExportedEvent[]): Promise<void> {
  const importedEvents = records.map((record) => parseEventRecord(record, importState.retentionCutoff));
  const channels = await applyChannelChanges(db, importedEvents);
  const stored: Map<string, EventRow> = await findEventsByKey(db, importedEvents);
  const { deletedSourceKeys, isForgotten } = await loadTombstoneFilter(db, importedEvents);
  const nextSeq = await reserveSeqs(db, importedEvents.length);
  const counts = importState.result.events;
  const addedRows: EventRow[] = [];
  const strengths: Strength[] = [];
  const corrections: ImportedEvent[] = [];

  const yieldIfDue = createTimeSlicer();
  for (const importedEvent of importedEvents) {
    await yieldIfDue();
    const sourceKey = toSourceKey(importedEvent);
    const [existingEvent, channel] = [stored.get(sourceKey), channels.get(importedEvent.channel)];
    if (existingEvent && importedEvent.record.correction && importState.isAdded(existingEvent)) {
      counts.skipped++;
      corrections.push(importedEvent);
    } else if (existingEvent) {
      counts.existing++;
      detectEventChange(importState, existingEvent, importedEvent);
    } else if (!channel || deletedSourceKeys.has(sourceKey) || isForgotten(importedEvent)) counts.skipped++;
    else {
      const identity = { workspaceId: db.workspaceId, seq: nextSeq(), channelSeq: channel.seq, sourceId: importedEvent.id };
      const row = {
        ...identity,
        ...importedEvent.content,
        ...toProcessingState(importedEvent),
        arrivedAt: importedEvent.sentAt,
        span: getSpanReference(),
      };
      stored.set(sourceKey, row);
      addedRows.push(row);
      if (row.hidden !== 'expired') strengths.push(...toStrengthRows(row.seq, importedEvent.record.use));
    }
  }
  counts.added += addedRows.length;
  await insertEvents(db, addedRows);
  await insertStrengths(db, strengths);
  // Include the authors of hidden messages, because those messages may be unhidden later.
  await addSpeakers(
    db,
    extractSpeakers(
      await mapInTimeSlices(addedRows, (row) => (row.hidden ? { ...row, ...createProcessingState({ ...row, hidden: '' }, 1) } : row)),
    ),
  );
  await correctEvents(db, importState, corrections);
}
