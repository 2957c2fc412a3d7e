import type { Command } from 'commander';
import { ChannelSchema } from '../../client/messages.js';
import { fetchAllPages } from '../../client/pagination.js';
import { createOwnerOption, type FilterOptions } from '../attribute-options.js';
import { addCommand, rejectRepeatedOption, WORKSPACE_FLAGS } from '../command-helpers.js';
import { connectToService } from '../service-client.js';
import { formatTable, formatTimestamp, printNotice, printResult, toWireJson, type WorkspaceOptions } from '../terminal/output.js';

async function listChannels(options: WorkspaceOptions & FilterOptions): Promise<void> {
  const { admin } = connectToService();
  const channels = await fetchAllPages(
    (paging) => admin.listChannels({ workspace: options.workspace, ownerId: options.ownerId, ...paging }),
    (page) => page.channels,
  );
  printResult(options, { channels: channels.map((row) => toWireJson(ChannelSchema, row)) }, () =>
    formatTable(
      channels.map(({ channel, name, lastMessageTime, ownerId, private: isPrivate }) => [
        channel,
        name,
        formatTimestamp(lastMessageTime),
        ownerId ? `private to ${ownerId}` : isPrivate ? 'private' : '',
      ]),
    ),
  );
  if (!options.json && channels.length === 0) printNotice('No channels.');
}

export function addChannelsCommand(program: Command): void {
  addCommand(program, 'channels', "list a workspace's channels, with the time of their last message")
    .requiredOption(WORKSPACE_FLAGS, 'workspace name', rejectRepeatedOption)
    .addOption(createOwnerOption("list only this owner's channels"))
    .action(listChannels);
}
