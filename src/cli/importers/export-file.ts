// Reads the JSON Lines files that `memoryd export` writes.
import { type ExportRecord, ExportRecordSchema } from '../../client/messages.js';
import { getErrorMessage } from '../../core/api/errors.js';
import { checkExportVersion, ExportValidator, groupIntoChunks } from '../../core/api/export-format.js';
import { isObject } from '../../core/api/json-validation.js';
import { validateMessage } from '../../core/api/validation.js';
import { parseProtoMessage } from '../option-parsers.js';
import { type InputPath, readJsonLines } from './json-lines.js';

const parseRecord = (fields: Record<string, unknown>): ExportRecord => parseProtoMessage(ExportRecordSchema, fields);
/** A late tombstone is a correction: its item was forgotten while the export ran, so it may follow the item's record. */
const isLateTombstone = ({ record }: ExportRecord) => record.case === 'tombstone' && record.value.correction;

/** Validates every record of an export file and returns the record count and the tombstones that are corrections. */
export async function validateExportFile(input: InputPath): Promise<{ recordCount: number; lateTombstones: ExportRecord[] }> {
  const lateTombstones: ExportRecord[] = [];
  const validator = new ExportValidator();
  let recordCount = 0;
  const lines = readJsonLines(input, (fields) => {
    if (recordCount === 0 && 'text' in fields) throw new Error('is a message, not an export header: store messages with `memoryd ingest`');
    // The version is checked first, because a newer format may have fields that fail validation.
    if (isObject(fields.header) && typeof fields.header.version === 'number') checkExportVersion(fields.header.version);
    const record = parseRecord(fields);
    validateMessage(ExportRecordSchema, record, Date.now());
    validator.validateRecord(record);
    if (isLateTombstone(record)) lateTombstones.push(record);
  });
  try {
    for await (const _ of lines) recordCount++;
    validator.assertComplete();
  } catch (error) {
    throw new Error(`${getErrorMessage(error)} (nothing was stored)`);
  }
  return { recordCount, lateTombstones };
}

/** Moves `lateTombstones` to just after the header, so that even an interrupted import never stores the data that they name. */
async function* readRecords(input: InputPath, lateTombstones: ExportRecord[]): AsyncGenerator<ExportRecord> {
  for await (const record of readJsonLines(input, parseRecord)) {
    if (!isLateTombstone(record)) yield record;
    if (record.record.case === 'header') yield* lateTombstones;
  }
}

/** Streams the records of an export file in chunks that each fit in one Import request. */
export const readExportChunks = (input: InputPath, lateTombstones: ExportRecord[]) => groupIntoChunks(readRecords(input, lateTombstones));
