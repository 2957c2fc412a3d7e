import { timestampMs } from '@bufbuild/protobuf/wkt';
import { createInvalidFieldError, ServiceError } from '../../core/api/errors.js';
import { LIMITS } from '../../core/api/limits.js';
import type { Caller } from '../../core/domain/caller.js';
import { MEMORY_KINDS, PROTO_KINDS } from '../../core/domain/kinds.js';
import { serializeTags } from '../../core/domain/labels.js';
import { serializeMetadata } from '../../core/domain/metadata.js';
import { resolveChannel, type Scope, SHARED_SCOPE, toOwnerChannel } from '../../core/domain/scope.js';
import { DEFAULT_IMPORTANCE } from '../../core/domain/strength.js';
import { stripContextBlocks } from '../../core/text/context-tags.js';
import { collapseWhitespace, countCodePoints, isBlank, sanitizeText } from '../../core/text/strings.js';
import type { Clock } from '../../core/util/time.js';
import type { CreateMemoryRequest, UpdateMemoryRequest } from '../../gen/memory/v1/admin_pb.js';
import { Kind } from '../../gen/memory/v1/types_pb.js';
import { maskSecretsIfEnabled } from '../../infra/config/secret-masking.js';
import type { Settings } from '../../infra/config/settings.js';
import { assertMemoryEnabled } from '../../infra/config/workspace-settings.js';
import type { JobRunner } from '../../infra/jobs/job-runner.js';
import { waitUntilSearchable } from '../../infra/jobs/wait-until-searchable.js';
import type { Embedder } from '../../infra/models/embedding/embedder.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { findChannels } from '../../infra/store/queries/channels.js';
import { markUnindexed } from '../../infra/store/queries/index-state.js';
import {
  createMemoryRow,
  getMemories,
  insertMemories,
  listWrittenMemoriesByText,
  updateMemories,
} from '../../infra/store/queries/memories.js';
import { listSourcesOfMemories } from '../../infra/store/queries/memory-sources.js';
import { recordAccesses } from '../../infra/store/queries/strengths.js';
import { ensureWorkspace, requireWorkspace, reserveSeq } from '../../infra/store/queries/workspaces.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import type { Store } from '../../infra/store/store.js';
import { finishPrivacyChanges } from '../../memory/erasure/channel-privacy.js';
import { hideSourceEvents, unhideSourceEvents } from '../../memory/erasure/source-suppression.js';
import { applyChannelChanges, createChannelUpdate } from '../../memory/ingestion/apply-channels.js';
import { releaseMergesForEdit } from '../../memory/reconciliation/edit-merged.js';
import { archiveMemories, reviseMemory } from '../../memory/revisions.js';
import {
  assertChannelReadable,
  assertChannelsWritable,
  assertScopesWritable,
  assertSourcesWritable,
  createOwnerConflictError,
  resolveOwnerId,
  resolveReadableScopes,
} from '../../memory/scope-access.js';
import { computeEtag, requireMemory, toProtoMemories } from './get-memory.js';
import { deriveMemoryId, findCreatedMemory } from './idempotent-creation.js';

interface MemoryEditDependencies {
  settings: Settings;
  store: Store;
  runner: JobRunner;
  embedder: Embedder | undefined;
  clock: Clock;
}

async function parseMemoryText(settings: Settings, text: string): Promise<string> {
  const [sanitizedText] = await maskSecretsIfEnabled(settings, collapseWhitespace(sanitizeText(stripContextBlocks(text))));
  if (isBlank(sanitizedText)) throw createInvalidFieldError('text', 'must not be empty');
  if (countCodePoints(sanitizedText) > LIMITS.writtenText)
    throw createInvalidFieldError('text', `is longer than ${LIMITS.writtenText} characters: split it`);
  return sanitizedText;
}

function parseMemoryKind(protoKind: Kind) {
  const kind = MEMORY_KINDS.find((candidate) => PROTO_KINDS[candidate] === protoKind);
  if (!kind) throw createInvalidFieldError('kind', 'must not be KIND_MESSAGE: send messages with Ingest');
  return kind;
}

