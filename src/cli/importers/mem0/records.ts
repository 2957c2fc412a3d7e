// Finds the memory records in the saved results of mem0's get_all.
import { isObject } from '../../../core/api/json-validation.js';
import { normalizeKey } from '../field-keys.js';
import { type ImportDiagnostics, withErrorLocation } from '../importer.js';
import type { ImportFile } from '../input-files.js';
import { readJsonText } from '../json-stream.js';

export interface Mem0Record {
  fields: unknown;
  /** The `user_id` that an enclosing object states. */
  enclosingUserId: unknown;
}

/** The open-source get_all returns this many memories by default, and does not indicate that there are more. */
const DEFAULT_TOP_K = 20;
const MAX_CONTAINER_DEPTH = 8;

function parseFirstLine(text: string): unknown {
  try {
    return JSON.parse(text.trimStart().split('\n', 1)[0] ?? '');
  } catch {
    return undefined;
  }
}

/** `head` is the start of a file. Also matches a printed Python value, so that `readMem0Records` can name that mistake. */
export function isMem0Export(head: string): boolean {
  const firstLine = parseFirstLine(head);
  const isEventLine = isObject(firstLine) && Object.keys(firstLine).some((key) => /^(?:text|conclusion|header)$/.test(normalizeKey(key)));
  if (isEventLine || !/^\s*[[{]/.test(head)) return false;
  return (/["']memory["']\s*:\s*["']/.test(head) && /["']id["']/.test(head)) || /["']results["']\s*:\s*\[\s*\]/.test(head);
}

/** Converts a number beyond the safe integer range to its source text, which has all of its digits. */
const preserveLargeInteger = (_key: string, value: unknown, { source = '' }: { source?: string } = {}) =>
  typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER ? source : value;

/** Parses one JSON document, or one on each line. */
async function readDocuments(file: ImportFile): Promise<unknown[]> {
  const text = await readJsonText(file);
  const parseDocument = (source: string, location: string): unknown =>
    withErrorLocation(`${location} is truncated or is not valid JSON (save mem0's results with json.dump, not print)`, () =>
      JSON.parse(source, preserveLargeInteger),
    );
  if (parseFirstLine(text) === undefined) return [parseDocument(text, file.name)];
  return text.split('\n').flatMap((line, i) => (line.trim() ? [parseDocument(line, `${file.name} line ${i + 1}`)] : []));
}

/** Accepts records, responses and pages, in any nesting of lists and of objects such as one keyed by user. */
export async function readMem0Records(file: ImportFile, { notices }: ImportDiagnostics): Promise<Mem0Record[]> {
  let hasNextPage = false;

  function* findRecords(value: unknown, enclosingUserId: unknown, depth: number): Generator<Mem0Record> {
    if (depth > MAX_CONTAINER_DEPTH) throw new Error(`${file.name} is nested more than ${MAX_CONTAINER_DEPTH} levels deep`);
    if (Array.isArray(value)) for (const element of value) yield* findRecords(element, enclosingUserId, depth + 1);
    if (!isObject(value)) return;
    const userId = value.user_id ?? value.userId ?? enclosingUserId;
    const { results, relations, next } = value;
    if (Array.isArray(results)) {
      hasNextPage = Boolean(next);
      if (results.length === DEFAULT_TOP_K && next === undefined)
        notices.add(
          `A mem0 result has exactly ${DEFAULT_TOP_K} memories, the default limit of get_all: pass a larger top_k to export all.`,
        );
      if (Array.isArray(relations) && relations.length > 0) notices.add("Ignoring mem0's graph relations.");
      for (const fields of results) yield { fields, enclosingUserId: userId };
    } else if (typeof value.memory === 'string' || (typeof value.id === 'string' && !('memories' in value)))
      yield { fields: value, enclosingUserId };
    else yield* findRecords(Object.values(value), userId, depth);
  }

  const records = [...findRecords(await readDocuments(file), undefined, 0)];
  if (hasNextPage) notices.add('A mem0 file ends with a page that has a `next` page: check that you import every page.');
  return records;
}
