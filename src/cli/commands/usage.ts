import type { Command } from 'commander';
import { DimensionSchema, GetUsageResponseSchema, type UsageRow } from '../../client/messages.js';
import { fetchAllPages } from '../../client/pagination.js';
import { addCommand, collectCommaSeparated, rejectRepeatedOption, WORKSPACE_FLAGS } from '../command-helpers.js';
import { formatEnum, parseEnum } from '../option-parsers.js';
import { connectToService } from '../service-client.js';
import { formatCost, formatTable, formatUsage, printResult, toWireJson, type WorkspaceOptions } from '../terminal/output.js';

type UsageOptions = Partial<WorkspaceOptions> & { from?: string; to?: string; by?: string[] };
type DimensionKey = 'day' | 'workspace' | 'model' | 'purpose';

const formatUsageCells = ({ usage, failedCalls, cutOffCalls }: UsageRow) => [
  ...[usage?.calls, failedCalls, cutOffCalls, usage?.inputTokens, usage?.outputTokens].map((n = 0) => n.toLocaleString('en')),
  formatCost(usage),
];

async function runUsage(options: UsageOptions): Promise<void> {
  const { workspace, from, to, by = workspace ? ['day', 'model', 'purpose'] : ['workspace'] } = options;
  const groupBy = [...new Set(by.map((value) => parseEnum(DimensionSchema, value, '--by')))].sort();
  const dimensionKeys = groupBy.map((dimension) => formatEnum(DimensionSchema, dimension) as DimensionKey);
  const { admin } = connectToService();
  // The first response resolves the default date range. Later pages reuse it, so the range cannot shift at midnight.
  const firstPage = await admin.getUsage({ workspace, startDay: from, endDay: to, groupBy, pageSize: 1 });
  const { startDay, endDay, timeZone } = firstPage;
  let { total } = firstPage;
  const rows = await fetchAllPages(
    (paging) => admin.getUsage({ workspace, startDay, endDay, groupBy, ...paging }),
    (page) => {
      total = page.total;
      return page.rows;
    },
  );
  const header = [...dimensionKeys, 'calls', 'failed', 'cut off', 'tokens in', 'tokens out', 'cost'].map((value) => value.toUpperCase());
  printResult(options, toWireJson(GetUsageResponseSchema, { ...firstPage, total, rows, nextPageToken: '' }), () => [
    ...(rows.length > 0
      ? formatTable([header, ...rows.map((row) => [...dimensionKeys.map((key) => row[key] || '(none)'), ...formatUsageCells(row)])])
      : []),
    `${startDay} to ${endDay} (${timeZone}): ${formatUsage(total)}`,
  ]);
}

export function addUsageCommand(program: Command): void {
  addCommand(program, 'usage', 'show model calls, tokens and cost')
    .option(WORKSPACE_FLAGS, 'include only this workspace', rejectRepeatedOption)
    .option('--from <day>', 'first day, such as 2024-03-01 (default: a range of 30 days)')
    .option('--to <day>', 'last day (default: today)')
    .option(
      '--by <dimensions>',
      'comma-separated grouping: day, workspace, model, purpose (default: workspace; with --workspace, the other three)',
      collectCommaSeparated,
    )
    .action(runUsage);
}
