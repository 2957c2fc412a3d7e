import type { MessageInitShape } from '@bufbuild/protobuf';
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { parseCues } from '../../core/domain/cues.js';
import { getFullText, parseRedaction } from '../../core/domain/hidden-passages.js';
import { parseTags } from '../../core/domain/labels.js';
import { parseMetadata } from '../../core/domain/metadata.js';
import { SHARED_SCOPE } from '../../core/domain/scope.js';
import { HOUR } from '../../core/util/time.js';
import type { ExportRecordSchema } from '../../gen/memory/v1/transfer_pb.js';
import type { WorkspaceOverrides } from '../../infra/config/workspace-settings.js';
import type { listEventsAfter, listMemoriesAfter, listSupersessionsAfter } from '../../infra/store/queries/export-pages.js';
import type { Tombstone } from '../../infra/store/queries/tombstones.js';
import type { ChannelRow } from '../../infra/store/schema.js';

export type RecordContent = NonNullable<MessageInitShape<typeof ExportRecordSchema>['record']>;
export type RowOf<Read extends (...args: never[]) => Promise<unknown[]>> = Awaited<ReturnType<Read>>[number];

const toOptionalTimestamp = (time: number | null) => (time ? timestampFromMs(time) : undefined);
/** Converts an item's access statistics, from which its strength is computed: `uses` is the number of days with an access. */
const toExportedUse = ({ uses, touchedAt }: { uses: number | null; touchedAt: number | null }) =>
  uses ? { days: uses, lastTime: timestampFromMs(touchedAt ?? 0) } : undefined;

export const toSettingsRecord = (overrides: WorkspaceOverrides): RecordContent => ({
  case: 'settings',
  value: {
    disabled: overrides.enabled === 0,
    timeZone: overrides.timeZone ?? undefined,
    consolidationMsgThreshold: overrides.messageThreshold ?? undefined,
    consolidationTimeThresholdHours: overrides.timeThresholdMs === null ? undefined : overrides.timeThresholdMs / HOUR,
    instructions: overrides.instructions,
  },
});

export const toTombstoneRecord = ({ kind, key, channel, time }: Tombstone): RecordContent => ({
  case: 'tombstone',
  value: { kind, key, channel, forgetTime: timestampFromMs(time) },
});

export const toChannelRecord = ({ channel, name, scope, ownerId }: ChannelRow): RecordContent => ({
  case: 'channel',
  value: { channel, name, ownerId, private: scope !== SHARED_SCOPE },
});

export const toEventRecord = (event: RowOf<typeof listEventsAfter>): RecordContent => ({
  case: 'event',
  value: {
    channel: event.channel,
    id: event.sourceId,
    private: event.scope !== SHARED_SCOPE,
    ownerId: event.ownerId,
    tags: parseTags(event.tags),
    metadata: parseMetadata(event.metadata),
    role: event.role,
    author: event.author,
    authorId: event.authorId,
    thread: event.thread,
    text: getFullText(event),
    hiddenPassages: parseRedaction(event).passages,
    task: event.task,
    failed: event.failed === 1,
    time: timestampFromMs(event.time),
    editTime: toOptionalTimestamp(event.editTime),
    arrivalTime: timestampFromMs(event.arrivedAt),
    consolidated: event.consolidatedRevision === event.revision,
    requested: event.requested === 1,
    parkedTime: toOptionalTimestamp(event.parkedAt),
    parkedReason: event.parkedReason,
    hidden: event.hidden,
    faded: event.faded === 1,
    use: toExportedUse(event),
  },
});

/** The numbers that identify prompts within one export. A prompt that is not in `bySeq` is exported under the next number. */
export interface PromptNumbers {
  bySeq: Map<number, number>;
  lastNumber: number;
}

function toPromptFields({ promptSeq, promptEvents }: RowOf<typeof listMemoriesAfter>, promptNumbers: PromptNumbers) {
  const { bySeq } = promptNumbers;
  if (promptSeq === 0 || bySeq.has(promptSeq)) return { prompt: bySeq.get(promptSeq) };
  return {
    prompt: bySeq.getOrInsert(promptSeq, ++promptNumbers.lastNumber),
    promptEvents: promptEvents.map(({ channel, sourceId, editTime, isContext }) => ({
      source: { channel, id: sourceId },
      editTime: toOptionalTimestamp(editTime),
      context: isContext === 1,
    })),
  };
}

export const toMemoryRecord = (memory: RowOf<typeof listMemoriesAfter>, promptNumbers: PromptNumbers): RecordContent => ({
  case: 'memory',
  value: {
    id: memory.id,
    kind: memory.kind,
    text: memory.text,
    ...parseCues(memory.cues),
    changeText: memory.changeText,
    changeCues: memory.changeCues,
    baseIds: memory.baseIds,
    mergeInputIds: memory.mergeInputIds,
    unreconciled: memory.unreconciled === 1,
    origin: memory.origin,
    archivedBy: memory.archivedBy,
    privateChannel: memory.privateChannel ?? undefined,
    ownerId: memory.ownerId ?? '',
    tags: parseTags(memory.writtenTags),
    metadata: parseMetadata(memory.metadata),
    creationChannel: memory.creationChannel ?? undefined,
    subjectId: memory.subjectId ?? undefined,
    standing: memory.standing === 1,
    pinned: memory.pinned === 1,
    superseded: memory.state === 'replaced',
    importance: memory.importance,
    time: timestampFromMs(memory.time),
    arrivalTime: timestampFromMs(memory.arrivedAt),
    curationTime: toOptionalTimestamp(memory.curatedAt),
    use: toExportedUse(memory),
    ...toPromptFields(memory, promptNumbers),
    links: memory.links.map(({ channel, sourceId, cited, statedAt, editTime }) => ({
      source: { channel, id: sourceId },
      cited: cited === 1,
      statementTime: timestampFromMs(statedAt),
      editTime: toOptionalTimestamp(editTime),
    })),
  },
});

export const toSupersessionRecord = ({ id, successorId }: RowOf<typeof listSupersessionsAfter>): RecordContent => ({
  case: 'replacement',
  value: { id, successorId },
});
