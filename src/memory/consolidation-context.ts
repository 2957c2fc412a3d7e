import type { Calendar, Clock } from '../core/util/time.js';
import type { Settings } from '../infra/config/settings.js';
import { createWorkspaceCalendar, type WorkspaceOverrides } from '../infra/config/workspace-settings.js';
import type { ChatModel } from '../infra/models/chat/chat-model.js';
import type { Embedder } from '../infra/models/embedding/embedder.js';
import type { ModelCallContext } from '../infra/models/usage-meter.js';
import type { SearchIndex } from '../infra/search/search-index.js';
import type { WorkspaceDb } from '../infra/store/dialects/sql-helpers.js';
import { updateEvents } from '../infra/store/queries/events.js';
import type { Store } from '../infra/store/store.js';

/** The dependencies of extraction and reconciliation for one workspace. */
export interface ConsolidationContext {
  settings: Settings;
  store: Store;
  index: SearchIndex;
  chat: ChatModel;
  embedder: Embedder | undefined;
  clock: Clock;
  /** `calendar` and `instructions` come from the workspace's settings. */
  calendar: Calendar;
  instructions: string;
}

/** The part of `ConsolidationContext` that all workspaces share. `chat` is undefined if no chat model is configured. */
export type ConsolidationDependencies = Omit<ConsolidationContext, 'chat' | 'calendar' | 'instructions'> & { chat: ChatModel | undefined };

export const createConsolidationContext = <Dependencies extends ConsolidationDependencies & { chat: ChatModel }>(
  deps: Dependencies,
  workspace: WorkspaceOverrides,
): Dependencies & ConsolidationContext => ({
  ...deps,
  calendar: createWorkspaceCalendar(deps.settings, workspace),
  instructions: workspace.instructions,
});

export type WorkspaceCallContext = Omit<ModelCallContext, 'purpose'>;

/** Like `Promise.all`, but rejects only after every promise has settled, so that the results of billed model calls are stored. */
export async function awaitAllOrThrow<T>(promises: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

export const createEmptyConsolidationCounts = () => ({ messages: 0, created: 0, merged: 0, superseded: 0, dropped: 0, parked: 0 });
export type ConsolidationCounts = ReturnType<typeof createEmptyConsolidationCounts>;

/** Excludes events from consolidation until an operator retries them. `refusalReasonsByEvent` is keyed by the event's `seq`. */
export async function quarantineEvents(db: WorkspaceDb, refusalReasonsByEvent: Map<number, string>, now: number): Promise<void> {
  for (const [seq, parkedReason] of refusalReasonsByEvent) await updateEvents(db, [seq], { parkedAt: now, parkedReason });
}
