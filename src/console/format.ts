import { type Timestamp, timestampDate } from '@bufbuild/protobuf/wkt';
import type { Channel, Usage } from '../client/messages.js';
import { t } from './locales/index.js';
import { language } from './preferences.js';

const createNumberFormatter = (options: Intl.NumberFormatOptions) => new Intl.NumberFormat(language, options).format;

export const formatNumber = createNumberFormatter({});
export const formatCompactNumber = createNumberFormatter({ notation: 'compact', maximumSignificantDigits: 3 });
export const formatPercent = createNumberFormatter({ style: 'percent' });
export const formatScore = createNumberFormatter({ minimumFractionDigits: 1, maximumFractionDigits: 1, signDisplay: 'negative' });

const formatWholeCents = createNumberFormatter({ style: 'currency', currency: 'USD' });
const formatFractionalCents = createNumberFormatter({ style: 'currency', currency: 'USD', maximumSignificantDigits: 2 });
/** Amounts below $0.10 get two significant digits, because a model call often costs less than a cent. */
export const formatDollars = (amount: number) => (amount > 0 && amount < 0.1 ? formatFractionalCents : formatWholeCents)(amount);

const dateTimeFormat = new Intl.DateTimeFormat(language, { dateStyle: 'medium', timeStyle: 'short' });
export const formatTimestamp = (time: Timestamp | undefined) => (time ? dateTimeFormat.format(timestampDate(time)) : '');

const dayFormat = new Intl.DateTimeFormat(language, { month: 'short', day: 'numeric', timeZone: 'UTC' });
/** `day` is an ISO date such as `2024-03-10`. */
export const formatDay = (day: string) => dayFormat.format(new Date(day));

const MIN_SECONDS_SHOWN_AS_MINUTES = 90;
export const formatDuration = (seconds: number) =>
  seconds < MIN_SECONDS_SHOWN_AS_MINUTES
    ? createNumberFormatter({ style: 'unit', unit: 'second' })(seconds)
    : createNumberFormatter({ style: 'unit', unit: 'minute' })(Math.round(seconds / 60));

export const countTokens = (usage: Usage | undefined) => Number(usage ? usage.inputTokens + usage.outputTokens : 0);

/** If some calls have no known price, formats the cost as a lower bound or as unknown, so that they do not appear free. */
export function formatCost({ calls = 0, costUsd = 0, unpricedCalls = 0 }: Partial<Usage> = {}): string {
  if (unpricedCalls === 0) return formatDollars(costUsd);
  return unpricedCalls === calls ? t.priceUnknown : t.formatLowerBound(formatDollars(costUsd));
}

export const formatChannelName = (channel: Channel) =>
  `#${channel.name.replace(/^#/, '') || channel.channel}${channel.private ? ` (${t.memories.private})` : ''}`;

export const formatCostBudget = (amount: number | undefined) => (amount === undefined ? t.settings.noLimit : formatDollars(amount));
