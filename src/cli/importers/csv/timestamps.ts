// Parses the timestamp formats of CSV files written by people, databases and spreadsheets.
import { normalizeUnicode } from '../../../core/text/unicode-normalization.js';
import { DAY, HOUR, MINUTE, SECOND } from '../../../core/util/time.js';
import type { DateOrder } from '../importer.js';

/** A timestamp before its date order and time zone are resolved. `day` and `timeOfDayMs` are milliseconds, computed as if in UTC. */
export interface ParsedTimestamp {
  /** Start of the day or, for an ambiguous date such as 01/02/2024, the start of the day under each valid date order. */
  day: number | Map<DateOrder, number>;
  timeOfDayMs: number;
  /** UTC offset in milliseconds, or an ambiguous or unknown zone abbreviation. */
  zone?: number | string;
}

export const DATE_ORDERS: DateOrder[] = ['dmy', 'mdy', 'ymd'];
const MONTH_NAMES = 'january february march april may june july august september october november december'.split(' ');
/** CST, IST and BST are omitted because each names several zones. */
const ZONE_OFFSET_HOURS: Record<string, number> = {
  z: 0,
  utc: 0,
  gmt: 0,
  jst: 9,
  kst: 9,
  hkt: 8,
  sgt: 8,
  cet: 1,
  cest: 2,
  est: -5,
  edt: -4,
  mst: -7,
  mdt: -6,
  pst: -8,
  pdt: -7,
};
/** The serial number of 1 January 1970 in the spreadsheet 1900 date system. */
const EPOCH_SERIAL = 25_569;
/** The serial numbers of the years 1927 to 2173 have this many digits. */
const SERIAL_DIGIT_COUNT = 5;
/** A two-digit year below this is in the 2000s, and any other in the 1900s. */
const TWO_DIGIT_YEAR_PIVOT = 70;
const MAX_UTC_OFFSET_HOURS = 14;

const MAX_TIMESTAMP_LENGTH = 200;

const WEEKDAY_PATTERN =
  /\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?|\([月火水木金土日]\)|\(?(?:[月火水木金土日]曜日?|(?:星期|周|週)[一二三四五六日天])\)?/;
const TIME_OF_DAY_PATTERN =
  // regex-exemption: the input has at most MAX_TIMESTAMP_LENGTH characters.
  /(?<![\d:+-])(?:(午前|上午|早上|凌晨|午後|下午|晚上) ?)?(\d{1,2})(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)?|[時时点點](?:(\d{1,2})分?(?:(\d{1,2})秒)?)?|(?= ?[ap]\.?m\b))(?: ?([ap])\.?m\b\.?)?(.*)$/;

function toDateMs(year: string, month: string | number, day: string): number | undefined {
  if (!/^\d\d(?:\d\d)?$/.test(year)) return undefined;
  const fullYear = year.length === 4 ? Number(year) : Number(year) + (Number(year) < TWO_DIGIT_YEAR_PIVOT ? 2000 : 1900);
  const date = new Date(Date.UTC(fullYear, Number(month) - 1, Number(day)));
  const isValid = fullYear >= 1900 && date.getUTCMonth() === Number(month) - 1 && date.getUTCDate() === Number(day);
  return isValid ? date.getTime() : undefined;
}

function parseDate(text: string): ParsedTimestamp['day'] | undefined {
  const parts = text.replace(/(?<=\d)(?:st|nd|rd|th|t)\b|\b(?:at|of)\b/g, ' ').match(/\d+|[a-z]+|[^\s,./年月日号號()-]/g) ?? [];
  const [a = '', b = '', c = ''] = parts;
  if (parts.length !== 3) return undefined;
  const parseMonthName = (word: string) => (word.length < 3 ? 0 : MONTH_NAMES.findIndex((month) => month.startsWith(word)) + 1);
  if (parseMonthName(a)) return toDateMs(c, parseMonthName(a), b);
  if (parseMonthName(b)) return a.length === 4 ? toDateMs(a, parseMonthName(b), c) : toDateMs(c, parseMonthName(b), a);
  if (a.length === 4 || text.includes('年')) return toDateMs(a, b, c);
  const days = { dmy: toDateMs(c, b, a), mdy: toDateMs(c, a, b), ymd: toDateMs(a, b, c) };
  const candidates = new Map(DATE_ORDERS.flatMap((order) => (days[order] === undefined ? [] : [[order, days[order]] as const])));
  return candidates.size > 0 ? candidates : undefined;
}

/** Returns undefined if `text` is empty, and null if it is not a valid zone. */
function parseZone(text: string): ParsedTimestamp['zone'] | null {
  if (!text) return undefined;
  const [, sign, hours, minutes = 0] = /^(?:utc|gmt)?([+-])(\d\d?)(?::?([0-5]\d))?(?: [a-z]+| ?\(.*\)|\[.*\])?$/.exec(text) ?? [];
  if (sign) return Number(hours) > MAX_UTC_OFFSET_HOURS ? null : Number(`${sign}1`) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
  const name = /^\(?([a-z]{1,5})\)?$/.exec(text)?.[1];
  if (!name) return null;
  return ZONE_OFFSET_HOURS[name] === undefined ? name.toUpperCase() : ZONE_OFFSET_HOURS[name] * HOUR;
}

