import type { Command } from 'commander';
import { ConsolidateResponseSchema } from '../../client/messages.js';
import { addCommand, WORKSPACE_FLAGS } from '../command-helpers.js';
import { connectToService } from '../service-client.js';
import { formatCount, formatMemoryCount, formatUsage, printResult, toWireJson, type WorkspaceOptions } from '../terminal/output.js';
import { fetchWorkspace, printBacklogNotices } from '../wait-until-indexed.js';

type ConsolidateOptions = WorkspaceOptions & { allHistory?: boolean; retry?: boolean };

async function runConsolidate(options: ConsolidateOptions): Promise<void> {
  const { workspace, allHistory, retry } = options;
  const clients = connectToService();
  const response = await clients.memory.consolidate({ workspace, allHistory, retryParked: retry });
  const { messages, created, merged, superseded, dropped, usage } = response;
  printResult(options, toWireJson(ConsolidateResponseSchema, response), () => [
    `${formatCount(messages, 'message')}: ${formatMemoryCount(created)} created, ${merged} merged, ${superseded} replaced, ${dropped} dropped`,
    formatUsage(usage),
  ]);
  if (!options.json) printBacklogNotices(await fetchWorkspace(clients, workspace));
}

export function addConsolidateCommand(program: Command): void {
  addCommand(program, 'consolidate', 'extract memories from the pending messages now')
    .requiredOption(WORKSPACE_FLAGS, 'workspace name')
    .option('--all-history', 'include deferred messages (dated before the lookback window)')
    .option('--retry', 'include parked messages (those that the chat model failed on)')
    .action(runConsolidate);
}
