import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { createInvalidFieldError, ServiceError } from '../../core/api/errors.js';
import { LIMITS } from '../../core/api/limits.js';
import { fetchPage } from '../../core/api/pagination.js';
import { parseStoredFailure } from '../../core/api/stored-failure.js';
import type { Caller } from '../../core/domain/caller.js';
import { toProtoUsage } from '../../core/domain/usage.js';
import { countCodePoints, sanitizeText } from '../../core/text/strings.js';
import { type Clock, HOUR } from '../../core/util/time.js';
import type { GetWorkspaceRequest, ListWorkspacesRequest, UpdateWorkspaceRequest } from '../../gen/memory/v1/admin_pb.js';
import { maskSecretsIfEnabled } from '../../infra/config/secret-masking.js';
import { getLookbackStart, type Settings } from '../../infra/config/settings.js';
import { timeZoneSchema } from '../../infra/config/value-parsers.js';
import {
  DEFAULT_WORKSPACE_OVERRIDES,
  resolveBudgets,
  type WorkspaceBudgets,
  type WorkspaceOverrides,
} from '../../infra/config/workspace-settings.js';
import type { JobRunner } from '../../infra/jobs/job-runner.js';
import type { UsageMeter } from '../../infra/models/usage-meter.js';
import type { Indexer } from '../../infra/search/indexer.js';
import { countWorkspaceItems } from '../../infra/store/queries/counters.js';
import { countPendingItems } from '../../infra/store/queries/index-state.js';
import { getLastJobError } from '../../infra/store/queries/job-errors.js';
import * as workspaces from '../../infra/store/queries/workspaces.js';
import type { WorkspaceRow } from '../../infra/store/schema.js';
import type { Store } from '../../infra/store/store.js';

interface WorkspaceAdminDependencies {
  settings: Settings;
  store: Store;
  indexer: Indexer;
  meter: UsageMeter;
  runner: JobRunner;
  clock: Clock;
}

async function toProtoWorkspace({ settings, store, indexer, meter, clock }: WorkspaceAdminDependencies, workspace: WorkspaceRow) {
  const db = store.getWorkspaceDb(workspace.id);
  const storedCounts = await countWorkspaceItems(db, getLookbackStart(settings, clock()));
  const budgets = resolveBudgets(settings, workspace);
  const error = await getLastJobError(db);
  const failure = parseStoredFailure(error?.message ?? '');
  return {
    name: workspace.name,
    ...storedCounts,
    // Until the index is recreated, the rows' indexed revisions refer to the previous index, so every item counts as unindexed.
    unindexed: indexer.isIndexCurrent(workspace)
      ? await countPendingItems(db, indexer.stages)
      : storedCounts.messages + storedCounts.memories,
    dropped: workspace.droppedProposals,
    lastError: error && `${error.job}: ${failure.message}`,
    lastErrorReason: failure.reason,
    indexingFailed: error?.job === 'keywords' || error?.job === 'vectors',
    lastErrorTime: error && timestampFromMs(error.time),
    usageToday: toProtoUsage((await meter.getUsageToday(workspace.id)).all),
    settings: {
      enabled: settings.ENABLE_SYSTEM && workspace.enabled === 1,
      timeZone: workspace.timeZone ?? settings.TIME_ZONE,
      consolidationMsgThreshold: workspace.messageThreshold ?? settings.CONSOLIDATION_MSG_THRESHOLD,
      consolidationTimeThresholdHours:
        workspace.timeThresholdMs === null ? settings.CONSOLIDATION_TIME_THRESHOLD_HOURS : workspace.timeThresholdMs / HOUR,
      instructions: workspace.instructions,
      dailyTokenBudget: BigInt(budgets.tokens),
      dailyCostBudget: budgets.costUsd < Infinity ? budgets.costUsd : undefined,
    },
  };
}

export async function getWorkspace(deps: WorkspaceAdminDependencies, request: GetWorkspaceRequest) {
  return { workspace: await toProtoWorkspace(deps, await workspaces.requireWorkspace(deps.store.kysely, request.workspace)) };
}

export async function listWorkspaces(deps: WorkspaceAdminDependencies, request: ListWorkspacesRequest, caller: Caller) {
  const { rows, nextPageToken } = await fetchPage({
    request,
    queryKey: ['workspaces'],
    fetchRows: (afterId = 0, limit) => workspaces.listWorkspaces(deps.store, caller.workspaces, afterId, limit),
    getCursor: ({ id }) => id,
  });
  return { workspaces: await Array.fromAsync(rows, (row) => toProtoWorkspace(deps, row)), nextPageToken };
}

async function parseSettingChanges(
  settings: Settings,
  request: UpdateWorkspaceRequest,
): Promise<Partial<WorkspaceOverrides & WorkspaceBudgets>> {
  const {
    enabled,
    timeZone: zone,
    consolidationMsgThreshold: messageThreshold,
    consolidationTimeThresholdHours: timeThresholdHours,
    instructions,
  } = request;
  const timeZoneError = zone === undefined ? undefined : timeZoneSchema.safeParse(zone).error?.issues[0]?.message;
  if (timeZoneError) throw createInvalidFieldError('timeZone', timeZoneError);
  if (messageThreshold === 0) throw createInvalidFieldError('consolidationMsgThreshold', 'must be at least 1');
  if (countCodePoints(instructions ?? '') > LIMITS.writtenText)
    throw createInvalidFieldError('instructions', `is longer than ${LIMITS.writtenText} characters: shorten it`);
  return {
    ...(request.reset && { ...DEFAULT_WORKSPACE_OVERRIDES, tokenBudget: null, costBudget: null }),
    ...(request.dailyTokenBudget !== undefined && { tokenBudget: Number(request.dailyTokenBudget) }),
    ...(request.dailyCostBudget !== undefined && { costBudget: request.dailyCostBudget }),
    ...(enabled !== undefined && { enabled: enabled ? 1 : 0 }),
    ...(zone !== undefined && { timeZone: zone }),
    ...(messageThreshold !== undefined && { messageThreshold }),
    ...(timeThresholdHours !== undefined && { timeThresholdMs: Math.round(timeThresholdHours * HOUR) }),
    ...(instructions !== undefined && { instructions: (await maskSecretsIfEnabled(settings, sanitizeText(instructions)))[0] }),
  };
}

export async function updateWorkspace(deps: WorkspaceAdminDependencies, request: UpdateWorkspaceRequest, caller: Caller) {
  const { settings, store, runner, clock } = deps;
  const changes = await parseSettingChanges(settings, request);
  if (Object.keys(changes).length === 0) throw createInvalidFieldError('the request', 'must give a setting to change, or set reset');
  const { id } = await workspaces.ensureWorkspace(store.kysely, request.workspace, clock());
  await store.write(id, async (tx) => {
    const workspace = await workspaces.getWorkspace(tx);
    const [oldBudgets, newBudgets] = [resolveBudgets(settings, workspace), resolveBudgets(settings, { ...workspace, ...changes })];
    // A token limited to specific workspaces must not be able to raise the budgets that limit it.
    if (caller.workspaces && (newBudgets.tokens > oldBudgets.tokens || newBudgets.costUsd > oldBudgets.costUsd))
      throw new ServiceError(
        'PERMISSION_DENIED',
        'a token for all workspaces is required to raise a budget (dailyTokenBudget or dailyCostBudget)',
      );
    await workspaces.updateWorkspace(tx, changes);
  });
  runner.resetBackoff(id);
  return { workspace: await toProtoWorkspace(deps, await workspaces.getWorkspace(store.getWorkspaceDb(id))) };
}
