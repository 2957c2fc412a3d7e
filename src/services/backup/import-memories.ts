import { parseCues, serializeCues } from '../../core/domain/cues.js';
import type { MemoryKind } from '../../core/domain/kinds.js';
import { serializeTags } from '../../core/domain/labels.js';
import { serializeMetadata } from '../../core/domain/metadata.js';
import { createRevisionState } from '../../core/domain/revision.js';
import { type Scope, SHARED_SCOPE, toOwnerChannel } from '../../core/domain/scope.js';
import { toSourceKey } from '../../core/domain/source-id.js';
import { isBlank } from '../../core/text/strings.js';
import type { ExportedLink, ExportedMemory } from '../../gen/memory/v1/transfer_pb.js';
import type { WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getSeqs } from '../../infra/store/dialects/sql-helpers.js';
import { requeueExtraction } from '../../infra/store/queries/consolidation-queue.js';
import type { StoredEvent } from '../../infra/store/queries/events.js';
import { refreshMemoryLabels } from '../../infra/store/queries/labels.js';
import { createMemoryRow, findMemories, insertMemories } from '../../infra/store/queries/memories.js';
import { addSourceLinks } from '../../infra/store/queries/memory-sources.js';
import { insertStrengths } from '../../infra/store/queries/strengths.js';
import { findTombstonesByKey, type Tombstone } from '../../infra/store/queries/tombstones.js';
import { reserveSeqs } from '../../infra/store/queries/workspaces.js';
import type { ChannelRow, MemoryRow } from '../../infra/store/schema.js';
import { deleteMemoriesCascading } from '../../memory/erasure/cascade-delete.js';
import { hideSourceEvents } from '../../memory/erasure/source-suppression.js';
import { applyChannelChanges, createChannelUpdate } from '../../memory/ingestion/apply-channels.js';
import { deleteCorrectedMemories } from './import-corrections.js';
import { trackExistingMemories, trackMerge } from './import-merges.js';
import { attachPrompts, importPrompts, isSameRevision } from './import-prompts.js';
import { findEventsByKey, type ImportState, toEpochMs, toFlag, toStrengthRows } from './import-state.js';

interface SourceLink extends ExportedLink {
  event: StoredEvent | undefined;
}

interface ImportedMemory {
  record: ExportedMemory;
  row: MemoryRow;
  links: SourceLink[];
  /** The channel whose Forget deletes the memory even if it cites no event. */
  erasingChannel: string | undefined;
}

function toMemoryRow(db: WorkspaceDb, record: ExportedMemory, seq: number, scope: Scope): MemoryRow {
  const { id, text, importance, subjectId = null } = record;
  const [kind, origin] = [record.kind as MemoryKind, record.origin as MemoryRow['origin']];
  const draft = { seq, kind, text, origin, scope, subjectId, standing: toFlag(record.standing), importance, time: toEpochMs(record.time) };
  const archivedBy = record.archivedBy as MemoryRow['archivedBy'];
  return {
    ...createMemoryRow(db.workspaceId, draft, toEpochMs(record.arrivalTime)),
    cues: serializeCues(record),
    ...{ id, pinned: toFlag(record.pinned), curatedAt: toEpochMs(record.curationTime), creationChannel: record.creationChannel ?? null },
    ...{ unreconciled: toFlag(record.unreconciled), writtenTags: serializeTags(record.tags), metadata: serializeMetadata(record.metadata) },
    // `restoreMerges` sets the merged text.
    ...(record.changeText && { text: record.changeText, cues: serializeCues(parseCues(record.changeCues)), unreconciled: 1 }),
    // `importSupersessions` sets the successor and the actual `validTo`.
    ...(record.superseded && !archivedBy && { state: 'replaced', validTo: draft.time }),
    ...(archivedBy && { state: 'archived', archivedBy, ...createRevisionState(1, false) }),
  };
}

