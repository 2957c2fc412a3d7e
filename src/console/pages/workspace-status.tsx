import type { Workspace } from '../../client/messages.js';
import { Badge, Reason, Statistics, type Tone } from '../components/display.js';
import { countTokens, formatCompactNumber, formatCost, formatNumber, formatTimestamp } from '../format.js';
import { t } from '../locales/index.js';
import { buildHref } from '../router.js';

const labels = t.workspaces;

function getHealth({ settings, lastError, parked, unindexed }: Workspace): [Tone, string] {
  if (!settings?.enabled) return ['neutral', labels.disabled];
  if (lastError) return ['error', labels.failing];
  if (parked > 0) return ['warning', labels.hasParked];
  return unindexed > 0 ? ['warning', labels.indexing] : ['success', labels.healthy];
}

export function HealthBadge({ status }: { status: Workspace }) {
  const [tone, label] = getHealth(status);
  return <Badge tone={tone}>{label}</Badge>;
}

/** The counts, today's usage and the last error of a workspace. */
export function WorkspaceStatus({ status }: { status: Workspace }) {
  const { name: workspace, parked, lastError, usageToday } = status;
  return (
    <>
      <Statistics
        statistics={[
          [t.messages, formatNumber(status.messages)],
          [t.pages.memories, formatNumber(status.memories)],
          [labels.unindexed, formatNumber(status.unindexed)],
          [labels.unconsolidated, formatNumber(status.unconsolidated)],
          [labels.deferred, formatNumber(status.deferred)],
          [labels.parked, parked > 0 ? <a href={buildHref('failures', { workspace })}>{formatNumber(parked)}</a> : 0],
          [labels.tokensToday, formatCompactNumber(countTokens(usageToday))],
          [labels.costToday, formatCost(usageToday)],
        ]}
      />
      {lastError && (
        <div class="notice error">
          <div>
            <strong>{labels.formatLastError(formatTimestamp(status.lastErrorTime))}</strong>
            <Reason reason={status.lastErrorReason} detail={lastError} />
          </div>
        </div>
      )}
    </>
  );
}
