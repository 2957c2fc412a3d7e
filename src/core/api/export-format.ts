import type { ExportRecord } from '../../gen/memory/v1/transfer_pb.js';
import { MEMORY_KINDS } from '../domain/kinds.js';
import { countCodePoints, isBlank } from '../text/strings.js';
import { isTimeZone } from '../util/time.js';
import { createInvalidFieldError } from './errors.js';
import { LIMITS } from './limits.js';

export const EXPORT_FORMAT_VERSION = 2;

/** Keeps each request or response far below the size limits, and each import transaction short. */
const MAX_CHUNK_RECORDS = 500;
const MAX_CHUNK_CHARACTERS = 2 ** 19;
/** Above any memory that the service writes. Recall and reconciliation process the entire text of a memory. */
const MAX_MEMORY_LENGTH = 2 * LIMITS.writtenText;

type RecordContent = ExportRecord['record'];

/** The footer field that counts each record type. */
const FOOTER_FIELDS = {
  tombstone: 'tombstones',
  channel: 'channels',
  event: 'events',
  memory: 'memories',
  replacement: 'replacements',
  summary: 'summaries',
} as const;

/** The allowed values of string fields, by record type. '' means that the field is optional. */
const ALLOWED_VALUES: Record<string, Record<string, readonly string[]>> = {
  tombstone: { kind: ['source', 'author', 'channel', 'owner', 'memory'] },
  event: { role: ['user', 'assistant', 'system', 'tool', 'task'], hidden: ['', 'archived', 'forgotten', 'expired'] },
  memory: {
    kind: MEMORY_KINDS,
    origin: ['extracted', 'task', 'written', 'edited'],
    archivedBy: ['', 'person', 'prune', 'rebuild', 'consolidation', 'privacy'],
  },
};

/** Returns whether the record reports a change that was made while the export ran. */
export const isCorrection = ({ value = {} }: { value?: object | undefined }): boolean => 'correction' in value && value.correction === true;

export function checkExportVersion(version: number, fieldPathPrefix = ''): void {
  if (version >= 1 && version <= EXPORT_FORMAT_VERSION) return;
  const problem =
    version > EXPORT_FORMAT_VERSION
      ? `is ${version}, but this memoryd supports versions 1 to ${EXPORT_FORMAT_VERSION}: upgrade memoryd`
      : 'is required';
  throw createInvalidFieldError(`${fieldPathPrefix}header.version`, problem);
}

/** Checks the constraints of the export format that `validateMessage` does not cover. */
function findRecordViolation({ case: recordType, value }: RecordContent): [field: string, problem: string] | undefined {
  for (const [field, allowedValues] of Object.entries(ALLOWED_VALUES[recordType ?? ''] ?? {})) {
    if (!allowedValues.includes(Reflect.get(value ?? {}, field)))
      return [field, `must be one of ${allowedValues.filter(Boolean).join(', ')}`];
  }
  switch (value?.$typeName) {
    case 'memory.v1.ExportedSettings':
      if (value.timeZone !== undefined && !isTimeZone(value.timeZone)) return ['timeZone', 'must be an IANA time zone, such as Asia/Tokyo'];
      if (value.consolidationMsgThreshold === 0) return ['consolidationMsgThreshold', 'must be at least 1'];
      return countCodePoints(value.instructions) > LIMITS.writtenText
        ? ['instructions', `is longer than ${LIMITS.writtenText} characters: shorten it`]
        : undefined;
    case 'memory.v1.ExportedEvent':
      return isBlank(value.text) && value.hidden !== 'expired' && !value.editTime ? ['text', 'is required'] : undefined;
    case 'memory.v1.ExportedMemory':
      if (countCodePoints(value.text) > MAX_MEMORY_LENGTH) return ['text', `is longer than ${MAX_MEMORY_LENGTH} characters: split it`];
      if (countCodePoints(value.changeText) > MAX_MEMORY_LENGTH) return ['changeText', `is longer than ${MAX_MEMORY_LENGTH} characters`];
      return value.importance < 1 || value.importance > 3 ? ['importance', 'must be 1, 2 or 3'] : undefined;
    default:
      return undefined;
  }
}

/** Counts records for the footer. */
export class RecordCounter {
  readonly counts = { tombstones: 0, channels: 0, events: 0, memories: 0, replacements: 0, summaries: 0 };

  countRecord({ record }: ExportRecord): void {
    if (record.case && record.case in FOOTER_FIELDS) this.counts[FOOTER_FIELDS[record.case as keyof typeof FOOTER_FIELDS]]++;
  }
}

/** Checks that a sequence of records, each already checked by `validateMessage`, is one complete export. */
export class ExportValidator {
  readonly #counter = new RecordCounter();
  #state: 'beforeHeader' | 'inBody' | 'afterFooter' = 'beforeHeader';

  validateRecord(exportRecord: ExportRecord, fieldPathPrefix = ''): void {
    const { record } = exportRecord;
    const recordPath = `${fieldPathPrefix}${record.case}`;
    if (this.#state === 'afterFooter') throw createInvalidFieldError(recordPath, 'comes after the footer: import one export at a time');
    if ((this.#state === 'beforeHeader') !== (record.case === 'header'))
      throw createInvalidFieldError(
        recordPath,
        this.#state === 'beforeHeader' ? 'comes before the header, which must be first' : 'is given twice',
      );
    this.#state = record.case === 'footer' ? 'afterFooter' : 'inBody';

    if (record.case === 'header') checkExportVersion(record.value.version, fieldPathPrefix);
    const violation = findRecordViolation(record);
    if (violation) throw createInvalidFieldError(`${recordPath}.${violation[0]}`, violation[1]);
    this.#counter.countRecord(exportRecord);
    if (record.case !== 'footer') return;
    for (const footerField of Object.values(FOOTER_FIELDS)) {
      const [expectedCount, actualCount] = [record.value[footerField], this.#counter.counts[footerField]];
      if (expectedCount !== actualCount)
        throw createInvalidFieldError(
          `${recordPath}.${footerField}`,
          `is ${expectedCount}, but the export contains ${actualCount}: lines were lost or added`,
        );
    }
  }

  assertComplete(): void {
    if (this.#state !== 'afterFooter')
      throw createInvalidFieldError('the export', this.#state === 'beforeHeader' ? 'is empty' : 'has no footer: it is truncated');
  }
}

/** Counts the characters of the strings in `value`, at any depth. */
export function countCharacters(value: unknown): number {
  if (typeof value === 'string') return value.length;
  return typeof value === 'object' && value ? Object.values(value).reduce((sum: number, child) => sum + countCharacters(child), 0) : 0;
}

/** Groups records into the messages of a stream. */
export async function* groupIntoChunks(records: AsyncIterable<ExportRecord>): AsyncGenerator<ExportRecord[]> {
  let chunk: ExportRecord[] = [];
  let characterCount = 0;
  for await (const record of records) {
    characterCount += countCharacters(record);
    if (chunk.push(record) < MAX_CHUNK_RECORDS && characterCount < MAX_CHUNK_CHARACTERS) continue;
    yield chunk;
    [chunk, characterCount] = [[], 0];
  }
  if (chunk.length > 0) yield chunk;
}