/** Unless `isAsync`, waits until the change is searchable before returning the memory, because callers often call Recall next. */
async function buildMemoryResponse(deps: MemoryEditDependencies, workspaceId: number, seq: number, isAsync = false) {
  deps.runner.scheduleStep('keywords', workspaceId);
  if (deps.settings.ENABLE_SYSTEM && !isAsync) await waitUntilSearchable(deps, workspaceId);
  const db = deps.store.getWorkspaceDb(workspaceId);
  const [memory] = await toProtoMemories(db, await getMemories(db, [seq]), deps.clock());
  return { memory };
}

/** Returns the current memory that an identical request created. `time` is compared only if `hasExplicitTime`. */
const findIdenticalMemory = async (db: WorkspaceDb, draft: MemoryRow, hasExplicitTime: boolean) =>
  (await listWrittenMemoriesByText(db, draft.text)).find(
    (other) =>
      other.scope === draft.scope &&
      other.kind === draft.kind &&
      other.subjectId === draft.subjectId &&
      other.creationChannel === draft.creationChannel &&
      other.writtenTags === draft.writtenTags &&
      other.metadata === draft.metadata &&
      (!hasExplicitTime || other.time === draft.time) &&
      !other.changeText,
  );

/** Creates `channel` and the owner's default channel if necessary. Unlike an event, a memory does not make an existing channel the owner's. */
async function resolveMemoryScope(db: WorkspaceDb, caller: Caller, channel: string, ownerId: string): Promise<Scope> {
  if (!channel) return SHARED_SCOPE;
  const scopeChannel = ownerId ? toOwnerChannel(ownerId) : channel;
  const storedChannels = await findChannels(db, [channel, scopeChannel]);
  const origin = storedChannels.find((row) => row.channel === channel);
  assertChannelReadable(caller, ownerId, origin);
  if (ownerId && origin && origin.scope !== SHARED_SCOPE && origin.ownerId !== ownerId) throw createOwnerConflictError();
  await assertChannelsWritable(
    db,
    caller,
    storedChannels.filter((row) => row.channel === scopeChannel),
  );
  const channels = await applyChannelChanges(db, [
    createChannelUpdate(scopeChannel, ownerId),
    createChannelUpdate(channel, origin ? '' : ownerId),
  ]);
  return channels.get(scopeChannel)?.scope ?? SHARED_SCOPE;
}

export async function createMemory(deps: MemoryEditDependencies, request: CreateMemoryRequest, caller: Caller) {
  const { settings, store, clock } = deps;
  assertMemoryEnabled(settings);
  const [text, kind, now] = [await parseMemoryText(settings, request.text), parseMemoryKind(request.kind ?? Kind.PROJECT), clock()];
  const ownerId = resolveOwnerId(caller, request.ownerId);
  const { id } = await (request.privateChannel ? requireWorkspace : ensureWorkspace)(store.kysely, request.workspace, now);
  let isDuplicate = true;
  const seq = await store.write(id, async (tx) => {
    const channel = resolveChannel(request.privateChannel || request.channel, ownerId);
    const scope = await resolveMemoryScope(tx, caller, channel, ownerId);
    if (request.privateChannel && scope === SHARED_SCOPE)
      throw createInvalidFieldError('privateChannel', 'names no private channel: first ingest a message with private set in that channel');
    const subjectId = request.subjectId || null;
    // `standing` marks a persistent preference, which is in the pinned context of every Recall by `subjectId`.
    const standing = kind === 'member' && subjectId ? 1 : 0;
    const time = request.time ? timestampMs(request.time) : now;
    // Supersession dates a written memory by the later of `time` and `curatedAt`. A `curatedAt` of 0 would mean that it is not curated.
    const curatedAt = Math.max(1, Math.min(time, now));
    const draft = { seq: await reserveSeq(tx), kind, text, scope, subjectId, standing, origin: 'written', time } as const;
    const memory: MemoryRow = {
      ...createMemoryRow(id, { ...draft, importance: DEFAULT_IMPORTANCE + 1 }, now),
      ...{ pinned: request.pinned ? 1 : 0, curatedAt, creationChannel: channel || null, unreconciled: 1 },
      ...{ writtenTags: serializeTags(request.tags), metadata: serializeMetadata(request.metadata) },
      ...(request.idempotencyKey && { id: deriveMemoryId(request, ownerId) }),
    };
    if (request.idempotencyKey) {
      const createdMemory = await findCreatedMemory(tx, memory, await resolveReadableScopes(tx, caller, ownerId));
      if (createdMemory) return createdMemory.seq;
    } else {
      const duplicate = await findIdenticalMemory(tx, memory, request.time !== undefined);
      if (duplicate) {
        await updateMemories(tx, [duplicate.seq], {
          curatedAt: Math.max(duplicate.curatedAt, curatedAt),
          ...(request.pinned && { pinned: 1 }),
        });
        await recordAccesses(tx, [duplicate.seq], now);
        return duplicate.seq;
      }
    }
    await insertMemories(tx, [memory]);
    isDuplicate = false;
    return memory.seq;
  });
  if (ownerId) await finishPrivacyChanges(store, id);
  return { ...(await buildMemoryResponse(deps, id, seq, request.async)), duplicate: isDuplicate };
}

