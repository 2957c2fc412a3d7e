import { randomUUID } from 'node:crypto';
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { LIMITS } from '../../core/api/limits.js';
import { isBlank } from '../../core/text/strings.js';
import { Role } from '../messages.js';
import { EMPTY_REPLY, type PromptEntry, type Reply } from './api-adapter.js';
import { enqueueIngest, waitForEarlierTurns } from './ingest-queue.js';
import { type Conversation, reportMemoryError } from './options.js';
import { cacheContext, clearPendingMessages, type PendingMessage, registerPendingMessages } from './pending-turns.js';
import type { OutgoingMessage } from './send-turn.js';

const DEFAULT_RECALL_TIMEOUT_MS = 2000;
/** Recall uses the last two turns as query context, and excludes the other turns from its results. */
const MAX_RECENT_TURNS = 40;
/** Characters kept at each end of a long text. Recall searches only the start and end of a long query. */
const HEAD_AND_TAIL_LENGTH = 2000;
/** How far before the length limit `splitText` searches for whitespace, in characters. */
const SPLIT_SEARCH_LENGTH = 2000;

const truncateMiddle = (text: string) =>
  text.length > 2 * HEAD_AND_TAIL_LENGTH
    ? `${text.slice(0, HEAD_AND_TAIL_LENGTH)} ${text.slice(-HEAD_AND_TAIL_LENGTH)}`.toWellFormed()
    : text;

/**
 * Splits `text` into chunks of at most LIMITS.text. Splits at nearby whitespace if possible, so that a secret stays in one chunk and is
 * masked.
 */
function* splitText(text: string): Generator<string> {
  let remainingText = text;
  while (remainingText.length > LIMITS.text) {
    const searchStart = LIMITS.text - SPLIT_SEARCH_LENGTH;
    const spaceIndex = remainingText.slice(searchStart, LIMITS.text).search(/\s\S*$/);
    // Without whitespace, splits at the limit, or one code unit earlier to keep a surrogate pair intact.
    const end =
      spaceIndex >= 0 ? searchStart + spaceIndex : LIMITS.text - ((remainingText.codePointAt(LIMITS.text - 1) ?? 0) > 0xffff ? 1 : 0);
    yield remainingText.slice(0, end);
    remainingText = remainingText.slice(end);
  }
  if (!isBlank(remainingText)) yield remainingText;
}

/** The Recall and Ingest operations for one model call. */
export class Turn {
  /** Index of the last user message in the prompt, or -1. */
  readonly userMessageIndex: number;
  /** Index of the first user message in the prompt, or -1. */
  readonly firstUserMessageIndex: number;
  readonly #conversation: Conversation;
  readonly #history: PromptEntry[];
  readonly #userMessages: PendingMessage[];
  /** True if the prompt continues after the user messages, as in a tool loop. An earlier call has then already stored them. */
  readonly #isContinuation: boolean;
  #unstoredMessages: PendingMessage[];

  constructor(conversation: Conversation, entries: PromptEntry[]) {
    const dialogue = entries.filter(({ role }) => role !== 'other');
    // The range from `start` to `end` (exclusive) is the last run of consecutive user messages.
    const end = dialogue.findLastIndex(({ role }) => role === 'user') + 1;
    const start = dialogue.slice(0, end).findLastIndex(({ role }) => role !== 'user') + 1;
    this.userMessageIndex = entries.findLastIndex(({ role }) => role === 'user');
    this.firstUserMessageIndex = entries.findIndex(({ role }) => role === 'user');
    this.#conversation = conversation;
    this.#history = dialogue.slice(0, start).filter(({ text }) => text);
    this.#userMessages = registerPendingMessages(conversation, dialogue.slice(0, end), start);
    this.#isContinuation = end < dialogue.length;
    this.#unstoredMessages = this.#isContinuation ? [] : this.#userMessages;
  }

