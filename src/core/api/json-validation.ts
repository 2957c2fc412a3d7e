import { type DescField, type DescMessage, ScalarType } from '@bufbuild/protobuf';
import { TimestampSchema } from '@bufbuild/protobuf/wkt';
import { closest } from 'fastest-levenshtein';
import { regexes } from 'zod/v4/core';
import { truncateText } from '../text/strings.js';
import { createInvalidFieldError } from './errors.js';
import { isFreeTextField } from './field-rules.js';
import { checkEntryCount } from './validation.js';

/** An error message quotes at most this many code points of an unknown key. */
const MAX_DISPLAY_KEY_LENGTH = 40;

/** The pattern alone, because the CLI would otherwise load all of Zod at startup. */
const RFC_3339_PATTERN = regexes.datetime({ offset: true });

const utf8Decoder = new TextDecoder('utf-8', { fatal: true });

export const parseJson = (bytes: Uint8Array | undefined) => parseJsonText(decodeJsonText(bytes));
export const decodeJsonText = (bytes: Uint8Array | undefined) => withInvalidJsonError(() => utf8Decoder.decode(bytes));
export const parseJsonText = (text: string): unknown => withInvalidJsonError(() => JSON.parse(text));

function withInvalidJsonError<T>(parse: () => T): T {
  try {
    return parse();
  } catch {
    throw createInvalidFieldError('the request', 'must be valid JSON in UTF-8');
  }
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

function validateJsonValue(field: DescField, value: unknown, path: string): unknown {
  if (field.message === TimestampSchema) {
    if (typeof value !== 'string' || !RFC_3339_PATTERN.test(value))
      throw createInvalidFieldError(path, 'must be a valid RFC 3339 timestamp with a UTC offset, such as 2024-03-10T09:30:00Z');
  } else if (field.message) {
    validateJson(field.message, value, path);
  } else if (field.enum) {
    const names = field.enum.values.map(({ name }) => name);
    if (!Number.isInteger(value) && !names.includes(value as string))
      throw createInvalidFieldError(path, `must be one of ${names.slice(1).join(', ')}`);
  } else if (field.scalar === ScalarType.STRING) {
    if (typeof value !== 'string') throw createInvalidFieldError(path, 'must be a string');
    // Upstream truncation can split a surrogate pair, so free text is repaired. Repairing an id could make two ids equal.
    if (isFreeTextField(field.parent.typeName, field.localName)) return value.toWellFormed();
    if (!value.isWellFormed()) throw createInvalidFieldError(path, 'must not contain a lone surrogate');
  } else if (field.scalar === ScalarType.BOOL && typeof value !== 'boolean') {
    throw createInvalidFieldError(path, 'must be true or false');
  }
  return value;
}

function validateJsonField(field: DescField, value: unknown, fieldPathPrefix: string, path: string): unknown {
  if (field.fieldKind === 'list') {
    if (!Array.isArray(value)) throw createInvalidFieldError(path, 'must be a list');
    checkEntryCount(field, value.length, fieldPathPrefix);
    return value.map((entry, i) => validateJsonValue(field, entry, `${path}[${i}]`));
  }
  if (field.fieldKind === 'map') {
    if (!isObject(value)) throw createInvalidFieldError(path, 'must be a JSON object');
    const entries = Object.entries(value);
    checkEntryCount(field, entries.length, fieldPathPrefix);
    return Object.fromEntries(entries.map(([key, entry], i) => [key, validateJsonValue(field, entry, `${path}[${i}].value`)]));
  }
  return validateJsonValue(field, value, path);
}

/**
 * Validates `json` against `schema` and repairs lone surrogates in place, before the protobuf parser runs. That parser would accept 30
 * February as 1 March, ignore a misspelled `private`, and not report the path of an unknown enum value.
 */
export function validateJson(schema: DescMessage, json: unknown, path = ''): void {
  if (!isObject(json)) throw createInvalidFieldError(path || 'the request', 'must be a JSON object');
  const fieldPathPrefix = path && `${path}.`;
  for (const key of Object.keys(json)) {
    const field = schema.fields.find(({ jsonName, name }) => key === jsonName || key === name);
    if (!field) {
      const displayKey = truncateText(key.toWellFormed(), MAX_DISPLAY_KEY_LENGTH);
      const closestName = closest(
        displayKey,
        schema.fields.map(({ jsonName }) => jsonName),
      );
      throw createInvalidFieldError(fieldPathPrefix + displayKey, `is not a field${closestName ? `; the nearest is ${closestName}` : ''}`);
    }
    if (json[key] !== null) json[key] = validateJsonField(field, json[key], fieldPathPrefix, fieldPathPrefix + key);
  }
}
