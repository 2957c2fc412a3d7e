import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { resolveChannel } from '../../../core/domain/scope.js';
import { isTimeZone } from '../../../core/util/time.js';
import { formatTruncatedList } from '../../terminal/output.js';
import { isDiscordHeader, isDiscordSystemMessage, parseDiscordCsvChannel, renderDiscordCsvText } from '../discord/csv.js';
import { createContentIdGenerator, type WorkspaceEvent } from '../event-parser.js';
import {
  createMessageEvent,
  type DateOrder,
  type ImportDiagnostics,
  type Importer,
  type ImportOptions,
  NO_TEXT_SKIP_REASON,
  requireWorkspaceOption,
  withErrorLocation,
} from '../importer.js';
import type { ImportFile } from '../input-files.js';
import { createAttributeReader } from './attributes.js';
import { IdReader, isPrivateValue, parseIsPrivate, parseRole } from './cells.js';
import { type ColumnIndexes, type CsvField, normalizeHeader, PRIVACY_FIELDS, parseColumnOverrides, resolveColumns } from './columns.js';
import { type CsvTable, openCsvTable } from './table.js';
import { createLocalTimeConverter, inferDateOrders, needsDateOrder, parseTimestamp, resolveDateOrder } from './timestamps.js';

type CellGetter = (field: CsvField) => string;

const SLACK_TS_PATTERN = /^\d{10}\.\d{6}$/;

const createCellGetter =
  (cells: string[], columns: ColumnIndexes): CellGetter =>
  (field) =>
    cells[columns[field] ?? -1]?.trim() ?? '';

/** Returns the row's timestamp text. The date and the time of day may be in separate columns. */
function getTimeCell(cell: CellGetter): string {
  const [date, time] = [cell('date'), cell('time')];
  if (SLACK_TS_PATTERN.test(cell('ts'))) return cell('ts');
  return date && !parseTimestamp(time) ? `${date} ${time}`.trim() : time || cell('ts');
}

const getTimestampCells = (cell: CellGetter) => [getTimeCell(cell), cell('editTime')].filter(Boolean);

async function* readTimestampCells(table: CsvTable, columns: ColumnIndexes): AsyncGenerator<string> {
  for await (const { cells } of table.readRows()) yield* getTimestampCells(createCellGetter(cells, columns));
}

export function createTimeParser(options: ImportOptions, diagnostics: ImportDiagnostics) {
  const zone = options.timeZone ?? [Temporal.Now.timeZoneId()].find(isTimeZone) ?? 'UTC';
  const toEpochMs = createLocalTimeConverter(zone);
  const timeZoneNotice = `Times without a zone are read as ${zone}${options.timeZone ? '' : ' (the system time zone); override it with --time-zone'}.`;
  return (cell: string, dateOrders: DateOrder[]): number => {
    const parsed = parseTimestamp(cell);
    if (!parsed)
      throw new Error(cell ? `"${cell}" is not a valid timestamp: use a format such as 2024-03-10 09:30` : 'the timestamp is missing');
    const localMs = parsed.timeOfDayMs + (parsed.day instanceof Map ? resolveDateOrder(cell, parsed.day, dateOrders) : parsed.day);
    if (typeof parsed.zone === 'number') return localMs - parsed.zone;
    if (parsed.zone && !options.timeZone) throw new Error(`the zone ${parsed.zone} is ambiguous or unknown: pass --time-zone`);
    diagnostics.notices.add(timeZoneNotice);
    return toEpochMs(localMs);
  };
}

