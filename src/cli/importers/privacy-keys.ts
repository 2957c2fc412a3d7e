// Reads the privacy of a message from keys that are not its fields, with the names and values that CSV accepts.
import { isFalseValue, isPrivateValue, parseIsPrivate } from './csv/cells.js';
import { normalizeHeader, resolvePrivacyField } from './csv/columns.js';
import { suggestsOwner, suggestsPrivacy } from './field-keys.js';
import type { ImportOptions } from './importer.js';

type Entry = [key: string, value: unknown];

const toCell = (value: unknown) => (typeof value === 'object' && value !== null ? JSON.stringify(value) : String(value ?? ''));

/** Whether any of `entries` has a privacy key, such as `visibility`, whose value means private. Throws if such a value is not recognized. */
export const hasPrivateEntry = (entries: Entry[]) =>
  entries.some(([key, value]) => {
    const field = resolvePrivacyField(key);
    return field !== undefined && parseIsPrivate(field, toCell(value));
  });

function mayMarkPrivate([key, value]: Entry): boolean {
  const [field, cell] = [resolvePrivacyField(key), toCell(value)];
  if (isPrivateValue(cell)) return true;
  if (field === 'public') return isFalseValue(cell);
  return (field === 'private' || suggestsPrivacy(normalizeHeader(key))) && cell !== '' && !isFalseValue(cell);
}

/** Yields the entries at any depth whose value is not an object. The elements of an array have the array's key. */
function* listLeafEntries(entries: Entry[], isLeafKey = (_key: string) => false): Generator<Entry> {
  const pendingEntries = [...entries];
  for (const [key, value] of pendingEntries) {
    if (typeof value === 'object' && value !== null && !isLeafKey(key))
      for (const [childKey, child] of Object.entries(value)) pendingEntries.push([Array.isArray(value) ? key : childKey, child]);
    else yield [key, value];
  }
}

/** Throws if a key or a value at any depth of `entries` may mark a private message, because ignoring it could expose the message. */
export function rejectPossiblePrivacyEntries(entries: Entry[], remedy: string): void {
  const [key, value] = listLeafEntries(entries).find(mayMarkPrivate) ?? [];
  if (key !== undefined)
    throw new Error(
      `"${key}": ${JSON.stringify(value)} may mark a private message: ${remedy}, or pass --private-channel NAME, or --public if it does not`,
    );
}

/** Throws if a key at any depth of `entries` may name the message's owner, because ignoring it would share personal data. */
export function rejectPossibleOwnerEntries(entries: Entry[], options: ImportOptions, getRemedy: (key: string) => string): void {
  if (options.private || options.public) return;
  const mayNameOwner = (key: string) => suggestsOwner(normalizeHeader(key));
  const [key] = listLeafEntries(entries, mayNameOwner).find(([key, value]) => mayNameOwner(key) && toCell(value).trim()) ?? [];
  if (key !== undefined) throw new Error(`"${key}" may name the message's owner: ${getRemedy(key)}, or pass --public if it does not`);
}
