import { useLayoutEffect, useRef } from 'preact/hooks';
import type { StoredMessage } from '../../client/messages.js';
import { getConversation } from '../api.js';
import { DetailPanel } from '../components/detail-panel.js';
import { Await } from '../components/states.js';
import { useLoad } from '../hooks.js';
import { t } from '../locales/index.js';
import { buildHref, buildRelativeHref, getScopeFilter, type PageProps } from '../router.js';
import { useSession } from '../session.js';
import { ForgetButton } from './forget-dialog.js';
import { MessageEntry } from './message-entry.js';

const labels = t.messageList;

interface Props extends PageProps {
  source: { channel: string; id: string };
  onForgotten(): void;
}

/** `message` is undefined if it is hidden, because a memory that cites it was archived or forgotten. It can still be erased. */
function SelectedMessage({ workspace, source, message, onForgotten }: Props & { message: StoredMessage | undefined }) {
  const { canChange, isAdmin } = useSession();
  const itemRef = useRef<HTMLLIElement>(null);
  useLayoutEffect(() => void itemRef.current?.scrollIntoView({ block: 'nearest' }), []);
  const expected = { expectedChannel: source.channel, expectedMessage: source.id, owner: isAdmin ? '' : message?.ownerId };
  return (
    <li aria-current="true" class="stack" ref={itemRef}>
      <div>{message ? <MessageEntry message={message} /> : <p class="muted">{labels.hidden}</p>}</div>
      <div class="row">
        {canChange(message) && (
          <ForgetButton
            label={t.forget.message}
            title={t.forget.messageTitle}
            request={{ workspace, sources: [source] }}
            onForgotten={onForgotten}
          />
        )}
        {message?.authorId && <a href={buildHref('messages', { workspace, author: message.authorId })}>{labels.byAuthor}</a>}
        <a href={buildHref('messages', { workspace, channel: source.channel, owner: expected.owner })}>{labels.inChannel}</a>
        {message && <a href={buildHref('recall', { workspace, ...expected })}>{t.expected.title}</a>}
      </div>
    </li>
  );
}

/** The turns before and after `source`. Selecting another turn centres the conversation on it. */
export function Conversation(props: Props) {
  const { workspace, parameters, source } = props;
  const { ownerId } = getScopeFilter(parameters);
  const turnsState = useLoad((options) => getConversation({ workspace, ownerId, around: source }, options), [source, ownerId]);
  const isSelected = (message: StoredMessage) => message.source?.id === source.id;
  return (
    <DetailPanel label={labels.conversation} closeHref={buildRelativeHref({ sourceChannel: '', sourceId: '' })}>
      <h2>{labels.conversation}</h2>
      <Await loadState={turnsState}>
        {(response) =>
          response ? (
            <ol class="timeline turns" aria-label={labels.conversation}>
              {!response.messages.some(isSelected) && <SelectedMessage {...props} message={undefined} />}
              {response.messages.map((message) =>
                isSelected(message) ? (
                  <SelectedMessage key={source.id} {...props} message={message} />
                ) : (
                  <li key={message.source?.id}>
                    <a href={buildRelativeHref({ sourceId: message.source?.id })}>
                      <MessageEntry message={message} />
                    </a>
                  </li>
                ),
              )}
            </ol>
          ) : (
            <p class="muted">{labels.notFound}</p>
          )
        }
      </Await>
    </DetailPanel>
  );
}
