import { toBinary } from '@bufbuild/protobuf';
import { maskSecretsInText } from '../../core/text/secret-masking.js';
import { IngestRequestSchema } from '../../gen/memory/v1/memory_pb.js';
import type { Envelope } from './decode-message.js';
import { isBinaryContentType, parseBinaryPayload, parseJsonPayload } from './payload.js';

/** No known secret format is shorter than this. Most strings are, and skip the scan. */
const MIN_SECRET_LENGTH = 12;

async function maskStringsInPlace(value: unknown): Promise<void> {
  const pendingNodes = [value];
  for (const node of pendingNodes) {
    if (typeof node !== 'object' || node === null || node instanceof Uint8Array) continue;
    for (const [key, child] of Object.entries(node)) {
      if (typeof child !== 'string') pendingNodes.push(child);
      else if (child.length >= MIN_SECRET_LENGTH) Reflect.set(node, key, await maskSecretsInText(child));
    }
  }
}

/**
 * Masks the secrets in a payload. Masks each decoded string if the payload parses, because a JSON escape or a protobuf length prefix can
 * prevent a pattern from matching the raw bytes.
 */
export async function maskPayload({ contentType, payload }: Envelope): Promise<Uint8Array> {
  try {
    if (isBinaryContentType(contentType)) {
      const request = parseBinaryPayload(payload, { readUnknownFields: false });
      await maskStringsInPlace(request);
      return toBinary(IngestRequestSchema, request);
    }
    // The array lets a top-level string be replaced too.
    const wrapper = [parseJsonPayload(payload)];
    await maskStringsInPlace(wrapper);
    return Buffer.from(JSON.stringify(wrapper[0]));
  } catch {
    // Latin-1 round-trips every byte, so the unmasked bytes are unchanged.
    return Buffer.from(await maskSecretsInText(Buffer.from(payload).toString('latin1')), 'latin1');
  }
}
