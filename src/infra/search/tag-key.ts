import { hash } from 'node:crypto';

const TAG_KEY_LENGTH = 16;

/**
 * The form in which an index stores a tag: 96 bits of its hash. A key has a fixed length and no whitespace, so neither a tokenizer nor a
 * substring search can confuse two tags.
 */
export const toTagKey = (tag: string) => hash('sha256', Buffer.from(tag, 'utf16le'), 'base64url').slice(0, TAG_KEY_LENGTH);
