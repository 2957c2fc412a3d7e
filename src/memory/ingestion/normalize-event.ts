import { randomUUID } from 'node:crypto';
import { type Timestamp, timestampMs } from '@bufbuild/protobuf/wkt';
import { serializeTags } from '../../core/domain/labels.js';
import { serializeMetadata } from '../../core/domain/metadata.js';
import { resolveChannel } from '../../core/domain/scope.js';
import { collapseWhitespace, sanitizeText } from '../../core/text/strings.js';
import { type Event, Role } from '../../gen/memory/v1/memory_pb.js';
import type { EventRow } from '../../infra/store/schema.js';
import type { ChannelUpdate } from './apply-channels.js';

export type EventContent = Pick<
  EventRow,
  'role' | 'author' | 'authorId' | 'thread' | 'text' | 'task' | 'failed' | 'time' | 'editTime' | 'tags' | 'metadata'
>;

/** An event with defaults applied. `content` is undefined for a deletion. */
export interface IncomingEvent extends ChannelUpdate {
  id: string;
  content: EventContent | undefined;
  /** The time it was published to the NATS stream or, for an RPC, received by the service. */
  sentAt: number;
  /** A reference to the trace span that ingested it. */
  span?: string;
}

const ROLES_BY_PROTO_ROLE = {
  [Role.UNSPECIFIED]: 'user',
  [Role.USER]: 'user',
  [Role.ASSISTANT]: 'assistant',
  [Role.SYSTEM]: 'system',
  [Role.TOOL]: 'tool',
} as const;

/** `resolveOwnerId` maps the event's `ownerId`, which may be empty, to the owner that it is stored for. */
export function normalizeEvent({ event }: Event, sentAt: number, resolveOwnerId: (ownerId: string) => string): IncomingEvent {
  if (event.case === undefined)
    throw new Error('event.case is undefined: request validation must reject an event with no message, taskResult or deletion');
  const ownerId = resolveOwnerId(event.case === 'deletion' ? '' : event.value.ownerId);
  const [channel, id] = [resolveChannel(event.value.channel, ownerId), event.value.id];
  if (event.case === 'deletion') return { channel, id, channelName: '', private: false, ownerId: '', content: undefined, sentAt };

  const toMillisOrDefault = (time: Timestamp | undefined, defaultMs: number) => (time ? timestampMs(time) : defaultMs);
  const commonFields = { channel, id: id || randomUUID(), private: event.value.private || ownerId !== '', ownerId, sentAt };
  const attributes = { tags: serializeTags(event.value.tags), metadata: serializeMetadata(event.value.metadata) };
  const time = toMillisOrDefault(event.value.time, sentAt);
  if (event.case === 'taskResult') {
    const { task, conclusion, failed } = event.value;
    const content: EventContent = {
      role: 'task',
      author: '',
      authorId: '',
      thread: '',
      text: sanitizeText(conclusion),
      task: sanitizeText(task),
      failed: failed ? 1 : 0,
      time,
      editTime: 0,
      ...attributes,
    };
    return { ...commonFields, channelName: '', content };
  }
  const { author, authorId, channelName, role, text, thread, editTime } = event.value;
  return {
    ...commonFields,
    channelName: collapseWhitespace(channelName),
    content: {
      role: ROLES_BY_PROTO_ROLE[role],
      author: collapseWhitespace(author || authorId),
      authorId: authorId || author,
      thread,
      text: sanitizeText(text),
      task: '',
      failed: 0,
      time,
      editTime: toMillisOrDefault(editTime, 0),
      ...attributes,
    },
  };
}
