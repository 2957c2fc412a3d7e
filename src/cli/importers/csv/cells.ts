// Parsers for CSV cells that hold ids, privacy flags and roles.

import { Role, RoleSchema } from '../../../client/messages.js';
import { normalizeUnicode } from '../../../core/text/unicode-normalization.js';
import { parseEnum } from '../../option-parsers.js';
import type { CsvField } from './columns.js';

const toWordSet = (list: string) => new Set(list.split(' '));
const TRUE_VALUES = toWordSet('true t yes y 1 1.0 on ✓ ✔ ○ 〇 ◯ はい 真 是 对 對');
const FALSE_VALUES = toWordSet('false f no n 0 0.0 off × いいえ 偽 否 假 不是');
const PRIVATE_VALUES = toWordSet(
  'private private_channel direct_message group_dm dm im mpim direct group secret confidential 非公開 プライベート 機密 秘密 私密 私有 私聊 私信 私訊 机密 非公开',
);
const PUBLIC_VALUES = toWordSet('public public_channel channel 公開 パブリック 公开');
const ROLE_ALIASES: [Set<string>, Role][] = [
  [toWordSet('human member ユーザー ユーザ 用户 用戶'), Role.USER],
  [toWordSet('bot ai agent アシスタント ボット 助手 机器人 機器人'), Role.ASSISTANT],
];
/** Spreadsheets keep 15 significant digits of a number and replace the rest with zeros. */
const SPREADSHEET_PRECISION_DIGITS = 15;

const normalizeCell = (cell: string) => normalizeUnicode(cell.trim(), 'NFKC').toLowerCase();

export const isPrivateValue = (cell: string) => PRIVATE_VALUES.has(normalizeCell(cell));
export const isFalseValue = (cell: string) => FALSE_VALUES.has(normalizeCell(cell));

export function parseIsPrivate(field: 'private' | 'public' | 'visibility', cell: string): boolean {
  const value = normalizeCell(cell);
  if (PRIVATE_VALUES.has(value) || PUBLIC_VALUES.has(value)) return PRIVATE_VALUES.has(value);
  if (field === 'visibility') throw new Error(`the visibility "${cell}" must be private or public: change it, or pass --private`);
  if (value && !TRUE_VALUES.has(value) && !FALSE_VALUES.has(value)) throw new Error(`${field} is "${cell}", which must be yes or no`);
  return TRUE_VALUES.has(value) === (field === 'private');
}

export const parseRole = (cell: string): Role =>
  cell ? (ROLE_ALIASES.find(([names]) => names.has(cell.toLowerCase()))?.[1] ?? parseEnum(RoleSchema, cell, 'role')) : Role.USER;

const createRoundedIdError = (field: CsvField, id: string) =>
  new Error(`${field} ${id} was rounded by a spreadsheet: use the original file, or open it with that column as text`);

/** Parses the ids of one file and rejects ids rounded by a spreadsheet, which would merge different messages, authors or channels. */
export class IdReader {
  /** For each field, the long numeric ids seen so far if all of them look rounded. Undefined once one does not. */
  readonly #roundedIds = new Map<CsvField, Set<string> | undefined>();

  readId(field: CsvField, cell: string): string {
    // Strips the ="..." and ' wrappers that force a number to be text, and the .0 suffix of a float.
    const id = cell.replace(/^="(.*)"$|^'([\d.]+)$|^(\d+)\.0$/, '$1$2$3');
    if (/^\d(?:[.,]\d+)?E\+\d+$/i.test(id)) throw createRoundedIdError(field, id);
    if (id.length > SPREADSHEET_PRECISION_DIGITS + 1 && /^\d+$/.test(id)) {
      if (Number(id.slice(SPREADSHEET_PRECISION_DIGITS)) === 0) this.#roundedIds.getOrInsertComputed(field, () => new Set())?.add(id);
      else this.#roundedIds.set(field, undefined);
    }
    return id;
  }

  /** Throws if a column has at least two long ids and all look rounded. A single id can end in zeros by chance. */
  assertNoRoundedIds(): void {
    for (const [field, [firstId, secondId] = []] of this.#roundedIds) if (firstId && secondId) throw createRoundedIdError(field, firstId);
  }
}
