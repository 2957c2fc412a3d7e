// An object's UUID holds its document id and template key. Asking for any property would double the cost of a keyword search.
import { formatDocumentId, parseDocumentId } from '../../../core/domain/document-id.js';

/** A UUID has room for 24 bits of a template key. Only the keys within one page of hits are compared, so collisions stay negligible. */
export const toShortTemplateKey = (templateKey: number) => templateKey % 2 ** 24;

function formatHex(value: number, digitCount: number): string {
  const digits = value.toString(16).padStart(digitCount, '0');
  if (digits.length > digitCount) throw new RangeError(`${value} does not fit in ${digitCount} digits of an object id`);
  return digits;
}

/** The hexadecimal digits are: 12 of `seq`, 6 of `revision`, 5 of `start`, 3 of the passage's length and 6 of the template key. */
export function toUuid(id: string, templateKey = 0): string {
  const { seq, revision, start, end } = parseDocumentId(id);
  const digits = formatHex(seq, 12) + formatHex(revision, 6) + formatHex(start, 5) + formatHex(end - start, 3);
  return (digits + formatHex(toShortTemplateKey(templateKey), 6)).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

export function parseUuid(uuid: string): { id: string; seq: number; templateKey: number } {
  const digits = uuid.replaceAll('-', '');
  const parseHex = (from: number, to: number) => Number.parseInt(digits.slice(from, to), 16);
  const [seq, start] = [parseHex(0, 12), parseHex(18, 23)];
  return {
    id: formatDocumentId({ seq, revision: parseHex(12, 18), start, end: start + parseHex(23, 26) }),
    seq,
    templateKey: parseHex(26, 32),
  };
}
