// Renders a Slack message as plain text.

import { z } from 'zod';
import { isObject } from '../../../core/api/json-validation.js';
import { containsSubstring } from '../../../core/text/substring-search.js';
import { formatAttachment, joinLines, toBlockQuote } from '../importer.js';
import { optionalTextSchema, type SlackMetadata } from './directory.js';

const blocks = z.array(z.unknown()).nullish();
const attachmentSchema = z.object({
  pretext: optionalTextSchema,
  title: optionalTextSchema,
  text: optionalTextSchema,
  fallback: optionalTextSchema,
  fields: z.array(z.object({ title: optionalTextSchema, value: z.unknown().optional() })).nullish(),
  blocks,
  author_name: optionalTextSchema,
  from_url: optionalTextSchema,
  original_url: optionalTextSchema,
  is_share: z.boolean().nullish(),
});
export const contentSchema = z.object({
  text: optionalTextSchema,
  blocks,
  attachments: z.array(attachmentSchema).nullish(),
  files: z.array(z.object({ name: optionalTextSchema, title: optionalTextSchema })).nullish(),
});

const CHARACTER_BY_ENTITY: Record<string, string> = { '&amp;': '&', '&lt;': '<', '&gt;': '>' };
const INTERACTIVE_BLOCK_TYPES = new Set(['actions', 'input', 'button']);
const INLINE_CONTAINER_TYPES = new Set(['rich_text_section', 'rich_text_quote', 'rich_text_preformatted']);

function renderReference(target: string, label: string, { users, conversations }: SlackMetadata): string {
  const id = target.slice(1);
  if (target.startsWith('@')) return `@${users.get(id)?.name ?? (label || id)}`;
  if (target.startsWith('#')) {
    // Slack hides a private channel's name from non-members, so the name is not looked up.
    const conversation = conversations.get(id);
    return `#${conversation?.private ? label || 'private-channel' : (conversation?.name ?? (label || id))}`;
  }
  if (target.startsWith('!date^')) return label;
  if (target.startsWith('!')) return `@${(label || id.replace('subteam^', '')).replace(/^@/, '')}`;
  const address = target.replace(/^(?:mailto|tel):/, '');
  return !label || label === address || label === address.replace(/^https?:\/\//, '') ? label || address : `${label} (${address})`;
}

/** Resolves references and entities in a single pass, so that replacement text is not parsed as markup again. */
function renderMarkup(markup: string, metadata: SlackMetadata): string {
  const unescapeEntities = (text: string) => text.replace(/&(?:amp|lt|gt);/g, (entity) => CHARACTER_BY_ENTITY[entity] ?? entity);
  return markup.replace(/<((?:[@#!]|[a-z][\w+.-]*:)[^<>|]*)(?:\|([^<>]*))?>|&(?:amp|lt|gt);/gi, (entity, target?: string, label = '') =>
    target ? renderReference(unescapeEntities(target), unescapeEntities(label), metadata) : unescapeEntities(entity),
  );
}

/** Converts Block Kit nodes to the markup used in a message's `text` field. */
function toBlockMarkup(node: unknown): string {
  if (typeof node === 'string') return node;
  if (Array.isArray(node)) return joinLines(node.map(toBlockMarkup));
  if (!isObject(node) || INTERACTIVE_BLOCK_TYPES.has(String(node.type))) return '';
  if (INLINE_CONTAINER_TYPES.has(String(node.type)) && Array.isArray(node.elements)) return node.elements.map(toBlockMarkup).join('');
  switch (node.type) {
    case 'text':
      return toBlockMarkup(node.text).replaceAll('&', '&amp;').replaceAll('<', '&lt;');
    case 'user':
      return `<@${node.user_id}>`;
    case 'channel':
      return `<#${node.channel_id}>`;
    case 'usergroup':
      return `<!subteam^${node.usergroup_id}>`;
    case 'broadcast':
      return `<!${node.range}>`;
    case 'link':
      return `<${node.url}|${node.text ?? ''}>`;
    case 'emoji':
      return `:${node.name}:`;
    default:
      return toBlockMarkup([node.title, node.text, node.fields, node.elements, node.rows]);
  }
}

function toAttachmentMarkup(attachment: z.infer<typeof attachmentSchema>): string {
  const { pretext, title, text, fields, fallback, author_name } = attachment;
  if (attachment.is_share) return toBlockQuote(text ? `${author_name ? `${author_name}: ` : ''}${text}` : (fallback ?? ''));
  // Link previews are excluded because the author did not write them.
  if (attachment.from_url || attachment.original_url) return '';
  const fieldLines = fields?.map(({ title, value }) => [title, value].filter((part) => part || part === 0).join(': ')) ?? [];
  return joinLines([pretext, title, text, ...fieldLines, toBlockMarkup(attachment.blocks)]) || (fallback ?? '');
}

export function renderSlackText({ text, blocks, attachments, files }: z.infer<typeof contentSchema>, metadata: SlackMetadata): string {
  // A person's rich_text blocks duplicate `text`. An app's blocks add content, and its `text` may be only a notification fallback.
  const blocksRepeatText = text && blocks?.every((block) => isObject(block) && block.type === 'rich_text');
  const blockText = blocksRepeatText ? '' : toBlockMarkup(blocks);
  const markup = joinLines([
    text && !containsSubstring(blockText, text) && text,
    blockText,
    ...(attachments ?? []).map(toAttachmentMarkup),
  ]);
  const fileNames = files?.flatMap(({ name, title }) => name || title || []) ?? [];
  return joinLines([renderMarkup(markup, metadata), ...fileNames.map(formatAttachment)]);
}
