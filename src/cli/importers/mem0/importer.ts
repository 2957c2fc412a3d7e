// Converts mem0's memories to CreateMemory requests.
import { create } from '@bufbuild/protobuf';
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { z } from 'zod';
import { type CreateMemoryRequest, CreateMemoryRequestSchema, Kind } from '../../../client/messages.js';
import { isObject } from '../../../core/api/json-validation.js';
import { LIMITS } from '../../../core/api/limits.js';
import { validateMessage } from '../../../core/api/validation.js';
import { splitPassages } from '../../../core/text/passages.js';
import { countCodePoints, isBlank } from '../../../core/text/strings.js';
import { formatMemoryCount, formatTruncatedList } from '../../terminal/output.js';
import { createTimeParser } from '../csv/importer.js';
import { DATE_ORDERS } from '../csv/timestamps.js';
import {
  type ImportDiagnostics,
  type Importer,
  type ImportOptions,
  NO_TEXT_SKIP_REASON,
  parseWithSchema,
  requireWorkspaceOption,
  withErrorLocation,
} from '../importer.js';
import type { ImportFile } from '../input-files.js';
import { convertAttributes } from './attributes.js';
import { type Mem0Record, readMem0Records } from './records.js';

/** Below the text limit, because masking a secret can lengthen the text. Idempotent imports depend on this value. */
const MAX_PART_BYTES = 1800;

const STRING_OR_NUMBER = z.union([z.string(), z.number().transform(String)], 'must be a string or a number');
const RECORD_SCHEMA = z.looseObject({
  id: STRING_OR_NUMBER.refine(Boolean, 'must not be empty'),
  memory: z.string(),
  metadata: z.custom<Record<string, unknown>>(isObject, 'must be an object').nullish(),
  user_id: STRING_OR_NUMBER.nullish(),
  agent_id: STRING_OR_NUMBER.nullish(),
  app_id: STRING_OR_NUMBER.nullish(),
  run_id: STRING_OR_NUMBER.nullish(),
  created_at: STRING_OR_NUMBER.nullish(),
  updated_at: STRING_OR_NUMBER.nullish(),
  expiration_date: z.iso.date().nullish(),
});
type ParsedRecord = z.infer<typeof RECORD_SCHEMA>;

/** mem0's TypeScript clients use camelCase. */
const toSnakeCase = (key: string) => key.replace(/(?<=[a-z])(?=[A-Z])/g, '_').toLowerCase();

function parseRecord({ fields, enclosingUserId }: Mem0Record): ParsedRecord {
  if (!isObject(fields)) throw new Error('must be a JSON object');
  const record = Object.fromEntries(Object.entries(fields).map(([key, value]) => [toSnakeCase(key), value]));
  const metadata = isObject(record.metadata) ? record.metadata : {};
  const userId = [record.user_id, metadata.user_id, metadata.userId, enclosingUserId].find((id) => (id ?? '') !== '');
  return parseWithSchema(RECORD_SCHEMA, { ...record, user_id: userId });
}

/** Returns the owner, or '' for a shared memory. */
function resolveOwnerId(record: ParsedRecord, options: ImportOptions, { notices }: ImportDiagnostics): string {
  const ownerId = record.user_id || options.ownerId;
  if (ownerId || options.public) return ownerId ?? '';
  if (record.run_id) {
    notices.add('A mem0 memory with a run_id and no user_id is private to the owner run:RUN_ID.');
    return `run:${record.run_id}`;
  }
  // A record without any of these ids may come from a response that was filtered by user and omits the user.
  if (options.private || !(record.agent_id || record.app_id))
    throw new Error('has no user_id: pass --owner-id ID to make such memories private to one owner, or --public to share them');
  notices.add('A mem0 memory with only an agent_id or app_id is shared with the workspace.');
  return '';
}

function resolveKind({ memory_type, metadata }: ParsedRecord, isPersonal: boolean): Kind {
  if ((memory_type ?? metadata?.memory_type) === 'procedural_memory') return Kind.EXPERIENCE;
  return isPersonal ? Kind.MEMBER : Kind.PROJECT;
}

const splitText = (text: string) =>
  countCodePoints(text) <= LIMITS.writtenText
    ? [text]
    : splitPassages(text, MAX_PART_BYTES).map(({ start, end }) => text.slice(start, end));

export function openMem0Export(file: ImportFile, options: ImportOptions): Importer {
  const workspace = requireWorkspaceOption(options, file.name);
  return async function* (diagnostics) {
    const parseTime = createTimeParser(options, diagnostics);
    const today = Temporal.Now.plainDateISO('UTC').toString();
    const idsByNotice = new Map<string, string[]>();

    function convertRecord(record: ParsedRecord, location: string): CreateMemoryRequest[] {
      const { memory: text, metadata: userMetadata, user_id, created_at, updated_at, ...otherFields } = record;
      const { id, expiration_date } = record;
      const addNotice = (notice: string) => idsByNotice.getOrInsert(notice, []).push(id);
      const skipReason = isBlank(text) ? NO_TEXT_SKIP_REASON : expiration_date && expiration_date < today && 'expired in mem0';
      if (skipReason) {
        diagnostics.recordSkip(skipReason, location);
        return [];
      }
      const ownerId = resolveOwnerId(record, options, diagnostics);
      const kind = resolveKind(record, Boolean(user_id || options.ownerId));
      const timeText = created_at || updated_at;
      const time = timeText ? timestampFromMs(parseTime(timeText, options.dateOrder ? [options.dateOrder] : DATE_ORDERS)) : undefined;
      const fields = { ...otherFields, ...(updated_at !== timeText && { updated_at }) };
      const { tags, metadata, omittedKeys } = convertAttributes(fields, userMetadata ?? {});
      const parts = splitText(text);
      if (!time) addNotice('no created_at, so the current time is used');
      if (expiration_date) addNotice('expiration_date is kept as metadata, and has no effect');
      if (parts.length > 1) addNotice(`the text is longer than ${LIMITS.writtenText} characters, and is split into several memories`);
      for (const key of omittedKeys) addNotice(`the metadata entry ${JSON.stringify(key)} exceeds the limits on metadata, and is omitted`);
      return parts.map((part, i) => {
        const idempotencyKey = `mem0:${id}${i > 0 ? `#${i + 1}` : ''}`;
        const request = create(CreateMemoryRequestSchema, { workspace, text: part, kind, time, idempotencyKey, ownerId, tags, metadata });
        validateMessage(CreateMemoryRequestSchema, request, Date.now());
        return request;
      });
    }

    for (const [i, record] of (await readMem0Records(file, diagnostics)).entries()) {
      const location = `${file.name} memory ${i + 1}`;
      for (const request of withErrorLocation(location, () => convertRecord(parseRecord(record), location)))
        yield { workspace, request, location };
    }
    for (const [notice, ids] of idsByNotice)
      diagnostics.notices.add(`${file.name}, ${formatMemoryCount(ids.length)} (${formatTruncatedList(ids)}): ${notice}.`);
  };
}
