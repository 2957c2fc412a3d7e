import { trace } from '@opentelemetry/api';
import { metrics } from '../infra/telemetry/metrics.js';
import { createRecallAttributes } from '../infra/telemetry/span-attributes.js';
import { canExtract } from '../memory/extraction/extract.js';
import { diagnose } from '../services/admin/diagnose.js';
import { createMemory, updateMemory } from '../services/admin/edit-memories.js';
import { listFailures, retryFailures } from '../services/admin/failures.js';
import { describeCaller } from '../services/admin/get-caller.js';
import { getMemory } from '../services/admin/get-memory.js';
import { getUsage } from '../services/admin/get-usage.js';
import { listChannels } from '../services/admin/list-channels.js';
import { listMembers } from '../services/admin/list-members.js';
import { listMemories } from '../services/admin/list-memories.js';
import { listMessages } from '../services/admin/list-messages.js';
import { getWorkspace, listWorkspaces, updateWorkspace } from '../services/admin/workspaces.js';
import { exportWorkspace } from '../services/backup/export.js';
import { importWorkspace } from '../services/backup/import.js';
import { consolidate } from '../services/consolidate/consolidate.js';
import { deleteWorkspace } from '../services/forget/delete-workspace.js';
import { forget } from '../services/forget/forget.js';
import { ingest } from '../services/ingest/ingest.js';
import { prune } from '../services/prune/prune.js';
import { cancelRebuild, listRebuilds, rebuild, watchRebuild } from '../services/rebuild/rebuild.js';
import { recall } from '../services/recall/recall.js';
import { getSummary } from '../services/recall/summaries/get-summary.js';
import type { AppDependencies } from './dependencies.js';
import { getCaller } from './rpc/auth/authorizer.js';
import type { Probe } from './rpc/health.js';
import type { RpcHandlers } from './rpc/routes.js';

function recordRecallTelemetry<RecallResponse extends { items?: unknown[]; degraded?: string[] }>(
  response: RecallResponse,
): RecallResponse {
  const { items = [], degraded = [] } = response;
  for (const part of degraded) metrics.degraded.inc({ part });
  trace.getActiveSpan()?.setAttributes(createRecallAttributes(items.length, degraded));
  return response;
}

/** Maps each RPC to the service function that implements it. */
export const createRpcHandlers = (deps: AppDependencies): RpcHandlers => ({
  memory: {
    // An Ingest that fails may still have applied its deletions and edits.
    ingest: (request, context) => ingest(deps, request, getCaller(context)).finally(() => deps.eventConsumer?.sweepAfterIngest(request)),
    recall: async (request, context) => recordRecallTelemetry(await recall(deps, request, getCaller(context), context.timeoutMs())),
    getSummary: (request, context) => getSummary(deps, request, getCaller(context)),
    consolidate: (request, { signal }) => consolidate(deps, request, signal),
    rebuild: (request, { signal }) => rebuild(deps, request, signal),
    watchRebuild: (request, { signal }) => watchRebuild(deps, request, signal),
    cancelRebuild: (request) => cancelRebuild(deps, request),
    prune: (request) => prune(deps, request),
    forget: (request, context) => forget(deps, request, getCaller(context)),
  },
  admin: {
    getWorkspace: (request) => getWorkspace(deps, request),
    listWorkspaces: (request, context) => listWorkspaces(deps, request, getCaller(context)),
    updateWorkspace: (request, context) => updateWorkspace(deps, request, getCaller(context)),
    deleteWorkspace: (request) => deleteWorkspace(deps, request),
    listRebuilds: (request, context) => listRebuilds(deps, request, getCaller(context)),
    listMessages: (request, context) => listMessages(deps, request, getCaller(context)),
    listChannels: (request, context) => listChannels(deps, request, getCaller(context)),
    listMembers: (request, context) => listMembers(deps, request, getCaller(context)),
    listMemories: (request, context) => listMemories(deps, request, getCaller(context)),
    getMemory: (request, context) => getMemory(deps, request, getCaller(context)),
    createMemory: (request, context) => createMemory(deps, request, getCaller(context)),
    updateMemory: (request, context) => updateMemory(deps, request, getCaller(context)),
    listFailures: (request, context) => listFailures(deps, request, getCaller(context)),
    retryFailures: (request) => retryFailures(deps, request),
    getUsage: (request, context) => getUsage(deps, request, getCaller(context)),
    export: (request, { signal }) => exportWorkspace(deps, request, signal),
    import: (requests) => importWorkspace(deps, requests),
    getCaller: (_, context) => describeCaller(getCaller(context)),
    diagnose: () => diagnose({ ...deps, canExtract: (chat, context) => canExtract(chat, deps.calendar, context) }),
  },
});

/** The health probe of each configured component, keyed by its name in grpc.health.v1 and in `memoryd_part_up`. */
export const createHealthProbes = ({
  settings,
  store,
  indexHealth,
  embedder,
  reranker,
  chat,
  eventConsumer,
}: AppDependencies): Record<string, Probe> & { store: Probe } => ({
  store: () => store.ping().then(() => store.health.checkFaults()),
  index: () => indexHealth.checkHealth(),
  ...(embedder && { embeddings: () => embedder.isHealthy }),
  ...(reranker && settings.ENABLE_ENHANCED_RETRIEVAL && { reranker: () => reranker.isHealthy }),
  ...(chat && { chat: () => !chat.lastFailure }),
  ...(eventConsumer && { nats: () => eventConsumer.checkHealth() }),
});
