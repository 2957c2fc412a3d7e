// Gives the model one id format for all items. The API identifies a memory by its id, and a message by its channel and source id.
import type { Source } from '../core/domain/source-id.js';

const MESSAGE_ID_PATTERN = /^message:([^/]*)\/(.+)$/s;

export const formatMessageId = ({ channel, id }: Source) => `message:${channel.replace(/[%/]/g, encodeURIComponent)}/${id}`;

/** Returns undefined if `itemId` is not a message id, as for a memory id. */
export function parseMessageId(itemId: string): Source | undefined {
  const [, channel = '', id] = MESSAGE_ID_PATTERN.exec(itemId) ?? [];
  return id ? { channel: channel.replace(/%25|%2F/g, decodeURIComponent), id } : undefined;
}
