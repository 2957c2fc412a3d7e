import type { StoredMessage } from '../../client/messages.js';
import { admin } from '../api.js';
import { Title } from '../components/display.js';
import { FilterInput, ScopeFilters } from '../components/filters.js';
import { Select } from '../components/forms.js';
import { Await, EmptyState, Pager } from '../components/states.js';
import { formatChannelName } from '../format.js';
import { useLoad, usePages } from '../hooks.js';
import { t } from '../locales/index.js';
import { buildRelativeHref, getScopeFilter, type PageProps, updateFilters, updateRoute } from '../router.js';
import { useSession } from '../session.js';
import { Conversation } from './conversation.js';
import { ForgetButton } from './forget-dialog.js';
import { GettingStarted } from './getting-started.js';
import { MessageEntry } from './message-entry.js';

const labels = t.messageList;
/** Further channels and members are reached through the links of their messages. */
const MAX_OPTION_COUNT = 500;

/** Returns the options of a filter: `allLabel`, then `entries`, then `selectedId` if it is not among them. */
function buildOptions(allLabel: string, entries: [id: string, label: string][] = [], selectedId = '') {
  const options = new Map([['', allLabel], ...entries]);
  return options.has(selectedId) ? options : options.set(selectedId, selectedId);
}

function MessageList({ messages, workspace, parameters }: PageProps & { messages: StoredMessage[] }) {
  const { status } = useSession();
  if (messages.length === 0)
    return status?.messages ? <EmptyState title={labels.noMatch} /> : <GettingStarted workspace={workspace} title={labels.empty} />;
  return (
    <ul class="entries card links" aria-label={t.pages.messages}>
      {messages.map((message) => {
        const { channel, id } = message.source ?? {};
        return (
          <li key={JSON.stringify([channel, id])}>
            <a
              href={buildRelativeHref({ sourceChannel: channel, sourceId: id })}
              aria-current={id === parameters.sourceId && channel === (parameters.sourceChannel ?? '')}
            >
              <MessageEntry message={message} />
            </a>
          </li>
        );
      })}
    </ul>
  );
}

export function MessagesPage({ workspace, parameters }: PageProps) {
  const { isAdmin } = useSession();
  const { search: query, channel = '', author: authorId = '', sourceChannel = '', sourceId } = parameters;
  const request = { workspace, query, channel, authorId, ...getScopeFilter(parameters) };
  const { ownerId } = request;
  const messagesState = usePages(parameters, (paging, options) => admin.listMessages({ ...request, ...paging }, options), [request]);
  const channelsState = useLoad((options) => admin.listChannels({ workspace, ownerId, pageSize: MAX_OPTION_COUNT }, options), [ownerId]);
  const membersState = useLoad((options) => admin.listMembers({ workspace, pageSize: MAX_OPTION_COUNT }, options), []);
  const channelOptions = buildOptions(
    labels.allChannels,
    channelsState.value?.channels.map((entry) => [entry.channel, formatChannelName(entry)]),
    channel,
  );
  const authorOptions = buildOptions(
    labels.allAuthors,
    membersState.value?.members.map((entry) => [entry.authorId, entry.name || entry.authorId]),
    authorId,
  );

  function reloadLists(): void {
    for (const { reload } of [messagesState, channelsState, membersState]) reload();
  }
  const renderForgetButton = (filterName: 'channel' | 'author' | 'owner', name: string, selection: object) => (
    <ForgetButton
      label={t.forget[filterName]}
      title={t.forget.formatAllTitle(name)}
      request={{ workspace, ...selection }}
      onForgotten={() => {
        updateFilters({ [filterName]: '' });
        reloadLists();
      }}
    />
  );

  return (
    <>
      <Title text={t.pages.messages}>
        {isAdmin && (
          <div class="row">
            {channel && renderForgetButton('channel', channelOptions.get(channel) ?? channel, { channel })}
            {authorId && renderForgetButton('author', authorOptions.get(authorId) ?? authorId, { authorId })}
            {ownerId && renderForgetButton('owner', ownerId, { ownerId })}
          </div>
        )}
      </Title>
      <div class={sourceId ? 'split has-detail' : 'split'}>
        <div class="row filters">
          <FilterInput name="search" label={labels.search} parameters={parameters} />
          <Select
            label={labels.channel}
            hideLabel
            options={channelOptions}
            value={channel}
            onChange={(id) => updateFilters({ channel: id })}
          />
          <Select
            label={labels.author}
            hideLabel
            options={authorOptions}
            value={authorId}
            onChange={(id) => updateFilters({ author: id })}
          />
          <ScopeFilters parameters={parameters} />
        </div>
        <div class="stack list">
          <Await loadState={messagesState}>
            {({ messages }) => <MessageList messages={messages} workspace={workspace} parameters={parameters} />}
          </Await>
          <Pager loadState={messagesState} />
        </div>
        {sourceId && (
          <Conversation
            key={JSON.stringify([sourceChannel, sourceId])}
            workspace={workspace}
            parameters={parameters}
            source={{ channel: sourceChannel, id: sourceId }}
            onForgotten={() => {
              updateRoute({ sourceChannel: '', sourceId: '' });
              reloadLists();
            }}
          />
        )}
      </div>
    </>
  );
}
