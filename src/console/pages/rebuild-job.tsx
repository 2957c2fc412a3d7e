import { useState } from 'preact/hooks';
import { Mode, Phase, type RebuildProgress } from '../../client/messages.js';
import { hasEnded } from '../../client/watch-rebuild.js';
import { catchNotFound, memory } from '../api.js';
import { Badge, Reason, Statistics, type Tone } from '../components/display.js';
import { Button } from '../components/forms.js';
import { ErrorAlert } from '../components/states.js';
import { countTokens, formatCost, formatDuration, formatNumber, formatTimestamp } from '../format.js';
import { useAction, useLoad } from '../hooks.js';
import { t } from '../locales/index.js';
import { useSession } from '../session.js';

const labels = t.rebuild;
const TONES_BY_PHASE: Partial<Record<Phase, Tone>> = { [Phase.DONE]: 'success', [Phase.PAUSED]: 'warning', [Phase.FAILED]: 'error' };

/**
 * Streams the progress of the workspace's latest job, or null if it has none. Between jobs it polls, and so finds one that another caller
 * starts. Unmounting closes the stream but does not cancel the job.
 */
export const useLatestJob = (workspace: string) =>
  useLoad<RebuildProgress | null>(
    (options, emitValue) => {
      async function readUntilEnded() {
        let lastProgress: RebuildProgress | null = null;
        for await (const { progress = null } of memory.watchRebuild({ workspace }, options)) {
          lastProgress = progress;
          emitValue(progress);
        }
        return lastProgress;
      }
      return catchNotFound(readUntilEnded());
    },
    [],
    { isPolled: true },
  );

export function JobCard({ progress }: { progress: RebuildProgress }) {
  const { isAdmin } = useSession();
  const { workspace, jobId, mode, phase, done, total, usage, eta, error, refused } = progress;
  const action = useAction();
  // The job that had progressed too far for CancelRebuild to cancel it.
  const [uncancelledJobId, setUncancelledJobId] = useState('');
  const isRunning = !hasEnded(progress);

  async function cancelJob(): Promise<void> {
    const response = await memory.cancelRebuild({ workspace, jobId });
    if (response.progress?.phase !== Phase.CANCELLED) setUncancelledJobId(jobId);
  }

  const statistics: [string, string][] = [
    [mode === Mode.REINDEX ? labels.items : t.messages, `${formatNumber(done)} / ${formatNumber(total)}`],
  ];
  if (mode !== Mode.REINDEX)
    statistics.push(
      [t.pages.memories, formatNumber(progress.memories)],
      [t.tokens, formatNumber(countTokens(usage))],
      [t.cost, formatCost(usage)],
    );
  if (refused > 0) statistics.push([labels.rejected, formatNumber(refused)]);
  if (eta?.seconds) statistics.push([labels.timeLeft, formatDuration(Number(eta.seconds))]);

  return (
    <section class="card stack" aria-label={labels.latest}>
      <div class="row">
        <h2>{labels.modes[mode]}</h2>
        <span role="status">
          <Badge tone={TONES_BY_PHASE[phase]}>{labels.phases[phase]}</Badge>
        </span>
        <span class="muted grow">{formatTimestamp(progress.createTime)}</span>
        {isRunning && isAdmin && (
          <Button variant="danger" busy={action.busy} onClick={() => action.run(cancelJob)}>
            {labels.cancel}
          </Button>
        )}
      </div>
      {isRunning && <progress value={done} max={total || 1} aria-label={labels.progress} />}
      <Statistics statistics={statistics} />
      {error && (
        <div class={`notice ${TONES_BY_PHASE[phase]}`}>
          <Reason reason={progress.errorReason} detail={error} />
          {isRunning && <p>{labels.resumesAutomatically}</p>}
        </div>
      )}
      {uncancelledJobId === jobId && <p class="notice warning">{labels.cancelTooLate}</p>}
      <ErrorAlert error={action.error} />
    </section>
  );
}
