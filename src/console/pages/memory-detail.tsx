import { type CitedMessage, type Memory, State } from '../../client/messages.js';
import { admin } from '../api.js';
import { DetailPanel } from '../components/detail-panel.js';
import { DialogButton } from '../components/dialog-button.js';
import { MessageText, SourceName } from '../components/display.js';
import { Button } from '../components/forms.js';
import { Await, ErrorAlert } from '../components/states.js';
import { formatTimestamp } from '../format.js';
import { useAction, useLoad } from '../hooks.js';
import { t } from '../locales/index.js';
import { buildConversationHref, buildHref, buildRelativeHref, getScopeFilter, type PageProps, updateRoute } from '../router.js';
import { useSession } from '../session.js';
import { ForgetButton } from './forget-dialog.js';
import { EditMemoryDialog } from './memory-form-dialog.js';
import { MemoryHistory } from './memory-history.js';
import { MemoryMetadata } from './memory-metadata.js';

const labels = t.memories;

function Sources({ workspace, memory, messages }: { workspace: string; memory: Memory; messages: CitedMessage[] }) {
  const { isAdmin } = useSession();
  if (messages.length === 0) return <p class="muted">{labels.noSources}</p>;
  const omittedCount = memory.sources.length - messages.length;
  return (
    <ul class="quotes" aria-label={labels.sources}>
      {omittedCount > 0 && <li class="muted">{labels.formatEarlierSources(omittedCount)}</li>}
      {messages.map(({ source, channelName, author, time, text }) => (
        <li key={JSON.stringify(source)}>
          {text ? <MessageText text={text} /> : <p class="muted">{labels.sourceDeleted}</p>}
          <div class="metadata">
            {author && <bdi>{author}</bdi>}
            <SourceName source={source} channelName={channelName} />
            <span>{formatTimestamp(time)}</span>
            <a href={buildConversationHref(workspace, source, isAdmin ? undefined : memory.ownerId)}>{t.messageList.openConversation}</a>
          </div>
        </li>
      ))}
    </ul>
  );
}

function Actions({
  workspace,
  memory,
  onChange,
  onForgotten,
}: {
  workspace: string;
  memory: Memory;
  onChange(): void;
  onForgotten(): void;
}) {
  const { id, ownerId, pinned } = memory;
  const action = useAction();
  const setFlags = (flags: { pinned?: boolean; archived?: boolean }) =>
    action.run(() => admin.updateMemory({ ...flags, workspace, id, ownerId }).then(onChange));
  const isArchived = memory.state === State.ARCHIVED;
  return (
    <>
      <div class="row" aria-busy={action.busy}>
        <DialogButton label={t.edit}>
          {(onClose) => <EditMemoryDialog workspace={workspace} memory={memory} onChange={onChange} onClose={onClose} />}
        </DialogButton>
        <Button onClick={() => setFlags({ pinned: !pinned })}>{pinned ? labels.unpin : labels.pin}</Button>
        <Button onClick={() => setFlags({ archived: !isArchived })}>{isArchived ? labels.restore : labels.archive}</Button>
        <ForgetButton
          label={t.forget.memory}
          title={t.forget.memoryTitle}
          request={{ workspace, memoryIds: [id] }}
          hasSources={memory.sources.length > 0}
          onForgotten={onForgotten}
        />
      </div>
      <ErrorAlert error={action.error} />
    </>
  );
}

export function MemoryDetail({ workspace, id, parameters, onChange }: PageProps & { id: string; onChange(): void }) {
  const { canChange } = useSession();
  const { ownerId } = getScopeFilter(parameters);
  const memoryState = useLoad((options) => admin.getMemory({ workspace, id, ownerId }, options), [id, ownerId]);
  function reloadViews(): void {
    memoryState.reload();
    onChange();
  }
  function closePanel(): void {
    updateRoute({ id: '' });
    onChange();
  }

  return (
    <DetailPanel label={labels.detail} closeHref={buildRelativeHref({ id: '' })}>
      <Await loadState={memoryState}>
        {({ memory, messages }) =>
          memory && (
            <>
              <MessageText text={memory.text} />
              <MemoryMetadata memory={memory} />
              {canChange(memory) && <Actions workspace={workspace} memory={memory} onChange={reloadViews} onForgotten={closePanel} />}
              <h2>{labels.sources}</h2>
              <Sources workspace={workspace} memory={memory} messages={messages} />
              <h2>{labels.history}</h2>
              <MemoryHistory workspace={workspace} memory={memory} />
              <div class="metadata">
                <a href={buildHref('recall', { workspace, owner: ownerId, expectedMemory: id })}>{t.expected.title}</a>
                {memory.subjectId && <span>{labels.formatSubject(memory.subjectId)}</span>}
                <code>{memory.id}</code>
              </div>
            </>
          )
        }
      </Await>
    </DetailPanel>
  );
}
