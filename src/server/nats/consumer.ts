import { setTimeout as sleep } from 'node:timers/promises';
import { create, toJsonString } from '@bufbuild/protobuf';
import { type JetStreamManager, jetstreamManager } from '@nats-io/jetstream';
import { millis, type NatsConnection } from '@nats-io/transport-node';
import { createSystemDisabledError, ServiceError } from '../../core/api/errors.js';
import { LIMITS } from '../../core/api/limits.js';
import { decodeSubjectToken, encodeSubjectToken } from '../../core/api/nats-subjects.js';
import { truncateText } from '../../core/text/strings.js';
import { SECOND, withTimeout } from '../../core/util/time.js';
import type { IngestRequest } from '../../gen/memory/v1/memory_pb.js';
import { type RebuildProgress, RebuildResponseSchema } from '../../gen/memory/v1/rebuild_pb.js';
import { createThrottledErrorLogger, type Logger } from '../../infra/telemetry/logger.js';
import type { DeadLetterFilter } from '../../memory/erasure/index-purge.js';
import type { DeadLetters } from '../../services/admin/failures.js';
import type { IngestDependencies } from '../../services/ingest/ingest.js';
import { connectToNats, toNatsUnavailableError } from './connection.js';
import { DeadLetterSweeper } from './dead-letter-sweeper.js';
import { type DeadLetter, DeadLetterStream } from './dead-letters.js';
import { type Envelope, extractEventSources, replacesText } from './decode-message.js';
import { MessageBatcher } from './message-batcher.js';
import { findObsoleteRejections } from './obsolete-rejections.js';
import { formatPayload } from './payload.js';
import { storeEnvelopes } from './store-messages.js';
import { CONSUMER_NAME, EVENT_STREAM, ensureStreams } from './streams.js';

const MAX_MESSAGES_PER_PULL = 200;
const PULL_TIMEOUT_MS = 10 * SECOND;
const RECONNECT_DELAY_MS = SECOND;
const FLUSH_TIMEOUT_MS = 2 * SECOND;
/** How often the ack deadlines are extended within one `ack_wait` period. */
const ACK_EXTENSIONS_PER_PERIOD = 3;
/** How long a deletion or an edit waits for the sweep of dead letters, which then continues in the background. */
const SWEEP_WAIT_MS = SECOND;
/** A failed message is redelivered within 5 seconds, so a failure that has not recurred for this long has ended. */
const BATCH_FAILURE_TTL_MS = 10 * SECOND;
/** An event stream with less free space than this fraction of its `max_bytes` is reported as full. */
const MIN_FREE_STREAM_RATIO = 0.05;

interface Session {
  connection: NatsConnection;
  manager: JetStreamManager;
  deadLetters: DeadLetterStream;
}

/** Ingests events from JetStream and manages the dead letters. Reconnects after any failure until it is stopped. */
export class EventConsumer implements DeadLetters {
  readonly #sweeper: DeadLetterSweeper;
  readonly #stopController = new AbortController();
  readonly #logError: (error: unknown) => void;
  #session: Session | undefined;
  #lastError: unknown = 'not connected yet';
  #batchFailure: { error: unknown; time: number } | undefined;
  #reconnectLoop: Promise<void> | undefined;

  constructor(private readonly deps: IngestDependencies & { log: Logger }) {
    this.#logError = createThrottledErrorLogger(deps.log);
    this.#sweeper = new DeadLetterSweeper(deps, (operation) => this.#withSession(({ deadLetters }) => operation(deadLetters)));
  }

