import { Role, type StoredMessage } from '../../client/messages.js';
import { Badge, MessageText, ScopeBadges, SourceName } from '../components/display.js';
import { formatTimestamp } from '../format.js';
import { t } from '../locales/index.js';

const labels = t.messageList;

/** The text of a message or task result, and the row of attributes below it. */
export const MessageEntry = ({ message }: { message: StoredMessage }) => (
  <>
    <MessageText text={[message.task, message.text].filter(Boolean).join('\n')} />
    <div class="metadata">
      {message.author && (
        <strong>
          <bdi>{message.author}</bdi>
        </strong>
      )}
      {message.role !== Role.USER && <Badge>{labels.roles[message.role]}</Badge>}
      {message.failed && <Badge tone="warning">{labels.failedTask}</Badge>}
      {message.private && <Badge>{t.memories.private}</Badge>}
      <SourceName source={message.source} channelName={message.channelName} />
      <span>{formatTimestamp(message.time)}</span>
      {message.editTime && <span>{labels.edited}</span>}
      <ScopeBadges item={message} />
    </div>
  </>
);