/** Whether the linked event exists in the revision that `memory` was extracted from, and is visible wherever `memory` is. */
function isValidSource(importState: ImportState, memory: MemoryRow, { event, editTime }: SourceLink): boolean {
  if (!isSameRevision(importState, event, editTime)) return false;
  // A provisional memory is a verbatim copy of its task result, so it would expose the text of a hidden or expired event.
  if (memory.origin === 'task' && (event.hidden === 'expired' || (event.hidden && !memory.archivedBy))) return false;
  return event.scope === SHARED_SCOPE || event.scope === memory.scope || memory.archivedBy === 'privacy';
}

/** A memory from CreateMemory does not depend on its sources, so an invalid source is unlinked and the memory is kept. */
const dropInvalidSourcesIfWritten = (importState: ImportState, importedMemory: ImportedMemory): ImportedMemory =>
  importedMemory.row.origin === 'written'
    ? { ...importedMemory, links: importedMemory.links.filter((link) => isValidSource(importState, importedMemory.row, link)) }
    : importedMemory;

const getScopeChannel = ({ ownerId, privateChannel }: ExportedMemory) => (ownerId ? toOwnerChannel(ownerId) : privateChannel);

/**
 * Whether a tombstone for the memory's subject, private channel or owner covers it. Applies only to memories that do not depend on source events;
 * the others are excluded through their sources.
 */
const isCoveredByTombstone = ({ record, row, erasingChannel }: ImportedMemory, tombstones: Tombstone[]) =>
  (row.origin === 'written' || record.links.length === 0) &&
  tombstones.some(
    ({ kind, key, time }) =>
      row.arrivedAt <= time &&
      ((kind === 'author' && key === row.subjectId) ||
        (kind === 'owner' && key === record.ownerId) ||
        (kind === 'channel' && key === erasingChannel)),
  );

async function insertImportedMemories(db: WorkspaceDb, importedMemories: ImportedMemory[]): Promise<MemoryRow[]> {
  const { workspaceId } = db;
  const rows = importedMemories.map(({ row }) => row);
  await insertMemories(db, rows);
  await insertStrengths(
    db,
    importedMemories.flatMap(({ row, record }) => toStrengthRows(row.seq, record.use)),
  );
  await addSourceLinks(
    db,
    importedMemories.flatMap(({ row, links }) =>
      links.flatMap(({ event, cited, statementTime }) =>
        event ? { workspaceId, memorySeq: row.seq, eventSeq: event.seq, cited: toFlag(cited), statedAt: toEpochMs(statementTime) } : [],
      ),
    ),
  );
  await refreshMemoryLabels(
    db,
    getSeqs(importedMemories.flatMap(({ row, links }) => (links.length === 0 && row.origin !== 'written' ? row : []))),
  );
  return rows;
}

/**
 * Hides the source events of forgotten memories, so that consolidation does not extract those memories again. Inserts each memory with
 * empty text, then applies the same steps as Forget.
 */
async function reapplyForget(db: WorkspaceDb, importedMemories: ImportedMemory[]): Promise<void> {
  if (importedMemories.length === 0) return;
  const placeholders = await insertImportedMemories(
    db,
    importedMemories.map((importedMemory) => ({ ...importedMemory, row: { ...importedMemory.row, text: '', cues: '' } })),
  );
  await hideSourceEvents(db, placeholders, 'forgotten');
  await deleteMemoriesCascading(db, placeholders);
}

