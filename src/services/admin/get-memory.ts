import { createHash } from 'node:crypto';
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { ServiceError } from '../../core/api/errors.js';
import type { Caller } from '../../core/domain/caller.js';
import { redactForgottenPassages } from '../../core/domain/hidden-passages.js';
import { toProtoIndexState } from '../../core/domain/index-state.js';
import { PROTO_KINDS } from '../../core/domain/kinds.js';
import { parseTags } from '../../core/domain/labels.js';
import { resolveMemoryMetadata } from '../../core/domain/metadata.js';
import { type Scope, SHARED_SCOPE } from '../../core/domain/scope.js';
import { computeStrength } from '../../core/domain/strength.js';
import { truncateText } from '../../core/text/strings.js';
import type { Clock } from '../../core/util/time.js';
import { type GetMemoryRequest, Origin, State } from '../../gen/memory/v1/admin_pb.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getChannels } from '../../infra/store/queries/channels.js';
import { getEvents } from '../../infra/store/queries/events.js';
import * as memories from '../../infra/store/queries/memories.js';
import { isWithheld } from '../../infra/store/queries/memories.js';
import { getCitationsByMemory } from '../../infra/store/queries/memory-sources.js';
import { requireWorkspace } from '../../infra/store/queries/workspaces.js';
import { isStaged } from '../../infra/store/staged-rows.js';
import type { Store } from '../../infra/store/store.js';
import { resolveReadableScopes } from '../../memory/scope-access.js';
import { isSupersededDuplicate } from '../../memory/supersession.js';

interface GetMemoryDependencies {
  store: Store;
  clock: Clock;
}

const MAX_CITED_MESSAGES = 100;
const MAX_CITED_TEXT_LENGTH = 2000;

const PROTO_STATES = { current: State.CURRENT, replaced: State.REPLACED, archived: State.ARCHIVED };
const PROTO_ORIGINS = { extracted: Origin.EXTRACTED, task: Origin.TASK, written: Origin.WRITTEN, edited: Origin.EDITED };

const isOverriddenCuration = (memory: memories.StoredMemory) =>
  (memory.pinned === 1 || memory.origin === 'edited') && !isWithheld(memory) && !isSupersededDuplicate(memory);

/** Covers what UpdateMemory can change or depends on. It excludes strength and sources, which Recall and consolidation change. */
export const computeEtag = ({ id, text, kind, state, scope, pinned, archivedBy }: memories.StoredMemory) =>
  createHash('sha256')
    .update(JSON.stringify([id, text, kind, state, scope === SHARED_SCOPE, pinned, archivedBy]))
    .digest('hex')
    .slice(0, 16);

export async function toProtoMemories(db: WorkspaceDb, rows: memories.StoredMemory[], now: number) {
  const citationsByMemory = await getCitationsByMemory(
    db,
    rows.map(({ seq }) => seq),
  );
  const successorIdsBySeq = new Map(
    (
      await memories.getMemories(
        db,
        rows.flatMap(({ successor }) => successor ?? []),
      )
    )
      .filter((memory) => !isWithheld(memory))
      .map(({ seq, id }) => [seq, id]),
  );
  const predecessorsBySeq = Map.groupBy(await memories.listPredecessors(db, getSeqs(rows)), ({ successor }) => successor);
  const privateScopes = rows.flatMap(({ scope }) => (scope === SHARED_SCOPE ? [] : scope));
  const channelsByScope = new Map((await getChannels(db, privateScopes)).map((channel) => [channel.seq, channel]));
  return rows.map((memory) => ({
    id: memory.id,
    kind: PROTO_KINDS[memory.kind],
    text: memory.text,
    state: PROTO_STATES[memory.state],
    origin: PROTO_ORIGINS[memory.origin],
    validFrom: timestampFromMs(memory.time),
    validTo: memory.validTo === null ? undefined : timestampFromMs(memory.validTo),
    successorId: successorIdsBySeq.get(memory.successor ?? 0),
    sources: citationsByMemory.get(memory.seq)?.map(({ channel, id }) => ({ channel, id })),
    private: memory.scope !== SHARED_SCOPE,
    ownerId: channelsByScope.get(memory.scope)?.ownerId,
    tags: parseTags(memory.tags),
    metadata: resolveMemoryMetadata(memory, citationsByMemory.get(memory.seq) ?? []),
    privateChannel: channelsByScope.get(memory.scope)?.channel,
    indexState: toProtoIndexState(memory),
    subjectId: memory.subjectId ?? '',
    pinned: memory.pinned === 1,
    archivedBy: memory.archivedBy,
    replacedIds: predecessorsBySeq
      .get(memory.seq)
      ?.filter((predecessor) => !isWithheld(predecessor))
      .map(({ id }) => id),
    overriddenIds: predecessorsBySeq
      .get(memory.seq)
      ?.filter(isOverriddenCuration)
      .map(({ id }) => id),
    changeText: memory.changeText,
    etag: computeEtag(memory),
    strength: computeStrength(memory, now),
  }));
}

/** `scopes` is undefined for all scopes. A memory that is archived for `privacy` has sources in two private scopes, so it needs all. */
export const isReadable = (memory: memories.StoredMemory, scopes: Scope[] | undefined) =>
  !isWithheld(memory) && (scopes ? scopes.includes(memory.scope) && memory.archivedBy !== 'privacy' : !isStaged(memory));

export async function requireMemory(
  db: WorkspaceDb,
  { id, ownerId }: { id: string; ownerId: string },
  caller: Caller,
): Promise<memories.StoredMemory> {
  const scopes = await resolveReadableScopes(db, caller, ownerId);
  const [memory] = await memories.findMemories(db, [id]);
  if (!memory || !isReadable(memory, scopes)) throw new ServiceError('NOT_FOUND', 'id names no memory of this workspace');
  return memory;
}

export async function getMemory({ store, clock }: GetMemoryDependencies, request: GetMemoryRequest, caller: Caller) {
  const db = store.getWorkspaceDb((await requireWorkspace(store.kysely, request.workspace)).id);
  const row = await requireMemory(db, request, caller);
  const [memory] = await toProtoMemories(db, [row], clock());
  const citations = (await getCitationsByMemory(db, [row.seq])).get(row.seq) ?? [];
  const messages = (await getEvents(db, getSeqs(citations.slice(-MAX_CITED_MESSAGES)))).map(
    ({ channel, channelName, sourceId, author, text, time, hidden, hiddenPassages }) => ({
      source: { channel, id: sourceId },
      channelName,
      author,
      text: hidden === 'forgotten' ? '' : truncateText(redactForgottenPassages({ text, hiddenPassages }), MAX_CITED_TEXT_LENGTH),
      time: timestampFromMs(time),
    }),
  );
  return { memory, messages };
}
