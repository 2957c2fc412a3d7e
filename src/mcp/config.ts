// Uses no schema library, because each Claude Code hook parses this configuration at startup.
import { createInvalidFieldError } from '../core/api/errors.js';
import { LIMITS } from '../core/api/limits.js';
import { DEFAULT_MCP_CHANNEL, toOwnerChannel } from '../core/domain/scope.js';
import { countCodePoints } from '../core/text/strings.js';

/** Leaves the other half of an item's tags to the model and to the repository tag. */
export const MAX_CONFIGURED_TAGS = LIMITS.tags / 2;

/** Per-agent configuration set by the user. The model cannot override it. */
export interface McpConfig {
  /** If undefined, the model passes a workspace in each tool call. */
  workspace: string | undefined;
  channel: string;
  /** If true, each write marks the channel as private. Not needed for a channel that is already private. */
  private: boolean;
  /** The author id of the user that the agent works for. */
  authorId: string | undefined;
  /** The owner whose private data the agent recalls, and to whom everything that it stores is private. */
  ownerId: string | undefined;
  /** Added to everything that the agent stores. They do not filter its searches. */
  tags: string[];
}

/**
 * Returns where the agent's writes go, and their tags. An owner's writes go to the owner's default channel: in `channel`, they would make
 * that channel and its history the owner's, although a team may share it.
 */
export function getWriteFields({ channel, private: isPrivate, ownerId, tags }: McpConfig, additionalTags: string[] = []) {
  const scopeFields = ownerId ? { channel: toOwnerChannel(ownerId), private: false } : { channel, private: isPrivate };
  return { ...scopeFields, ownerId, tags: [...new Set([...tags, ...additionalTags])] };
}

const FIELD_NAMES = ['workspace', 'channel', 'private', 'authorId', 'ownerId', 'tag'];

/** An empty string, such as an unset shell variable expands to, is rejected instead of being treated as absent. */
function parseName(field: string, value: unknown, maxLength: number): string | undefined {
  if (value === undefined) return undefined;
  if (typeof value !== 'string') throw createInvalidFieldError(field, 'must be given once');
  if (!value) throw createInvalidFieldError(field, 'must not be empty');
  if (countCodePoints(value) > maxLength) throw createInvalidFieldError(field, `is longer than ${maxLength} characters`);
  return value;
}

function parseConfiguredTags(value: unknown = []): string[] {
  const tags = [value].flat().flatMap((tag) => parseName('tag', tag, LIMITS.tag) ?? []);
  if (tags.length > MAX_CONFIGURED_TAGS) throw createInvalidFieldError('tag', `may be given at most ${MAX_CONFIGURED_TAGS} times`);
  return tags;
}

function parseBoolean(field: string, value: unknown = false): boolean {
  if (/^(?:true|1|yes|y|on|enabled)$/i.test(String(value))) return true;
  if (/^(?:false|0|no|n|off|disabled)$/i.test(String(value))) return false;
  throw createInvalidFieldError(field, 'must be true or false');
}

/** Parses CLI options or URL query parameters. */
export function parseMcpConfig(fields: Record<string, unknown>): McpConfig {
  if (Object.keys(fields).some((key) => !FIELD_NAMES.includes(key)))
    throw createInvalidFieldError('the configuration', `takes only ${FIELD_NAMES.slice(0, -1).join(', ')} and ${FIELD_NAMES.at(-1)}`);
  const workspace = parseName('workspace', fields.workspace, LIMITS.workspace);
  const channel = parseName('channel', fields.channel, LIMITS.name);
  const isPrivate = parseBoolean('private', fields.private);
  // The default channel must stay shared, because every agent without a configured channel uses it.
  if (isPrivate && !channel) throw createInvalidFieldError('private', 'requires an explicit channel');
  return {
    workspace,
    channel: channel ?? DEFAULT_MCP_CHANNEL,
    private: isPrivate,
    authorId: parseName('authorId', fields.authorId, LIMITS.name),
    ownerId: parseName('ownerId', fields.ownerId, LIMITS.ownerId),
    tags: parseConfiguredTags(fields.tag),
  };
}
