import { type DescEnum, type DescMessage, fromJson, type JsonValue, type MessageShape } from '@bufbuild/protobuf';
import { validateJson } from '../core/api/json-validation.js';

const toShortName = (name: string) => name.replace(/^[A-Z]+_/, '').toLowerCase();

/** Returns the short name of an enum value, such as `decision` for `KIND_DECISION`. */
export const formatEnum = (schema: DescEnum, value: number) =>
  toShortName(schema.values.find(({ number }) => number === value)?.name ?? 'unknown');

/** Parses a short name (`decision`) or full name (`KIND_DECISION`), ignoring case. `field` names the input in the error message. */
export function parseEnum(schema: DescEnum, input: unknown, field: string, excludedValue?: number): number {
  const choices = schema.values.slice(1).filter(({ number }) => number !== excludedValue);
  const value = choices.find(({ name }) => [toShortName(name), name.toLowerCase()].includes(String(input).trim().toLowerCase()));
  if (!value) throw new Error(`${field} must be one of ${choices.map(({ name }) => toShortName(name)).join(', ')}`);
  return value.number;
}

/** Converts `fields` to a protobuf message, with the same JSON validation as the service. */
export function parseProtoMessage<Schema extends DescMessage>(schema: Schema, fields: Record<string, unknown>): MessageShape<Schema> {
  const json = Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
  validateJson(schema, json);
  return fromJson(schema, json as JsonValue);
}

/** Converts a database or `strftime` timestamp to RFC 3339: replaces a space separator with T and writes the offset as ±HH:MM. */
export const normalizeRfc3339 = (value: unknown) =>
  typeof value === 'string'
    ? value
        .trim()
        .replace(
          /^(.{10})[ T](.*?)(?:([+-]\d\d):?(\d\d)?)?$/,
          (_, date, time, hours, minutes = '00') => `${date}T${time}${hours ? `${hours}:${minutes}` : ''}`,
        )
    : value;
