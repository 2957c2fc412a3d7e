import { type Command, InvalidArgumentError, Option } from 'commander';
import { isTimeZone } from '../../core/util/time.js';
import { createOwnerOption, createTagOption } from '../attribute-options.js';
import { addCommand, collectRepeated, rejectRepeatedOption, WORKSPACE_FLAGS } from '../command-helpers.js';
import type { ImportOptions } from '../importers/importer.js';
import { connectToService } from '../service-client.js';
import { formatCount, type OutputOptions, printNotice, printResult } from '../terminal/output.js';
import { fetchWorkspace, printBacklogNotices, waitUntilIndexed } from '../wait-until-indexed.js';

const SERVICE_SKIP_REASON = 'blank, deleted, forgotten, past the retention period, or for a disabled workspace';

function parseTimeZone(name: string): string {
  if (!isTimeZone(name)) throw new InvalidArgumentError('It must be a name such as Asia/Tokyo, or an offset such as +09:00.');
  return name;
}

function parseEncoding(label: string): string {
  try {
    return new TextDecoder(label).encoding;
  } catch {
    throw new InvalidArgumentError('It must be a name such as shift_jis, gbk, big5, utf-16le or windows-1252.');
  }
}

async function runIngest(files: string[], options: OutputOptions & ImportOptions & { wait: boolean }): Promise<void> {
  const { toRereadableInput } = await import('../importers/rereadable-input.js');
  const { uploadFiles } = await import('../importers/upload.js');
  const clients = connectToService();
  const inputs = await Array.fromAsync(files, toRereadableInput);
  const { counts, hasMemories, privacyNotices, workspaces, skips: importerSkips } = await uploadFiles(clients, inputs, options);
  const statuses = await Array.fromAsync(workspaces, (name) => (options.wait ? waitUntilIndexed : fetchWorkspace)(clients, name));

  const { accepted, duplicates, conflicts } = counts;
  const skips = [...importerSkips, { reason: SERVICE_SKIP_REASON, count: counts.skipped, first: '' }].filter((skip) => skip.count > 0);
  const skipped = skips.reduce((sum, skip) => sum + skip.count, 0);
  printResult(options, { ...counts, skipped, skips, workspaces, searchable: statuses.every(({ unindexed }) => unindexed === 0) }, () => [
    `${formatCount(accepted, hasMemories ? 'record' : 'event')} stored in ${formatCount(workspaces.length, 'workspace')}; ${formatCount(duplicates, 'duplicate')}, ${formatCount(conflicts, 'conflict')}, ${skipped.toLocaleString('en')} skipped`,
  ]);
  if (options.json) return;
  for (const skip of skips)
    printNotice(
      `Skipped ${formatCount(skip.count, hasMemories ? 'record' : 'message')}: ${skip.reason}${skip.first && `; first at ${skip.first}`}`,
    );
  privacyNotices.forEach(printNotice);
  if (conflicts > 0)
    printNotice(
      'A conflict is a message whose id already exists in its channel with different text. To replace the text, set a later editTime.',
    );
  statuses.forEach(printBacklogNotices);
}

export function addIngestCommand(program: Command): void {
  addCommand(program, 'ingest <paths...>', 'import Slack, Discord or mem0 exports, CSV or JSON Lines (- is standard input)')
    .option(WORKSPACE_FLAGS, 'target workspace; overrides the workspace in the input', rejectRepeatedOption)
    .option('--no-wait', 'return once the messages are stored, without waiting for indexing')
    .option('--private', 'make every channel private (irreversible)')
    .option('--private-channel <name>', 'make this channel private, by name or id; repeatable', collectRepeated)
    .addOption(
      new Option('--public', 'share channels that are not marked private, and mem0 memories without a user_id').conflicts('private'),
    )
    .addOption(createOwnerOption('owner of the records that name none; makes their channels private (irreversible)'))
    .addOption(createTagOption('tag to add to every record'))
    .option('--channel <id>', 'CSV: channel id for rows that have none', rejectRepeatedOption)
    .option('--column <field=header>', 'CSV: map a field to a column, such as text=Remarks; repeatable', collectRepeated)
    .option(
      '--encoding <name>',
      'CSV: text encoding, such as shift_jis or gbk (default: from the byte-order mark, or UTF-8)',
      parseEncoding,
    )
    .option('--time-zone <name>', 'CSV: time zone for timestamps that have none (default: the system time zone)', parseTimeZone)
    .addOption(new Option('--date-order <order>', 'CSV: field order of ambiguous dates such as 01/02/2024').choices(['dmy', 'mdy', 'ymd']))
    .action(runIngest);
}
