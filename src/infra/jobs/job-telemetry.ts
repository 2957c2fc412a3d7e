import type { Store } from '../store/store.js';
import { metrics } from '../telemetry/metrics.js';
import { ATTR_WORKSPACE, describeJobSpan } from '../telemetry/span-attributes.js';
import { getErrorType, withSpan } from '../telemetry/spans.js';

/** Runs a job step with a span and metrics. `reportError` is called inside the span, so that its log line has the trace id. */
export const runWithTelemetry = <T>(
  store: Store,
  task: string,
  workspaceId: number,
  work: () => Promise<T>,
  reportError: (error: unknown) => void,
) =>
  withSpan(...describeJobSpan(task), async (span) => {
    if (span.isRecording()) span.setAttributes({ [ATTR_WORKSPACE]: await store.getWorkspaceName(workspaceId) });
    const stopTimer = metrics.jobDuration.startTimer({ task });
    try {
      return await work();
    } catch (error) {
      metrics.jobFailures.inc({ task, reason: getErrorType(error) });
      reportError(error);
      throw error;
    } finally {
      stopTimer();
    }
  });
