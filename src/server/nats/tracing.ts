import type { JsMsg } from '@nats-io/jetstream';
import { context, propagation, ROOT_CONTEXT, type TextMapGetter, trace } from '@opentelemetry/api';
import { decodeSubjectToken, EVENT_SUBJECT_PREFIX } from '../../core/api/nats-subjects.js';
import { ATTR_WORKSPACE, describeMessagingSpan } from '../../infra/telemetry/span-attributes.js';
import { getSpanReference, tracer, withSpan } from '../../infra/telemetry/spans.js';
import { CONSUMER_NAME } from './streams.js';

/** Case-insensitive header lookup. NATS header names are case-sensitive, and clients capitalize them differently. */
export const NATS_HEADER_GETTER: TextMapGetter<JsMsg> = {
  keys: ({ headers }) => headers?.keys() ?? [],
  get: ({ headers }, lowercaseName) => {
    const name = headers?.keys().find((key) => key.toLowerCase() === lowercaseName);
    return name && headers?.get(name);
  },
};

/**
 * Runs `operation` in a span for `batch`, and passes it one span reference per message. A span has only one parent, so in a batch of
 * several messages each publisher's trace continues in a separate span that links to the batch span.
 */
export function withBatchSpan(batch: JsMsg[], operation: (spanReferences: string[]) => Promise<void>): Promise<void> {
  const subject = batch[0]?.subject ?? '';
  const parentContexts = batch.map((message) => propagation.extract(ROOT_CONTEXT, message, NATS_HEADER_GETTER));
  const [spanName, options] = describeMessagingSpan(subject, CONSUMER_NAME, { count: batch.length });
  const links = parentContexts.flatMap((parent) => trace.getSpanContext(parent) ?? []).map((publisher) => ({ context: publisher }));
  const singleParent = batch.length === 1 ? parentContexts[0] : undefined;

  return context.with(singleParent ?? ROOT_CONTEXT, () =>
    withSpan(spanName, { ...options, links }, async (batchSpan) => {
      const attributes = { [ATTR_WORKSPACE]: decodeSubjectToken(subject.slice(EVENT_SUBJECT_PREFIX.length)).workspace };
      batchSpan.setAttributes(attributes);
      const messageSpans = parentContexts.map((parent, i) => {
        if (singleParent || !trace.getSpanContext(parent)) return undefined;
        const [, messageOptions] = describeMessagingSpan(subject, CONSUMER_NAME, { id: String(batch[i]?.seq) });
        return tracer
          .startSpan(spanName, { ...messageOptions, links: [{ context: batchSpan.spanContext() }] }, parent)
          .setAttributes(attributes);
      });
      await operation(messageSpans.map((span) => getSpanReference(span ?? batchSpan))).finally(() => {
        for (const span of messageSpans) span?.end();
      });
    }),
  );
}
