import { createSystemDisabledError, createWorkspaceDeletedError } from '../../core/api/errors.js';
import { type Caller, TRUSTED_CALLER } from '../../core/domain/caller.js';
import type { Clock } from '../../core/util/time.js';
import type { Event, IngestRequest } from '../../gen/memory/v1/memory_pb.js';
import { maskSecretsIfEnabled } from '../../infra/config/secret-masking.js';
import { getRetentionStart, type Settings } from '../../infra/config/settings.js';
import type { JobRunner } from '../../infra/jobs/job-runner.js';
import { waitUntilSearchable } from '../../infra/jobs/wait-until-searchable.js';
import type { Embedder } from '../../infra/models/embedding/embedder.js';
import type { Db } from '../../infra/store/dialects/sql-helpers.js';
import { getWorkspaceDeletionTime } from '../../infra/store/queries/tombstones.js';
import { ensureWorkspace, findWorkspace } from '../../infra/store/queries/workspaces.js';
import type { Store } from '../../infra/store/store.js';
import { countEvents } from '../../infra/telemetry/metrics.js';
import { getSpanReference } from '../../infra/telemetry/spans.js';
import { finishPrivacyChanges } from '../../memory/erasure/channel-privacy.js';
import { type IncomingEvent, normalizeEvent } from '../../memory/ingestion/normalize-event.js';
import { storeEvents } from '../../memory/ingestion/store-events.js';
import { assertEventsWritable, resolveOwnerId } from '../../memory/scope-access.js';

export interface IngestDependencies {
  settings: Settings;
  store: Store;
  runner: JobRunner;
  embedder: Embedder | undefined;
  clock: Clock;
}

async function maskEventSecrets(settings: Settings, events: IncomingEvent[]): Promise<IncomingEvent[]> {
  const contents = events.flatMap(({ content }) => content ?? []);
  const maskedTexts = await maskSecretsIfEnabled(settings, ...contents.flatMap(({ text, task }) => [text, task]));
  for (const [i, content] of contents.entries()) Object.assign(content, { text: maskedTexts[2 * i], task: maskedTexts[2 * i + 1] });
  return events;
}

/** Stores validated `events` in one transaction, for both Ingest and the NATS consumer. `sentAt` is set only for NATS events. */
export async function commitEvents(
  deps: IngestDependencies,
  workspace: string,
  events: { event: Event; sentAt?: number; span?: string | undefined }[],
  caller: Caller = TRUSTED_CALLER,
) {
  const { settings, store, runner, clock } = deps;
  const [now, currentSpan] = [clock(), getSpanReference()];
  const incomingEvents = await maskEventSecrets(
    settings,
    events.map(({ event, sentAt = now, span = currentSpan }) => ({
      ...normalizeEvent(event, sentAt, (ownerId) => resolveOwnerId(caller, ownerId)),
      span,
    })),
  );
  // NATS events published before the workspace was deleted must not recreate it, or enter a new workspace with the same name.
  const earliestPublishTime = Math.min(...events.map(({ sentAt = Infinity }) => sentAt));
  const assertNotDeleted = async (kysely: Db) => {
    if (earliestPublishTime < Infinity && earliestPublishTime <= (await getWorkspaceDeletionTime(kysely, workspace)))
      throw createWorkspaceDeletedError();
  };
  const existingWorkspace = await findWorkspace(store.kysely, workspace);
  if (!existingWorkspace) await assertNotDeleted(store.kysely);
  const { id, enabled } = existingWorkspace ?? (await ensureWorkspace(store.kysely, workspace, now));
  const outcome = await store.write(id, async (tx) => {
    await assertNotDeleted(tx.kysely);
    await assertEventsWritable(tx, caller, incomingEvents);
    return storeEvents(tx, incomingEvents, now, enabled && settings.ENABLE_SYSTEM ? getRetentionStart(settings, now) : Infinity);
  });
  if (incomingEvents.some((event) => event.private)) await finishPrivacyChanges(store, id);
  countEvents(earliestPublishTime < Infinity ? 'nats' : 'rpc', outcome.counts);
  runner.scheduleStep('keywords', id);
  runner.scheduleStep('consolidate', id);
  return { workspaceId: id, ...outcome };
}

/** Returns whether the event can erase or restrict stored text: a deletion, an edit, or an event that makes its channel private. */
const isErasingEvent = ({ event }: Event) =>
  event.case === 'deletion' ||
  event.value?.private ||
  event.value?.ownerId ||
  (event.case === 'message' && event.value.editTime !== undefined);

/** Applies the erasures of a request that the disabled service rejects, because its caller may never repeat it. Stores no new text. */
async function applyErasures(deps: IngestDependencies, { workspace, events }: IngestRequest, caller: Caller): Promise<void> {
  const erasingEvents = events.filter(isErasingEvent).map((event) => ({ event }));
  if (erasingEvents.length > 0 && (await findWorkspace(deps.store.kysely, workspace)))
    await commitEvents(deps, workspace, erasingEvents, caller);
}

export async function ingest(deps: IngestDependencies, request: IngestRequest, caller: Caller) {
  if (!deps.settings.ENABLE_SYSTEM) {
    await applyErasures(deps, request, caller);
    throw createSystemDisabledError();
  }
  if (request.events.length === 0) return { searchable: true };
  const { workspaceId, counts, seqs } = await commitEvents(
    deps,
    request.workspace,
    request.events.map((event) => ({ event })),
    caller,
  );
  return { ...counts, searchable: !request.async && (await waitUntilSearchable(deps, workspaceId, seqs)) };
}
