import { posix } from 'node:path';
import { create } from '@bufbuild/protobuf';
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { z } from 'zod';
import { EventSchema, Role } from '../../../client/messages.js';
import type { WorkspaceEvent } from '../event-parser.js';
import { createMessageEvent, type Importer, NO_TEXT_SKIP_REASON, parseWithSchema, withErrorLocation } from '../importer.js';
import type { ImportFile } from '../input-files.js';
import { readJsonFile } from '../json-stream.js';
import {
  getProfileName,
  isConversationList,
  isUserList,
  optionalTextSchema,
  profileSchema,
  readSlackMetadata,
  type SlackConversation,
  type SlackMetadata,
} from './directory.js';
import { contentSchema, renderSlackText } from './markup.js';

const slackTimestampSchema = z.string().regex(/^\d+\.\d+$/, 'must be a Slack timestamp, such as "1709283600.000100"');
const postSchema = contentSchema.extend({
  ts: slackTimestampSchema,
  subtype: optionalTextSchema,
  user: optionalTextSchema,
  user_profile: profileSchema.nullish(),
  bot_id: optionalTextSchema,
  bot_profile: profileSchema.nullish(),
  username: optionalTextSchema,
  thread_ts: slackTimestampSchema.nullish(),
  edited: z.object({ ts: slackTimestampSchema }).nullish(),
  comment: z.object({ user: optionalTextSchema, comment: optionalTextSchema }).nullish(),
});
const recordSchema = postSchema.extend({
  message: postSchema.nullish(),
  original: postSchema.partial().nullish(),
  original_ts: slackTimestampSchema.nullish(),
  deleted_ts: slackTimestampSchema.nullish(),
});
type Post = z.infer<typeof postSchema>;

/** Message subtypes with user or bot content. All other subtypes are Slack system messages. */
const CONTENT_SUBTYPES = new Set(['bot_message', 'me_message', 'file_share', 'file_comment', 'thread_broadcast', 'reply_broadcast']);

const isDailyMessageFile = ({ path }: ImportFile) => /(?:^|\/)\d{4}-\d\d-\d\d\.json$/.test(path);
export const isSlackExport = (files: ImportFile[]) => files.some(isConversationList);
export const isSlackFile = (file: ImportFile) => isDailyMessageFile(file) || isConversationList(file) || isUserList(file);

function toTimestamp(ts: string) {
  const [seconds, fraction = ''] = ts.split('.');
  return timestampFromMs(Number(seconds) * 1000 + Number(fraction.padEnd(3, '0').slice(0, 3)));
}

/**
 * Resolves an edit or deletion record to its target message. Such a record has its own `ts`, and references the target in one of several
 * fields.
 */
function resolvePost(record: z.infer<typeof recordSchema>): Post {
  const { subtype, message, original } = record;
  const targetTs = record.deleted_ts ?? record.original_ts ?? original?.ts ?? record.ts;
  if (subtype === 'message_deleted') return { ts: targetTs, subtype: 'tombstone' };
  if (subtype !== 'message_changed') return record;
  const post = message ?? { ...original, ...record, subtype: original?.subtype, ts: targetTs };
  return { ...post, edited: (message ?? record).edited ?? { ts: record.ts } };
}

/** Returns the post's event, or a skip reason as a string. */
function toWorkspaceEvent(
  post: Post,
  conversation: SlackConversation,
  metadata: SlackMetadata,
  workspace: string,
): WorkspaceEvent | string {
  const { subtype, comment } = post;
  const source = { channel: conversation.id, id: post.ts };
  if (subtype === 'tombstone') return { workspace, event: create(EventSchema, { event: { case: 'deletion', value: source } }) };
  if (subtype && !CONTENT_SUBTYPES.has(subtype)) return `Slack notice (${subtype})`;
  const text = renderSlackText(comment?.comment ? { text: comment.comment } : post, metadata);
  if (!text) return NO_TEXT_SKIP_REASON;

  const authorId = post.user || comment?.user || post.bot_id || '';
  const user = metadata.users.get(authorId);
  // A message that a person posts through an app also has a bot_id, so the user list takes priority.
  const isBot = subtype === 'bot_message' || authorId === 'USLACKBOT' || (user ? user.isBot : Boolean(post.bot_id));
  return createMessageEvent(workspace, {
    ...source,
    channelName: conversation.name,
    private: conversation.private,
    author: user?.name || getProfileName(post.user_profile) || post.username || getProfileName(post.bot_profile) || '',
    authorId,
    role: isBot ? Role.ASSISTANT : Role.USER,
    text,
    time: toTimestamp(post.ts),
    editTime: post.edited ? toTimestamp(post.edited.ts) : undefined,
    thread: post.thread_ts ?? '',
  });
}

export async function openSlackExport(files: ImportFile[], workspace: string): Promise<Importer> {
  const metadata = await readSlackMetadata(files);
  return async function* (diagnostics) {
    if (metadata.users.size === 0) diagnostics.notices.add('The Slack export has no users.json, so mentions keep their ids.');
    for (const file of files.filter(isDailyMessageFile)) {
      const records = await readJsonFile(file);
      if (!Array.isArray(records)) throw new Error(`${file.name} must be a JSON array of Slack messages`);
      const directoryPath = posix.dirname(file.path);
      const [conversation, otherConversation] = metadata.conversationsByPath.get(directoryPath) ?? [];
      if (!conversation || otherConversation) {
        const cause = otherConversation ? 'two conversations have the name' : 'no conversation list includes the directory';
        diagnostics.recordSkip(`may be private, since ${cause} ${directoryPath}`, file.name, records.length);
        continue;
      }
      for (const [i, record] of records.entries()) {
        const location = `${file.name} message ${i + 1}`;
        const result = withErrorLocation(location, () =>
          toWorkspaceEvent(resolvePost(parseWithSchema(recordSchema, record)), conversation, metadata, workspace),
        );
        if (typeof result === 'string') diagnostics.recordSkip(result, location);
        else yield result;
      }
    }
  };
}
