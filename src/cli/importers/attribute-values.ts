// Reads tags and metadata from a JSON Lines value or a CSV cell.
import { isObject } from '../../core/api/json-validation.js';

function parseJsonCell(field: string, cell: string, expectedForm: string): unknown {
  try {
    return JSON.parse(cell);
  } catch {
    throw new Error(`${field} is not valid JSON: it must be ${expectedForm}`);
  }
}

/** Accepts a list, its JSON text, or text that separates the tags by commas, semicolons, vertical bars or line breaks. */
export function parseTagList(value: unknown): string[] {
  if (typeof value === 'string' && value.trimStart().startsWith('['))
    return parseTagList(parseJsonCell('tags', value, 'a list such as ["a", "b"]'));
  const entries = typeof value === 'string' ? value.split(/[,;|\n、，；]/) : [value].flat();
  if (!entries.every((entry) => typeof entry === 'string' || Number.isSafeInteger(entry)))
    throw new Error('tags must be a list of strings');
  return entries.flatMap((entry) => String(entry).trim() || []);
}

/** Accepts an object or its JSON text. */
export function parseMetadataObject(value: unknown): Record<string, unknown> {
  const expectedForm = 'an object such as {"key": "value"}';
  const metadata = typeof value === 'string' ? parseJsonCell('metadata', value.trim() || '{}', expectedForm) : value;
  if (!isObject(metadata)) throw new Error(`metadata must be ${expectedForm}`);
  return metadata;
}

/** A value that is not a string becomes its JSON text, and a null is omitted. */
export const toStringMap = (metadata: Record<string, unknown>): Record<string, string> =>
  Object.fromEntries(
    Object.entries(metadata).flatMap(([key, value]) =>
      value === null ? [] : [[key, typeof value === 'string' ? value : JSON.stringify(value)]],
    ),
  );
