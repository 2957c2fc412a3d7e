import { type DescMessage, type MessageShape, toJson } from '@bufbuild/protobuf';
import { type Timestamp, timestampDate } from '@bufbuild/protobuf/wkt';
import type { Source, Usage } from '../../client/messages.js';
import { collapseWhitespace } from '../../core/text/strings.js';

export interface OutputOptions {
  json?: boolean;
}

export type WorkspaceOptions = OutputOptions & { workspace: string };

/** Prints a one-line message to stderr. Stdout is reserved for the command's result. */
export const printNotice = (text: string) => console.error(collapseWhitespace(text));

export function printResult({ json }: OutputOptions, value: unknown, formatLines: () => string[]): void {
  const text = json ? JSON.stringify(value, null, 2) : formatLines().join('\n');
  if (text) console.log(text);
}

/** Converts `message` to the JSON form that the service returns, including fields with default values. */
export const toWireJson = <Schema extends DescMessage>(schema: Schema, message: MessageShape<Schema>) =>
  toJson(schema, message, { alwaysEmitImplicit: true });

export const formatCount = (count: number | bigint, noun: string, plural = `${noun}s`) =>
  `${count.toLocaleString('en')} ${Number(count) === 1 ? noun : plural}`;

export const formatMemoryCount = (count: number) => formatCount(count, 'memory', 'memories');

export const formatTimestamp = (time: Timestamp | undefined) => (time ? `${timestampDate(time).toISOString().slice(0, 16)}Z` : '');

export const formatSource = (source: Source | undefined) => (source ? `${source.channel} ${source.id}` : '');

/** Returns the owner and tags of a list row, such as " (owner u1; tags a, b)", or an empty string. */
export function formatAttributeSuffix({ ownerId, tags }: { ownerId: string; tags: string[] }): string {
  const text = [ownerId && `owner ${ownerId}`, tags.length > 0 && `tags ${tags.join(', ')}`].filter(Boolean).join('; ');
  return text && ` (${text})`;
}

export const getTotalTokens = (usage: Usage | undefined) => (usage ? usage.inputTokens + usage.outputTokens : 0n);

export function formatCost(usage: Usage | undefined): string {
  const { calls = 0, costUsd = 0, unpricedCalls = 0 } = usage ?? {};
  if (unpricedCalls > 0 && unpricedCalls === calls) return 'price unknown';
  return `$${costUsd.toFixed(4)}${unpricedCalls ? ` and ${unpricedCalls} unpriced` : ''}`;
}

export const formatUsage = (usage: Usage | undefined) =>
  `${formatCount(usage?.calls ?? 0, 'call')}, ${formatCount(getTotalTokens(usage), 'token')}, ${formatCost(usage)}`;

const WIDE_CHARACTER_PATTERN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}ー]/gu;
const getDisplayWidth = (text: string) => text.replace(WIDE_CHARACTER_PATTERN, '--').length;

export function formatTable(rows: (string | number)[][]): string[] {
  const cells = rows.map((row) => row.map((cell) => collapseWhitespace(String(cell))));
  const widths = cells[0]?.map((_, i) => cells.reduce((maxWidth, row) => Math.max(maxWidth, getDisplayWidth(row[i] ?? '')), 0)) ?? [];
  const padCell = (cell: string, i: number) => cell + ' '.repeat((widths[i] ?? 0) - getDisplayWidth(cell));
  return cells.map((row) => row.map(padCell).join('  ').trimEnd());
}

/** Quotes `text` for a POSIX shell, for use in suggested commands. */
export const quoteShellArgument = (text: string) => (/^[\p{L}\p{N}_./@:-]+$/u.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);

const MAX_LISTED_NAMES = 10;

/** Joins the first MAX_LISTED_NAMES `names` and appends the number of remaining ones. */
export const formatTruncatedList = (names: string[]) =>
  `${names.slice(0, MAX_LISTED_NAMES).join(', ')}${names.length > MAX_LISTED_NAMES ? ` and ${names.length - MAX_LISTED_NAMES} more` : ''}`;
