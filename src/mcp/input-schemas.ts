// Schemas of tool arguments. Some models and hosts send every argument as a string, so these also accept a value's JSON text.
import { z } from 'zod';
import { timestampFromDate } from '../client/messages.js';
import { MEMORY_KINDS } from '../core/domain/kinds.js';

/** Returns any other `value` unchanged, so that the schema reports it. Accepts Python's `True` and `False`. */
function parseJsonString(value: unknown): unknown {
  try {
    return typeof value === 'string' ? JSON.parse(value.replace(/^\s*(?:true|false)\s*$/i, (text) => text.toLowerCase())) : value;
  } catch {
    return value;
  }
}

/** The published JSON Schema remains that of `schema`. `z.coerce` is unsuitable: it converts "false" to true, and "" to 0. */
export const acceptJsonString = <Schema extends z.ZodType>(schema: Schema) => z.preprocess(parseJsonString, schema);

export const booleanSchema = acceptJsonString(z.boolean());

export const itemIdSchema = z.string().min(1).describe('An id exactly as another tool of this server gave it.');

const ITEM_KINDS = ['message', ...MEMORY_KINDS] as const;

/** Also accepts a single kind in place of an array. */
export const kindsSchema = z.preprocess((value) => [parseJsonString(value)].flat(), z.array(z.enum(ITEM_KINDS)).max(ITEM_KINDS.length));

/** Also accepts a single tag in place of an array. A tag such as "2024" is valid JSON, and stays a string. */
export const createTagsSchema = (maxCount: number) =>
  z.preprocess((value) => [parseJsonString(value)].find(Array.isArray) ?? [value].flat(), z.array(z.string().min(1)).max(maxCount));

/** The service checks the limits. */
export const metadataSchema = acceptJsonString(z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]).transform(String)));

const isoTimeSchema = z.union([z.iso.date(), z.iso.datetime({ offset: true }), z.iso.datetime({ offset: true, precision: -1 })]);

/** A date means 00:00 UTC. A time without an offset is ambiguous, and is rejected. */
export const timeSchema = z
  .string()
  .refine(
    (text) => isoTimeSchema.safeParse(text).success,
    'must be a date such as 2025-03-01, or a time with an offset such as 2025-03-01T09:00:00Z',
  )
  .transform((text) => timestampFromDate(new Date(text)));
