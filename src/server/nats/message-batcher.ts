import { EventEmitter, once } from 'node:events';
import type { JsMsg } from '@nats-io/jetstream';
import PQueue from 'p-queue';
import { hasErrorReason } from '../../core/api/errors.js';
import { EVENT_SUBJECT_PREFIX } from '../../core/api/nats-subjects.js';
import { computeBackoffMs, SECOND } from '../../core/util/time.js';
import type { Envelope } from './decode-message.js';
import { NATS_HEADER_GETTER, withBatchSpan } from './tracing.js';

const MAX_UNACKED_MESSAGES = 2000;
const MAX_UNACKED_BYTES = 16 * 2 ** 20;
const MAX_CONCURRENT_WORKSPACES = 4;
const MAX_REDELIVERY_DELAY_MS = 5 * SECOND;

function toEnvelope(message: JsMsg, span: string | undefined): Envelope {
  const publishedAt = message.time.getTime();
  return {
    subjectToken: message.subject.slice(EVENT_SUBJECT_PREFIX.length),
    contentType: String(NATS_HEADER_GETTER.get(message, 'content-type') ?? ''),
    payload: message.data,
    // Sequence numbers restart when a stream is recreated, so the key includes the publish time.
    deduplicationKey: `${publishedAt}-${message.seq}`,
    publishedAt,
    span,
  };
}

/** Groups delivered messages into one batch per workspace, and acknowledges a batch after `handleBatch` resolves. */
export class MessageBatcher {
  readonly #pendingBySubject = new Map<string, JsMsg[]>();
  readonly #unackedMessages = new Set<JsMsg>();
  readonly #queue = new PQueue({ concurrency: MAX_CONCURRENT_WORKSPACES });
  readonly #batchEmitter = new EventEmitter();
  #unackedBytes = 0;

  constructor(
    private readonly handleBatch: (subjectToken: string, envelopes: Envelope[]) => Promise<void>,
    private readonly logError: (error: unknown) => void,
  ) {}

  /** Queues `message`. Applies backpressure: resolves only when the unacknowledged messages are below the count and byte limits. */
  async addMessage(message: JsMsg): Promise<void> {
    this.#unackedMessages.add(message);
    this.#unackedBytes += message.data.length;
    const pendingMessages = this.#pendingBySubject.get(message.subject);
    if (pendingMessages) pendingMessages.push(message);
    else this.#scheduleBatch(message.subject, [message]);
    while (this.#unackedMessages.size >= MAX_UNACKED_MESSAGES || this.#unackedBytes >= MAX_UNACKED_BYTES)
      await once(this.#batchEmitter, 'settled');
  }

  /** Resets the ack timer of every unacknowledged message, so that the server does not redeliver it to another replica. */
  extendAckDeadlines(): void {
    for (const message of this.#unackedMessages) message.working();
  }

  waitUntilIdle(): Promise<void> {
    return this.#queue.onIdle();
  }

  #scheduleBatch(subject: string, pendingMessages: JsMsg[]): void {
    this.#pendingBySubject.set(subject, pendingMessages);
    void this.#queue.add(async () => {
      const batch = pendingMessages.splice(0);
      // An ack or nak throws if the connection is closed. The server then redelivers the message.
      await this.#processBatch(batch).catch(this.logError);
      for (const message of batch) {
        this.#unackedMessages.delete(message);
        this.#unackedBytes -= message.data.length;
      }
      this.#batchEmitter.emit('settled');
      if (pendingMessages.length > 0) this.#scheduleBatch(subject, pendingMessages);
      else this.#pendingBySubject.delete(subject);
    });
  }

  async #processBatch(batch: JsMsg[]): Promise<void> {
    try {
      await withBatchSpan(batch, (spans) => {
        const envelopes = batch.map((message, i) => toEnvelope(message, spans[i]));
        return this.handleBatch(envelopes[0]?.subjectToken ?? '', envelopes);
      });
    } catch (error) {
      this.logError(error);
      // Unless a dependency is down, retry each message separately, so that one failing message does not block the batch.
      const isOutage = hasErrorReason(error, 'STORE_UNAVAILABLE') || hasErrorReason(error, 'NATS_UNAVAILABLE');
      if (batch.length > 1 && !isOutage) for (const message of batch) await this.#processBatch([message]);
      else for (const message of batch) message.nak(Math.min(computeBackoffMs(message.info.deliveryCount), MAX_REDELIVERY_DELAY_MS));
      return;
    }
    for (const message of batch) message.ack();
  }
}
