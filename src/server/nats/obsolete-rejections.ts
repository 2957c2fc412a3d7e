import { getEventSource, toSourceKey } from '../../core/domain/source-id.js';
import { getRetentionStart } from '../../infra/config/settings.js';
import { findEvents } from '../../infra/store/queries/events.js';
import { getWorkspaceDeletionTime } from '../../infra/store/queries/tombstones.js';
import { findWorkspace } from '../../infra/store/queries/workspaces.js';
import { loadTombstoneFilter } from '../../memory/tombstone-filter.js';
import type { IngestDependencies } from '../../services/ingest/ingest.js';
import { extractEventSources, type Rejection } from './decode-message.js';

/**
 * Returns the rejections whose text must not be kept as a dead letter, because the message was deleted, forgotten, edited later or
 * expired, or because its workspace was deleted.
 */
export async function findObsoleteRejections<T extends Rejection>(
  { store, settings, clock }: IngestDependencies,
  workspace: string,
  rejections: T[],
): Promise<Set<T>> {
  if (rejections.length === 0 || workspace.includes('\0')) return new Set();
  const erasedUntil = Math.max(await getWorkspaceDeletionTime(store.kysely, workspace), getRetentionStart(settings, clock()));
  const obsolete = new Set(rejections.filter(({ envelope }) => envelope.publishedAt <= erasedUntil));
  const workspaceRow = await findWorkspace(store.kysely, workspace);
  if (!workspaceRow) return obsolete;

  const events = rejections.flatMap((rejection) => {
    const sentAt = rejection.envelope.publishedAt;
    return extractEventSources(rejection.envelope).map(({ authorId, ...source }, _, { length }) => ({
      ...source,
      rejection,
      isOnlyEvent: length === 1,
      sentAt,
      content: { authorId, time: sentAt },
    }));
  });
  if (events.length === 0) return obsolete;
  const db = store.getWorkspaceDb(workspaceRow.id);
  const { deletedSourceKeys, isForgotten } = await loadTombstoneFilter(db, events);
  for (const event of events) if (deletedSourceKeys.has(toSourceKey(event)) || isForgotten(event)) obsolete.add(event.rejection);

  // A request that was rejected as a whole is kept, so that the edit of one message does not hide the failure of the others.
  const singleEvents = events.filter(({ isOnlyEvent }) => isOnlyEvent);
  const storedRows = singleEvents.length > 0 ? await findEvents(db, singleEvents) : [];
  const storedByKey = new Map(storedRows.map((row) => [toSourceKey(getEventSource(row)), row]));
  for (const event of singleEvents) {
    const stored = storedByKey.get(toSourceKey(event));
    if (stored && (stored.hidden === 'expired' || stored.editTime > event.editTime)) obsolete.add(event.rejection);
  }
  return obsolete;
}
