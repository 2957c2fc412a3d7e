// DiscordChatExporter's CSV format has no message ids or types. The channel is identified only by the file name.
import { posix } from 'node:path';
import { isPrivateByOption, requirePrivacyOption } from '../channel-privacy.js';
import { formatAttachment, type ImportDiagnostics, type ImportOptions, joinLines } from '../importer.js';
import type { ImportFile } from '../input-files.js';
import { resolveDiscordMarkup } from './markup.js';

/** The fixed texts that the exporter writes for system messages. */
const SYSTEM_MESSAGE_PATTERN =
  /^(?:(?:Joined the server|Pinned a message|Started a thread|Left the group|Changed the channel (?:icon|name)|(?:Added|Removed) a recipient|Added .+ to the group|Removed .+ from the group|Started a call that lasted [\d,]+ minutes)\.|Changed the channel name: .+)$/;

export const isDiscordHeader = (normalizedHeaders: string[]) =>
  ['authorid', 'author', 'date', 'content', 'attachments', 'reactions'].every((name) => normalizedHeaders.includes(name));

export const isDiscordSystemMessage = (content: string) => SYSTEM_MESSAGE_PATTERN.test(content);

export function renderDiscordCsvText(content: string, attachments: string): string {
  const names = attachments.split(',').flatMap((url) => url.split('?')[0]?.split(/[/\\]/).at(-1) || []);
  return joinLines([resolveDiscordMarkup(content), ...names.map(formatAttachment)]);
}

/** Parses the channel from a file name of the form `Server - Parent - channel [id].csv`. */
export function parseDiscordCsvChannel(file: ImportFile, options: ImportOptions, diagnostics: ImportDiagnostics) {
  const [, title, id] = /^(.*) \[(\d+)\]/.exec(posix.basename(file.path)) ?? [];
  const channel = options.channel ?? id;
  if (!channel) throw new Error(`${file.name} is a Discord export whose file name has no channel [id]: pass the id with --channel`);
  const [serverName, ...names] = title?.split(' - ') ?? [];
  const channelName = names.at(-1) ?? '';
  const isDirectMessage = serverName === 'Direct Messages';
  if (!isDirectMessage) requirePrivacyOption(options, channelName || channel);
  diagnostics.notices.add(
    "Discord's CSV has no message ids, so a live bot would store these messages again. The JSON export format includes ids.",
  );
  // `--private-channel` also matches the parent's name, because this file may be a thread of a restricted channel.
  return { channel, channelName, private: isPrivateByOption(options, diagnostics, ...names) || isDirectMessage };
}
