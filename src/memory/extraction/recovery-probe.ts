import type { ConsolidationContext, WorkspaceCallContext } from '../consolidation-context.js';
import { createReconciliationTask } from '../reconciliation/reconciliation-prompt.js';
import { sendControlRequest } from './bisecting-request.js';
import { createExtractionTask } from './extract.js';

/**
 * Repeats the control request that last failed for the workspace, if any, and throws if it fails again. A model that returns invalid
 * replies still bills them, so a retry must not send whole batches to it.
 */
export async function assertModelRecovered(deps: ConsolidationContext, callContext: WorkspaceCallContext): Promise<void> {
  const purpose = deps.chat.failedControlPurposes.get(callContext.workspaceId);
  if (purpose === 'extract') await sendControlRequest(deps.chat, createExtractionTask(deps), { ...callContext, purpose });
  if (purpose === 'reconcile') await sendControlRequest(deps.chat, createReconciliationTask(deps.calendar), { ...callContext, purpose });
}
