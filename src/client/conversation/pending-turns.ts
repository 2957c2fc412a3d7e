import { createHash, randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { MINUTE } from '../../core/util/time.js';
import type { PromptEntry } from './api-adapter.js';
import type { Conversation } from './options.js';

const MAX_PENDING_MESSAGES = 2000;
const PENDING_MESSAGE_TTL_MS = 10 * MINUTE;

/** A user message whose turn has no complete reply yet. */
export interface PendingMessage {
  dialogueHash: string;
  entry: PromptEntry;
  id: string;
  time: number;
  /** The context block recalled for this message. */
  context?: string;
}

/**
 * A retried call reuses its message ids from this cache, so nothing is stored twice. An id derived from the text alone would also drop a
 * message that the user really repeats. The cache is shared by all wrappers, because a server creates one wrapper per request.
 */
const pendingMessages = new LRUCache<string, Omit<PendingMessage, 'entry'> & { authorKey: string }>({
  max: MAX_PENDING_MESSAGES,
  ttl: PENDING_MESSAGE_TTL_MS,
});

const getAuthorKey = ({ workspace, channel, ownerId, author, authorId }: Conversation) =>
  JSON.stringify([workspace, channel, ownerId, authorId || author]);

/**
 * Registers and returns the user messages of `dialogue` from `startIndex`. Each is keyed by a hash of the author and the dialogue up to
 * and including it.
 */
export function registerPendingMessages(conversation: Conversation, dialogue: PromptEntry[], startIndex: number): PendingMessage[] {
  const authorKey = getAuthorKey(conversation);
  const hash = createHash('sha256').update(authorKey);
  return dialogue.flatMap((entry, i) => {
    hash.update(JSON.stringify(entry));
    if (i < startIndex) return [];
    const dialogueHash = hash.copy().digest('base64');
    const pending = pendingMessages.get(dialogueHash) ?? { dialogueHash, authorKey, id: randomUUID(), time: Date.now() };
    pendingMessages.set(dialogueHash, pending);
    return { ...pending, entry };
  });
}

export function cacheContext({ dialogueHash }: PendingMessage, context: string): void {
  const pending = pendingMessages.get(dialogueHash);
  if (pending) pending.context = context;
}

export function clearPendingMessages(conversation: Conversation, messages: PendingMessage[]): void {
  for (const { dialogueHash } of messages) pendingMessages.delete(dialogueHash);
  if (messages.length > 0) return;
  // With provider-side history the request has no user message to match the reply to, so all of this author's entries are cleared.
  const authorKey = getAuthorKey(conversation);
  for (const [dialogueHash, pending] of [...pendingMessages.entries()])
    if (pending.authorKey === authorKey) pendingMessages.delete(dialogueHash);
}
