import { create, fromJson, isMessage, type JsonValue, toBinary } from '@bufbuild/protobuf';
import { TimestampSchema, timestampFromMs, timestampMs } from '@bufbuild/protobuf/wkt';
import { createInvalidFieldError, getErrorMessage, ServiceError } from '../../core/api/errors.js';
import { isObject, validateJson } from '../../core/api/json-validation.js';
import { LIMITS } from '../../core/api/limits.js';
import { decodeSubjectToken } from '../../core/api/nats-subjects.js';
import { validateMessage } from '../../core/api/validation.js';
import { resolveChannel } from '../../core/domain/scope.js';
import { sanitizeText, truncateText } from '../../core/text/strings.js';
import { type Event, EventSchema, IngestRequestSchema } from '../../gen/memory/v1/memory_pb.js';
import { isBinaryContentType, parseBinaryPayload, parseJsonPayload } from './payload.js';

/** The payload and metadata of a published IngestRequest, or of a single event split from one. */
export interface Envelope {
  /** The subject token after `memory.events.`: the percent-encoded workspace name. */
  subjectToken: string;
  contentType: string;
  payload: Uint8Array;
  /** Unique to this envelope, and stable across redeliveries. */
  deduplicationKey: string;
  publishedAt: number;
  /** Reference to the trace span in which the envelope is processed. */
  span?: string | undefined;
}

export interface Rejection {
  envelope: Envelope;
  reason: string;
}

export interface DecodedEnvelope {
  /** The valid events. `toSingleEventEnvelope` re-encodes one event, so that it can be dead-lettered separately. */
  events: { event: Event; sentAt: number; span?: string | undefined; toSingleEventEnvelope(): Envelope }[];
  rejections: Rejection[];
}

/**
 * An IngestRequest split into events, independent of the payload format. Events are decoded lazily, so that one invalid event does not
 * reject the others.
 */
interface DecodedRequest {
  workspace: string;
  events: { decode(fieldPath: string): Event; encode(): Uint8Array; unvalidatedFields: unknown }[];
}

function decodeBinaryRequest(payload: Uint8Array): DecodedRequest {
  const { workspace, events } = parseBinaryPayload(payload);
  const encode = (event: Event) => () => toBinary(IngestRequestSchema, create(IngestRequestSchema, { events: [event] }));
  return {
    workspace,
    events: events.map((event) => ({ decode: () => event, encode: encode(event), unvalidatedFields: event.event.value })),
  };
}

function decodeJsonRequest(payload: Uint8Array): DecodedRequest {
  const json = parseJsonPayload(payload);
  const events = isObject(json) && Array.isArray(json.events) ? json.events.splice(0) : [];
  validateJson(IngestRequestSchema, json);
  return {
    workspace: fromJson(IngestRequestSchema, json as JsonValue).workspace,
    events: events.map((event) => ({
      decode(fieldPath) {
        validateJson(EventSchema, event, fieldPath);
        return fromJson(EventSchema, event);
      },
      encode: () => Buffer.from(JSON.stringify({ events: [event] })),
      unvalidatedFields: isObject(event) && Object.values(event)[0],
    })),
  };
}

function decodeRequest({ subjectToken, contentType, payload }: Envelope, now: number): DecodedRequest {
  const { workspace, isCanonical } = decodeSubjectToken(subjectToken);
  if (!isCanonical)
    throw createInvalidFieldError('the subject', 'must end in the workspace, with exactly the bytes outside A-Za-z0-9_- percent-encoded');
  validateMessage(IngestRequestSchema, create(IngestRequestSchema, { workspace }), now);
  const request = (isBinaryContentType(contentType) ? decodeBinaryRequest : decodeJsonRequest)(payload);
  if (request.workspace && request.workspace !== workspace)
    throw createInvalidFieldError('workspace', "must be empty, or the same as the subject's");
  if (request.events.length > LIMITS.events)
    throw createInvalidFieldError('events', `has over ${LIMITS.events} entries: split them across several messages`);
  return request;
}

/** Sets a missing `id` and `time` in place, to values derived from the envelope, so that a redelivery produces an identical event. */
function applyEventDefaults(event: Event, defaultId: string, publishedAt: number): Event {
  if (event.event.case === 'message' || event.event.case === 'taskResult') {
    event.event.value.id ||= defaultId;
    event.event.value.time ??= timestampFromMs(publishedAt);
  }
  return event;
}

