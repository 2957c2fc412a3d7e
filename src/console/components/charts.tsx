import { formatDay } from '../format.js';

/** The number of `.series-N` classes in charts.css. */
const SERIES_COLOUR_COUNT = 8;

export interface Metric<Row> {
  getValue(row: Row): number;
  formatTotal(rows: Row[]): string;
  /** Formats a y-axis tick label. */
  formatTick(amount: number): string;
}

interface Props<Row> extends Metric<Row> {
  title: string;
  rows: Row[];
  getGroup(row: Row): string;
}

const sumAmounts = (amounts: number[]) => amounts.reduce((total, amount) => total + amount, 0);

/** Groups are sorted by name, so that each has the same colour in every chart. */
const groupRows = <Row,>({ rows, getGroup }: Props<Row>) =>
  [...Map.groupBy(rows, getGroup)]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([name, groupedRows], i) => ({ name, groupedRows, colourClass: `series-${i % SERIES_COLOUR_COUNT}` }));

/** Returns the smallest number of the form 1, 2, 4, 6 or 8 × 10ⁿ that is at least `amount`. */
function roundUpAxisMax(amount: number): number {
  const unit = 10 ** Math.floor(Math.log10(amount || 1));
  return ([1, 2, 4, 6, 8].find((step) => step * unit >= amount) ?? 10) * unit;
}

/** A stacked column chart with one column per entry of `days`. */
export function DayChart<Row extends { day: string }>(props: Props<Row> & { days: string[] }) {
  const { title, days, rows, getValue, formatTotal, formatTick } = props;
  const groups = groupRows(props);
  const columns = days.map((day) => {
    const filterByDay = (allRows: Row[]) => allRows.filter((row) => row.day === day);
    const segments = groups
      .map((group) => ({ ...group, groupedRows: filterByDay(group.groupedRows) }))
      .filter(({ groupedRows }) => groupedRows.length > 0);
    const tooltip = [
      `${formatDay(day)}: ${formatTotal(filterByDay(rows))}`,
      ...segments.map(({ name, groupedRows }) => `${name}: ${formatTotal(groupedRows)}`),
    ].join('\n');
    return { day, segments, tooltip, total: sumAmounts(filterByDay(rows).map(getValue)) };
  });
  const axisMax = roundUpAxisMax(Math.max(...columns.map(({ total }) => total)));
  return (
    <figure>
      <figcaption>{title}</figcaption>
      <div class="chart" role="img" aria-label={title}>
        <div class="y-axis">
          {[axisMax, axisMax / 2, 0].map((amount) => (
            <span key={amount}>{formatTick(amount)}</span>
          ))}
        </div>
        <div class="plot">
          {columns.map(({ day, segments, tooltip }) => (
            <div key={day} title={tooltip}>
              {segments.map(({ name, colourClass, groupedRows }) => (
                <i key={name} class={colourClass} style={{ height: `${(100 * sumAmounts(groupedRows.map(getValue))) / axisMax}%` }} />
              ))}
            </div>
          ))}
        </div>
        <div class="x-axis">
          {[days[0], days[days.length >> 1], days.at(-1)].map((day) => day && <span key={day}>{formatDay(day)}</span>)}
        </div>
      </div>
    </figure>
  );
}

/** One bar per group, in descending order. With `isLegend`, the bars use the colours of `DayChart` and serve as its legend. */
export function BarChart<Row>(props: Props<Row> & { isLegend: boolean }) {
  const bars = groupRows(props).map((group) => ({ ...group, amount: sumAmounts(group.groupedRows.map(props.getValue)) }));
  const maxAmount = Math.max(...bars.map(({ amount }) => amount)) || 1;
  return (
    <figure>
      <figcaption>{props.title}</figcaption>
      <dl class="bars">
        {bars
          .sort((a, b) => b.amount - a.amount)
          .map(({ name, colourClass, amount, groupedRows }) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>
                <i class={props.isLegend ? colourClass : undefined} style={{ flexGrow: amount / maxAmount }} />
              </dd>
              <dd>{props.formatTotal(groupedRows)}</dd>
            </div>
          ))}
      </dl>
    </figure>
  );
}