async function replaceMemoryText(db: WorkspaceDb, memory: MemoryRow, text: string, now: number): Promise<void> {
  await releaseMergesForEdit(db, memory);
  // Erasure skips `written` memories, but a merged one has text from the messages that it now cites.
  const hasMergedSources = memory.changeText !== '' && (await listSourcesOfMemories(db, [memory.seq])).length > 0;
  const origin = memory.origin === 'written' && !hasMergedSources ? 'written' : 'edited';
  await reviseMemory(db, memory, { text, origin, curatedAt: now, unreconciled: memory.state === 'current' ? 1 : 0 });
  await recordAccesses(db, [memory.seq], now);
}

async function restoreMemory(db: WorkspaceDb, memory: MemoryRow, now: number): Promise<void> {
  if (memory.archivedBy === 'privacy')
    throw new ServiceError('NOT_RESTORABLE', `memory ${memory.id} cannot be restored: its sources are in two private channels`);
  const [successor] = await getMemories(db, memory.successor === null ? [] : [memory.successor]);
  const restoredState = successor ? ({ state: 'replaced' } as const) : ({ state: 'current', successor: null, validTo: null } as const);
  await updateMemories(db, [memory.seq], { ...restoredState, archivedBy: '', recallable: 1 });
  await markUnindexed(db, [memory.seq]);
  await recordAccesses(db, [memory.seq], now);
  await unhideSourceEvents(db, memory);
}

export async function updateMemory(deps: MemoryEditDependencies, request: UpdateMemoryRequest, caller: Caller) {
  const { settings, store, clock } = deps;
  const { pinned, archived } = request;
  if ([request.text, request.kind, pinned, archived].every((field) => field === undefined))
    throw createInvalidFieldError('text', 'or kind or pinned or archived must be given');
  const text = request.text === undefined ? undefined : await parseMemoryText(settings, request.text);
  const kind = request.kind === undefined ? undefined : parseMemoryKind(request.kind);
  const { id } = await requireWorkspace(store.kysely, request.workspace);

  const seq = await store.write(id, async (tx) => {
    const now = clock();
    let memory = await requireMemory(tx, request, caller);
    await assertScopesWritable(tx, caller, [memory.scope]);
    if (archived !== undefined) await assertSourcesWritable(tx, caller, [memory]);
    if (request.etag && request.etag !== computeEtag(memory))
      throw new ServiceError('ETAG_MISMATCH', 'etag does not match the current memory', {
        remedy: 'get the memory again, and retry with its etag',
      });
    if (text !== undefined && text !== memory.text) await replaceMemoryText(tx, memory, text, now);
    await updateMemories(tx, [memory.seq], {
      kind: kind ?? memory.kind,
      // For an edited memory, `curatedAt` must remain the time of the edit: only sources older than that are outdated.
      ...(memory.origin !== 'edited' && { curatedAt: now }),
      ...(kind && kind !== 'member' && { standing: 0 }),
      ...(pinned !== undefined && { pinned: pinned ? 1 : 0 }),
    });
    if (kind) await markUnindexed(tx, [memory.seq]);
    memory = await requireMemory(tx, request, caller);
    if (archived === false && memory.state === 'archived') await restoreMemory(tx, memory, now);
    if (archived && memory.archivedBy !== 'person' && memory.archivedBy !== 'privacy') {
      await hideSourceEvents(tx, [memory], 'archived');
      await archiveMemories(tx, [memory], 'person');
    }
    return memory.seq;
  });
  return buildMemoryResponse(deps, id, seq);
}
