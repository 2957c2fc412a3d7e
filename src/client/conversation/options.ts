import { create } from '@bufbuild/protobuf';
import { getErrorMessage } from '../../core/api/errors.js';
import { validateMessage } from '../../core/api/validation.js';
import { resolveChannel } from '../../core/domain/scope.js';
import { type Clients, connect } from '../connect.js';
import type { ClientAuth } from '../headers.js';
import { MessageSchema, type RecallRequest } from '../messages.js';

type MemoryClient = Pick<Clients['memory'], 'recall' | 'ingest'> & Partial<Pick<Clients['memory'], 'getSummary'>>;
export type MemoryStep = 'recall' | 'ingest';

export interface MemoryOptions {
  workspace: string;
  /** Stable id of the channel that the conversation belongs to. Required without `ownerId`, whose default channel is the default. */
  channel?: string | undefined;
  channelName?: string | undefined;
  /** Author name for messages with the role `user`. Default: each message's `name`. */
  author?: string | undefined;
  /** Default: `author`. */
  authorId?: string | undefined;
  /** Author name for the model's replies. */
  assistant?: string | undefined;
  /** Makes the entire channel private: its content is then recalled only from that channel. */
  private?: boolean | undefined;
  /** Makes the channel private to this owner, and recalls from all of the owner's channels. */
  ownerId?: string | undefined;
  /** Tags of the stored messages. To filter by tag, set `recall.tags`. */
  tags?: string[] | undefined;
  /** Metadata of the stored messages. */
  metadata?: Record<string, string> | undefined;

  /** URL of the service's HTTP port. Default: MEMORY_URL, or the local service. */
  url?: string | undefined;
  /** Default: MEMORY_TOKEN. */
  token?: ClientAuth['token'];
  /** An existing client, such as `connect(transport).memory`. Replaces `url` and `token`. */
  memory?: MemoryClient | undefined;

  recall?:
    | Partial<Pick<RecallRequest, 'limit' | 'maxLength' | 'minSimilarity' | 'minConfidence' | 'kinds' | 'skipBrief' | 'tags' | 'channels'>>
    | undefined;
  /** Puts the workspace's summary at the start of the first user message, where a provider can cache it. */
  summary?: boolean | { maxLength?: number | undefined; tags?: string[] | undefined } | undefined;
  /** Maximum time that recall may delay a completion. Default: 2,000. */
  recallTimeoutMs?: number | undefined;
  /** How long a turn's first attempts may keep the process alive, and the timeout of each later attempt. Default: 10,000. */
  ingestTimeoutMs?: number | undefined;
  /** Called when recall fails or a turn cannot be stored. Default: emits a process warning. */
  onError?: ((error: Error, step: MemoryStep) => unknown) | undefined;
}

export type Conversation = MemoryOptions & {
  channel: string;
  memory: MemoryClient;
  /** Equal for conversations that use the same service: the application's client, or the URL. */
  destination: unknown;
};

const OPTION_NAMES = Object.keys({
  ...{ workspace: 0, channel: 0, channelName: 0, author: 0, authorId: 0, assistant: 0, private: 0, ownerId: 0, tags: 0, metadata: 0 },
  ...{ url: 0, token: 0, memory: 0, recall: 0, summary: 0, recallTimeoutMs: 0, ingestTimeoutMs: 0, onError: 0 },
} satisfies Record<keyof MemoryOptions, 0>);

/** Fails early, because otherwise every turn would be rejected in the background. */
function validateAttributes({ ownerId, tags, metadata }: MemoryOptions, callerName: string): void {
  try {
    // The service treats an empty owner as none, so a missing user id would share the conversation.
    if (ownerId !== undefined && (typeof ownerId !== 'string' || !ownerId)) throw new Error('ownerId must be a non-empty string');
    if (tags !== undefined && !Array.isArray(tags)) throw new Error('tags must be an array');
    if ([...(tags ?? []), ...Object.values(metadata ?? {})].some((value) => typeof value !== 'string'))
      throw new Error('tags and the values of metadata must be strings');
    validateMessage(MessageSchema, create(MessageSchema, { ownerId, tags, metadata }), Date.now());
  } catch (error) {
    throw new TypeError(`${callerName}: ${getErrorMessage(error)}`);
  }
}

/** `callerName` is the public function that error messages name. */
export function createConversation(options: MemoryOptions, callerName: string): Conversation {
  // Ignoring a misspelled `private` or `ownerId` would share the conversation.
  const unknownName = Object.keys(options).find((name) => !OPTION_NAMES.includes(name));
  if (unknownName) throw new TypeError(`${callerName} has no option ${unknownName}; its options are ${OPTION_NAMES.join(', ')}`);
  validateAttributes(options, callerName);
  const channel = resolveChannel(options.channel ?? '', options.ownerId ?? '');
  for (const [name, value] of Object.entries({ workspace: options.workspace, channel }))
    if (!value) throw new TypeError(`${callerName} requires the ${name} option`);
  const { url = process.env.MEMORY_URL || undefined, token = process.env.MEMORY_TOKEN } = options;
  return { ...options, channel, memory: options.memory ?? connect(url, { token }).memory, destination: options.memory ?? url };
}

const FAILURE_MESSAGES = { recall: 'a completion was sent without recalled context', ingest: 'a turn was not stored' };

/** Passes `error` to `onError`. Never throws or rejects: if `onError` fails, a process warning is emitted instead. */
export async function reportMemoryError({ onError }: Conversation, error: Error, step: MemoryStep): Promise<void> {
  const emitWarning = () => process.emitWarning(`${FAILURE_MESSAGES[step]}: ${error.message}`, 'MemoryWarning');
  try {
    await (onError ?? emitWarning)(error, step);
  } catch {
    emitWarning();
  }
}
