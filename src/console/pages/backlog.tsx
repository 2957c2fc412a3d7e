import { useState } from 'preact/hooks';
import type { ConsolidateResponse } from '../../client/messages.js';
import { memory } from '../api.js';
import { Dialog } from '../components/dialog.js';
import { Button } from '../components/forms.js';
import { Await } from '../components/states.js';
import { UsageEstimate } from '../components/usage-estimate.js';
import { useLoad } from '../hooks.js';
import { t } from '../locales/index.js';
import { useComponentHealth, useSession } from '../session.js';

const labels = t.backlog;

function ConsolidateDialog({
  workspace,
  onDone,
  onClose,
}: {
  workspace: string;
  onDone(result: ConsolidateResponse): void;
  onClose(): void;
}) {
  const request = { workspace, allHistory: true };
  const estimateState = useLoad((options) => memory.consolidate({ ...request, validateOnly: true }, options), []);
  return (
    <Dialog
      title={labels.estimateTitle}
      confirmLabel={labels.confirm}
      isBlocked={!estimateState.value}
      onConfirm={() => memory.consolidate(request).then(onDone)}
      onClose={onClose}
    >
      <Await loadState={estimateState}>{({ messages, usage }) => <UsageEstimate messageCount={messages} usage={usage} />}</Await>
      <p>{labels.keepOpen}</p>
    </Dialog>
  );
}

/** Shows the messages from which no memories have been extracted yet, and offers to consolidate them. */
export function Backlog({ onConsolidated }: { onConsolidated?(): void }) {
  const { status, canWrite, reloadStatus } = useSession();
  const componentHealth = useComponentHealth();
  const [isConfirming, setConfirming] = useState(false);
  const [result, setResult] = useState<ConsolidateResponse>();
  if (!status?.settings?.enabled || !componentHealth) return null;
  const { name, deferred, unconsolidated } = status;
  const hasBacklog = deferred + unconsolidated > 0;
  if (componentHealth.chat === undefined) return hasBacklog ? <p class="notice neutral">{labels.noChatModel}</p> : null;

  function showResult(response: ConsolidateResponse): void {
    setResult(response);
    reloadStatus();
    onConsolidated?.();
  }

  return (
    <>
      {result && (
        <p class="notice success" role="status">
          {labels.formatResult(result.messages, result.created)}
        </p>
      )}
      {hasBacklog && (
        <div class="notice neutral">
          <div class="grow">
            {unconsolidated > 0 && <p>{labels.formatPending(unconsolidated)}</p>}
            {deferred > 0 && <p>{labels.formatDeferred(deferred)}</p>}
          </div>
          {canWrite && <Button onClick={() => setConfirming(true)}>{labels.consolidate}</Button>}
        </div>
      )}
      {isConfirming && <ConsolidateDialog workspace={name} onDone={showResult} onClose={() => setConfirming(false)} />}
    </>
  );
}
