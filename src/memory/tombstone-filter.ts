import { type Source, toSourceKey } from '../core/domain/source-id.js';
import { SECOND } from '../core/util/time.js';
import type { Db, WorkspaceDb } from '../infra/store/dialects/sql-helpers.js';
import { correctFutureTombstones, findTombstonesByKey, type Tombstone } from '../infra/store/queries/tombstones.js';

type SentEvent = Source & { ownerId: string; sentAt: number; content: { authorId: string; time: number } | undefined };

/** Covers the clock differences between replicas and clients, and the time that a batch of events waits for its transaction. */
const CLOCK_TOLERANCE_MS = 5 * SECOND;

/** Records when the clock was found to be set back, so that the tombstones from before do not reject the events that are sent from then on. */
export const correctTombstonesForClock = (kysely: Db, now: number) =>
  correctFutureTombstones(kysely, now + CLOCK_TOLERANCE_MS, now - CLOCK_TOLERANCE_MS);

/** Returns the time up to which `tombstone` rejects events. A Forget cannot be in the future, so such a `time` is from another clock. */
function getCutoffTime(tombstone: Tombstone | undefined, sentAt: number, now: number): number {
  if (!tombstone) return -1;
  const { time, correctedTime } = tombstone;
  const isConcurrentWithQueuedEvent = sentAt < now && time <= now + CLOCK_TOLERANCE_MS;
  return time <= now || isConcurrentWithQueuedEvent ? time : (correctedTime ?? now - CLOCK_TOLERANCE_MS);
}

/** Loads the source, author, channel and owner tombstones that may apply to `events`. Without `now`, their times apply as they were recorded. */
export async function loadTombstoneFilter(db: WorkspaceDb, events: SentEvent[], now = Infinity) {
  const tombstones = await findTombstonesByKey(
    db,
    events.flatMap(({ id, channel, ownerId, content }) => [id, channel, ownerId, content?.authorId ?? '']),
  );
  const filterByKind = (tombstoneKind: string) => tombstones.filter(({ kind }) => kind === tombstoneKind);
  const indexByKey = (kind: string) => new Map(filterByKind(kind).map((tombstone) => [tombstone.key, tombstone]));
  const [authorTombstones, channelTombstones, ownerTombstones] = [indexByKey('author'), indexByKey('channel'), indexByKey('owner')];
  return {
    /** The source keys of deleted events. */
    deletedSourceKeys: new Set(filterByKind('source').map(({ channel, key }) => toSourceKey({ channel, id: key }))),
    /** Returns whether the event is dated or was sent no later than the Forget of its author, channel or owner. */
    isForgotten: ({ channel, ownerId, content, sentAt }: SentEvent) =>
      content !== undefined &&
      [authorTombstones.get(content.authorId), channelTombstones.get(channel), ownerTombstones.get(ownerId)].some(
        (tombstone) => Math.min(content.time, sentAt) <= getCutoffTime(tombstone, sentAt, now),
      ),
  };
}
