import { type Command, Option } from 'commander';
import {
  DeleteWorkspaceResponseSchema,
  FailureSchema,
  UpdateWorkspaceRequestSchema,
  UpdateWorkspaceResponseSchema,
  type Workspace,
  WorkspaceSchema,
} from '../../client/messages.js';
import { fetchAllPages } from '../../client/pagination.js';
import { collapseWhitespace } from '../../core/text/strings.js';
import { addCommandGroup, parseDecimal, parseInteger, parseLargeInteger } from '../command-helpers.js';
import { parseProtoMessage } from '../option-parsers.js';
import { connectToService } from '../service-client.js';
import { SCRUB_PENDING_NOTICE } from '../terminal/affected.js';
import { type ConfirmOptions, confirmOrThrow, isInteractive } from '../terminal/confirm.js';
import {
  formatCount,
  formatMemoryCount,
  formatTable,
  printNotice,
  printResult,
  toWireJson,
  type WorkspaceOptions,
} from '../terminal/output.js';
import { fetchWorkspace, printBacklogNotices } from '../wait-until-indexed.js';
import { fetchFailures, formatFailures } from './failures.js';

const COLUMNS = ['name', 'messages', 'memories', 'unindexed', 'unconsolidated', 'deferred', 'parked'] as const;

type SetOptions = WorkspaceOptions & { enable?: true; disable?: true; messageThreshold?: number; timeThresholdHours?: number };

const formatSettings = ({ settings }: Partial<Workspace> = {}) =>
  settings
    ? formatTable([
        ['enabled', String(settings.enabled)],
        ['time zone', settings.timeZone],
        ['message threshold', settings.consolidationMsgThreshold],
        ['time threshold', formatCount(settings.consolidationTimeThresholdHours, 'hour')],
        [
          'daily budget',
          `${formatCount(settings.dailyTokenBudget, 'chat token')}${settings.dailyCostBudget === undefined ? '' : `, $${settings.dailyCostBudget}`}`,
        ],
        ['instructions', settings.instructions],
      ])
    : [];

async function listWorkspaces(options: Partial<WorkspaceOptions>): Promise<void> {
  const { workspace } = options;
  const clients = connectToService();
  const rows = workspace
    ? [await fetchWorkspace(clients, workspace)]
    : await fetchAllPages(clients.admin.listWorkspaces, (page) => page.workspaces);
  const failures = workspace ? await fetchFailures(clients, workspace) : undefined;

  const json = {
    workspaces: rows.map((row) => toWireJson(WorkspaceSchema, row)),
    failures: failures?.map((row) => toWireJson(FailureSchema, row)),
  };
  printResult(options, json, () => [
    ...formatTable([COLUMNS.map((column) => column.toUpperCase()), ...rows.map((row) => COLUMNS.map((column) => row[column]))]),
    ...(workspace ? ['', ...formatSettings(rows[0])] : []),
    ...(failures?.length ? ['', ...formatFailures(failures)] : []),
  ]);
  if (!options.json) rows.forEach(printBacklogNotices);
}

async function setWorkspace({ json, enable, disable, messageThreshold, timeThresholdHours, ...fields }: SetOptions): Promise<void> {
  const request = parseProtoMessage(UpdateWorkspaceRequestSchema, {
    ...fields,
    enabled: disable ? false : enable,
    consolidationMsgThreshold: messageThreshold,
    consolidationTimeThresholdHours: timeThresholdHours,
  });
  const response = await connectToService().admin.updateWorkspace(request);
  printResult({ json }, toWireJson(UpdateWorkspaceResponseSchema, response), () => formatSettings(response.workspace));
}

async function deleteWorkspace(options: WorkspaceOptions & ConfirmOptions): Promise<void> {
  const { workspace } = options;
  const clients = connectToService();
  if (!options.yes) {
    if (!isInteractive()) throw new Error('this permanently deletes the workspace and all its data: pass --yes to confirm');
    const { messages, memories } = await fetchWorkspace(clients, workspace);
    await confirmOrThrow(
      [`${collapseWhitespace(workspace)} contains ${formatCount(messages, 'message')} and ${formatMemoryCount(memories)}`],
      'Delete it permanently?',
    );
  }
  const response = await clients.admin.deleteWorkspace({ workspace });
  printResult(options, toWireJson(DeleteWorkspaceResponseSchema, response), () => [`Deleted ${collapseWhitespace(workspace)}`]);
  if (!options.json && response.indexPending)
    printNotice("Removal of the workspace's search index data is pending until the index is reachable.");
  if (!options.json && response.scrubPending) printNotice(SCRUB_PENDING_NOTICE);
}

export function addWorkspacesCommand(program: Command): void {
  const addSubcommand = addCommandGroup(program, 'workspaces', 'list, configure and delete workspaces');
  addSubcommand('list', 'list counts and backlog; with --workspace, also settings and failures', { requiresWorkspace: false }).action(
    listWorkspaces,
  );
  addSubcommand('set', 'override settings for a workspace, creating it if it does not exist')
    .option('--enable', 'enable the workspace')
    .addOption(new Option('--disable', 'disable the workspace: messages are skipped, and recall and decay stop').conflicts('enable'))
    .option('--time-zone <name>', 'IANA time zone, such as Asia/Tokyo')
    .option('--message-threshold <n>', 'number of pending messages that triggers a consolidation', parseInteger)
    .option('--time-threshold-hours <x>', 'maximum time that a message waits for consolidation', parseDecimal)
    .option('--instructions <text>', 'instructions for the chat model on what to extract and what to omit')
    .option('--daily-token-budget <n>', 'daily limit on chat tokens, above which consolidation pauses', parseLargeInteger)
    .option('--daily-cost-budget <usd>', 'daily limit in US dollars, above which paid model calls pause', parseDecimal)
    .option('--reset', 'reset all settings to the service defaults before applying the other options')
    .action(setWorkspace);
  addSubcommand('delete', 'permanently delete a workspace and all its data')
    .option('-y, --yes', 'skip the confirmation prompt; required outside a terminal')
    .action(deleteWorkspace);
}
