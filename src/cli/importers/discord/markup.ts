// Renders a Discord message as plain text.
import { z } from 'zod';
import { normalizeRfc3339 } from '../../option-parsers.js';
import { formatAttachment, joinLines, toBlockQuote } from '../importer.js';

const optionalTextSchema = z.string().nullish();
const timestampSchema = z.preprocess(
  normalizeRfc3339,
  z.iso.datetime({ offset: true, error: 'must be a time with its zone, such as 2024-03-10T09:30:00+09:00' }),
);
const userSchema = z.object({ id: z.string(), name: z.string(), nickname: optionalTextSchema, isBot: z.boolean().nullish() });
const embedSchema = z.object({
  title: optionalTextSchema,
  url: optionalTextSchema,
  description: optionalTextSchema,
  fields: z.array(z.object({ name: optionalTextSchema, value: optionalTextSchema })).nullish(),
});
const contentSchema = z.object({
  content: z.string(),
  attachments: z.array(z.object({ fileName: z.string() })).nullish(),
  embeds: z.array(embedSchema).nullish(),
});
export const postSchema = contentSchema.extend({
  id: z.string().min(1),
  type: z.string(),
  timestamp: timestampSchema,
  timestampEdited: timestampSchema.nullish(),
  author: userSchema,
  mentions: z.array(userSchema).nullish(),
  forwardedMessage: contentSchema.nullish(),
});
type User = z.infer<typeof userSchema>;

export const getDisplayName = ({ nickname, name }: User) => nickname || name;

/** Resolves mention, emoji and timestamp markup. The exporter leaves it unresolved when run with `--markdown false`. */
export function resolveDiscordMarkup(markup: string, users: User[] = []): string {
  const usersById = new Map(users.map((user) => [user.id, user]));
  return markup.replace(
    /<(?:(@[!&]?|#)(\d+)|a?(:\w+:)\d+|t:(\d{1,11})(?::\w)?)>/g,
    (_, mentionPrefix?: string, id?: string, emoji?: string, seconds?: string) => {
      if (!mentionPrefix) return emoji ?? `${new Date(Number(seconds) * 1000).toISOString().slice(0, 16)}Z`;
      const user = usersById.get(id ?? '');
      return `${mentionPrefix[0]}${user ? getDisplayName(user) : id}`;
    },
  );
}

function buildMarkup({ content, embeds, attachments }: z.infer<typeof contentSchema>, includeEmbeds: boolean): string {
  // Link previews are excluded because the author did not write them. They are the only embeds that a non-bot message can have.
  const authoredEmbeds = (includeEmbeds && embeds?.filter(({ url }) => !url || !content.includes(url))) || [];
  return joinLines([
    content,
    ...authoredEmbeds.flatMap(({ title, description, fields }) => [
      title,
      description,
      ...(fields ?? []).map(({ name, value }) => `${name}: ${value}`),
    ]),
    ...(attachments ?? []).map(({ fileName }) => formatAttachment(fileName)),
  ]);
}

export function renderDiscordText(post: z.infer<typeof postSchema>): string {
  const forwarded = post.forwardedMessage && toBlockQuote(buildMarkup(post.forwardedMessage, true));
  return resolveDiscordMarkup(joinLines([buildMarkup(post, Boolean(post.author.isBot)), forwarded]), post.mentions ?? []);
}
