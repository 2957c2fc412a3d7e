// Connect validates and parses a JSON request in one synchronous call, which takes about 300 ms for 16 MiB. This parses it in steps.
import { setTimeout as sleep } from 'node:timers/promises';
import { type DescMessage, fromJson, type JsonValue, type Message } from '@bufbuild/protobuf';
import { Code, ConnectError } from '@connectrpc/connect';
import { decodeJsonText, parseJsonText, validateJson } from '../../../core/api/json-validation.js';

const LARGE_JSON_BYTES = 2 ** 20;
/** Long enough for another call to finish, so that it waits for one step and not for all. */
const STEP_DELAY_MS = 10;

/** Whether `bytes` is the whole body of a unary JSON call, and too large to parse in one step. */
export const isLargeJsonBody = (header: Headers, bytes: Uint8Array) =>
  bytes.length > LARGE_JSON_BYTES && /^application\/json/i.test(header.get('content-type') ?? '');

export async function parseLargeJson(schema: DescMessage, bytes: Uint8Array): Promise<Message> {
  const text = decodeJsonText(bytes);
  await sleep(STEP_DELAY_MS);
  const json = parseJsonText(text);
  await sleep(STEP_DELAY_MS);
  validateJson(schema, json);
  try {
    return fromJson(schema, json as JsonValue, { ignoreUnknownFields: true });
  } catch (error) {
    throw ConnectError.from(error, Code.InvalidArgument);
  }
}

/** Returns an empty JSON object for Connect to parse instead. It is padded, because Connect checks the body against Content-Length. */
export const createPlaceholderBody = (byteCount: number) => Buffer.alloc(byteCount, ' ').fill('{}', 0, 2);
