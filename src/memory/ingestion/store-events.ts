import { createProcessingState } from '../../core/domain/event-state.js';
import { getFullText, redactEditedText } from '../../core/domain/hidden-passages.js';
import { getEventSource, toSourceKey } from '../../core/domain/source-id.js';
import { extractDocumentTerms } from '../../core/text/tokenizer.js';
import { createTimeSlicer } from '../../core/util/time-slicing.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { addSpeakers } from '../../infra/store/queries/channels.js';
import { deleteSpeakersWithoutEvents } from '../../infra/store/queries/deletion.js';
import { findEvents, insertEvents, updateEvents } from '../../infra/store/queries/events.js';
import { insertSourceTombstones } from '../../infra/store/queries/tombstones.js';
import { reserveSeqs } from '../../infra/store/queries/workspaces.js';
import type { EventRow } from '../../infra/store/schema.js';
import { deleteDerivedData, deleteEventsCascading } from '../erasure/cascade-delete.js';
import { relabelEvent } from '../revisions.js';
import { loadTombstoneFilter } from '../tombstone-filter.js';
import { applyChannelChanges } from './apply-channels.js';
import type { IncomingEvent } from './normalize-event.js';
import { type EventChange, planChanges } from './plan-changes.js';
import { addProvisionalMemories } from './provisional-memories.js';

export function extractSpeakers(events: EventRow[]) {
  const authorNames = new Set(events.filter(({ recallable }) => recallable).map(({ author }) => author));
  return [...authorNames].flatMap((name) =>
    extractDocumentTerms(name)
      .slice(0, 1)
      .map((term) => ({ term, name })),
  );
}

/** Chat platforms also report pins and link previews as edits. An expired text cannot be compared, so any edit counts as a change. */
const isTextChanged = ({ stored, content }: EventChange) =>
  (stored && getFullText(stored)) !== content?.text || stored?.hidden === 'expired';

/**
 * Applies `events` in the caller's transaction, and stores no text dated before `retentionStartTime`. Returns the outcome counts, the indexes
 * of conflicting events, and the `seqs` of the items that must be indexed for the request to be searchable.
 */
export async function storeEvents(db: WorkspaceDb, events: IncomingEvent[], now: number, retentionStartTime: number) {
  const stored = new Map((await findEvents(db, events)).map((row) => [toSourceKey(getEventSource(row)), row]));
  const { deletedSourceKeys, isForgotten } = await loadTombstoneFilter(db, events, now);
  const isRejected = (event: IncomingEvent) => (event.content?.time ?? 0) < retentionStartTime || isForgotten(event);
  const { counts, conflictingIndexes, changes } = planChanges(events, stored, deletedSourceKeys, isRejected);
  // A rejected message can still make its channel private, but cannot set the channel's name.
  const contentEvents = events
    .filter((event) => event.content && (event.private || !isRejected(event)))
    .map((event) => (isRejected(event) || deletedSourceKeys.has(toSourceKey(event)) ? { ...event, channelName: '' } : event));
  const taskResults = contentEvents.filter(({ content }) => content?.role === 'task');
  const channelsById = await applyChannelChanges(db, contentEvents);
  const allocateSeq = await reserveSeqs(db, changes.length + taskResults.length);

  await deleteDerivedData(
    db,
    changes
      .filter(isTextChanged)
      .flatMap(({ stored, content }) => (stored && content ? { ...stored, newText: redactEditedText(stored, content.text).text } : [])),
  );
  const deletions = changes.filter(({ content }) => !content);
  if (deletions.length > 0) {
    await deleteEventsCascading(
      db,
      deletions.flatMap(({ stored }) => stored ?? []),
    );
    await insertSourceTombstones(db, deletions, now);
    await deleteSpeakersWithoutEvents(db, [...new Set(deletions.flatMap(({ stored }) => stored?.author ?? []))]);
  }

  const addedEvents: EventRow[] = [];
  const editedEvents: EventRow[] = [];
  const provisionalMemories: Parameters<typeof addProvisionalMemories>[1] = [];
  const yieldIfDue = createTimeSlicer();
  for (const { stored, content, id, span, ...change } of changes) {
    await yieldIfDue();
    const channel = channelsById.get(change.channel);
    if (!content) continue;
    const { text, editTime, tags, metadata } = content;
    if (stored && stored.tags !== tags) await relabelEvent(db, stored.seq, tags);
    if (stored && getFullText(stored) === text) {
      await updateEvents(db, [stored.seq], { editTime, metadata });
      continue;
    }
    let event: EventRow;
    if (stored) {
      const textColumns = redactEditedText(stored, text);
      const processingState = { ...createProcessingState({ ...stored, ...textColumns }, stored.revision + 1), arrivedAt: now };
      // The memories of the old text were just withheld, so set `requested` to consolidate it even outside the lookback window.
      const requested = stored.text && stored.consolidatedRevision > 0 ? 1 : stored.requested;
      const edit = { ...textColumns, editTime, tags, metadata, span, ...processingState, requested } as const;
      await updateEvents(db, [stored.seq], edit);
      event = { ...stored, ...edit };
      editedEvents.push(event);
    } else {
      if (!channel) continue;
      event = {
        workspaceId: db.workspaceId,
        seq: allocateSeq(),
        channelSeq: channel.seq,
        sourceId: id,
        ...content,
        ...createProcessingState({ ...content, hidden: '' }, 1),
        arrivedAt: now,
        requested: 0,
        hiddenPassages: '',
        span,
      };
      addedEvents.push(event);
    }
    if (channel && event.role === 'task' && event.consolidatedRevision === 0)
      provisionalMemories.push({ event, scope: channel.scope, seq: allocateSeq() });
  }
  await insertEvents(db, addedEvents);
  await addSpeakers(db, extractSpeakers([...addedEvents, ...editedEvents]));
  await addProvisionalMemories(db, provisionalMemories);

  return { counts, conflictingIndexes, seqs: [...stored.values(), ...addedEvents, ...provisionalMemories].map(({ seq }) => seq) };
}
