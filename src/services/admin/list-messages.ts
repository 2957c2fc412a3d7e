import { timestampFromMs, timestampMs } from '@bufbuild/protobuf/wkt';
import { createInvalidFieldError, ServiceError } from '../../core/api/errors.js';
import { decodePageToken, encodePageToken, getPageSize } from '../../core/api/pagination.js';
import type { Caller } from '../../core/domain/caller.js';
import { toProtoIndexState } from '../../core/domain/index-state.js';
import { parseTags } from '../../core/domain/labels.js';
import { parseMetadata } from '../../core/domain/metadata.js';
import { type Scope, SHARED_SCOPE } from '../../core/domain/scope.js';
import { getEventSource, type Source } from '../../core/domain/source-id.js';
import type { ListMessagesRequest } from '../../gen/memory/v1/admin_pb.js';
import { Role } from '../../gen/memory/v1/memory_pb.js';
import { findChannels } from '../../infra/store/queries/channels.js';
import { findEvents } from '../../infra/store/queries/events.js';
import type { ListedMessage, MessageVisibility } from '../../infra/store/queries/message-listing.js';
import { type ListingDependencies, resolveListingScope } from './listing-scope.js';
import { loadMatchingMessages, type MessageQuery, scanMessages } from './message-scan.js';
import { parseSearchQuery } from './search-query.js';

const DEFAULT_CONVERSATION_SIZE = 21;
/** With the message that exceeds it, the text of a page stays below the 4 MiB that gRPC clients accept by default. */
const MAX_PAGE_TEXT_BYTES = 2 * 2 ** 20;
/** The cursor is the `time` and `seq` of a message. */
const CURSOR_PATTERN = /^\d{1,15} \d{1,15}$/;

const PROTO_ROLES = { user: Role.USER, assistant: Role.ASSISTANT, system: Role.SYSTEM, tool: Role.TOOL, task: Role.UNSPECIFIED };

function toProtoMessage(message: ListedMessage) {
  const { channelName, author, authorId, thread, text, task } = message;
  return {
    ...{ source: getEventSource(message), channelName, author, authorId, thread, text, task },
    role: PROTO_ROLES[message.role],
    time: timestampFromMs(message.time),
    editTime: message.editTime ? timestampFromMs(message.editTime) : undefined,
    private: message.scope !== SHARED_SCOPE,
    ownerId: message.ownerId,
    tags: parseTags(message.tags),
    metadata: parseMetadata(message.metadata),
    failed: message.failed === 1,
    indexState: toProtoIndexState(message),
  };
}

const canReadScope = ({ scopes }: MessageVisibility, scope: Scope) => scopes?.includes(scope) ?? true;

/** Collects messages up to a count and a text size. */
class MessagePage {
  readonly messages: ListedMessage[] = [];
  #byteCount = 0;

  constructor(readonly maxCount: number) {}

  get isFull(): boolean {
    return this.messages.length >= this.maxCount || this.#byteCount >= MAX_PAGE_TEXT_BYTES;
  }

  addMessage(message: ListedMessage): void {
    this.messages.push(message);
    this.#byteCount += Buffer.byteLength(message.text) + Buffer.byteLength(message.task);
  }
}

async function listConversation(query: MessageQuery, request: ListMessagesRequest, source: Source) {
  if (request.pageToken)
    throw createInvalidFieldError('pageToken', 'must not be set with around: to continue, pass the first or last result as around');
  if (request.channel && request.channel !== source.channel)
    throw createInvalidFieldError('channel', 'must be empty or equal to around.channel');
  const [event] = await findEvents(query.db, [source]);
  if (!event || !canReadScope(query.filter, event.scope)) throw new ServiceError('NOT_FOUND', 'around names no message of this workspace');

  const page = new MessagePage(getPageSize(request, DEFAULT_CONVERSATION_SIZE));
  for (const message of await loadMatchingMessages(query, [event.seq])) page.addMessage(message);
  const threadQuery = { ...query, filter: { ...query.filter, channelSeq: event.channelSeq, thread: event.thread } };
  // Takes one message from each direction in turn. When one direction is exhausted, the other fills the page.
  const scans = (['desc', 'asc'] as const).map((direction) => scanMessages(threadQuery, event, direction, page.maxCount));
  for (let scan = scans.shift(); scan && !page.isFull; scan = scans.shift()) {
    const { value: message } = await scan.next();
    if (!message) continue;
    page.addMessage(message);
    scans.push(scan);
  }
  return { messages: page.messages.sort((a, b) => a.time - b.time || a.seq - b.seq).map(toProtoMessage) };
}

async function listNewestFirst({ db, filter, substrings }: MessageQuery, request: ListMessagesRequest) {
  const queryKey = [
    'messages',
    db.workspaceId,
    request.channel,
    request.authorId,
    request.ownerId,
    request.tags,
    filter.from,
    filter.to,
    substrings,
  ];
  const [time = filter.to, seq = 0] = decodePageToken(request.pageToken, queryKey, CURSOR_PATTERN)?.split(' ').map(Number) ?? [];
  const [channel] = request.channel ? await findChannels(db, [request.channel]) : [];
  if (request.channel && !(channel && canReadScope(filter, channel.scope))) return { messages: [] };

  const page = new MessagePage(getPageSize(request));
  const query = { db, filter: { ...filter, channelSeq: channel?.seq }, substrings };
  let lastMessage: ListedMessage | undefined;
  for await (const message of scanMessages(query, { time, seq }, 'desc', page.maxCount + 1)) {
    if (page.isFull) {
      lastMessage = page.messages.at(-1);
      break;
    }
    page.addMessage(message);
  }
  return {
    messages: page.messages.map(toProtoMessage),
    nextPageToken: lastMessage ? encodePageToken(`${lastMessage.time} ${lastMessage.seq}`, queryKey) : '',
  };
}

export async function listMessages(deps: ListingDependencies, request: ListMessagesRequest, caller: Caller) {
  const from = request.startTime ? timestampMs(request.startTime) : 0;
  const to = request.endTime ? timestampMs(request.endTime) : Number.MAX_SAFE_INTEGER;
  if (from > to) throw createInvalidFieldError('startTime', 'must not be after endTime');
  const { db, visibility } = await resolveListingScope(deps, request, caller);
  const filter = { ...visibility, authorId: request.authorId || undefined, tags: request.tags, from, to };
  const query = { db, filter, substrings: await parseSearchQuery(request.query) };
  return request.around ? listConversation(query, request, request.around) : listNewestFirst(query, request);
}
