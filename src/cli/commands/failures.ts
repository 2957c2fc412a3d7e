import type { Command } from 'commander';
import { type Clients, type Failure, FailureSchema, RetryFailuresResponseSchema } from '../../client/connect.js';
import { fetchAllPages } from '../../client/pagination.js';
import { addCommandGroup } from '../command-helpers.js';
import { connectToService } from '../service-client.js';
import {
  formatCount,
  formatSource,
  formatTable,
  formatTimestamp,
  printNotice,
  printResult,
  toWireJson,
  type WorkspaceOptions,
} from '../terminal/output.js';

export const fetchFailures = ({ admin }: Clients, workspace: string) =>
  fetchAllPages(
    (paging) => admin.listFailures({ workspace, ...paging }),
    (page) => page.failures,
  );

export const formatFailures = (failures: Failure[]) =>
  formatTable(failures.map(({ id, time, source, reason }) => [id, formatTimestamp(time), formatSource(source), reason]));

async function listFailures(options: WorkspaceOptions): Promise<void> {
  const failures = await fetchFailures(connectToService(), options.workspace);
  printResult(options, { failures: failures.map((row) => toWireJson(FailureSchema, row)) }, () => formatFailures(failures));
  if (!options.json && failures.length === 0) printNotice('No failures.');
}

async function retryFailures(ids: string[], options: WorkspaceOptions & { all?: boolean }): Promise<void> {
  const { workspace, all = false } = options;
  if (all === ids.length > 0) throw new Error('pass either failure ids or --all, but not both');
  const response = await connectToService().admin.retryFailures({ workspace, ids, all });
  printResult(options, toWireJson(RetryFailuresResponseSchema, response), () => [`${formatCount(response.retried, 'failure')} requeued`]);
  const remainingCount = new Set(ids).size - response.retried;
  if (remainingCount > 0)
    throw new Error(
      `${formatCount(remainingCount, 'id')} could not be retried: the failure does not exist, or its dead letter is still invalid`,
    );
}

export function addFailuresCommand(program: Command): void {
  const addSubcommand = addCommandGroup(program, 'failures', 'list and retry parked messages and dead letters');
  addSubcommand('list', 'list failures with their reasons').action(listFailures);
  addSubcommand('retry [ids...]', 'requeue failures').option('--all', 'requeue every failure in the workspace').action(retryFailures);
}