async function resolveMemoryRecords(db: WorkspaceDb, records: ExportedMemory[]): Promise<ImportedMemory[]> {
  const channelUpdates = records.flatMap((record) => {
    const scopeChannel = getScopeChannel(record);
    return [
      // A channel may have become private after its events were exported.
      ...(scopeChannel === undefined ? [] : [{ ...createChannelUpdate(scopeChannel, record.ownerId), private: true }]),
      // The channel that a memory was created in may be private in this workspace only.
      ...(record.creationChannel === undefined ? [] : [createChannelUpdate(record.creationChannel)]),
    ];
  });
  const channels: Map<string | undefined, ChannelRow> = await applyChannelChanges(db, channelUpdates);
  const events = await findEventsByKey(
    db,
    records.flatMap(({ links }) => links.flatMap(({ source }) => source ?? [])),
  );
  const nextSeq = await reserveSeqs(db, records.length);
  return records.map((record) => {
    const channel = channels.get(getScopeChannel(record) ?? record.creationChannel);
    const links = new Map(record.links.map((link) => [link.source ? toSourceKey(link.source) : '', link]));
    const isCreatedInScope = channels.get(record.creationChannel)?.scope === channel?.scope;
    return {
      record,
      erasingChannel: record.ownerId ? (isCreatedInScope ? record.creationChannel : undefined) : record.privateChannel,
      row: toMemoryRow(db, record, nextSeq(), channel?.scope ?? SHARED_SCOPE),
      links: [...links].map(([key, link]) => ({ ...link, event: events.get(key) })),
    };
  });
}

export async function importMemories(db: WorkspaceDb, importState: ImportState, allRecords: ExportedMemory[]): Promise<void> {
  const corrections = new Map(allRecords.flatMap((record) => (record.correction ? [[record.id, record] as const] : [])));
  await deleteCorrectedMemories(db, importState, [...corrections.keys()]);
  const records = allRecords.filter((record) => (corrections.get(record.id) ?? record) === record);
  const ids = records.map(({ id }) => id);
  const storedMemories = await findMemories(db, ids);
  trackExistingMemories(importState, storedMemories, records);
  const seenIds = new Set(storedMemories.map(({ id }) => id));
  const newRecords = records.filter(({ id }) => !seenIds.has(id) && seenIds.add(id));
  const tombstones = await findTombstonesByKey(
    db,
    newRecords.flatMap((record) => [
      record.id,
      record.subjectId ?? '',
      record.ownerId,
      record.creationChannel ?? '',
      record.privateChannel ?? '',
    ]),
  );
  const tombstonedIds = new Set(tombstones.flatMap(({ kind, key }) => (kind === 'memory' ? key : [])));

  // `unsupported`: the text is blank, or a source event is missing, changed or not visible in the memory's scope.
  const classifyMemory = (importedMemory: ImportedMemory) => {
    const { row, links } = importedMemory;
    if (tombstonedIds.has(row.id) || isCoveredByTombstone(importedMemory, tombstones)) return 'forgotten';
    return !isBlank(row.text) && links.every((link) => isValidSource(importState, row, link)) ? 'valid' : 'unsupported';
  };
  const importedMemories = (await resolveMemoryRecords(db, newRecords)).map((importedMemory) =>
    dropInvalidSourcesIfWritten(importState, importedMemory),
  );
  await importPrompts(db, importState, allRecords);
  const { valid = [], unsupported = [], forgotten = [] } = Object.groupBy(importedMemories, classifyMemory);
  // Only events added by this import need handling: the operation that changed an existing event already handled it.
  const getNewlyCitedLinks = ({ links }: ImportedMemory) =>
    links.filter(({ event, cited }) => cited && event && importState.isAdded(event));

  await insertImportedMemories(db, valid);
  for (const { record } of valid) trackMerge(importState, record);
  const withheldCount = await attachPrompts(db, importState, valid);
  await reapplyForget(
    db,
    forgotten
      .map((importedMemory) => ({ ...importedMemory, links: getNewlyCitedLinks(importedMemory) }))
      .filter(({ links }) => links.length > 0),
  );
  await requeueExtraction(
    db,
    unsupported.flatMap(getNewlyCitedLinks).flatMap(({ event }) => event?.seq ?? []),
  );
  const counts = importState.result.memories;
  counts.added += valid.length - withheldCount;
  counts.existing += records.length - newRecords.length;
  counts.skipped += allRecords.length - records.length + newRecords.length - valid.length + withheldCount;
}
