import { getManyValues, none } from 'stream-chain/defs.js';
import { Assembler } from 'stream-json/core/assembler.js';
import { jsonParser } from 'stream-json/core/parser.js';
import { LIMITS } from '../../core/api/limits.js';
import { withErrorLocation } from './importer.js';
import { type ImportFile, readTextChunks } from './input-files.js';

const MAX_JSON_FILE_LENGTH = 256 * 2 ** 20;

const formatInvalidJsonMessage = ({ name }: ImportFile) => `${name} is truncated or is not valid JSON`;

export async function readJsonText(file: ImportFile): Promise<string> {
  let text = '';
  for await (const chunk of readTextChunks(file)) {
    text += chunk;
    if (text.length > MAX_JSON_FILE_LENGTH)
      throw new Error(`${file.name} is larger than ${MAX_JSON_FILE_LENGTH / 2 ** 20} MiB, the limit for a JSON file that is not streamed`);
  }
  return text;
}

export async function readJsonFile(file: ImportFile): Promise<unknown> {
  const text = await readJsonText(file);
  return withErrorLocation(formatInvalidJsonMessage(file), () => JSON.parse(text));
}

/**
 * Streams the object and array members of a top-level JSON object as [key, value]. The array under `streamedArrayKey` is yielded element by
 * element, so it can be of any size.
 */
export async function* streamJsonMembers(file: ImportFile, streamedArrayKey: string): AsyncGenerator<[key: string, value: unknown]> {
  const tokenize = jsonParser({ streamValues: false, maxPackedLength: LIMITS.requestBytes });
  const assembler = new Assembler<Record<string, unknown> | unknown[]>();
  let memberKey = '';

  // Tokenizes synchronously: stream-json's pipelines await each token, which would dominate the run time.
  function* parseChunk(chunk: string | typeof none): Generator<[string, unknown]> {
    const tokens = withErrorLocation(formatInvalidJsonMessage(file), () => tokenize(chunk as string));
    if (tokens === none) return;
    for (const token of getManyValues(tokens)) {
      assembler.consume(token);
      const { depth, current } = assembler;
      if (token.name === 'keyValue' && depth === 1) memberKey = token.value;
      if ((token.name !== 'endObject' && token.name !== 'endArray') || !current) continue;
      if (Array.isArray(current)) {
        if (depth === 2 && memberKey === streamedArrayKey) yield [memberKey, current.pop()];
      } else if (depth === 1 && memberKey !== streamedArrayKey) yield [memberKey, current[memberKey]];
    }
  }

  for await (const chunk of readTextChunks(file)) for (const member of parseChunk(chunk)) yield member;
  yield* parseChunk(none);
}
