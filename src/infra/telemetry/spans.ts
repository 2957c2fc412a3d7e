import { type Link, type Span, type SpanOptions, SpanStatusCode, TraceFlags, trace } from '@opentelemetry/api';
import { ServiceError } from '../../core/api/errors.js';

export const tracer = trace.getTracer('memoryd');

/** Returns a low-cardinality error name for use as a metric label or span attribute. */
export const getErrorType = (error: unknown) =>
  error instanceof ServiceError ? error.reason : (error as Error | undefined)?.name === 'AbortError' ? 'CANCELLED' : 'INTERNAL';

/**
 * Runs `work` in a new active span. On failure, the span records only ServiceError messages other than INVALID_FIELD, because any other
 * message may quote user content.
 */
export const withSpan = <T>(name: string, options: SpanOptions, work: (span: Span) => Promise<T>): Promise<T> =>
  tracer.startActiveSpan(name, options, async (span) => {
    try {
      return await work(span);
    } catch (error) {
      const isMessageSafe = error instanceof ServiceError && error.reason !== 'INVALID_FIELD';
      span
        .setAttribute('error.type', getErrorType(error))
        .setStatus({ code: SpanStatusCode.ERROR, message: isMessageSafe ? error.message : '' });
      throw error;
    } finally {
      span.end();
    }
  });

/**
 * Serializes the ids of `span` for storage in SQL, so that later work on any replica can link to it. Returns '' if the span is not sampled.
 */
export function getSpanReference(span = trace.getActiveSpan()): string {
  const { traceId, spanId, traceFlags = 0 } = span?.spanContext() ?? {};
  return traceFlags & TraceFlags.SAMPLED ? `${traceId}-${spanId}` : '';
}

export const createSpanLinks = (references: Iterable<string>): Link[] =>
  [...new Set(references)].filter(Boolean).map((reference) => {
    const [traceId = '', spanId = ''] = reference.split('-');
    return { context: { traceId, spanId, traceFlags: TraceFlags.SAMPLED } };
  });
