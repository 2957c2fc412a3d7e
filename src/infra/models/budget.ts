import { setTimeout as sleep } from 'node:timers/promises';
import { ServiceError } from '../../core/api/errors.js';
import { addCounts } from '../../core/domain/usage.js';
import { SECOND } from '../../core/util/time.js';
import type { Settings } from '../config/settings.js';
import { resolveBudgets } from '../config/workspace-settings.js';
import { addReservation, type ReservedUsage } from '../store/queries/budget-reservations.js';
import { getWorkspace } from '../store/queries/workspaces.js';
import type { Store } from '../store/store.js';
import { type ModelCallContext, SELF_TEST_CONTEXT, type UsageMeter } from './usage-meter.js';

/** The mean delay between attempts. It is randomized, because simultaneous attempts on two replicas can block each other. */
const RESERVATION_RETRY_MS = 100;
/** How long a reservation outlives the timeout of its call, so that the usage can be saved first. */
const EXPIRY_MARGIN_MS = 10 * SECOND;

/** The maximum usage of a model call that has not started yet. */
export interface ExpectedUsage {
  chatTokens: number;
  /** If the model's price is unknown, the error to throw when a cost budget applies. */
  costUsd: number | ServiceError;
  timeoutMs: number;
}

const createBudgetSpentError = (limitDescription: string, setting: string) =>
  new ServiceError(
    'BUDGET_SPENT',
    `the daily budget of ${limitDescription} is exhausted: model calls resume tomorrow, or raise MEMORY_${setting} or the workspace's budget`,
  );

/** Enforces each workspace's daily budgets for chat tokens and cost. */
export class BudgetEnforcer {
  /** Reservations by workspace id, if the store is not shared with other replicas. */
  readonly #localReservations = new Map<number, Set<ReservedUsage>>();

  constructor(private readonly deps: { settings: Settings; store: Store; meter: UsageMeter }) {}

  /**
   * Reserves `expectedUsage`, and runs `callModel` once today's usage plus the other reservations is below the workspace's budgets. Throws
   * BUDGET_SPENT if today's usage alone has reached a budget.
   */
  async runWithinBudget<T>(
    { workspaceId, signal }: ModelCallContext,
    expectedUsage: ExpectedUsage,
    callModel: () => Promise<T>,
  ): Promise<T> {
    const { settings, store, meter } = this.deps;
    if (workspaceId === SELF_TEST_CONTEXT.workspaceId) return callModel();
    const isChat = expectedUsage.chatTokens > 0;
    const usage = {
      chatTokens: expectedUsage.chatTokens,
      costUsd: expectedUsage.costUsd instanceof ServiceError ? 0 : expectedUsage.costUsd,
    };
    for (;;) {
      signal?.throwIfAborted();
      const budgets = resolveBudgets(settings, await getWorkspace(store.getRecallDb(workspaceId)));
      const maxTokens = isChat ? budgets.tokens : Infinity;
      const maxCostUsd = expectedUsage.costUsd === 0 ? Infinity : budgets.costUsd;
      if (!isChat && maxCostUsd === Infinity) return callModel();
      if (maxCostUsd < Infinity && expectedUsage.costUsd instanceof ServiceError) throw expectedUsage.costUsd;

      // A call saves its usage before it releases its reservation. Reading in the opposite order counts every call at least once.
      const { otherReservations, release } = await this.#reserve(workspaceId, usage, expectedUsage.timeoutMs);
      try {
        const { all, chat } = await meter.getUsageToday(workspaceId);
        const totalUsage = { chatTokens: chat.inputTokens + chat.outputTokens, costUsd: all.costUsd };
        if (totalUsage.chatTokens >= maxTokens) throw createBudgetSpentError(`${maxTokens} chat tokens`, 'DAILY_TOKEN_BUDGET');
        if (totalUsage.costUsd >= maxCostUsd) throw createBudgetSpentError(`$${maxCostUsd}`, 'DAILY_COST_BUDGET');
        for (const other of otherReservations) addCounts(totalUsage, other);
        if (totalUsage.chatTokens < maxTokens && totalUsage.costUsd < maxCostUsd) return await callModel();
      } finally {
        // A failure must not discard a paid response: the next flush retries the rows, and the reservation expires.
        await meter.flush().catch(() => {});
        await release().catch(() => {});
      }
      await sleep(RESERVATION_RETRY_MS * (0.5 + Math.random()));
    }
  }

  async #reserve(workspaceId: number, usage: ReservedUsage, timeoutMs: number) {
    const { store } = this.deps;
    if (store.shared) return addReservation(store.getWorkspaceDb(workspaceId), usage, timeoutMs + EXPIRY_MARGIN_MS);
    const reservations = this.#localReservations.getOrInsert(workspaceId, new Set());
    const otherReservations = [...reservations];
    reservations.add(usage);
    const release = async () => {
      reservations.delete(usage);
      if (reservations.size === 0) this.#localReservations.delete(workspaceId);
    };
    return { otherReservations, release };
  }
}