function parseNumericTimestamp(text: string): ParsedTimestamp | undefined {
  const [, integerPart = '', fraction = ''] = /^(\d+)(?:[.,](\d+))?$/.exec(text) ?? [];
  if (integerPart.length === SERIAL_DIGIT_COUNT)
    return { day: (Number(integerPart) - EPOCH_SERIAL) * DAY, timeOfDayMs: Math.round((Number(`0.${fraction}`) * DAY) / SECOND) * SECOND };
  // Unix time in seconds (9 or 10 digits), milliseconds (13), microseconds (16) or nanoseconds (19).
  if (![9, 10, 13, 16, 19].includes(integerPart.length)) return undefined;
  return { day: 0, timeOfDayMs: Number(`${integerPart}${fraction}000`.slice(0, integerPart.length === 9 ? 12 : 13)), zone: 0 };
}

function parseDateTimeText(text: string): ParsedTimestamp | undefined {
  const match = TIME_OF_DAY_PATTERN.exec(text);
  const [, cjkMeridiem, hours = 0, minutes = match?.[6] ?? 0, seconds = match?.[7] ?? 0, fraction = '', , , meridiem, zoneText = ''] =
    match ?? [];
  const isAfternoon = meridiem === 'p' || /午後|下午|晚上/.test(cjkMeridiem ?? '');
  const hour = (cjkMeridiem || meridiem) && Number(hours) <= 12 ? (Number(hours) % 12) + (isAfternoon ? 12 : 0) : Number(hours);
  const [day, zone] = [parseDate(text.slice(0, match?.index)), parseZone(zoneText.trim())];
  if (day === undefined || zone === null || hour > 23 || Number(minutes) > 59 || Number(seconds) > 59) return undefined;
  return {
    day,
    zone,
    timeOfDayMs: hour * HOUR + Number(minutes) * MINUTE + Number(seconds) * SECOND + Number(`${fraction}000`.slice(0, 3)),
  };
}

export function parseTimestamp(cell: string): ParsedTimestamp | undefined {
  if (cell.length > MAX_TIMESTAMP_LENGTH) return undefined;
  const text = normalizeUnicode(cell, 'NFKC')
    .toLowerCase()
    .replace(WEEKDAY_PATTERN, ' ')
    .trim()
    .replace(
      /^((?:19|20)\d\d)(\d\d)(\d\d)(?:[t ]?(\d\d)(\d\d)(\d\d)?)?(?![\d.])/,
      (_, year, month, day, hour, minute, second = '00') => `${year}-${month}-${day}${hour ? ` ${hour}:${minute}:${second}` : ''}`,
    );
  return parseNumericTimestamp(text) ?? parseDateTimeText(text);
}

export const needsDateOrder = (cell: string) => !/^\d{4}/.test(cell) && parseTimestamp(cell)?.day instanceof Map;

/** Returns the date orders that are valid for all `cells`. A date that contradicts the earlier ones is ignored. */
export async function inferDateOrders(cells: AsyncIterable<string>): Promise<DateOrder[]> {
  let dateOrders = DATE_ORDERS;
  for await (const cell of cells) {
    const day = parseTimestamp(cell)?.day;
    const candidates = day instanceof Map ? dateOrders.filter((order) => day.has(order)) : dateOrders;
    if (candidates.length > 0) dateOrders = candidates;
    if (dateOrders.length === 1) break;
  }
  return dateOrders;
}

export function resolveDateOrder(cell: string, days: Map<DateOrder, number>, dateOrders: DateOrder[]): number {
  const candidates = [...days].filter(([order]) => dateOrders.includes(order));
  const [day, otherDay] = new Set(candidates.map(([, day]) => day));
  if (day === undefined)
    throw new Error(`"${cell}" does not match the date order ${dateOrders.join(' or ')}, set by --date-order or inferred from other rows`);
  if (otherDay === undefined) return day;
  const choices = candidates.map(([order, day]) => `--date-order ${order} for ${new Date(day).toUTCString().slice(5, 16)}`);
  throw new Error(`the date "${cell}" is ambiguous: pass ${choices.join(', or ')}`);
}

/** Returns a function that converts local time in `timeZone` to epoch milliseconds. An ambiguous local time maps to the earlier instant. */
export function createLocalTimeConverter(timeZone: string): (localMs: number) => number {
  // Caches the offset of the last quarter hour: a zone lookup costs more than parsing the rest of a row, and adjacent rows are close in
  // time.
  let [cachedQuarterHour, offsetMs] = [Number.NaN, 0];
  return (localMs) => {
    const quarterHour = localMs - (localMs % (15 * MINUTE));
    if (quarterHour !== cachedQuarterHour) {
      const localDateTime = Temporal.PlainDateTime.from(new Date(quarterHour).toISOString().slice(0, -1));
      [cachedQuarterHour, offsetMs] = [quarterHour, quarterHour - localDateTime.toZonedDateTime(timeZone).epochMilliseconds];
    }
    return localMs - offsetMs;
  };
}
