import type { Command } from 'commander';
import { GetSummaryResponseSchema } from '../../client/messages.js';
import { createOwnerOption, createTagOption, type FilterOptions } from '../attribute-options.js';
import { addCommand, parseInteger, WORKSPACE_FLAGS } from '../command-helpers.js';
import { connectToService } from '../service-client.js';
import { printNotice, printResult, toWireJson, type WorkspaceOptions } from '../terminal/output.js';

type SummaryOptions = WorkspaceOptions & FilterOptions & { memberId?: string; channel?: string; maxLength?: number };

async function runSummary({ json, ...request }: SummaryOptions): Promise<void> {
  const { memory, admin } = connectToService();
  const response = await memory.getSummary(request);
  printResult({ json }, toWireJson(GetSummaryResponseSchema, response), () => (response.context ? [response.context] : []));
  if (json || response.context) return;
  if (response.degraded.includes('disabled')) return printNotice('Memory is disabled for the service or for this workspace.');
  if (response.summaries.length > 0) return printNotice('No line fits in the context block: increase --max-length.');
  // Throws for an unknown workspace, which would otherwise look like an empty result.
  await admin.getWorkspace({ workspace: request.workspace });
  printNotice(
    `No summary${request.memberId ? ` of the author id "${request.memberId}"` : ''}. With a chat model, \`memoryd consolidate\` writes summaries; without one, pinned memories are shown.`,
  );
}

export function addSummaryCommand(program: Command): void {
  addCommand(program, 'summary', 'print the summaries of a workspace, its rules and its members')
    .requiredOption(WORKSPACE_FLAGS, 'workspace name')
    .option('--member-id <id>', 'print only the summary of the member with this author id')
    .option('--channel <id>', 'also print the summaries of this private channel')
    .addOption(createOwnerOption("also print the summaries of this owner's private data"))
    .addOption(createTagOption('print only lines whose memories have this tag'))
    .option('--max-length <n>', 'maximum length of the context block, in characters', parseInteger)
    .action(runSummary);
}
