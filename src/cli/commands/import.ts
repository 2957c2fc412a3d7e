import type { Command } from 'commander';
import { type ImportCounts, ImportResponseSchema } from '../../client/messages.js';
import { addCommand, rejectRepeatedOption, WORKSPACE_FLAGS } from '../command-helpers.js';
import { retryOnOverload } from '../overload-retry.js';
import { connectToService } from '../service-client.js';
import { formatCount, printNotice, printResult, toWireJson, type WorkspaceOptions } from '../terminal/output.js';
import { createProgressBar } from '../terminal/progress-bar.js';
import { fetchWorkspace, printBacklogNotices, waitUntilIndexed } from '../wait-until-indexed.js';

const formatImportCounts = (label: string, counts: ImportCounts | undefined) =>
  `${label}: ${(['added', 'existing', 'skipped'] as const).map((outcome) => `${counts?.[outcome].toLocaleString('en')} ${outcome}`).join(', ')}`;

/** Reads the file twice: no record is sent until every line has passed validation. */
async function importWorkspace(file: string, options: WorkspaceOptions & { wait: boolean }): Promise<void> {
  const { readExportChunks, validateExportFile } = await import('../importers/export-file.js');
  const { toRereadableInput } = await import('../importers/rereadable-input.js');
  const { workspace } = options;
  const clients = connectToService();
  const input = await toRereadableInput(file);
  const { recordCount, lateTombstones } = await validateExportFile(input);
  const progressBar = createProgressBar('Importing', recordCount);

  async function* generateRequests() {
    let sentCount = 0;
    for await (const records of readExportChunks(input, lateTombstones)) {
      yield { workspace, records };
      sentCount += records.length;
      progressBar.update(sentCount);
    }
  }
  const response = await retryOnOverload(() => clients.admin.import(generateRequests())).finally(progressBar.clear);
  const status = await (options.wait ? waitUntilIndexed : fetchWorkspace)(clients, workspace);

  const { events, memories, conflicts, stillHeld } = response;
  const json = Object.assign({}, toWireJson(ImportResponseSchema, response), { searchable: status.unindexed === 0 });
  printResult(options, json, () => [formatImportCounts('Events', events), formatImportCounts('Memories', memories)]);
  if (options.json) return;
  if (conflicts > 0) printNotice(`The file has different text for ${formatCount(conflicts, 'existing event')}. The stored text was kept.`);
  if (stillHeld > 0)
    printNotice(
      `The workspace contains ${formatCount(stillHeld, 'item')} that the file marks as forgotten. An import never deletes data: use \`memoryd forget\`.`,
    );
  if (!status.settings?.enabled) printNotice(`${workspace} is disabled, so Recall returns nothing from it.`);
  printBacklogNotices(status);
}

export function addImportCommand(program: Command): void {
  addCommand(program, 'import <file>', 'merge an export into a workspace (- is standard input)')
    .requiredOption(WORKSPACE_FLAGS, 'target workspace, created if it does not exist', rejectRepeatedOption)
    .option('--no-wait', 'return once the records are stored, without waiting for indexing')
    .action(importWorkspace);
}
