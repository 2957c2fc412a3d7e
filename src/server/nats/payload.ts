// Parsers for NATS payloads. Each counts the payload's values first, to bound the memory that parsing allocates.
import { type BinaryReadOptions, fromBinary, toJsonString } from '@bufbuild/protobuf';
import { parseJson } from '../../core/api/json-validation.js';
import { countBinaryValues, countJsonValues } from '../../core/api/message-complexity.js';
import { IngestRequestSchema } from '../../gen/memory/v1/memory_pb.js';

const BASE_VALUE_LIMIT = 250_000;
const MIN_BYTES_PER_VALUE = 5;

export const isBinaryContentType = (contentType: string) =>
  /^application\/(?:(?:x-|vnd\.google\.)?protobuf|proto|octet-stream)\b/i.test(contentType);

/**
 * Rejects payloads that consist of a huge number of empty values. The limit grows with the payload size (one value per 5 bytes, denser than
 * any real events), so that Forget can parse a dead letter with any number of real events.
 */
const getMaxValueCount = ({ length }: Uint8Array) => Math.max(BASE_VALUE_LIMIT, Math.ceil(length / MIN_BYTES_PER_VALUE));

export function parseBinaryPayload(payload: Uint8Array, options?: Partial<BinaryReadOptions>) {
  countBinaryValues(IngestRequestSchema, payload, getMaxValueCount(payload), () => {});
  return fromBinary(IngestRequestSchema, payload, options);
}

export function parseJsonPayload(payload: Uint8Array): unknown {
  countJsonValues(payload, getMaxValueCount(payload));
  return parseJson(payload);
}

/** Returns a payload as text for display: a binary one as JSON, or empty if it does not parse. */
export function formatPayload({ contentType, payload }: { contentType: string; payload: Uint8Array }): string {
  if (!isBinaryContentType(contentType)) return new TextDecoder().decode(payload);
  try {
    return toJsonString(IngestRequestSchema, parseBinaryPayload(payload));
  } catch {
    return '';
  }
}
