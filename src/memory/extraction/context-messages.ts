// Loads the messages outside a batch that its prompt uses. All are recorded as inputs of the prompt, so that erasure reaches its memories.
import { listVisibleScopes } from '../../core/domain/scope.js';
import { interleaveGroups } from '../../core/util/interleaving.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getEvents, listMessagesBefore, type StoredEvent } from '../../infra/store/queries/events.js';
import { listLastMessageSeqs } from '../../infra/store/queries/members.js';

const CONTEXT_MESSAGES_PER_CONVERSATION = 6;
const MAX_CONTEXT_MESSAGES_PER_CALL = 24;

/** Returns the messages that precede each of `conversations`, which share the limit equally. */
export async function loadContextMessages(db: WorkspaceDb, conversations: StoredEvent[][]): Promise<StoredEvent[]> {
  const groups = await Array.fromAsync(conversations, ([firstEvent]) =>
    firstEvent && firstEvent.role !== 'task' ? listMessagesBefore(db, firstEvent, CONTEXT_MESSAGES_PER_CONVERSATION) : [],
  );
  const selectedEvents = new Set(interleaveGroups(groups.map((group) => group.toReversed())).slice(0, MAX_CONTEXT_MESSAGES_PER_CALL));
  return groups.flat().filter((event) => selectedEvents.has(event));
}

/** Returns each speaker's last message before `batch`, and their latest message, if it has a display name that `batch` lacks. */
export async function loadOtherNameMessages(db: WorkspaceDb, batch: StoredEvent[]): Promise<StoredEvent[]> {
  const messages = batch.filter(({ role, authorId }) => role === 'user' && authorId);
  const scope = messages[0]?.scope;
  if (scope === undefined) return [];
  const authorIds = [...new Set(messages.map(({ authorId }) => authorId))];
  const seqs = await Array.fromAsync([Math.min(...getSeqs(batch)), Number.MAX_SAFE_INTEGER], (beforeSeq) =>
    listLastMessageSeqs(db, authorIds, { scopes: listVisibleScopes(scope) }, beforeSeq),
  );
  const hasOtherName = (event: StoredEvent) =>
    !messages.some(({ authorId, author }) => authorId === event.authorId && author === event.author);
  const events = await getEvents(db, [...new Set(seqs.flat())]);
  return events.filter((event) => event.scope === scope && event.role === 'user' && hasOtherName(event));
}
