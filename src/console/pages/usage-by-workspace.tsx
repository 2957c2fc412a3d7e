import type { CallOptions } from '@connectrpc/connect';
import { Dimension } from '../../client/messages.js';
import { fetchAllPages } from '../../client/pagination.js';
import { admin, catchNotFound } from '../api.js';
import { DialogButton } from '../components/dialog-button.js';
import { Statistics } from '../components/display.js';
import { Await } from '../components/states.js';
import { countTokens, formatCost, formatCostBudget, formatNumber } from '../format.js';
import { useLoad } from '../hooks.js';
import { t } from '../locales/index.js';
import { buildRelativeHref } from '../router.js';
import { useSession } from '../session.js';
import { SettingsDialog } from './settings-dialog.js';

const labels = t.usage;
const MAX_WORKSPACE_COUNT = 20;

type DayRange = { startDay: string | undefined; endDay: string | undefined };

/** Returns the workspaces of highest cost, then of most tokens, each with its status. */
async function loadTopWorkspaces(range: DayRange, options: CallOptions) {
  const rows = await fetchAllPages(
    (paging) => admin.getUsage({ ...range, groupBy: [Dimension.WORKSPACE], ...paging }, options),
    (page) => page.rows,
  );
  rows.sort((a, b) => (b.usage?.costUsd ?? 0) - (a.usage?.costUsd ?? 0) || countTokens(b.usage) - countTokens(a.usage));
  const topRows = await Promise.all(
    rows.slice(0, MAX_WORKSPACE_COUNT).map(async ({ workspace, usage }) => ({
      ...{ workspace, usage },
      status: workspace ? (await catchNotFound(admin.getWorkspace({ workspace }, options)))?.workspace : undefined,
    })),
  );
  return { topRows, omittedCount: rows.length - topRows.length };
}

export function UsageByWorkspace(range: DayRange) {
  const { isAdmin } = useSession();
  const rowsState = useLoad((options) => loadTopWorkspaces(range, options), [range]);
  return (
    <section class="card" aria-label={labels.byWorkspace}>
      <h2>{labels.byWorkspace}</h2>
      <Await loadState={rowsState}>
        {({ topRows, omittedCount }) => (
          <ol class="entries">
            {topRows.map(({ workspace, usage, status }) => (
              <li key={workspace} class="workspace-usage">
                <h3>
                  {workspace ? (
                    <a href={buildRelativeHref({ workspace })}>
                      <bdi>{workspace}</bdi>
                    </a>
                  ) : (
                    labels.noWorkspace
                  )}
                </h3>
                <Statistics
                  statistics={[
                    [t.cost, formatCost(usage)],
                    [t.tokens, formatNumber(countTokens(usage))],
                    [t.settings.costBudget, status ? formatCostBudget(status.settings?.dailyCostBudget) : '–'],
                    [t.settings.tokenBudget, status ? formatNumber(status.settings?.dailyTokenBudget ?? 0) : '–'],
                  ]}
                />
                {isAdmin && status && (
                  <DialogButton label={labels.setBudgets}>
                    {(onClose) => <SettingsDialog status={status} section="budgets" onSaved={rowsState.reload} onClose={onClose} />}
                  </DialogButton>
                )}
              </li>
            ))}
            {omittedCount > 0 && <li class="muted">{labels.formatOmittedWorkspaces(formatNumber(omittedCount))}</li>}
          </ol>
        )}
      </Await>
    </section>
  );
}
