// Imports DiscordChatExporter's JSON format. Each file holds one channel, or one partition of a channel.
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { z } from 'zod';
import { Role } from '../../../client/messages.js';
import { LIMITS } from '../../../core/api/limits.js';
import { truncateText } from '../../../core/text/strings.js';
import { requirePrivacyOption } from '../channel-privacy.js';
import {
  createMessageEvent,
  type Importer,
  type ImportOptions,
  joinLines,
  NO_TEXT_SKIP_REASON,
  parseWithSchema,
  requireWorkspaceOption,
  withErrorLocation,
} from '../importer.js';
import type { ImportFile } from '../input-files.js';
import { streamJsonMembers } from '../json-stream.js';
import { getDisplayName, postSchema, renderDiscordText } from './markup.js';

const channelSchema = z.object({
  id: z.string().min(1),
  type: z.string(),
  name: z.string(),
  /** For a thread, `categoryId` and `category` identify its parent channel. */
  categoryId: z.string().nullish(),
  category: z.string().nullish(),
});
type Channel = z.infer<typeof channelSchema>;

const PRIVATE_CHANNEL_TYPES = new Set(['DirectTextChat', 'DirectGroupTextChat', 'GuildPrivateThread']);
const PUBLIC_THREAD_TYPES = new Set(['GuildPublicThread', 'GuildNewsThread']);
const PUBLIC_CHANNEL_TYPES = new Set([
  ...PUBLIC_THREAD_TYPES,
  'GuildTextChat',
  'GuildVoiceChat',
  'GuildNews',
  'GuildStageVoice',
  'GuildForum',
]);
/** The exporter writes unknown message types as numbers. 20 and 23 are application responses to commands. */
const CONTENT_MESSAGE_TYPES = new Set(['Default', 'Reply', '20', '23']);

export const isDiscordExport = (head: string) =>
  /^\s*\{\s*"(?:guild|channel|dateRange|exportedAt|messages|messageCount)"\s*:/.test(head) && /"messages"\s*:\s*\[/.test(head);

async function readChannel(file: ImportFile): Promise<Channel> {
  for await (const [key, value] of streamJsonMembers(file, 'messages'))
    if (key === 'channel') return withErrorLocation(`${file.name} channel`, () => parseWithSchema(channelSchema, value));
  throw new Error(`${file.name} has no channel: export it with DiscordChatExporter, as JSON`);
}

/** A public thread inherits its parent's permissions, so it is stored in the parent channel. A private thread is a separate channel. */
function toChannelFields({ id, type, name, categoryId, category }: Channel) {
  if (PUBLIC_THREAD_TYPES.has(type) && categoryId) return { channel: categoryId, channelName: category ?? '', thread: id, private: false };
  return { channel: id, channelName: truncateText(name, LIMITS.name), thread: '', private: PRIVATE_CHANNEL_TYPES.has(type) };
}

const toTimestamp = (time: string) => timestampFromMs(Date.parse(time));

export async function openDiscordExport(file: ImportFile, options: ImportOptions): Promise<Importer> {
  const workspace = requireWorkspaceOption(options, file.name);
  const channel = await readChannel(file);
  const channelFields = toChannelFields(channel);
  if (!channelFields.private && !PUBLIC_CHANNEL_TYPES.has(channel.type) && !options.private)
    throw new Error(`${file.name} has the unknown channel type "${channel.type}", which may be private: import it with --private`);
  if (!channelFields.private) requirePrivacyOption(options, channelFields.channelName);

  function parsePost(json: unknown) {
    const post = parseWithSchema(postSchema, json);
    if (!CONTENT_MESSAGE_TYPES.has(post.type)) return `Discord notice (${/^\d/.test(post.type) ? 'type ' : ''}${post.type})`;
    // The first message of a forum post has the thread's id. The thread name is prepended as its title.
    const text = joinLines([post.id === channelFields.thread && channel.name, renderDiscordText(post)]);
    if (!text) return NO_TEXT_SKIP_REASON;
    return createMessageEvent(workspace, {
      ...channelFields,
      id: post.id,
      author: getDisplayName(post.author),
      authorId: post.author.id,
      role: post.author.isBot ? Role.ASSISTANT : Role.USER,
      text,
      time: toTimestamp(post.timestamp),
      editTime: post.timestampEdited ? toTimestamp(post.timestampEdited) : undefined,
    });
  }

  return async function* (diagnostics) {
    let messageNumber = 0;
    for await (const [key, json] of streamJsonMembers(file, 'messages')) {
      if (key !== 'messages') continue;
      const location = `${file.name} message ${++messageNumber}`;
      const result = withErrorLocation(location, () => parsePost(json));
      if (typeof result === 'string') diagnostics.recordSkip(result, location);
      else yield result;
    }
  };
}
