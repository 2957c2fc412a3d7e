import type { Command } from 'commander';
import {
  type CitedMessage,
  CreateMemoryRequestSchema,
  GetMemoryResponseSchema,
  Kind,
  KindSchema,
  type Memory,
  MemorySchema,
  OriginSchema,
  StateSchema,
} from '../../client/messages.js';
import { fetchAllPages } from '../../client/pagination.js';
import { MEMORY_KINDS } from '../../core/domain/kinds.js';
import { createMetadataOption, createOwnerOption, createTagOption, type FilterOptions } from '../attribute-options.js';
import { addCommandGroup, collectCommaSeparated, KIND_FLAGS, parseInteger, parseNonEmpty } from '../command-helpers.js';
import { formatEnum, normalizeRfc3339, parseEnum, parseProtoMessage } from '../option-parsers.js';
import { connectToService } from '../service-client.js';
import {
  formatAttributeSuffix,
  formatCount,
  formatSource,
  formatTable,
  formatTimestamp,
  printNotice,
  printResult,
  toWireJson,
  type WorkspaceOptions,
} from '../terminal/output.js';
import { fetchWorkspace, printBacklogNotices } from '../wait-until-indexed.js';

type MemoryOptions = WorkspaceOptions & FilterOptions;
type ListOptions = MemoryOptions & {
  kind?: string[];
  state: string;
  search?: string;
  limit?: number;
  subjectId?: string;
  pinned?: boolean;
};
type AddOptions = MemoryOptions & {
  metadata?: Record<string, string>;
  kind?: string;
  pin?: boolean;
  privateChannel?: string;
  subjectId?: string;
  time?: string;
  idempotencyKey?: string;
};
type UpdateOptions = MemoryOptions & { etag?: string };

const parseKindOption = (value: string | undefined) =>
  value === undefined ? undefined : parseEnum(KindSchema, value, '--kind', Kind.MESSAGE);

function formatKind(memory: Memory): string {
  const flags = [
    memory.private && 'private',
    memory.pinned && 'pinned',
    memory.overriddenIds.length > 0 && 'overrides a pin or edit',
    memory.archivedBy && `archived by ${memory.archivedBy}`,
  ].filter(Boolean);
  return `${formatEnum(KindSchema, memory.kind)}${flags.length > 0 ? ` (${flags.join(', ')})` : ''}`;
}

const toMemoryRow = (memory: Memory) => [
  memory.id,
  formatTimestamp(memory.validFrom),
  formatKind(memory),
  memory.text + formatAttributeSuffix(memory),
];

const formatCitedMessage = ({ source, time, author, text }: CitedMessage) =>
  `${formatSource(source)} ${formatTimestamp(time)} ${author && `${author}: `}${text || '(expired or forgotten)'}`;

const toDetailRows = (memory: Memory, supersededMemories: Memory[], messages: CitedMessage[]) => [
  ['text', memory.text],
  ...(memory.changeText ? [['merged from', memory.changeText]] : []),
  ['kind', formatKind(memory)],
  ...(memory.subjectId ? [['about', memory.subjectId]] : []),
  ...(memory.ownerId ? [['owner', memory.ownerId]] : []),
  ...memory.tags.map((tag) => ['tag', tag]),
  ...Object.entries(memory.metadata).map(([key, value]) => ['metadata', `${key}=${value}`]),
  ['etag', memory.etag],
  ['origin', formatEnum(OriginSchema, memory.origin)],
  ['state', formatEnum(StateSchema, memory.state)],
  ['valid', `from ${formatTimestamp(memory.validFrom)}${memory.validTo ? ` to ${formatTimestamp(memory.validTo)}` : ''}`],
  ['strength', memory.strength.toFixed(2)],
  ...(memory.successorId ? [['successor', memory.successorId]] : []),
  ...supersededMemories.map(({ id, text }) => ['replaced', `${id} ${text}`]),
  ...memory.overriddenIds.map((id) => ['overrides', `${id} (pinned or edited)`]),
  // GetMemory returns message text only for the most recent sources. Older sources are listed by id.
  ...memory.sources.slice(0, Math.max(0, memory.sources.length - messages.length)).map((source) => ['source', formatSource(source)]),
  ...messages.map((message) => ['source', formatCitedMessage(message)]),
];

async function showMemory(id: string, options: MemoryOptions): Promise<void> {
  const { admin } = connectToService();
  const getMemory = (memoryId: string) => admin.getMemory({ workspace: options.workspace, ownerId: options.ownerId, id: memoryId });
  const response = await getMemory(id);
  const { memory, messages } = response;
  if (!memory) throw new Error('the service returned no memory');
  const supersededMemories = (await Array.fromAsync(options.json ? [] : memory.replacedIds, getMemory)).flatMap(
    (result) => result.memory ?? [],
  );
  printResult(options, toWireJson(GetMemoryResponseSchema, response), () =>
    formatTable(toDetailRows(memory, supersededMemories, messages)),
  );
}

