import { resolveChannel } from '../core/domain/scope.js';
import type { Event, Message, TaskResult } from './messages.js';

/** Returns undefined for a deletion. */
export const getEventContent = ({ event }: Event) => (event.case === 'message' || event.case === 'taskResult' ? event.value : undefined);

/**
 * One event makes its whole channel private, or an owner's. A sender that splits events into several requests records all of them first,
 * and then applies the result to each, so that the earlier requests are not stored as shared.
 */
export class ChannelPrivacy {
  /** The owner of each private channel, or '' if it has none. */
  readonly ownerIdsByChannel = new Map<string, string>();

  /** Throws if the channel of `content` has another owner, which the service would reject only after storing the earlier requests. */
  recordContent({ channel, ownerId, private: isPrivate }: Pick<Message, 'channel' | 'ownerId' | 'private'>): void {
    if (!isPrivate && !ownerId) return;
    const channelId = resolveChannel(channel, ownerId);
    const recordedOwnerId = this.ownerIdsByChannel.get(channelId);
    if (ownerId && recordedOwnerId && ownerId !== recordedOwnerId)
      throw new Error(
        `the channel "${channelId}" has two owners, "${recordedOwnerId}" and "${ownerId}": give each owner separate channel ids`,
      );
    this.ownerIdsByChannel.set(channelId, recordedOwnerId || ownerId);
  }

  applyToContent(content: Message | TaskResult): void {
    const ownerId = this.ownerIdsByChannel.get(resolveChannel(content.channel, content.ownerId));
    if (ownerId) content.ownerId = ownerId;
    else if (ownerId === '') content.private = true;
  }
}
