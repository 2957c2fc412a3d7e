import type { Command } from 'commander';
import { ListMessagesRequestSchema, Role, RoleSchema, type StoredMessage, StoredMessageSchema } from '../../client/messages.js';
import { fetchAllPages } from '../../client/pagination.js';
import { createOwnerOption, createTagOption, type FilterOptions } from '../attribute-options.js';
import { addCommand, parseInteger, rejectRepeatedOption, WORKSPACE_FLAGS } from '../command-helpers.js';
import { formatEnum, normalizeRfc3339, parseProtoMessage } from '../option-parsers.js';
import { connectToService } from '../service-client.js';
import {
  formatAttributeSuffix,
  formatSource,
  formatTable,
  formatTimestamp,
  printNotice,
  printResult,
  toWireJson,
  type WorkspaceOptions,
} from '../terminal/output.js';

type MessagesOptions = WorkspaceOptions &
  FilterOptions & {
    channel?: string;
    authorId?: string;
    search?: string;
    around?: string;
    startTime?: string;
    endTime?: string;
    limit?: number;
  };

const DEFAULT_LIMIT = 100;

function formatContent({ role, author, task, failed, text }: StoredMessage): string {
  if (role === Role.UNSPECIFIED) return `${failed ? 'failed task' : 'task'}${task && ` (${task})`}: ${text}`;
  return `${author || formatEnum(RoleSchema, role)}: ${text}`;
}

async function fetchMessages(options: MessagesOptions, limit: number): Promise<StoredMessage[]> {
  const { workspace, channel, authorId, ownerId, tags, around } = options;
  if (around !== undefined && channel === undefined) throw new Error('--around requires --channel');
  const request = parseProtoMessage(ListMessagesRequestSchema, {
    ...{ workspace, channel, authorId, ownerId, tags, query: options.search },
    around: around === undefined ? undefined : { channel, id: around },
    startTime: normalizeRfc3339(options.startTime),
    endTime: normalizeRfc3339(options.endTime),
  });
  const { admin } = connectToService();
  if (request.around) return (await admin.listMessages({ ...request, pageSize: options.limit ?? 0 })).messages;
  return fetchAllPages(
    (paging) => admin.listMessages({ ...request, ...paging }),
    (page) => page.messages,
    limit,
  );
}

async function listMessages(options: MessagesOptions): Promise<void> {
  const { limit = DEFAULT_LIMIT } = options;
  if (limit === 0) throw new Error('--limit must be at least 1');
  // The additional message shows whether the list is truncated.
  const rows = await fetchMessages(options, limit + 1);
  const messages = rows.slice(0, limit);
  printResult(options, { messages: messages.map((message) => toWireJson(StoredMessageSchema, message)) }, () =>
    formatTable(
      messages.map((message) => [
        formatSource(message.source),
        formatTimestamp(message.time),
        formatContent(message) + formatAttributeSuffix(message),
      ]),
    ),
  );
  if (rows.length > limit) printNotice(`More messages match: raise --limit above ${limit} to list them.`);
  if (!options.json && rows.length === 0) printNotice('No matching messages.');
}

export function addMessagesCommand(program: Command): void {
  addCommand(program, 'messages', 'list or search messages, newest first, or show the conversation around one')
    .requiredOption(WORKSPACE_FLAGS, 'workspace name', rejectRepeatedOption)
    .option('--channel <id>', 'include only messages in this channel', rejectRepeatedOption)
    .option('--author-id <id>', 'include only messages by this author', rejectRepeatedOption)
    .addOption(createOwnerOption("include only this owner's messages"))
    .addOption(createTagOption())
    .option('--search <text>', 'include only messages that contain every space-separated part of this text', rejectRepeatedOption)
    .option('--start-time <time>', 'include only messages sent at or after this time, such as 2030-01-01T00:00:00Z')
    .option('--end-time <time>', 'include only messages sent before this time')
    .option('--around <id>', 'with --channel: show this message and its neighbors in the thread, oldest first', rejectRepeatedOption)
    .option('--limit <n>', `maximum number of messages (default: ${DEFAULT_LIMIT}; with --around: 21, at most 1000)`, parseInteger)
    .action(listMessages);
}
