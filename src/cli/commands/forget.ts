import type { Command } from 'commander';
import type { Clients } from '../../client/connect.js';
import { type ForgetResponse, ForgetResponseSchema } from '../../client/messages.js';
import { createOwnerOption } from '../attribute-options.js';
import { addCommand, rejectRepeatedOption, WORKSPACE_FLAGS } from '../command-helpers.js';
import { connectToService } from '../service-client.js';
import { formatAffectedSample, NO_MATCH_NOTICE, SCRUB_PENDING_NOTICE } from '../terminal/affected.js';
import { askYesOrNo, type ConfirmOptions, confirmOrThrow, shouldConfirm } from '../terminal/confirm.js';
import {
  formatCount,
  formatMemoryCount,
  printNotice,
  printResult,
  quoteShellArgument,
  toWireJson,
  type WorkspaceOptions,
} from '../terminal/output.js';

type ForgetOptions = WorkspaceOptions &
  ConfirmOptions & {
    source?: string[];
    in?: string;
    memory?: string[];
    authorId?: string;
    channel?: string;
    ownerId?: string;
    eraseSources?: boolean;
    dryRun?: boolean;
  };

function buildForgetRequest({ workspace, source, in: sourceChannel, memory, authorId, channel, ownerId, eraseSources }: ForgetOptions) {
  // --in has no default: with the wrong channel, the message would silently remain stored.
  if ((source === undefined) !== (sourceChannel === undefined))
    throw new Error('--source and --in must be used together: --source ID --in CHANNEL');
  const selectors = [source, memory, authorId, channel, ownerId].filter((value) => value !== undefined);
  if (selectors.length !== 1 || selectors[0] === '')
    throw new Error('pass exactly one of --source, --memory, --author-id, --channel and --owner-id, with a non-empty value');
  if (eraseSources && !memory) throw new Error('--erase-sources requires --memory');
  return {
    workspace,
    sources: source?.map((id) => ({ channel: sourceChannel, id })),
    memoryIds: memory,
    authorId,
    channel,
    ownerId,
    eraseSources,
  };
}

type ForgetRequest = ReturnType<typeof buildForgetRequest>;

const keepsSourceText = ({ memoryIds, eraseSources }: ForgetRequest) => memoryIds !== undefined && !eraseSources;

const formatKeptTextNotice = (messageCount: number) =>
  `The text of ${formatCount(messageCount, 'source message')} stays in the store and in exports.`;

function formatForgetResult(
  { memories, withheldMemories, messages, sample }: ForgetResponse,
  request: ForgetRequest,
  isApplied: boolean,
): string[] {
  const [destroyVerb, withholdVerb] = isApplied ? ['Destroyed', 'withheld '] : ['Would destroy', 'withhold '];
  return [
    ...formatAffectedSample(sample, memories + messages),
    `${destroyVerb} ${formatMemoryCount(memories)} and ${keepsSourceText(request) ? withholdVerb : ''}${formatCount(messages, 'message')}`,
    ...(withheldMemories > 0 ? [`To extract again without the forgotten text: ${formatMemoryCount(withheldMemories)}`] : []),
  ];
}

/** Returns the commands that erase the source messages of memories that are already deleted. */
function formatEraseCommands(workspace: string, { sample, messages }: ForgetResponse): string[] {
  const sources = sample.flatMap(({ source }) => source ?? []);
  return [
    ...Array.from(
      Map.groupBy(sources, ({ channel }) => channel),
      ([channel, group]) =>
        ['memoryd', 'forget', '-w', workspace, '--in', channel, '--source', ...group.map(({ id }) => id)].map(quoteShellArgument).join(' '),
    ),
    ...(messages > sources.length ? [`An export marks the other ${messages - sources.length} with "hidden":"forgotten".`] : []),
  ];
}

/** Offers to erase the source messages of memories too, then asks for confirmation. Returns the confirmed request. */
async function confirmRequest(memory: Clients['memory'], request: ForgetRequest): Promise<ForgetRequest> {
  const preview = await memory.forget({ ...request, validateOnly: true });
  if (keepsSourceText(request) && preview.messages > 0 && (await askYesOrNo([formatKeptTextNotice(preview.messages)], 'Erase it too?')))
    return confirmRequest(memory, { ...request, eraseSources: true });
  await confirmOrThrow(formatForgetResult(preview, request, false), 'Delete permanently?');
  return request;
}

async function runForget(options: ForgetOptions): Promise<void> {
  const { dryRun, workspace } = options;
  const unconfirmedRequest = buildForgetRequest(options);
  const { memory } = connectToService();
  const request = !dryRun && shouldConfirm(options) ? await confirmRequest(memory, unconfirmedRequest) : unconfirmedRequest;

  const response = await memory.forget({ ...request, validateOnly: dryRun });
  printResult(options, toWireJson(ForgetResponseSchema, response), () => [
    ...formatForgetResult(response, request, !dryRun),
    ...(keepsSourceText(request) && response.messages > 0
      ? [
          `${formatKeptTextNotice(response.messages)} To erase it too, ${dryRun ? 'add --erase-sources.' : 'run:'}`,
          ...(dryRun ? [] : formatEraseCommands(workspace, response)),
        ]
      : []),
  ]);
  if (options.json) return;
  if (response.memories + response.messages === 0) printNotice(NO_MATCH_NOTICE);
  if (response.indexPending)
    printNotice('Removal from the search index is pending until the index is reachable. Recall already excludes the deleted items.');
  if (response.scrubPending) printNotice(SCRUB_PENDING_NOTICE);
}

export function addForgetCommand(program: Command): void {
  addCommand(program, 'forget', 'permanently delete messages or memories, and all data derived from them')
    .requiredOption(WORKSPACE_FLAGS, 'workspace name', rejectRepeatedOption)
    .option('--source <ids...>', 'delete these messages from the channel given by --in')
    .option('--in <channel>', 'channel id of the --source messages', rejectRepeatedOption)
    .option('--memory <ids...>', 'delete these memories; their source messages are excluded from recall, but stay stored')
    .option('--erase-sources', 'with --memory, delete the source messages too')
    .option('--author-id <id>', 'delete all messages by this author', rejectRepeatedOption)
    .option('--channel <id>', 'delete all messages in this channel', rejectRepeatedOption)
    .addOption(createOwnerOption("delete all of this owner's messages and memories"))
    .option('--dry-run', 'list the affected items without changing anything')
    .option('-y, --yes', 'skip the confirmation prompt')
    .action(runForget);
}