  /**
   * Resolves after the first connection attempt, so that the streams exist (if NATS is reachable) when the service reports that it is
   * listening.
   */
  start(): Promise<void> {
    const { signal } = this.#stopController;
    return new Promise((resolveFirstAttempt) => {
      this.#reconnectLoop = (async () => {
        while (!signal.aborted) {
          await this.#runSession(resolveFirstAttempt).catch((error) => {
            this.#lastError = error;
            if (!signal.aborted) this.#logError(toNatsUnavailableError(error));
          });
          resolveFirstAttempt();
          await sleep(RECONNECT_DELAY_MS, undefined, { signal }).catch(() => {});
        }
      })();
    });
  }

  /** Stops pulling messages, and waits until those already received are processed and acknowledged. */
  async stop(): Promise<void> {
    this.#stopController.abort();
    await this.#reconnectLoop;
  }

  getBacklog(): Promise<{ waiting: number; deadLetters: number }> {
    return this.#withSession(async ({ manager, deadLetters }) => {
      const { num_pending, num_ack_pending } = await manager.consumers.info(EVENT_STREAM, CONSUMER_NAME);
      return { waiting: num_pending + num_ack_pending, deadLetters: await deadLetters.countDeadLetters() };
    });
  }

  /** Like `getBacklog`, but also rejects if events cannot be published or dead-lettered. */
  async checkHealth(): ReturnType<EventConsumer['getBacklog']> {
    const [backlog, { config, state }] = await Promise.all([
      this.getBacklog(),
      this.#withSession(({ manager }) => manager.streams.info(EVENT_STREAM)),
    ]);
    if (config.max_bytes > 0 && state.bytes > config.max_bytes * (1 - MIN_FREE_STREAM_RATIO))
      throw new ServiceError('NATS_UNAVAILABLE', `the stream ${EVENT_STREAM} is full (${state.bytes} of ${config.max_bytes} bytes)`, {
        remedy: 'fix the other failing checks, so that its events are stored, or raise its max_bytes',
      });
    if (this.#batchFailure && performance.now() - this.#batchFailure.time < BATCH_FAILURE_TTL_MS) throw this.#batchFailure.error;
    return backlog;
  }

  /** Deletes the dead letters of the messages that `request` has deleted or edited. Never rejects: a failed sweep is retried later. */
  async sweepAfterIngest({ workspace, events }: IngestRequest): Promise<void> {
    if (events.some(replacesText)) await this.#sweepWorkspace(workspace);
  }

  async sweepAllIfDue(): Promise<void> {
    if (this.#session) await this.#sweeper.sweepAllIfDue();
  }

  list(workspace: string, afterSeq: number, limit: number): ReturnType<DeadLetters['list']> {
    return this.#withSession(async ({ deadLetters }) => {
      const failures = [];
      for await (const { seq, time, reason, envelope } of deadLetters.iterateDeadLetters(workspace, afterSeq + 1)) {
        const [firstSource, secondSource] = extractEventSources(envelope);
        const source = firstSource && !secondSource ? { channel: firstSource.channel, id: firstSource.id } : undefined;
        const text = truncateText(formatPayload(envelope), LIMITS.failureText);
        if (failures.push({ seq, time, reason, source, text }) === limit) break;
      }
      return failures;
    });
  }

  retry(workspace: string, seqs: number[] | 'all'): Promise<number> {
    return this.#withSession(async ({ deadLetters }) => {
      let storedCount = 0;
      const retryDeadLetter = async ({ seq, envelope }: DeadLetter) => {
        if (!this.deps.settings.ENABLE_SYSTEM) throw createSystemDisabledError();
        if ((await storeEnvelopes(this.deps, envelope.subjectToken, [envelope])).rejections.length > 0) return;
        await deadLetters.deleteDeadLetter(seq);
        storedCount++;
      };
      if (seqs === 'all') for await (const deadLetter of deadLetters.iterateDeadLetters(workspace)) await retryDeadLetter(deadLetter);
      else {
        for (const seq of seqs) {
          const deadLetter = await deadLetters.findNextDeadLetter(workspace, seq);
          if (deadLetter?.seq === seq) await retryDeadLetter(deadLetter);
        }
      }
      return storedCount;
    });
  }

  purge(workspace: string, filter: DeadLetterFilter | 'all'): Promise<void> {
    return this.#withSession(async ({ deadLetters }) => {
      for await (const { seq, envelope } of deadLetters.iterateDeadLetters(workspace)) {
        if (filter === 'all' || extractEventSources(envelope).some(filter)) await deadLetters.deleteDeadLetter(seq);
      }
    });
  }

  /** Publishes on core NATS, without a stream: progress updates need no persistence. */
  publishRebuildProgress(progress: RebuildProgress): void {
    const json = toJsonString(RebuildResponseSchema, create(RebuildResponseSchema, { progress }), { alwaysEmitImplicit: true });
    this.#session?.connection.publish(`memory.rebuild.${encodeSubjectToken(progress.workspace)}`, json);
  }

  async #sweepWorkspace(workspace: string): Promise<void> {
    await withTimeout(SWEEP_WAIT_MS, this.#sweeper.sweepWorkspace(workspace).catch(this.#logError));
  }

  async #withSession<T>(operation: (session: Session) => Promise<T>): Promise<T> {
    if (!this.#session) throw toNatsUnavailableError(this.#lastError);
    return operation(this.#session).catch((error) => Promise.reject(toNatsUnavailableError(error)));
  }

  async #runSession(onConnected: () => void): Promise<void> {
    const { settings, log } = this.deps;
    const connection = await connectToNats(settings);
    const stopped = Promise.withResolvers<undefined>();
    const stop = () => stopped.resolve(undefined);
    this.#stopController.signal.addEventListener('abort', stop);
    if (this.#stopController.signal.aborted) stop();
    try {
      const manager = await jetstreamManager(connection);
      await ensureStreams(manager, settings);
      const session = { connection, manager, deadLetters: new DeadLetterStream(manager, connection.info?.max_payload ?? 0) };
      this.#session = session;
      log.info('connected to NATS');
      onConnected();
      const sessionEnded = Promise.race([stopped.promise, connection.closed()]);
      // While ENABLE_SYSTEM is false, nothing is consumed and events stay in the stream.
      await (settings.ENABLE_SYSTEM ? this.#consumeMessages(session, sessionEnded) : sessionEnded);
      throw new Error('the connection was closed');
    } finally {
      this.#session = undefined;
      this.#stopController.signal.removeEventListener('abort', stop);
      await withTimeout(
        FLUSH_TIMEOUT_MS,
        connection.flush().catch(() => {}),
      );
      await withTimeout(FLUSH_TIMEOUT_MS, connection.close());
    }
  }

  async #consumeMessages({ manager }: Session, sessionEnded: Promise<unknown>): Promise<void> {
    const consumer = await manager.jetstream().consumers.get(EVENT_STREAM, CONSUMER_NAME);
    const { ack_wait = 0 } = (await consumer.info(true)).config;
    const batcher = new MessageBatcher((subjectToken, envelopes) => this.#storeBatch(subjectToken, envelopes), this.#logError);
    const messages = await consumer.consume({
      max_messages: MAX_MESSAGES_PER_PULL,
      expires: PULL_TIMEOUT_MS,
      abort_on_missing_resource: true,
    });
    const ackExtensionTimer = setInterval(
      () => this.#session?.connection.isClosed() || batcher.extendAckDeadlines(),
      millis(ack_wait) / ACK_EXTENSIONS_PER_PERIOD,
    );
    void sessionEnded.then(() => messages.stop());
    try {
      for await (const message of messages) await batcher.addMessage(message);
    } finally {
      await batcher.waitUntilIdle();
      clearInterval(ackExtensionTimer);
    }
  }

  async #storeBatch(subjectToken: string, envelopes: Envelope[]): Promise<void> {
    const { workspace } = decodeSubjectToken(subjectToken);
    const { rejections, hasReplacedText } = await storeEnvelopes(this.deps, subjectToken, envelopes);
    try {
      for (const rejection of rejections) await this.#withSession(({ deadLetters }) => deadLetters.addDeadLetter(rejection));
    } catch (error) {
      this.#batchFailure = { error, time: performance.now() };
      throw error;
    }
    // A concurrent deletion may have swept the stream before these letters were added.
    if (hasReplacedText || (await findObsoleteRejections(this.deps, workspace, rejections)).size > 0) await this.#sweepWorkspace(workspace);
    if (rejections.length === 0) return;
    this.deps.log.warn(
      { workspace, events: rejections.length },
      'events were moved to the dead-letter stream; ListFailures returns the reasons',
    );
  }
}