const getOwnerField = (fields: Record<string, unknown>) => fields.ownerId || fields.owner_id;

/**
 * Returns an empty private message for a rejected event that has `private` or `ownerId` set. The channel must still become private, or replies in it
 * would be visible to other channels.
 */
function createPrivacyMarkers(unvalidatedFields: unknown, now: number): Event[] {
  if (!isObject(unvalidatedFields)) return [];
  const [channel, ownerId] = [unvalidatedFields.channel ?? '', getOwnerField(unvalidatedFields)];
  if (!(unvalidatedFields.private || ownerId) || typeof channel !== 'string') return [];
  // If `ownerId` is the invalid field, a named channel becomes private without an owner.
  const markerFields = [...(typeof ownerId === 'string' ? [{ ownerId }] : []), ...(channel || !ownerId ? [{ private: true }] : [])];
  for (const fields of markerFields) {
    const marker = create(EventSchema, { event: { case: 'message', value: { channel, ...fields } } });
    try {
      validateMessage(EventSchema, marker, now);
      return [marker];
    } catch {}
  }
  return [];
}

/** Returns whether `event` is a deletion or an edit. */
export const replacesText = ({ event }: Event) => event.case === 'deletion' || (event.case === 'message' && Boolean(event.value.editTime));

/** Parses an unvalidated `editTime`. Returns 0 if it is unset, and `publishedAt` if it is invalid. */
function parseEditTime(value: unknown, publishedAt: number): number {
  if (value === undefined || value === null) return 0;
  const time = isMessage(value, TimestampSchema) ? timestampMs(value) : typeof value === 'string' ? Date.parse(value) : Number.NaN;
  return Number.isNaN(time) ? publishedAt : time;
}

/** Returns the `channel`, `id`, `authorId`, `ownerId` and `editTime` of each event without validating it, or an empty array if the payload cannot be parsed. */
export function extractEventSources({ contentType, payload, publishedAt }: Envelope) {
  const toSafeString = (value: unknown) => truncateText(sanitizeText(String(value ?? '')), LIMITS.name);
  try {
    return (isBinaryContentType(contentType) ? decodeBinaryRequest : decodeJsonRequest)(payload).events.flatMap(({ unvalidatedFields }) =>
      isObject(unvalidatedFields)
        ? {
            channel: resolveChannel(toSafeString(unvalidatedFields.channel), toSafeString(getOwnerField(unvalidatedFields))),
            ownerId: toSafeString(getOwnerField(unvalidatedFields)),
            id: toSafeString(unvalidatedFields.id),
            authorId: toSafeString(unvalidatedFields.authorId || unvalidatedFields.author_id || unvalidatedFields.author),
            editTime: parseEditTime(unvalidatedFields.editTime ?? unvalidatedFields.edit_time, publishedAt),
          }
        : [],
    );
  } catch {
    return [];
  }
}

const getRejectionReason = (error: unknown) =>
  error instanceof ServiceError ? error.message : `the payload is not a valid IngestRequest: ${getErrorMessage(error)}`;

/** Decodes and validates an envelope, and partitions its events into valid events and permanent rejections. */
export function decodeEnvelope(envelope: Envelope, now: number): DecodedEnvelope {
  const decoded: DecodedEnvelope = { events: [], rejections: [] };
  try {
    const { events } = decodeRequest(envelope, now);
    for (const [i, { decode, encode, unvalidatedFields }] of events.entries()) {
      const deduplicationKey = events.length === 1 ? envelope.deduplicationKey : `${envelope.deduplicationKey}-${i}`;
      const toSingleEventEnvelope = (): Envelope => ({ ...envelope, deduplicationKey, payload: encode() });
      try {
        const event = decode(`events[${i}]`);
        validateMessage(EventSchema, event, now, `events[${i}].`);
        decoded.events.push({
          event: applyEventDefaults(event, `nats-${deduplicationKey}`, envelope.publishedAt),
          sentAt: envelope.publishedAt,
          span: envelope.span,
          toSingleEventEnvelope,
        });
      } catch (error) {
        decoded.events.push(
          ...createPrivacyMarkers(unvalidatedFields, now).map((event) => ({ event, sentAt: envelope.publishedAt, toSingleEventEnvelope })),
        );
        decoded.rejections.push({ envelope: toSingleEventEnvelope(), reason: getRejectionReason(error) });
      }
    }
    return decoded;
  } catch (error) {
    return { events: [], rejections: [{ envelope, reason: getRejectionReason(error) }] };
  }
}
