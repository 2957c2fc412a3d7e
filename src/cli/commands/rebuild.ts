import { type Command, Option } from 'commander';
import { Mode, ModeSchema, Phase, PhaseSchema, type RebuildProgress, RebuildProgressSchema } from '../../client/messages.js';
import { fetchAllPages } from '../../client/pagination.js';
import type { ProgressStream } from '../../client/watch-rebuild.js';
import { addCommandGroup, parseInteger } from '../command-helpers.js';
import { formatEnum, parseEnum } from '../option-parsers.js';
import { connectToService } from '../service-client.js';
import { type ConfirmOptions, confirmOrThrow, shouldConfirm } from '../terminal/confirm.js';
import {
  formatCost,
  formatCount,
  formatMemoryCount,
  formatTable,
  formatTimestamp,
  formatUsage,
  type OutputOptions,
  printNotice,
  printResult,
  toWireJson,
  type WorkspaceOptions,
} from '../terminal/output.js';
import { formatFraction } from '../terminal/progress-bar.js';
import { followRebuild } from '../terminal/rebuild-progress.js';

type StartOptions = WorkspaceOptions & ConfirmOptions & { mode?: string; days?: number; allHistory?: boolean; dryRun?: boolean };

const toProgressJson = (progress: RebuildProgress) => toWireJson(RebuildProgressSchema, progress);

function requireProgress(progress: RebuildProgress | undefined): RebuildProgress {
  if (!progress) throw new Error('the service returned no rebuild');
  return progress;
}

const readEstimate = async (stream: ProgressStream) => requireProgress((await Array.fromAsync(stream))[0]?.progress);

function formatEstimate({ mode, total, usage }: RebuildProgress): string[] {
  if (mode === Mode.REINDEX)
    return [`Would index ${formatCount(total, 'message or memory', 'messages and memories')} again, with no chat call`];
  const archivedDescription =
    mode === Mode.RESET ? 'EVERY unpinned memory, regardless of its date' : 'their memories that are not reproduced';
  return [`Would extract ${formatCount(total, 'message')} again, and archive ${archivedDescription}`, `About ${formatUsage(usage)}`];
}

function formatOutcome({ mode, done, memories, refused, usage }: RebuildProgress): string[] {
  if (mode === Mode.REINDEX) return [`${formatCount(done, 'message or memory', 'messages and memories')} indexed again`];
  const failureSuffix = refused > 0 ? `; the chat model failed on ${formatCount(refused, 'message')}` : '';
  return [`${formatCount(done, 'message')}: ${formatMemoryCount(memories)} created or reproduced${failureSuffix}`, formatUsage(usage)];
}

function reportOutcome(options: OutputOptions, progress: RebuildProgress): void {
  const { phase, jobId, error } = progress;
  printResult(options, { progress: toProgressJson(progress) }, () => (phase === Phase.DONE ? formatOutcome(progress) : []));
  if (phase === Phase.FAILED) throw new Error(`the rebuild ${jobId} failed: ${error}`);
  if (phase === Phase.CANCELLED) throw new Error(`the rebuild ${jobId} was cancelled`);
}

async function startRebuild(options: StartOptions): Promise<void> {
  const { workspace, days, allHistory, dryRun } = options;
  // The service would treat lookbackDays 0 as unset and use its default.
  if (days === 0) throw new Error('--days must be at least 1');
  const mode = options.mode === undefined ? undefined : parseEnum(ModeSchema, options.mode, '--mode');
  const request = { workspace, mode, lookbackDays: days, allHistory };
  const clients = connectToService();
  if (dryRun || shouldConfirm(options)) {
    const estimate = await readEstimate(clients.memory.rebuild({ ...request, validateOnly: true }));
    if (dryRun) return printResult(options, { progress: toProgressJson(estimate) }, () => formatEstimate(estimate));
    await confirmOrThrow(formatEstimate(estimate), 'Start the rebuild?');
  }
  reportOutcome(options, await followRebuild(clients, workspace, clients.memory.rebuild(request)));
}

async function watchRebuild(jobId: string | undefined, options: WorkspaceOptions): Promise<void> {
  const { workspace } = options;
  const clients = connectToService();
  reportOutcome(options, await followRebuild(clients, workspace, clients.memory.watchRebuild({ workspace, jobId })));
}

async function cancelRebuild(jobId: string | undefined, options: WorkspaceOptions): Promise<void> {
  const progress = requireProgress((await connectToService().memory.cancelRebuild({ workspace: options.workspace, jobId })).progress);
  const isCancelled = progress.phase === Phase.CANCELLED;
  printResult(options, { progress: toProgressJson(progress) }, () => (isCancelled ? [`The rebuild ${progress.jobId} is cancelled`] : []));
  if (isCancelled) return;
  const reason = progress.phase === Phase.FAILED ? 'it has failed' : 'its result has already been applied';
  throw new Error(`it is too late to cancel the rebuild ${progress.jobId}: ${reason}`);
}

async function listRebuilds(options: Partial<WorkspaceOptions>): Promise<void> {
  const { workspace } = options;
  const { admin } = connectToService();
  // Throws for an unknown workspace, which would otherwise produce an empty list.
  if (workspace !== undefined) await admin.getWorkspace({ workspace });
  const jobs = await fetchAllPages(admin.listRebuilds, (page) => page.rebuilds.filter((job) => !workspace || job.workspace === workspace));
  const rows = jobs.map((job) => [
    ...[job.jobId, job.workspace, formatTimestamp(job.createTime), formatEnum(ModeSchema, job.mode), formatEnum(PhaseSchema, job.phase)],
    ...[formatFraction(job.done, job.total), job.memories, formatCost(job.usage), job.error],
  ]);
  const header = ['JOB', 'WORKSPACE', 'STARTED', 'MODE', 'PHASE', 'DONE', 'MEMORIES', 'COST', 'ERROR'];
  printResult(options, { rebuilds: jobs.map(toProgressJson) }, () => (rows.length > 0 ? formatTable([header, ...rows]) : []));
  if (!options.json && rows.length === 0) printNotice('No rebuilds.');
}

export function addRebuildCommand(program: Command): void {
  const addSubcommand = addCommandGroup(program, 'rebuild', 'start, watch, cancel and list re-extraction and reindexing jobs');
  addSubcommand('start', 'start a job and show its progress; in a terminal, show the estimate and prompt first')
    .option(
      '--mode <mode>',
      'extract, reindex, or reset, which archives every unpinned memory (default: extract; reindex with no chat model)',
    )
    .option('--days <n>', 'lookback window in days (default: MEMORY_REBUILD_LOOKBACK_DAYS of the service)', parseInteger)
    .addOption(new Option('--all-history', 'extract from every message').conflicts('days'))
    .option('--dry-run', 'estimate calls, tokens and cost without starting a job')
    .option('-y, --yes', 'skip the confirmation prompt')
    .action(startRebuild);
  addSubcommand('watch [job]', "show a job's progress (default: the workspace's latest job)").action(watchRebuild);
  addSubcommand('cancel [job]', "cancel a job (default: the workspace's latest job)").action(cancelRebuild);
  addSubcommand('list', 'list the jobs of all workspaces, or of --workspace', { requiresWorkspace: false }).action(listRebuilds);
}