function createRowParser(
  file: ImportFile,
  header: string[],
  columns: ColumnIndexes,
  options: ImportOptions,
  diagnostics: ImportDiagnostics,
) {
  const normalizedHeaders = header.map(normalizeHeader);
  const discordChannel = isDiscordHeader(normalizedHeaders) ? parseDiscordCsvChannel(file, options, diagnostics) : undefined;
  const hasTimeColumn = (columns.time ?? columns.date ?? columns.ts) !== undefined;
  if (!hasTimeColumn) diagnostics.notices.add(`${file.name} has no time column, so its messages get the current time.`);
  const [parseTime, idReader, generateId] = [createTimeParser(options, diagnostics), new IdReader(), createContentIdGenerator()];
  const privacyFields = PRIVACY_FIELDS.filter((field) => columns[field] !== undefined);
  const isPrivacySpecified = privacyFields.length > 0 || discordChannel || options.private || options.public || options.privateChannel;
  const unmappedIndexes = isPrivacySpecified
    ? []
    : [...header.keys()].filter((i) => i === columns.tags || !Object.values(columns).includes(i));
  const readAttributes = createAttributeReader(header, columns, options, Boolean(isPrivacySpecified));

  /** Returns the row's event, or a skip reason as a string. */
  function parseRow(cells: string[], dateOrders: DateOrder[]): WorkspaceEvent | string {
    if (cells.slice(header.length).some((cell) => cell.trim()))
      throw new Error(`has ${cells.length} cells, but the header has ${header.length}: quote any cell that contains the delimiter`);
    const cell = createCellGetter(cells, columns);
    if (cell('text') === header[columns.text ?? -1] && header.length > 1 && header.every((name, i) => i === 0 || cells[i]?.trim() === name))
      return 'repeats the header';
    const readId = (field: CsvField) => idReader.readId(field, cell(field));
    const ownerId = readId('ownerId') || options.ownerId || '';
    // A value such as "private" in an unmapped column may mark a private message, so it is rejected instead of ignored.
    const privateValueIndex = unmappedIndexes.find((i) => isPrivateValue(cells[i] ?? ''));
    if (privateValueIndex !== undefined && !ownerId)
      throw new Error(
        `"${cells[privateValueIndex]}" may mark a private message: pass --column "visibility=${header[privateValueIndex]}", --private-channel NAME, or --public if it does not`,
      );
    const content = cell('text').replace(/\r\n?/g, '\n');
    if (discordChannel && isDiscordSystemMessage(content)) return 'Discord notice';
    const text = discordChannel ? renderDiscordCsvText(content, cells[normalizedHeaders.indexOf('attachments')] ?? '') : content;
    const rowChannel =
      discordChannel?.channel ?? (readId('channelId') || readId('channel') || cell('channelName') || options.channel || '');
    const channel = resolveChannel(rowChannel, ownerId);
    // A row with no text is still needed if it marks its channel as private, or names the channel's owner.
    const isPrivate =
      options.private ||
      discordChannel?.private ||
      privacyFields.some((field) => (text || cell(field)) && parseIsPrivate(field, cell(field)));
    const marksChannel = (isPrivate && !discordChannel && !options.private) || (rowChannel && cell('ownerId'));
    if (!text && !marksChannel) return NO_TEXT_SKIP_REASON;
    if (isPrivate && !channel) throw new Error('a private message needs a channel: add a column for it, or pass --channel');

    const workspace = options.workspace ?? (cell('workspace') || requireWorkspaceOption(options, 'the row'));
    const [author, authorId, thread] = [readId('author'), readId('authorId'), readId('thread')];
    const time = hasTimeColumn ? parseTime(getTimeCell(cell), dateOrders) : undefined;
    return createMessageEvent(workspace, {
      channel,
      channelName: discordChannel?.channelName ?? (cell('channelName') || (cell('channelId') && cell('channel'))),
      id:
        readId('id') || (SLACK_TS_PATTERN.test(cell('ts')) ? cell('ts') : generateId([workspace, channel, authorId || author, time, text])),
      author,
      authorId,
      role: parseRole(cell('role')),
      text,
      time: time === undefined ? undefined : timestampFromMs(time),
      editTime: cell('editTime') ? timestampFromMs(parseTime(cell('editTime'), dateOrders)) : undefined,
      thread,
      private: isPrivate,
      ownerId,
      ...readAttributes(cells, ownerId),
    });
  }
  return { parseRow, assertNoRoundedIds: () => idReader.assertNoRoundedIds(), isDiscord: discordChannel !== undefined };
}

export async function openCsvFile(file: ImportFile, options: ImportOptions): Promise<Importer> {
  const overrides = parseColumnOverrides(options.column);
  const table = await openCsvTable(file, overrides, options.encoding);
  if (!table) throw new Error(`${file.name} is empty`);
  const { columns, ignoredHeaders } = withErrorLocation(file.name, () => resolveColumns(table.header, overrides));
  let dateOrders = options.dateOrder && [options.dateOrder];

  return async function* (diagnostics) {
    const { parseRow, assertNoRoundedIds, isDiscord } = createRowParser(file, table.header, columns, options, diagnostics);
    if (ignoredHeaders.length > 0 && !isDiscord)
      diagnostics.notices.add(`Ignoring the columns ${formatTruncatedList(ignoredHeaders)}. To use one: --column FIELD=HEADER`);
    for await (const { line, cells } of table.readRows()) {
      const location = `${file.name} line ${line}`;
      // A later row may disambiguate a date such as 01/02/2024, so the first such date triggers a scan of the whole file.
      if (!dateOrders && getTimestampCells(createCellGetter(cells, columns)).some(needsDateOrder))
        dateOrders = await inferDateOrders(readTimestampCells(table, columns));
      const result = withErrorLocation(location, () => parseRow(cells, dateOrders ?? []));
      if (typeof result === 'string') diagnostics.recordSkip(result, location);
      else yield result;
    }
    withErrorLocation(file.name, assertNoRoundedIds);
  };
}
