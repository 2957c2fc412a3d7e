import { computeTextChecksum } from '../../core/domain/event-state.js';
import { getFullText } from '../../core/domain/hidden-passages.js';
import { toSourceKey } from '../../core/domain/source-id.js';
import { isBlank } from '../../core/text/strings.js';
import type { EventRow } from '../../infra/store/schema.js';
import type { EventContent, IncomingEvent } from './normalize-event.js';

export interface EventChange {
  channel: string;
  id: string;
  stored: EventRow | undefined;
  /** Undefined for a deletion. Its `text` is empty if an edit erases the old text and stores no new one. */
  content: EventContent | undefined;
  /** The trace span that the event arrived in, if it was sampled. */
  span: string;
}

/**
 * Returns whether `text` matches the checksum of the expired event `stored`.
 * Chat platforms also report a pin or a link preview as an edit, which must not erase memories that cannot be extracted again. Without a
 * checksum, only an edit to empty text is known to be a change.
 */
function repeatsExpiredText(stored: EventRow | undefined, text: string): boolean {
  if (stored?.hidden !== 'expired' || isBlank(text)) return false;
  const checksum = computeTextChecksum(text);
  return (stored.expiredTextChecksum ?? checksum) === checksum;
}

/** An accepted edit replaces the tags and metadata that it sets. Metadata is erased with the text. */
const resolveAttributes = (previous: EventContent | undefined, accepted: EventContent | undefined, text: string) => ({
  tags: accepted?.tags || (previous?.tags ?? ''),
  metadata: text && (accepted?.metadata || (previous?.metadata ?? '')),
});

/** Classifies `events` in order, and reduces them to at most one change per source. Every key is a source key (see `toSourceKey`). */
export function planChanges(
  events: IncomingEvent[],
  storedEventsByKey: Map<string, EventRow>,
  deletedKeys: Set<string>,
  isRejected: (event: IncomingEvent) => boolean,
) {
  const counts = { accepted: 0, duplicates: 0, conflicts: 0, skipped: 0 };
  const changesByKey = new Map<string, EventChange>();

  /** Returns the event's outcome and, if it changes the source, the `text` to store. */
  function classifyContent(
    event: IncomingEvent,
    content: EventContent,
    sourceKey: string,
  ): { outcome: keyof typeof counts; text?: string } {
    const stored = storedEventsByKey.get(sourceKey);
    const previousContent = changesByKey.get(sourceKey)?.content ?? (stored && { ...stored, text: getFullText(stored) });
    const isLaterEdit = content.editTime > (previousContent?.editTime ?? 0);
    if (isRejected(event) || stored?.hidden === 'expired') {
      if (!previousContent || !isLaterEdit || repeatsExpiredText(stored, content.text)) return { outcome: 'skipped' };
      // The new text is rejected, but the edit still erases the old text.
      return { outcome: 'skipped', text: content.text === previousContent.text ? previousContent.text : '' };
    }
    if (isBlank(content.text)) {
      // The empty row keeps `editTime`, which rejects an older text that arrives later.
      return isLaterEdit ? { outcome: previousContent ? 'accepted' : 'skipped', text: '' } : { outcome: 'skipped' };
    }
    const isRetryOfRejectedEdit = previousContent?.text === '' && content.editTime === previousContent.editTime;
    if (!previousContent || isLaterEdit || isRetryOfRejectedEdit) return { outcome: 'accepted', text: content.text };
    const hasSameText = content.text === previousContent.text && content.task === previousContent.task;
    return { outcome: hasSameText || content.editTime < previousContent.editTime ? 'duplicates' : 'conflicts' };
  }

  const conflictingIndexes = new Set<number>();
  for (const [i, event] of events.entries()) {
    const { channel, id, content, span = '' } = event;
    const sourceKey = toSourceKey(event);
    const change = changesByKey.get(sourceKey);
    const recordChange = (newContent: EventContent | undefined) =>
      changesByKey.set(sourceKey, { channel, id, stored: storedEventsByKey.get(sourceKey), content: newContent, span });
    if (deletedKeys.has(sourceKey) || (change && !change.content)) counts[content ? 'skipped' : 'duplicates']++;
    else if (content) {
      const { outcome, text } = classifyContent(event, content, sourceKey);
      counts[outcome]++;
      if (outcome === 'conflicts') conflictingIndexes.add(i);
      if (text === undefined) continue;
      const attributes = resolveAttributes(
        change?.content ?? storedEventsByKey.get(sourceKey),
        outcome === 'accepted' ? content : undefined,
        text,
      );
      // An edit does not change the author, thread and time.
      recordChange({ ...(change?.content ?? content), ...attributes, text, editTime: content.editTime });
    } else {
      counts.accepted++;
      recordChange(undefined);
    }
  }
  return { counts, conflictingIndexes, changes: [...changesByKey.values()] };
}
