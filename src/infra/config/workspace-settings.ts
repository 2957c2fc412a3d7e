import { createSystemDisabledError, ServiceError } from '../../core/api/errors.js';
import { Calendar } from '../../core/util/time.js';
import type { Settings } from './settings.js';

/** Per-workspace overrides of the service settings. A null field inherits the service setting. */
export interface WorkspaceOverrides {
  enabled: 0 | 1;
  timeZone: string | null;
  messageThreshold: number | null;
  timeThresholdMs: number | null;
  instructions: string;
}

export const DEFAULT_WORKSPACE_OVERRIDES: WorkspaceOverrides = {
  enabled: 1,
  timeZone: null,
  messageThreshold: null,
  timeThresholdMs: null,
  instructions: '',
};

/** Per-workspace daily budgets, set by the operator. Null inherits the service setting. Exports do not include them. */
export interface WorkspaceBudgets {
  tokenBudget: number | null;
  costBudget: number | null;
}

export const resolveBudgets = (settings: Settings, workspace: WorkspaceBudgets) => ({
  tokens: workspace.tokenBudget ?? settings.DAILY_TOKEN_BUDGET,
  costUsd: workspace.costBudget ?? settings.DAILY_COST_BUDGET ?? Infinity,
});

export const createWorkspaceCalendar = (settings: Settings, { timeZone }: WorkspaceOverrides) =>
  new Calendar(timeZone ?? settings.TIME_ZONE);

export function assertMemoryEnabled(settings: Settings, workspace?: WorkspaceOverrides): void {
  if (!settings.ENABLE_SYSTEM) throw createSystemDisabledError();
  if (workspace?.enabled === 0)
    throw new ServiceError('WORKSPACE_DISABLED', 'memory is disabled for this workspace', {
      remedy: 'set `enabled` with UpdateWorkspace',
    });
}
