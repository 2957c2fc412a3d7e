import { trace } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import { type Logger, pino } from 'pino';
import { ServiceError } from '../../core/api/errors.js';
import { MINUTE } from '../../core/util/time.js';

export type { Logger };

function getTraceIds() {
  const spanContext = trace.getActiveSpan()?.spanContext();
  return spanContext && trace.isSpanContextValid(spanContext) ? { trace_id: spanContext.traceId, span_id: spanContext.spanId } : {};
}

/** Creates a logger that writes JSON lines to stderr. Log ids, counts and error reasons, never user content. */
export const createLogger = (level: string): Logger =>
  pino(
    {
      level,
      base: null,
      mixin: getTraceIds,
      formatters: { level: (label) => ({ level: label }) },
      timestamp: pino.stdTimeFunctions.isoTime,
    },
    process.stderr,
  );

/**
 * Returns a function that logs each distinct background error at most once a minute. During an outage the same error recurs every second.
 */
export function createThrottledErrorLogger(log: Logger): (error: unknown, fields?: object) => void {
  const recentErrors = new LRUCache<string, true>({ max: 100, ttl: MINUTE });
  return (error, fields = {}) => {
    const deduplicationKey = JSON.stringify([fields, String(error)]);
    if (recentErrors.has(deduplicationKey)) return;
    recentErrors.set(deduplicationKey, true);
    if (error instanceof ServiceError) log.warn({ ...fields, reason: error.reason }, error.message);
    else log.error({ ...fields, stack: (error as Error).stack }, 'background work failed');
  };
}
