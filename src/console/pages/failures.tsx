import { useState } from 'preact/hooks';
import { admin, catchNotFound } from '../api.js';
import { Badge, MessageText, Reason, SourceName, Title } from '../components/display.js';
import { Button } from '../components/forms.js';
import { Await, EmptyState, ErrorAlert, Pager } from '../components/states.js';
import { formatNumber, formatTimestamp } from '../format.js';
import { useAction, usePages } from '../hooks.js';
import { t } from '../locales/index.js';
import { buildConversationHref, type PageProps } from '../router.js';
import { useSession } from '../session.js';

const labels = t.failures;

export function FailuresPage({ workspace, parameters }: PageProps) {
  const { isAdmin } = useSession();
  // Polled, because a retried message can fail again later.
  const failuresState = usePages(
    parameters,
    async (paging, options) =>
      (await catchNotFound(admin.listFailures({ workspace, ...paging }, options))) ?? { failures: [], nextPageToken: '' },
    [],
    { isPolled: true },
  );
  const action = useAction();
  const [retriedCount, setRetriedCount] = useState<number>();
  const createRetryHandler = (selection: { ids: string[] } | { all: true }) => () =>
    action.run(async () => {
      setRetriedCount((await admin.retryFailures({ workspace, ...selection })).retried);
      failuresState.reload();
    });

  return (
    <>
      <Title text={t.pages.failures} description={labels.description}>
        {isAdmin && Boolean(failuresState.value?.failures.length) && (
          <Button variant="primary" busy={action.busy} onClick={createRetryHandler({ all: true })}>
            {labels.retryAll}
          </Button>
        )}
      </Title>
      <ErrorAlert error={action.error} />
      {retriedCount !== undefined && (
        <p class={`notice ${retriedCount > 0 ? 'success' : 'warning'}`} role="status">
          {retriedCount > 0 ? labels.formatRetried(formatNumber(retriedCount)) : labels.noneRetried}
        </p>
      )}
      <Await loadState={failuresState}>
        {({ failures }) =>
          failures.length === 0 ? (
            <EmptyState title={labels.empty} />
          ) : (
            <ul class="entries card" aria-label={t.pages.failures}>
              {failures.map(({ id, deadLetter, source, text, reasonCode, reason, time }) => (
                <li key={id} class="row">
                  <div class="grow">
                    {text ? <MessageText text={text} /> : <p class="muted">{labels.noText}</p>}
                    <div class="metadata">
                      <Badge tone={deadLetter ? 'error' : 'warning'}>{deadLetter ? labels.deadLetter : labels.parked}</Badge>
                      <SourceName source={source} />
                      <span>{formatTimestamp(time)}</span>
                      {text && !deadLetter && <a href={buildConversationHref(workspace, source)}>{t.messageList.openConversation}</a>}
                    </div>
                    <Reason reason={reasonCode} detail={reason} />
                  </div>
                  {isAdmin && <Button onClick={createRetryHandler({ ids: [id] })}>{labels.retry}</Button>}
                </li>
              ))}
            </ul>
          )
        }
      </Await>
      <Pager loadState={failuresState} />
    </>
  );
}
