import { type Clients, Mode, PhaseSchema, type RebuildProgress } from '../../client/connect.js';
import { hasEnded, type ProgressStream, watchRebuildProgress } from '../../client/watch-rebuild.js';
import { MINUTE } from '../../core/util/time.js';
import { formatEnum } from '../option-parsers.js';
import { formatCost, formatMemoryCount, getTotalTokens, printNotice, quoteShellArgument } from './output.js';
import { clearProgressBar, drawProgressBar, formatFraction } from './progress-bar.js';

const RECONNECT_TIMEOUT_MINUTES = 5;

function formatDuration(seconds: number): string {
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)}h${minutes % 60}m`;
  return minutes > 0 ? `${minutes}m${seconds % 60}s` : `${seconds}s`;
}

function formatStatistics({ mode, memories, usage, eta }: RebuildProgress): string {
  const tokens = `${getTotalTokens(usage).toLocaleString('en', { notation: 'compact' })} tokens`;
  const chatStatistics = mode === Mode.REINDEX ? [] : [formatMemoryCount(memories), tokens, formatCost(usage)];
  return ['', ...chatStatistics, ...(eta?.seconds ? [`${formatDuration(Number(eta.seconds))} left`] : [])].join(', ');
}

/** Draws a progress bar on a TTY. Otherwise prints one line per phase change and per 10% of progress, which suits a log. */
function printProgress(progress: RebuildProgress, previous: RebuildProgress | undefined): void {
  const { phase, done, total, error } = progress;
  const label = formatEnum(PhaseSchema, phase);
  // The error is printed on a separate line because it does not fit beside the progress bar.
  if (error && error !== previous?.error) printAboveProgressBar(`Paused: ${error}`);
  const getDecile = (count: number) => Math.floor((10 * count) / (total || 1));
  if (process.stderr.isTTY) drawProgressBar(label, done, total, formatStatistics(progress));
  else if (phase !== previous?.phase || getDecile(done) !== getDecile(previous.done))
    printNotice(`${label} ${formatFraction(done, total)}${formatStatistics(progress)}`);
}

function printAboveProgressBar(text: string): void {
  clearProgressBar();
  printNotice(text);
}

function formatResumeHint(workspace: string, jobId: string | undefined): string {
  const formatCommand = (subcommand: string) =>
    `\`memoryd rebuild ${subcommand}${jobId ? ` ${jobId}` : ''} --workspace=${quoteShellArgument(workspace)}\``;
  return `watch it with ${formatCommand('watch')}, or stop it with ${formatCommand('cancel')}`;
}

/** Prints a job's progress until it ends and returns its final state. Reconnects if the service restarts. */
export async function followRebuild({ memory }: Clients, workspace: string, initialStream: ProgressStream): Promise<RebuildProgress> {
  let lastProgress: RebuildProgress | undefined;
  let disconnectedAt: number | undefined;
  process.once('SIGINT', () => {
    printAboveProgressBar(
      `The rebuild ${lastProgress ? 'is still running' : 'may have started'}: ${formatResumeHint(workspace, lastProgress?.jobId)}`,
    );
    process.exit(130);
  });

  try {
    for await (const state of watchRebuildProgress(memory, initialStream)) {
      if (state !== 'lost') {
        if (hasEnded(state)) return state;
        printProgress(state, lastProgress);
        [lastProgress, disconnectedAt] = [state, undefined];
        continue;
      }
      if (disconnectedAt === undefined) printAboveProgressBar('Connection to the service lost; reconnecting.');
      disconnectedAt ??= performance.now();
      if (performance.now() - disconnectedAt > RECONNECT_TIMEOUT_MINUTES * MINUTE) break;
    }
  } finally {
    clearProgressBar();
  }
  throw new Error(
    `no response from the service for ${RECONNECT_TIMEOUT_MINUTES} minutes. The rebuild was not cancelled: ${formatResumeHint(workspace, lastProgress?.jobId)}`,
  );
}
