import type { CallOptions } from '@connectrpc/connect';
import { useState } from 'preact/hooks';
import { Dimension, type Usage, type UsageRow } from '../../client/messages.js';
import { fetchAllPages } from '../../client/pagination.js';
import { DAY } from '../../core/util/time.js';
import { admin } from '../api.js';
import { BarChart, DayChart, type Metric } from '../components/charts.js';
import { Statistics, Title } from '../components/display.js';
import { Select } from '../components/forms.js';
import { Await, EmptyState } from '../components/states.js';
import { countTokens, formatCompactNumber, formatCost, formatDay, formatDollars, formatNumber } from '../format.js';
import { useLoad } from '../hooks.js';
import { t, translate } from '../locales/index.js';
import { buildHref, type PageProps, updateRoute } from '../router.js';
import { UsageByWorkspace } from './usage-by-workspace.js';

const labels = t.usage;

const sumUsage = (rows: UsageRow[], getValue: (usage: Usage) => number) =>
  rows.reduce((sum, { usage }) => sum + (usage ? getValue(usage) : 0), 0);

const formatTotalCost = (rows: UsageRow[]) =>
  formatCost({
    calls: sumUsage(rows, (usage) => usage.calls),
    costUsd: sumUsage(rows, (usage) => usage.costUsd),
    unpricedCalls: sumUsage(rows, (usage) => usage.unpricedCalls),
  });

const METRICS: (Metric<UsageRow> & { title: string })[] = [
  {
    title: t.tokens,
    getValue: ({ usage }) => countTokens(usage),
    formatTotal: (rows) => formatNumber(sumUsage(rows, countTokens)),
    formatTick: formatCompactNumber,
  },
  { title: t.cost, getValue: ({ usage }) => usage?.costUsd ?? 0, formatTotal: formatTotalCost, formatTick: formatDollars },
];
const GROUP_GETTERS = { model: (row: UsageRow) => row.model, purpose: (row: UsageRow) => translate(labels.purposes, row.purpose) };

/** Loads the usage of the last `dayCount` days. The range ends on the service's current date, which may differ from the browser's. */
async function loadUsage(workspace: string, dayCount: number, options: CallOptions) {
  const { endDay, timeZone } = await admin.getUsage({ workspace, groupBy: [Dimension.DAY], pageSize: 1 }, options);
  const days = Array.from({ length: dayCount }, (_, i) =>
    new Date(Date.parse(endDay) - (dayCount - 1 - i) * DAY).toISOString().slice(0, 10),
  );
  const request = { workspace, startDay: days[0], endDay, groupBy: [Dimension.DAY, Dimension.MODEL, Dimension.PURPOSE] };
  let total: Usage | undefined;
  const rows = await fetchAllPages(
    (paging) => admin.getUsage({ ...request, ...paging }, options),
    (page) => {
      total = page.total;
      return page.rows;
    },
  );
  return { days, timeZone, total, rows };
}

function UsageTable({ rows }: { rows: UsageRow[] }) {
  const [isOpen, setOpen] = useState(false);
  const headings = [labels.day, labels.groups.model, labels.groups.purpose, t.calls, t.tokens, t.cost];
  const formatCells = (row: UsageRow) => [
    ...[formatDay(row.day), row.model, GROUP_GETTERS.purpose(row)],
    ...[formatNumber(row.usage?.calls ?? 0), formatNumber(countTokens(row.usage)), formatCost(row.usage)],
  ];
  return (
    <details class="card" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{labels.asTable}</summary>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a scrollable region must be focusable */}
      <div class="table-scroller" tabIndex={0}>
        <table>
          <thead>
            <tr>
              {headings.map((heading) => (
                <th key={heading}>{heading}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {isOpen &&
              rows.toReversed().map((row, i) => (
                <tr key={i}>
                  {formatCells(row).map((cell, j) => (
                    <td key={j}>{cell}</td>
                  ))}
                </tr>
              ))}
          </tbody>
        </table>
      </div>
    </details>
  );
}

export function UsagePage({ workspace, parameters }: PageProps) {
  const dayCount = Object.keys(labels.periods).find((option) => option === parameters.days) ?? '30';
  const group = parameters.group === 'model' ? 'model' : 'purpose';
  const usageState = useLoad((options) => loadUsage(workspace, Number(dayCount), options), [dayCount]);
  return (
    <>
      <Title text={t.pages.usage} description={workspace ? undefined : labels.allWorkspacesDescription}>
        <div class="row align-end">
          {workspace && (
            <a class="button" href={buildHref('settings', { workspace })}>
              {t.settings.budgets}
            </a>
          )}
          <Select<string> label={labels.period} options={labels.periods} value={dayCount} onChange={(days) => updateRoute({ days })} />
          <Select label={labels.colourBy} options={labels.groups} value={group} onChange={(selected) => updateRoute({ group: selected })} />
        </div>
      </Title>
      <Await loadState={usageState}>
        {({ days, timeZone, total, rows }) =>
          rows.length === 0 ? (
            <EmptyState title={labels.empty} />
          ) : (
            <>
              <section class="card stack" aria-label={labels.total}>
                <Statistics
                  statistics={[
                    [t.cost, formatCost(total)],
                    [labels.input, formatNumber(total?.inputTokens ?? 0)],
                    [labels.output, formatNumber(total?.outputTokens ?? 0)],
                    [t.calls, formatNumber(total?.calls ?? 0)],
                  ]}
                />
                {Boolean(total?.unpricedCalls) && (
                  <p class="notice warning">{labels.formatUnpriced(formatNumber(total?.unpricedCalls ?? 0))}</p>
                )}
              </section>
              {!workspace && <UsageByWorkspace startDay={days[0]} endDay={days.at(-1)} />}
              <div class="columns">
                {METRICS.map(({ title, ...metric }) => (
                  <section class="card stack" key={title} aria-label={title}>
                    <DayChart
                      title={labels.formatDayChartTitle(title, timeZone)}
                      days={days}
                      rows={rows}
                      getGroup={GROUP_GETTERS[group]}
                      {...metric}
                    />
                    {(['purpose', 'model'] as const).map((dimension) => (
                      <BarChart
                        key={dimension}
                        title={labels.formatBarChartTitle(title, labels.groups[dimension])}
                        rows={rows}
                        getGroup={GROUP_GETTERS[dimension]}
                        isLegend={dimension === group}
                        {...metric}
                      />
                    ))}
                  </section>
                ))}
              </div>
              <UsageTable rows={rows} />
            </>
          )
        }
      </Await>
    </>
  );
}
