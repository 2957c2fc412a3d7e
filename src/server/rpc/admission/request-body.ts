// Reads request bodies while reserving permits for their size. Connect has no hook between receiving bytes and parsing them, so this module
// splits envelopes and decompresses messages itself, and passes uncompressed bytes to Connect.
import { setTimeout as sleep } from 'node:timers/promises';
import type { DescMessage } from '@bufbuild/protobuf';
import { Code, ConnectError } from '@connectrpc/connect';
import { compressedFlag, encodeEnvelope, readAllBytes, transformSplitEnvelope } from '@connectrpc/connect/protocol';
import { compressionGzip } from '@connectrpc/connect-node';
import { LIMITS } from '../../../core/api/limits.js';
import { countBinaryValues, countJsonValues } from '../../../core/api/message-complexity.js';
import { ImportRequestSchema } from '../../../gen/memory/v1/transfer_pb.js';
import { BYTES_PER_PERMIT, type Permit } from './permit-pool.js';

type ByteStream = AsyncIterable<Uint8Array>;

/** Approximate heap size of one parsed value. */
const BYTES_PER_PARSED_VALUE = 100;
/** An envelope starts with one byte of flags and a 32-bit message length. */
const ENVELOPE_PREFIX_BYTES = 5;
/**
 * Assembling, counting and parsing a larger body each block the event loop. The delay between them lets other calls finish, so that no call
 * waits for all three.
 */
const LARGE_BODY_BYTES = 4 * 2 ** 20;
const LARGE_BODY_DELAY_MS = 10;
const ENVELOPED_CONTENT_TYPE_PATTERN = /^application\/(?:grpc|connect\+)/i;

/** Grows `permit` as the bytes of a message arrive, because the request may not declare its length. */
async function* trackReceivedBytes(body: ByteStream, permit: Permit, receivedSize = { bytes: 0 }): ByteStream {
  for await (const chunk of body) {
    receivedSize.bytes += chunk.length;
    permit.reserveBytes(receivedSize.bytes);
    yield chunk;
  }
}

/** Reserves the length in the first envelope's 5-byte prefix, so that overload is detected before the message is received. */
async function* reserveForDeclaredLength(body: ByteStream, permit: Permit): ByteStream {
  let isFirstChunk = true;
  for await (const chunk of body) {
    if (isFirstChunk && chunk.length >= ENVELOPE_PREFIX_BYTES)
      permit.reserveDeclaredLength(new DataView(chunk.buffer, chunk.byteOffset).getUint32(1));
    isFirstChunk = false;
    yield chunk;
  }
}

/** The decompressed size is unknown, so this retries with a limit four times larger each time, reserving it before each attempt. */
async function decompressBody(bytes: Uint8Array, permit: Permit): Promise<Uint8Array> {
  for (let maxBytes = BYTES_PER_PERMIT; ; maxBytes = Math.min(4 * maxBytes, LIMITS.requestBytes)) {
    permit.reserveBytes(maxBytes);
    try {
      return await compressionGzip.decompress(bytes, maxBytes);
    } catch (error) {
      if (maxBytes === LIMITS.requestBytes || ConnectError.from(error).code !== Code.ResourceExhausted) throw error;
    }
  }
}

/** Reserves the estimated heap size of the parsed message. `bytes` is JSON if `binarySchema` is undefined. */
async function reserveForParsedSize(
  bytes: Uint8Array,
  permit: Permit,
  binarySchema?: DescMessage,
  maxValueCount: number = LIMITS.values,
): Promise<Uint8Array> {
  if (bytes.length > LARGE_BODY_BYTES) await sleep(LARGE_BODY_DELAY_MS);
  const valueCount = binarySchema ? countBinaryValues(binarySchema, bytes, maxValueCount) : countJsonValues(bytes, maxValueCount);
  permit.reserveBytes(bytes.length + valueCount * BYTES_PER_PARSED_VALUE);
  if (bytes.length > LARGE_BODY_BYTES) await sleep(LARGE_BODY_DELAY_MS);
  return bytes;
}

const readFullBody = (body: ByteStream, permit: Permit, contentLength: string | null | undefined) =>
  readAllBytes(trackReceivedBytes(body, permit), LIMITS.requestBytes, contentLength);

export const readJsonBody = async (body: ByteStream, permit: Permit, contentLength: string | undefined) =>
  reserveForParsedSize(await readFullBody(body, permit, contentLength), permit);

/**
 * Wraps an RPC request body so that each message is decompressed and reserved before it is yielded. Removes the encoding and length of a
 * gzip body from `header`. Lazy: reads nothing and does not call `getPermit` until it is iterated.
 */
export function readRpcBody(body: ByteStream, header: Headers, schema: DescMessage, getPermit: () => Permit): ByteStream {
  const contentType = header.get('content-type') ?? '';
  const binarySchema = /json/i.test(contentType) ? undefined : schema;
  const maxValueCount = schema === ImportRequestSchema ? LIMITS.importValues : LIMITS.values;

  async function* readEnvelopes(): ByteStream {
    const permit = getPermit();
    const receivedSize = { bytes: 0 };
    for await (const { flags, data } of transformSplitEnvelope(LIMITS.requestBytes)(
      trackReceivedBytes(reserveForDeclaredLength(body, permit), permit, receivedSize),
    )) {
      receivedSize.bytes = 0;
      const decompressed = flags & compressedFlag ? await decompressBody(data, permit) : data;
      yield encodeEnvelope(flags & ~compressedFlag, await reserveForParsedSize(decompressed, permit, binarySchema, maxValueCount));
    }
  }
  if (ENVELOPED_CONTENT_TYPE_PATTERN.test(contentType)) return readEnvelopes();

  const contentLength = header.get('content-length');
  const isGzip = header.get('content-encoding') === compressionGzip.name;
  if (isGzip) for (const name of ['content-encoding', 'content-length']) header.delete(name);
  async function* readSingleMessage(): ByteStream {
    const permit = getPermit();
    const bytes = await readFullBody(body, permit, contentLength);
    yield reserveForParsedSize(isGzip ? await decompressBody(bytes, permit) : bytes, permit, binarySchema, maxValueCount);
  }
  return readSingleMessage();
}
