// Reads the user and conversation lists of a Slack export.

import { posix } from 'node:path';
import { z } from 'zod';
import { LIMITS } from '../../../core/api/limits.js';
import { truncateText } from '../../../core/text/strings.js';
import { normalizeUnicode } from '../../../core/text/unicode-normalization.js';
import { parseWithSchema, withErrorLocation } from '../importer.js';
import type { ImportFile } from '../input-files.js';
import { readJsonFile } from '../json-stream.js';

export const optionalTextSchema = z.string().nullish();
const optionalBooleanSchema = z.boolean().nullish();

export const profileSchema = z.object({ display_name: optionalTextSchema, real_name: optionalTextSchema, name: optionalTextSchema });
const usersSchema = z.array(
  z.object({
    id: z.string(),
    name: optionalTextSchema,
    real_name: optionalTextSchema,
    is_bot: optionalBooleanSchema,
    profile: profileSchema.nullish(),
  }),
);
const conversationsSchema = z.array(
  z.object({
    id: z.string().min(1),
    name: optionalTextSchema,
    members: z.array(z.string()).nullish(),
    is_private: optionalBooleanSchema,
    is_im: optionalBooleanSchema,
    is_mpim: optionalBooleanSchema,
  }),
);

export interface SlackConversation {
  id: string;
  name: string;
  private: boolean;
}

export interface SlackMetadata {
  users: Map<string, { name: string; isBot: boolean }>;
  conversations: Map<string, SlackConversation>;
  /** Keyed by message directory path. More than one conversation means that the directory is ambiguous. */
  conversationsByPath: Map<string, SlackConversation[]>;
}

const getBaseName = ({ path }: ImportFile) => posix.basename(path);
export const isConversationList = (file: ImportFile) => /^(?:channels|groups|dms|mpims)\.json$/.test(getBaseName(file));
export const isUserList = (file: ImportFile) => /^(?:org_)?users\.json$/.test(getBaseName(file));

export const getProfileName = (profile: z.infer<typeof profileSchema> | null | undefined) =>
  profile?.display_name || profile?.real_name || profile?.name;

async function readList<T>(file: ImportFile, schema: z.ZodType<T>): Promise<T> {
  const json = await readJsonFile(file);
  return withErrorLocation(file.name, () => parseWithSchema(schema, json));
}

/** Each conversation list applies to its sibling directories, so an export may be nested at any depth and may contain several teams. */
export async function readSlackMetadata(files: ImportFile[]): Promise<SlackMetadata> {
  const metadata: SlackMetadata = { users: new Map(), conversations: new Map(), conversationsByPath: new Map() };
  for (const file of files.filter(isUserList)) {
    for (const { id, name, real_name, is_bot, profile } of await readList(file, usersSchema))
      metadata.users.set(id, { name: getProfileName(profile) || real_name || name || id, isBot: Boolean(is_bot) });
  }
  for (const file of files.filter(isConversationList)) {
    for (const { id, name, members, is_private, is_im, is_mpim } of await readList(file, conversationsSchema)) {
      const formatMemberNames = () => members?.map((member) => metadata.users.get(member)?.name ?? member).join(', ');
      const displayName = ((getBaseName(file) === 'mpims.json' || !name) && formatMemberNames()) || name || id;
      const conversation = metadata.conversations.getOrInsert(id, { id, name: truncateText(displayName, LIMITS.name), private: false });
      conversation.private ||= getBaseName(file) !== 'channels.json' || Boolean(is_private || is_im || is_mpim);
      for (const directoryName of name ? [id, name] : [id]) {
        const pathConversations = metadata.conversationsByPath.getOrInsert(
          posix.join(posix.dirname(file.path), normalizeUnicode(directoryName, 'NFC')),
          [],
        );
        if (!pathConversations.includes(conversation)) pathConversations.push(conversation);
      }
    }
  }
  return metadata;
}
