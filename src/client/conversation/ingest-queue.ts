import { setTimeout as sleep } from 'node:timers/promises';
import { getOverloadRetryDelayMs, isOverloaded } from '../overload-retry.js';
import { type Conversation, reportMemoryError } from './options.js';
import { addToOutageQueue, flushOutageQueue } from './outage-queue.js';
import { getIngestTimeoutMs, isTransientError, type OutgoingMessage, sendTurn, type UnsentTurn } from './send-turn.js';

/** The total is long enough for a service restart, and short enough for a script to exit while the service is down. */
const RETRY_DELAYS_MS = [250, 1000, 3000];

interface Delivery {
  conversation: Conversation;
  /** Resolves when ingestion succeeds or first fails. */
  firstAttempt: Promise<void>;
  completion: Promise<void>;
}

const inFlightDeliveries = new Set<Delivery>();

/** Moves the turn to the outage queue if the service stays unavailable. Rejects on any other error. */
async function ingestWithRetry(turn: UnsentTurn, onFailure: () => void): Promise<void> {
  const deadline = performance.now() + getIngestTimeoutMs(turn.conversation);
  const retryDelaysMs = [...RETRY_DELAYS_MS];
  for (;;) {
    try {
      return await sendTurn(turn, deadline);
    } catch (error) {
      onFailure();
      if (!isTransientError(error)) throw error;
      const delayMs = isOverloaded(error) ? getOverloadRetryDelayMs() : retryDelaysMs.shift();
      if (!delayMs || performance.now() + delayMs >= deadline) return addToOutageQueue(turn, error as Error);
      await sleep(delayMs);
    }
  }
}

/** Ingests `messages` in the background. Each message needs an id, because a retry may resend it. */
export function enqueueIngest(conversation: Conversation, messages: OutgoingMessage[], onStored: () => void): void {
  if (messages.length === 0) return;
  const firstAttempt = Promise.withResolvers<void>();
  const completion = ingestWithRetry({ conversation, messages, onStored }, firstAttempt.resolve)
    .catch((error: Error) => void reportMemoryError(conversation, error, 'ingest'))
    .finally(() => {
      inFlightDeliveries.delete(delivery);
      firstAttempt.resolve();
    });
  const delivery = { conversation, firstAttempt: firstAttempt.promise, completion };
  inFlightDeliveries.add(delivery);
}

/**
 * Waits up to `timeoutMs` for in-flight ingests with the same channel, author or owner as `current`. Waiting for every ingest in the workspace
 * would add latency under load.
 */
export async function waitForEarlierTurns(current: Conversation, timeoutMs: number): Promise<void> {
  const getAuthorKey = ({ author, authorId }: Conversation) => authorId || author;
  const hasSameOwner = ({ ownerId }: Conversation) => ownerId !== undefined && ownerId === current.ownerId;
  const relatedDeliveries = [...inFlightDeliveries].filter(
    ({ conversation: other }) =>
      other.workspace === current.workspace &&
      (other.channel === current.channel || getAuthorKey(other) === getAuthorKey(current) || hasSameOwner(other)),
  );
  if (relatedDeliveries.length === 0) return;
  // The timer is unreferenced, because the in-flight requests already keep the process alive.
  await Promise.race([Promise.all(relatedDeliveries.map(({ firstAttempt }) => firstAttempt)), sleep(timeoutMs, undefined, { ref: false })]);
}

/**
 * Resolves when every queued turn has been stored or reported to `onError`. Await it before `process.exit`, or before a serverless function
 * returns.
 */
export async function flushMemory(): Promise<void> {
  await Promise.all(Array.from(inFlightDeliveries, ({ completion }) => completion));
  await flushOutageQueue();
}
