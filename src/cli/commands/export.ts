import { randomUUID } from 'node:crypto';
import { createWriteStream, realpathSync, renameSync, rmSync, statSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { toJsonString } from '@bufbuild/protobuf';
import { ConnectError } from '@connectrpc/connect';
import type { Command } from 'commander';
import { ExportRecordSchema } from '../../client/messages.js';
import { getErrorMessage } from '../../core/api/errors.js';
import { createOwnerOption } from '../attribute-options.js';
import { addCommand, parseSingleId, rejectRepeatedOption, WORKSPACE_FLAGS } from '../command-helpers.js';
import { connectToService } from '../service-client.js';
import { NO_MATCH_NOTICE } from '../terminal/affected.js';
import { formatCount, formatMemoryCount, printNotice, printResult, type WorkspaceOptions } from '../terminal/output.js';
import { createProgressBar } from '../terminal/progress-bar.js';
import { fetchWorkspace } from '../wait-until-indexed.js';

/** Writes to a temporary file and renames it to `path`, so a failed export never overwrites an existing backup. */
async function writeStreamAtomic(path: string, text: AsyncIterable<string>): Promise<void> {
  const stats = statSync(path, { throwIfNoEntry: false });
  // A device or pipe cannot be replaced by a rename, so it is written directly.
  if (stats && !stats.isFile()) return pipeline(text, createWriteStream(path));
  const resolvedPath = stats ? realpathSync(path) : path;
  const tempPath = `${resolvedPath}.${randomUUID().slice(0, 8)}.partial`;
  process.once('exit', () => rmSync(tempPath, { force: true }));
  // The conventional exit code is 128 plus the signal number. Exiting explicitly runs the `exit` listener above.
  process.once('SIGINT', () => process.exit(130)).once('SIGTERM', () => process.exit(143));
  await pipeline(text, createWriteStream(tempPath, { flags: 'wx', mode: 0o600, flush: true }));
  renameSync(tempPath, resolvedPath);
}

async function exportWorkspace(
  file: string | undefined,
  options: WorkspaceOptions & { authorId?: string; ownerId?: string },
): Promise<void> {
  const { RecordCounter } = await import('../../core/api/export-format.js');
  const { workspace, authorId, ownerId } = options;
  const clients = connectToService();
  const { messages: messageCount } = await fetchWorkspace(clients, workspace);
  const recordCounter = new RecordCounter();
  const { counts } = recordCounter;
  const isFileOutput = file !== undefined && file !== '-';
  const progressBar = isFileOutput || !process.stdout.isTTY ? createProgressBar('Exporting', messageCount) : undefined;

  async function* generateJsonLines() {
    try {
      for await (const { records } of clients.admin.export({ workspace, authorId, ownerId })) {
        for (const record of records) recordCounter.countRecord(record);
        progressBar?.update(Math.min(counts.events, messageCount));
        yield records.map((record) => `${toJsonString(ExportRecordSchema, record)}\n`).join('');
      }
    } finally {
      progressBar?.clear();
    }
    if ((authorId || ownerId) && counts.events + counts.memories === 0) printNotice(NO_MATCH_NOTICE);
  }

  if (!isFileOutput) return pipeline(generateJsonLines(), process.stdout, { end: false });
  await writeStreamAtomic(file, generateJsonLines()).catch((error) => {
    throw error instanceof ConnectError ? error : new Error(`cannot write ${file}: ${getErrorMessage(error)}`);
  });
  printResult(options, { file, ...counts }, () => [
    `${formatCount(counts.events, 'event')} and ${formatMemoryCount(counts.memories)} written to ${file}`,
  ]);
}

export function addExportCommand(program: Command): void {
  addCommand(program, 'export [file]', 'export a workspace as JSON Lines (default: to standard output)')
    .requiredOption(WORKSPACE_FLAGS, 'workspace name', rejectRepeatedOption)
    .option('--author-id <id>', 'export only the messages by this author, and the memories from and about them', parseSingleId)
    .addOption(createOwnerOption("export only this owner's private data; with --author-id, the data of both"))
    .action(exportWorkspace);
}
