import { hash } from 'node:crypto';
import { create, type DescMessage } from '@bufbuild/protobuf';
import { type Event, EventSchema, IngestRequestSchema, MessageSchema, RoleSchema, TaskResultSchema } from '../../client/messages.js';
import { isObject } from '../../core/api/json-validation.js';
import { validateMessage } from '../../core/api/validation.js';
import { resolveChannel } from '../../core/domain/scope.js';
import { normalizeRfc3339, parseEnum, parseProtoMessage } from '../option-parsers.js';
import { parseMetadataObject, parseTagList, toStringMap } from './attribute-values.js';
import { isOwnerKey, resolvePrivacyField } from './csv/columns.js';
import { normalizeKey, rejectMisspelledPrivateKey } from './field-keys.js';
import type { ImportOptions } from './importer.js';
import { hasPrivateEntry, rejectPossibleOwnerEntries, rejectPossiblePrivacyEntries } from './privacy-keys.js';

/** 22 base64url characters hold 132 bits of the hash. */
const CONTENT_DIGEST_LENGTH = 22;

export interface WorkspaceEvent {
  workspace: string;
  event: Event;
}

const indexFieldNames = (schema: DescMessage) =>
  new Map(['workspace', ...schema.fields.map(({ jsonName }) => jsonName)].map((name) => [normalizeKey(name), name]));
const MESSAGE_FIELD_NAMES = indexFieldNames(MessageSchema);
const TASK_FIELD_NAMES = indexFieldNames(TaskResultSchema);

const resolveFieldName = (key: string, fieldNamesByKey: Map<string, string>) =>
  isOwnerKey(key) ? 'ownerId' : fieldNamesByKey.get(normalizeKey(key));

function normalizeFieldValue(name: string, value: unknown): unknown {
  if (name === 'role') return value === '' ? undefined : parseEnum(RoleSchema, value, name);
  if (name === 'tags') return parseTagList(value);
  if (name === 'metadata') return parseMetadataObject(value);
  if (name === 'ownerId' && typeof value === 'string') return value.trim();
  if (/time$/i.test(name)) return normalizeRfc3339(value);
  // Only safe integers are converted to strings: a larger number has already lost precision.
  return Number.isSafeInteger(value) ? String(value) : value;
}

/**
 * Returns an id generator for the messages of one file that have no id. Ids are derived from content, so a repeated import is idempotent.
 */
export function createContentIdGenerator(): (content: unknown) => string {
  const occurrenceCounts = new Map<string, number>();
  return (content) => {
    const digest = hash('sha256', JSON.stringify(content), 'base64url').slice(0, CONTENT_DIGEST_LENGTH);
    const occurrence = (occurrenceCounts.get(digest) ?? 0) + 1;
    occurrenceCounts.set(digest, occurrence);
    return `${digest}.${occurrence}`;
  };
}

/** Parses JSON Lines objects as messages, or as task results if they have a `conclusion` key. */
export class EventReader {
  /** Input keys that match no field. */
  readonly ignoredKeys = new Set<string>();
  readonly #generateId = createContentIdGenerator();

  constructor(private readonly options: ImportOptions = {}) {}

  readonly read = (line: Record<string, unknown>): WorkspaceEvent => {
    if (isObject(line.header) && 'exportTime' in line.header) throw new Error('is an export header: load the file with `memoryd import`');
    const isTaskResult = Object.keys(line).some((key) => normalizeKey(key) === 'conclusion');
    const fieldNamesByKey = isTaskResult ? TASK_FIELD_NAMES : MESSAGE_FIELD_NAMES;
    const { workspace: lineWorkspace, ownerId: lineOwnerId, tags, metadata, ...fields } = this.#pickKnownFields(line, fieldNamesByKey);
    const workspace = this.options.workspace ?? lineWorkspace;
    if (typeof workspace !== 'string')
      throw new Error('workspace is required and must be a string: add it to the line, or pass --workspace');
    if (!isTaskResult && !('text' in fields)) throw new Error('text is required');
    const ownerId = (lineOwnerId === '' ? undefined : lineOwnerId) ?? this.options.ownerId;
    if (typeof ownerId === 'string' && !fields.channel) fields.channel = resolveChannel('', ownerId);
    // The id does not depend on tags and metadata, so a line with other ones is the same message.
    fields.id ||= this.#generateId([workspace, Object.entries(fields).sort()]);
    const otherEntries = Object.entries(line).filter(([key]) => !resolveFieldName(key, fieldNamesByKey));
    const attributeEntries = Object.entries({ tags, metadata });
    if (!ownerId) rejectPossibleOwnerEntries([...otherEntries, ...attributeEntries], this.options, () => 'add "ownerId" to the line');
    if (this.#isMarkedPrivate([...otherEntries, ...attributeEntries], fields.private !== undefined || ownerId !== undefined)) {
      if (!fields.channel) throw new Error('a private message needs a channel: add it to the line');
      fields.private = true;
    }

    Object.assign(fields, { ownerId, tags, metadata: isObject(metadata) ? toStringMap(metadata) : undefined });
    const event = isTaskResult
      ? ({ case: 'taskResult', value: parseProtoMessage(TaskResultSchema, fields) } as const)
      : ({ case: 'message', value: parseProtoMessage(MessageSchema, fields) } as const);
    validateMessage(IngestRequestSchema, create(IngestRequestSchema, { workspace }), Date.now());
    validateMessage(isTaskResult ? TaskResultSchema : MessageSchema, event.value, Date.now());
    return { workspace, event: create(EventSchema, { event }) };
  };

  /** `entries` are the keys and values of a line that the service does not interpret. */
  #isMarkedPrivate(entries: [string, unknown][], hasPrivateField: boolean): boolean {
    const { options } = this;
    // --private marks every channel, so no value needs to be recognized.
    if (options.private) return false;
    if (hasPrivateEntry(entries)) return true;
    const isPrivacySpecified =
      hasPrivateField || options.public || options.privateChannel || entries.some(([key]) => resolvePrivacyField(key));
    if (!isPrivacySpecified) rejectPossiblePrivacyEntries(entries, 'add "private": true or false to the line');
    return false;
  }

  #pickKnownFields(line: Record<string, unknown>, fieldNamesByKey: Map<string, string>): Record<string, unknown> {
    const fields: Record<string, unknown> = {};
    for (const [key, value] of Object.entries(line)) {
      const name = resolveFieldName(key, fieldNamesByKey);
      if (name && name in fields) throw new Error(`${name} is given twice`);
      if (name) fields[name] = value === null ? undefined : normalizeFieldValue(name, value);
      else if (!resolvePrivacyField(key)) {
        rejectMisspelledPrivateKey(key);
        this.ignoredKeys.add(key);
      }
    }
    return fields;
  }
}
