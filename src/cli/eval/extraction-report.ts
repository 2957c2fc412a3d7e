import { type UsageRow, UsageSchema } from '../../client/messages.js';
import { collapseWhitespace } from '../../core/text/strings.js';
import { formatCount, formatTable, formatUsage, type OutputOptions, printResult, toWireJson } from '../terminal/output.js';
import type { ExtractionError } from './extraction-errors.js';

/** The evaluation result of one conversation. */
export interface ConversationResult {
  /** The name of the dataset. */
  set: string;
  workspace: string;
  /** Numbers of `fact` labels (`facts`) and `stale` labels (`changes`). */
  facts: number;
  changes: number;
  memories: string[];
  faults: ExtractionError[];
  /** The number of quarantined messages. */
  parked: number;
  /** The number of proposed memories that were rejected as invalid. */
  dropped: number;
  /** The error that stopped consolidation before the last session, if any. */
  error: string | undefined;
}

function computeTotals(results: ConversationResult[]) {
  const sumBy = (getValue: (result: ConversationResult) => number) => results.reduce((total, result) => total + getValue(result), 0);
  const countErrors = (kind: ExtractionError['fault']) => sumBy((result) => result.faults.filter(({ fault }) => fault === kind).length);
  return {
    facts: sumBy(({ facts }) => facts),
    missed: countErrors('missed'),
    memories: sumBy(({ memories }) => memories.length),
    invented: countErrors('invented'),
    changes: sumBy(({ changes }) => changes),
    stale: countErrors('stale'),
  };
}

const computeTotalsBy = (results: ConversationResult[], key: 'set' | 'workspace') =>
  Array.from(
    Map.groupBy(results, (result) => result[key]),
    ([name, groupResults]) => ({ name, ...computeTotals(groupResults) }),
  );

function formatProblems({ set, workspace, faults, parked, dropped, error }: ConversationResult): string[] {
  const lines = [
    ...(error ? [`unfinished: ${error}`] : []),
    ...(parked > 0 ? [`parked: ${formatCount(parked, 'message')} that the model refused or answered with invalid output`] : []),
    ...(dropped > 0 ? [`dropped: ${formatCount(dropped, 'proposal')}`] : []),
    ...faults.map(
      ({ fault, why, memory }) => `${fault}: ${why}${memory ? ` (${fault === 'missed' ? 'replaced' : 'memory'}: ${memory})` : ''}`,
    ),
  ];
  return lines.length > 0 ? [collapseWhitespace(`${set}/${workspace}`), ...lines.map((line) => `  ${collapseWhitespace(line)}`), ''] : [];
}

export function printExtractionReport(
  options: OutputOptions,
  { model, results, usage }: { model: string; results: ConversationResult[]; usage: UsageRow[] },
) {
  const [total, sets, workspaces] = [computeTotals(results), computeTotalsBy(results, 'set'), computeTotalsBy(results, 'workspace')];
  const usageByPurpose = Object.fromEntries(usage.map((row) => [row.purpose, row.usage && toWireJson(UsageSchema, row.usage)]));
  printResult(options, { model, total, sets, workspaces, usage: usageByPurpose, conversations: results }, () => [
    ...results.flatMap(formatProblems),
    ...formatTable([
      [model, 'FACTS', 'MISSED', 'MEMORIES', 'INVENTED', 'CHANGES', 'STALE'],
      ...[...sets, ...workspaces, { name: 'all', ...total }].map((row) => Object.values(row)),
    ]),
    ...usage.map((row) => `${row.purpose}: ${formatUsage(row.usage)}`),
  ]);
}