async function listMemories(id: string | undefined, options: ListOptions): Promise<void> {
  if (id !== undefined) return showMemory(id, options);
  const { workspace, subjectId, pinned, ownerId, tags } = options;
  const clients = connectToService();
  const kinds = options.kind?.map((value) => parseEnum(KindSchema, value, '--kind'));
  const state = parseEnum(StateSchema, options.state, '--state');
  const rows = await fetchAllPages(
    (paging) => clients.admin.listMemories({ workspace, kinds, state, subjectId, pinned, ownerId, tags, query: options.search, ...paging }),
    (page) => page.memories,
    options.limit,
  );
  printResult(options, { memories: rows.map((memory) => toWireJson(MemorySchema, memory)) }, () => formatTable(rows.map(toMemoryRow)));
  if (options.json || rows.length > 0) return;
  const status = await fetchWorkspace(clients, workspace);
  printNotice(`No matching memories. Pending consolidation by a chat model: ${formatCount(status.unconsolidated, 'message')}.`);
  printBacklogNotices(status);
}

function printMemory(options: WorkspaceOptions, { memory }: { memory?: Memory | undefined }): void {
  if (!memory) throw new Error('the service returned no memory');
  printResult(options, { memory: toWireJson(MemorySchema, memory) }, () => formatTable([toMemoryRow(memory)]));
}

async function addMemory(words: string[], options: AddOptions): Promise<void> {
  const { workspace, kind, pin, privateChannel, subjectId, idempotencyKey, ownerId, tags, metadata } = options;
  // The service would treat an empty privateChannel as a shared memory.
  if (privateChannel === '') throw new Error('--private-channel must not be empty');
  const request = parseProtoMessage(CreateMemoryRequestSchema, {
    ...{ workspace, text: words.join(' '), kind: parseKindOption(kind), pinned: pin, privateChannel, subjectId, idempotencyKey },
    ...{ ownerId, tags, metadata },
    time: normalizeRfc3339(options.time),
  });
  printMemory(options, await connectToService().admin.createMemory(request));
}

async function editMemory(id: string, words: string[], options: UpdateOptions & { kind?: string }): Promise<void> {
  const { workspace, kind, etag, ownerId } = options;
  if (words.length === 0 && kind === undefined) throw new Error('pass the new text or --kind');
  const text = words.length > 0 ? words.join(' ') : undefined;
  printMemory(options, await connectToService().admin.updateMemory({ workspace, id, etag, ownerId, text, kind: parseKindOption(kind) }));
}

const createUpdateAction = (change: { pinned: boolean } | { archived: boolean }) => async (id: string, options: UpdateOptions) => {
  const { workspace, etag, ownerId } = options;
  printMemory(options, await connectToService().admin.updateMemory({ workspace, id, etag, ownerId, ...change }));
};

export function addMemoriesCommand(program: Command): void {
  const kinds = MEMORY_KINDS.join(', ');
  const addSubcommand = addCommandGroup(program, 'memories', 'list, show, add, edit, pin, archive and restore memories');
  const addItemSubcommand = (usage: string, description: string) =>
    addSubcommand(usage, description).addOption(createOwnerOption('owner of the memory; needed for access without an admin token'));
  const addUpdateSubcommand = (usage: string, description: string) =>
    addItemSubcommand(usage, description).option(
      '--etag <etag>',
      'fail unless the memory still has this etag, which `memories show` prints',
      parseNonEmpty,
    );
  addSubcommand('list [id]', "list a workspace's memories, or show the one with this id")
    .option(KIND_FLAGS, `comma-separated kinds to include: ${kinds}`, collectCommaSeparated)
    .option('--state <state>', 'current, replaced or archived', 'current')
    .option('--limit <n>', 'maximum number of memories (default: all)', parseInteger)
    .option('--search <text>', 'include only memories that contain every space-separated part of this text')
    .option('--subject-id <id>', 'include only memories about the member with this author id')
    .addOption(createOwnerOption("include only this owner's memories"))
    .addOption(createTagOption())
    .option('--pinned', 'include only pinned memories')
    .option('--no-pinned', 'include only unpinned memories')
    .action(listMemories);
  addItemSubcommand('show <id>', 'show a memory with its sources, its strength and the memories that it replaced').action(showMemory);
  addSubcommand('add <text...>', 'store the text verbatim as a memory')
    .option('--kind <kind>', `one of ${kinds} (default: project)`)
    .option('--pin', 'pin the new memory')
    .option('--private-channel <id>', 'restrict recall of the memory to this private channel')
    .option('--subject-id <id>', 'author id of the member that the memory is about')
    .addOption(createOwnerOption('restrict the memory to this owner'))
    .addOption(createTagOption('tag of the memory'))
    .addOption(createMetadataOption())
    .option('--time <time>', 'when the statement was made, such as 2024-01-01T00:00:00Z (default: now)')
    .option('--idempotency-key <key>', 'if a memory was created with this key, print it and store nothing', parseNonEmpty)
    .action(addMemory);
  addUpdateSubcommand('edit <id> [text...]', 'update a memory; the previous text is permanently deleted')
    .option('--kind <kind>', `one of ${kinds}`)
    .action(editMemory);
  addUpdateSubcommand('pin <id>', 'put a memory at the start of context blocks, and exempt it from Prune and Rebuild').action(
    createUpdateAction({ pinned: true }),
  );
  addUpdateSubcommand('unpin <id>', 'unpin a memory').action(createUpdateAction({ pinned: false }));
  addUpdateSubcommand('archive <id>', 'exclude a memory and its source messages from recall').action(
    createUpdateAction({ archived: true }),
  );
  addUpdateSubcommand('restore <id>', 'restore an archived memory').action(createUpdateAction({ archived: false }));
}
