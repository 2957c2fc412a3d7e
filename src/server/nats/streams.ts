import {
  type AccountLimits,
  AckPolicy,
  DiscardPolicy,
  JetStreamApiCodes,
  JetStreamApiError,
  type JetStreamManager,
  RetentionPolicy,
  type StreamConfig,
} from '@nats-io/jetstream';
import { nanos } from '@nats-io/transport-node';
import { EVENT_SUBJECT_PREFIX } from '../../core/api/nats-subjects.js';
import { DAY, SECOND } from '../../core/util/time.js';
import type { Settings } from '../../infra/config/settings.js';

export const EVENT_STREAM = 'MEMORY_EVENTS';
export const CONSUMER_NAME = 'memoryd';
export const DEAD_LETTER_STREAM = 'MEMORY_DEAD_LETTERS';
export const DEAD_LETTER_SUBJECT_PREFIX = 'memory.dead.';
const DEAD_LETTER_RETENTION_MS = 14 * DAY;

const MIB = 2 ** 20;
/** The upper bounds of a stream's `max_bytes` in an account that requires one. */
const [DEFAULT_MAX_BYTES, MAX_ACCOUNT_STORAGE_RATIO] = [1024 * MIB, 0.25];
const MAX_ACK_PENDING = 10_000;
/** JetStream error codes: insufficient resources, insufficient storage, and (in a cluster) no peer with enough storage. */
const INSUFFICIENT_STORAGE_CODES = [10023, 10047, 10005];

type StreamDefinition = Partial<StreamConfig> & { name: string };

const createIfMissing = (notFoundCode: number, createResource: () => Promise<unknown>) => (error: unknown) =>
  error instanceof JetStreamApiError && error.code === notFoundCode ? createResource() : Promise.reject(error);

/** The server reports a limit that is not set as 0 or -1. */
const toLimit = (value: number) => (value > 0 ? value : Infinity);

async function getAccountLimits(manager: JetStreamManager, replicaCount: number): Promise<AccountLimits> {
  const { limits, tiers } = await manager.getAccountInfo();
  return tiers?.[`R${replicaCount}`]?.limits ?? limits;
}

async function createStream(manager: JetStreamManager, settings: Settings, definition: StreamDefinition): Promise<unknown> {
  const { NATS_STREAM_REPLICAS: replicaCount, NATS_STREAM_MAX_MB } = settings;
  const addStream = (maxBytes: number) => manager.streams.add({ ...definition, num_replicas: replicaCount, max_bytes: maxBytes });
  if (NATS_STREAM_MAX_MB) return addStream(NATS_STREAM_MAX_MB * MIB);
  const limits = await getAccountLimits(manager, replicaCount);
  if (!limits.max_bytes_required) return addStream(-1);

  // Not every server version reports how much of the storage other streams have reserved.
  const addLargestStream = (maxBytes: number): Promise<unknown> =>
    addStream(Math.floor(maxBytes)).catch((error) =>
      INSUFFICIENT_STORAGE_CODES.includes(error.code) && maxBytes > 2 * MIB ? addLargestStream(maxBytes / 4) : Promise.reject(error),
    );
  const accountShare = (toLimit(limits.max_storage) * MAX_ACCOUNT_STORAGE_RATIO) / replicaCount;
  return addLargestStream(Math.min(DEFAULT_MAX_BYTES, toLimit(limits.storage_max_stream_bytes), accountShare));
}

/** Creates the streams and the consumer if they do not exist. Never updates existing ones, which the operator may have configured. */
export async function ensureStreams(manager: JetStreamManager, settings: Settings): Promise<void> {
  const { streams, consumers } = manager;
  const ensureStream = (definition: StreamDefinition) =>
    streams
      .info(definition.name)
      .catch(createIfMissing(JetStreamApiCodes.StreamNotFound, () => createStream(manager, settings, definition)));

  await ensureStream({
    name: EVENT_STREAM,
    subjects: [`${EVENT_SUBJECT_PREFIX}>`],
    // Work-queue retention deletes a message when it is acknowledged, so NATS keeps no copy of text that is later forgotten.
    retention: RetentionPolicy.Workqueue,
    // A full stream must reject new messages. By default it would drop the oldest ones, which are not stored yet.
    discard: DiscardPolicy.New,
  });
  await ensureStream({ name: DEAD_LETTER_STREAM, subjects: [`${DEAD_LETTER_SUBJECT_PREFIX}>`], max_age: nanos(DEAD_LETTER_RETENTION_MS) });
  const createConsumer = async () =>
    consumers.add(EVENT_STREAM, {
      durable_name: CONSUMER_NAME,
      filter_subject: `${EVENT_SUBJECT_PREFIX}>`,
      ack_policy: AckPolicy.Explicit,
      ack_wait: nanos(settings.LEASE_SECONDS * SECOND),
      max_deliver: -1,
      max_ack_pending: Math.min(MAX_ACK_PENDING, toLimit((await getAccountLimits(manager, settings.NATS_STREAM_REPLICAS)).max_ack_pending)),
    });
  await consumers.info(EVENT_STREAM, CONSUMER_NAME).catch(createIfMissing(JetStreamApiCodes.ConsumerNotFound, createConsumer));
}
