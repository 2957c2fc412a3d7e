// Private Connect APIs that the rest of the server needs. They do not follow semantic versioning, so only this directory uses them.
import type { DescMethod } from '@bufbuild/protobuf';
import { parseJson, validateJson } from '../../../core/api/json-validation.js';
import type { Logger } from '../../../infra/telemetry/logger.js';
import { toConnectError } from '../error-mapping.js';

export { codeToHttpStatus, codeToString } from '@connectrpc/connect/protocol-connect';

/**
 * Returns `jsonOptions` that validate each JSON request against `method.input` before Connect parses it, so that an error names the
 * invalid field. The hook is Connect's private `textDecoder` option.
 */
export function createJsonValidationOptions(method: DescMethod, log: Logger) {
  function decode(bytes?: Uint8Array): string {
    try {
      const json = parseJson(bytes);
      validateJson(method.input, json);
      return JSON.stringify(json);
    } catch (error) {
      throw toConnectError(error, method.name, log);
    }
  }
  return { textDecoder: { decode } };
}
