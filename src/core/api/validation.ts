import { type DescEnum, type DescField, type DescMessage, type Message, ScalarType } from '@bufbuild/protobuf';
import { type ReflectMessage, reflect } from '@bufbuild/protobuf/reflect';
import type { Timestamp } from '@bufbuild/protobuf/wkt';
import { countCodePoints } from '../text/strings.js';
import { DAY, SECOND } from '../util/time.js';
import { createInvalidFieldError } from './errors.js';
import {
  type EnumRule,
  type FieldRule,
  findFieldRule,
  type NumberRule,
  type StringRule,
  type TimeRule,
  type ValueRule,
} from './field-rules.js';

const LAST_SECOND_OF_9999 = 253_402_300_799;

function getFieldRule({ parent, localName }: DescField): FieldRule {
  const rule = findFieldRule(parent.typeName, localName);
  if (!rule) throw new Error(`FIELD_RULES has no rule for ${parent.typeName}.${localName}`);
  return rule;
}

/** Throws INVALID_FIELD if `entryCount` exceeds the limit of a list or map field. `fieldPathPrefix` is the parent message's path. */
export function checkEntryCount(field: DescField, entryCount: number, fieldPathPrefix: string): void {
  const rule = getFieldRule(field);
  if (rule.type === 'collection' && entryCount > rule.maxEntries)
    throw createInvalidFieldError(fieldPathPrefix + field.jsonName, `has more than ${rule.maxEntries} entries: send fewer at a time`);
}

function findStringViolation({ maxLength, isFreeText, isRequired }: StringRule, value: string): string | undefined {
  if (!value) return isRequired ? 'is required' : undefined;
  if (value.length > maxLength && countCodePoints(value) > maxLength)
    return `is longer than ${maxLength} characters: ${isFreeText ? 'split' : 'shorten'} it`;
  return !isFreeText && value.includes('\0') ? 'must not contain a NUL character' : undefined;
}

function findNumberViolation({ max }: NumberRule, value: number | bigint): string | undefined {
  if (value >= 0 && value <= (max ?? Infinity)) return undefined;
  return max === undefined ? 'must not be negative' : `must be from 0 to ${max}`;
}

function findEnumViolation({ allowsUnspecified }: EnumRule, schema: DescEnum | undefined, value: unknown): string | undefined {
  const allowedValues = schema?.values.filter(({ number }) => number > 0 || allowsUnspecified) ?? [];
  return allowedValues.some(({ number }) => number === value)
    ? undefined
    : `must be one of ${allowedValues.map(({ name }) => name).join(', ')}`;
}

function findTimeViolation({ isEventTime }: TimeRule, { seconds, nanos }: Timestamp, now: number): string | undefined {
  const maxSeconds = isEventTime ? (now + 366 * DAY) / SECOND : LAST_SECOND_OF_9999;
  const isValid = seconds >= 0n && Number(seconds) <= maxSeconds && nanos >= 0 && nanos < 1e9;
  return isValid ? undefined : `must be between 1970 and ${isEventTime ? 'a year from now' : '9999'}`;
}

function findViolation(field: DescField, rule: ValueRule | undefined, value: unknown, now: number): string | undefined {
  switch (rule?.type) {
    case 'string':
      return findStringViolation(rule, value as string);
    case 'number':
      return findNumberViolation(rule, value as number | bigint);
    case 'enum':
      return findEnumViolation(rule, field.enum, value);
    case 'time':
      return findTimeViolation(rule, (value as ReflectMessage).message as Timestamp, now);
    default:
      return undefined;
  }
}

function validateValue(field: DescField, rule: ValueRule | undefined, value: unknown, path: string, now: number): void {
  const violation = findViolation(field, rule, value, now);
  if (violation) throw createInvalidFieldError(path, violation);
  if (rule?.type === 'message') validateFields(value as ReflectMessage, `${path}.`, now);
}

function validateField(message: ReflectMessage, field: DescField, fieldPathPrefix: string, now: number): void {
  const rule = getFieldRule(field);
  const path = fieldPathPrefix + field.jsonName;
  if (rule.type !== 'collection') {
    const isAbsent = (field.fieldKind === 'message' || field.proto.proto3Optional) && !message.isSet(field);
    if (!isAbsent) validateValue(field, rule, message.get(field), path, now);
    else if ('isRequired' in rule) throw createInvalidFieldError(path, 'is required');
  } else if (field.fieldKind === 'list') {
    const list = message.get(field);
    checkEntryCount(field, list.size, fieldPathPrefix);
    for (const [i, value] of [...list].entries()) validateValue(field, rule.value, value, `${path}[${i}]`, now);
  } else if (field.fieldKind === 'map') {
    const map = message.get(field);
    checkEntryCount(field, map.size, fieldPathPrefix);
    // Entries are identified by index, because a key is user input and error messages are logged.
    for (const [i, [key, value]] of [...map].entries()) {
      validateValue(field, rule.key, key, `${path}[${i}].key`, now);
      validateValue(field, rule.value, value, `${path}[${i}].value`, now);
    }
    if (rule.maxTotalLength && countCodePoints([...map].flat().join('')) > rule.maxTotalLength)
      throw createInvalidFieldError(path, `has more than ${rule.maxTotalLength} characters in its keys and values`);
  }
}

function validateFields(message: ReflectMessage, fieldPathPrefix: string, now: number): void {
  for (const oneof of message.oneofs) {
    if (message.oneofCase(oneof)) continue;
    const oneofFieldNames = oneof.fields.map(({ jsonName }) => jsonName).join(', ');
    throw createInvalidFieldError(fieldPathPrefix.slice(0, -1) || 'the object', `must contain one of ${oneofFieldNames}`);
  }
  for (const field of message.fields) {
    if (field.fieldKind !== 'scalar' || field.scalar !== ScalarType.BOOL) validateField(message, field, fieldPathPrefix, now);
  }
}

/** Checks `message` against FIELD_RULES, for every transport. Throws INVALID_FIELD with the path of the first invalid field. */
export const validateMessage = (schema: DescMessage, message: Message, now: number, fieldPathPrefix = '') =>
  validateFields(reflect(schema, message, false), fieldPathPrefix, now);