  /** Returns the context block, or an empty string if Recall fails. Never rejects. */
  async recallContext(signal: AbortSignal | undefined): Promise<string> {
    const newestMessage = this.#userMessages.at(-1);
    if (!newestMessage) return '';
    // Later steps of a tool loop reuse the context, which keeps the prompt prefix stable and avoids another Recall.
    if (this.#isContinuation && newestMessage.context !== undefined) return newestMessage.context;
    const context = await this.#resolveBlock(this.#requestContext(newestMessage, signal), signal);
    cacheContext(newestMessage, context);
    return context;
  }

  /**
   * Returns the summary block, or an empty string if the `summary` option is off, the prompt has no user message or GetSummary fails.
   * Never rejects. The block is not cached, because a cached copy could contain a forgotten line.
   */
  async getSummary(signal: AbortSignal | undefined): Promise<string> {
    if (!this.#conversation.summary || this.firstUserMessageIndex < 0) return '';
    return this.#resolveBlock(this.#requestSummary(signal), signal);
  }

  /** Stores the new user messages and the reply in the background. */
  storeMessages({ text, endsTurn }: Reply = EMPTY_REPLY): void {
    const { assistant = '' } = this.#conversation;
    // User messages are resent until Ingest confirms them, so that a reply is never stored before them.
    const userMessages = this.#unstoredMessages.flatMap(({ id, time, entry }) =>
      this.#buildMessages(id, time, entry.text, this.#getAuthorFields(entry)),
    );
    const time = Math.max(Date.now(), ...this.#userMessages.map((message) => message.time + 1));
    const assistantMessages = this.#buildMessages(randomUUID(), time, text, { role: Role.ASSISTANT, author: assistant });
    if (endsTurn) clearPendingMessages(this.#conversation, this.#userMessages);
    enqueueIngest(this.#conversation, [...userMessages, ...assistantMessages], () => {
      this.#unstoredMessages = [];
    });
  }

  /** Returns the result of `request`. If it rejects, reports the error and returns an empty string. */
  #resolveBlock(request: Promise<string>, signal: AbortSignal | undefined): Promise<string> {
    return request.catch((error: Error) => {
      if (!signal?.aborted) void reportMemoryError(this.#conversation, error, 'recall');
      return '';
    });
  }

  async #requestSummary(signal: AbortSignal | undefined): Promise<string> {
    const { memory, workspace, channel, ownerId, summary, recallTimeoutMs: timeoutMs = DEFAULT_RECALL_TIMEOUT_MS } = this.#conversation;
    if (!memory.getSummary) throw new TypeError('the summary option requires a memory client with getSummary');
    const { maxLength, tags } = typeof summary === 'object' ? summary : {};
    return (await memory.getSummary({ workspace, channel, ownerId, maxLength, tags }, { signal, timeoutMs })).context;
  }

  async #requestContext(newestMessage: PendingMessage, signal: AbortSignal | undefined): Promise<string> {
    const { memory, workspace, channel, ownerId, recall, recallTimeoutMs = DEFAULT_RECALL_TIMEOUT_MS } = this.#conversation;
    const deadline = performance.now() + recallTimeoutMs;
    await waitForEarlierTurns(this.#conversation, recallTimeoutMs / 2);
    const texts = this.#userMessages.map(({ entry }) => entry.text);
    const recent = [...this.#history.map(({ text }) => text), ...(texts.length > 1 ? texts : [])]
      .slice(-MAX_RECENT_TURNS)
      .map(truncateMiddle);
    const { authorId } = this.#getAuthorFields(newestMessage.entry);
    const request = { ...recall, workspace, channel, ownerId, authorId, query: truncateMiddle(texts.join('\n')), recent };
    const timeoutMs = Math.max(1, Math.ceil(deadline - performance.now()));
    return (await memory.recall(request, { signal, timeoutMs })).context;
  }

  #getAuthorFields({ name }: PromptEntry) {
    const { author = name ?? '', authorId } = this.#conversation;
    return { role: Role.USER, author, authorId: authorId || author };
  }

  #buildMessages(
    id: string,
    time: number,
    fullText: string,
    authorFields: { role: Role; author: string; authorId?: string },
  ): OutgoingMessage[] {
    const { channel, channelName, private: isPrivate, ownerId, tags, metadata } = this.#conversation;
    const commonFields = {
      ...authorFields,
      channel,
      channelName,
      private: isPrivate,
      ownerId,
      tags,
      metadata,
      time: timestampFromMs(time),
    };
    return Array.from(splitText(fullText), (text, i) => ({ ...commonFields, id: i === 0 ? id : `${id}.${i}`, text }));
  }
}
