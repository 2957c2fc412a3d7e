import type { Command } from 'commander';
import { PruneRequestSchema, PruneResponseSchema } from '../../client/messages.js';
import { addCommand, rejectRepeatedOption, WORKSPACE_FLAGS } from '../command-helpers.js';
import { normalizeRfc3339, parseProtoMessage } from '../option-parsers.js';
import { connectToService } from '../service-client.js';
import { formatAffectedSample } from '../terminal/affected.js';
import { formatCount, formatMemoryCount, printResult, toWireJson, type WorkspaceOptions } from '../terminal/output.js';

async function runPrune(options: WorkspaceOptions & { dryRun?: boolean; now?: string }): Promise<void> {
  const { workspace, dryRun, now } = options;
  if (now !== undefined && !dryRun) throw new Error('--now requires --dry-run');
  const request = parseProtoMessage(PruneRequestSchema, { workspace, validateOnly: dryRun, now: normalizeRfc3339(now) });
  const response = await connectToService().memory.prune(request);
  const { memories, messages, expired, sample } = response;
  const [archiveVerb, keywordOnlyVerb, destroyVerb] = dryRun ? ['Would archive', 'leave', 'destroy'] : ['Archived', 'left', 'destroyed'];
  printResult(options, toWireJson(PruneResponseSchema, response), () => [
    ...formatAffectedSample(sample, memories + messages + expired),
    `${archiveVerb} ${formatMemoryCount(memories)}, ${keywordOnlyVerb} ${formatCount(messages, 'message')} to keyword search, and ${destroyVerb} ${formatCount(expired, 'expired message')}`,
  ]);
}

export function addPruneCommand(program: Command): void {
  addCommand(program, 'prune', 'archive decayed memories and apply the retention period')
    .requiredOption(WORKSPACE_FLAGS, 'workspace name', rejectRepeatedOption)
    .option('--dry-run', 'list the affected items with reasons, without changing anything')
    .option('--now <time>', 'with --dry-run: evaluate at this time, such as 2030-01-01T00:00:00Z')
    .action(runPrune);
}
