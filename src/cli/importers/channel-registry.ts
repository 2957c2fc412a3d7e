import { ChannelPrivacy } from '../../client/channel-privacy.js';
import type { Message, TaskResult } from '../../client/messages.js';
import { formatTruncatedList } from '../terminal/output.js';
import { isPrivateByOption } from './channel-privacy.js';
import type { ImportDiagnostics, ImportOptions } from './importer.js';

/** The channels of one workspace in the input, with their names, privacy and owners. */
export class ChannelRegistry {
  readonly privacy = new ChannelPrivacy();
  readonly #namesByChannel = new Map<string, Set<string>>();

  recordContent(content: Message | TaskResult, options: ImportOptions, diagnostics: ImportDiagnostics): void {
    const [{ channel }, channelName] = [content, 'channelName' in content ? content.channelName : ''];
    this.privacy.recordContent(content);
    const names = this.#namesByChannel.getOrInsertComputed(channel, () => new Set());
    if (names.has(channelName)) return;
    names.add(channelName);
    if (!isPrivateByOption(options, diagnostics, channel, channelName)) return;
    if (!channel) throw new Error('--private needs a channel for each message: for CSV, pass --channel');
    this.privacy.recordContent({ channel, ownerId: '', private: true });
  }

  /** `ownerId` is undefined for a shared channel, and empty for a private one without an owner. */
  listChannels(): { label: string; ownerId: string | undefined }[] {
    return Array.from(this.#namesByChannel, ([channel, names]) => {
      const name = [...names].findLast(Boolean);
      return { label: name ? `${channel} (${name})` : channel || '(no channel)', ownerId: this.privacy.ownerIdsByChannel.get(channel) };
    });
  }
}

/** If some channels have owners, also lists the shared ones, because a blank owner may be a mistake. */
export function formatPrivacyNotices(registries: Iterable<ChannelRegistry>): string[] {
  const channels = [...registries].flatMap((registry) => registry.listChannels());
  const listLabels = (ownerId: string | undefined) => channels.flatMap((channel) => (channel.ownerId === ownerId ? channel.label : []));
  const ownerIds = [...new Set(channels.flatMap(({ ownerId }) => ownerId || []))];
  const lists = {
    "Private channels (recalled only when the request's channel is their id)": listLabels(''),
    'Owners (their messages are recalled only for them)': ownerIds,
    'Shared channels, which have no owner in the input': ownerIds.length > 0 ? listLabels(undefined) : [],
  };
  return Object.entries(lists).flatMap(([heading, names]) => (names.length > 0 ? `${heading}: ${formatTruncatedList(names)}` : []));
}
