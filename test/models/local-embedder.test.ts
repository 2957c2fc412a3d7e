import { cpSync, readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { Tokenizer } from '@huggingface/tokenizers';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { readSettings } from '../../src/infra/config/settings.js';
import { resolveModelFiles } from '../../src/infra/models/onnx/model-download.js';
import { computePoolSize } from '../../src/infra/models/onnx/pool-size.js';
import { loadTokenizer } from '../../src/infra/models/onnx/tokenizer-loader.js';
import { createTestDirectory } from '../support/backend.js';
import { createTestDependencies } from './support.js';

const GIB = 2 ** 30;

test('the pool returns the vectors of the primary thread, does not delay a query or a new message, and stops at shutdown', async () => {
  const { embedder, workspaceId, close } = await createTestDependencies({ EMBEDDING_MODEL_GROUP: 'local', LOCAL_MODEL_THREADS: 2 });
  const embedDocuments = (texts) => embedder.embedDocuments(texts, { workspaceId, purpose: 'index' });
  // Over 4,000 bytes, in no order of length.
  const texts = Array.from({ length: 12 }, (_, i) => `Note ${i}: ${'the responsibilities are documented. '.repeat(2 + ((7 * i) % 18))}`);
  const poolVectors = await embedDocuments(texts);
  for (const i of [0, 5, 11]) expect(await embedDocuments([texts[i]])).toEqual([poolVectors[i]]);

  const backlogOutcome = embedDocuments(Array.from({ length: 3000 }, (_, i) => `${i} ${texts[5]}`)).catch((error) => error.message);
  expect(await embedder.embedQueries(['Who is responsible?'], { workspaceId, purpose: 'query' })).toHaveLength(1);
  expect(await embedDocuments([texts[0]])).toEqual([poolVectors[0]]);
  await close();
  expect(await backlogOutcome).toMatch(/aborted/);
});

test.each([
  { coreCount: 1, memoryBytes: 64 * GIB, expectedSize: 0 },
  { coreCount: 4, memoryBytes: 64 * GIB, expectedSize: 4 },
  { coreCount: 64, memoryBytes: 64 * GIB, expectedSize: 16 },
  { coreCount: 64, memoryBytes: 2 * GIB, expectedSize: 2 },
  { coreCount: 4, memoryBytes: GIB / 2, expectedSize: 0 },
])('$coreCount cores and $memoryBytes bytes give a 100 MB model $expectedSize threads', ({ expectedSize, ...limits }) => {
  expect(computePoolSize(100e6, limits)).toBe(expectedSize);
});

test("the cached tokenizer returns the library's tokens, and is not used after its source has changed", async () => {
  const directory = createTestDirectory();
  const [definition, config] = ['tokenizer.json', 'tokenizer_config.json'].map((file) => {
    cpSync(join(resolveModelFiles(readSettings({}).settings).directory, file), join(directory, file));
    return JSON.parse(readFileSync(join(directory, file), 'utf8'));
  });
  const load = () => loadTokenizer(directory, join(directory, 'cache'));
  const [reference, compiled, cached] = [new Tokenizer(definition, config), await load(), await load()];
  expect(cached.model.merges).toEqual([]);
  const words = fc.constantFrom(
    'constructor',
    '__proto__',
    'toString',
    ' Zwischenergebnis',
    '認証モジュール',
    '退款需要',
    '<|return|>',
    '\n',
  );
  const texts = fc.array(fc.oneof(words, fc.string(), fc.string({ unit: 'grapheme' }))).map((parts) => parts.join(''));
  fc.assert(
    fc.property(texts, (text) => {
      for (const tokenizer of [compiled, cached]) expect(tokenizer.encode(text).ids).toEqual(reference.encode(text).ids);
    }),
  );
  truncateSync(join(directory, 'tokenizer.json'), 1000);
  await expect(load()).rejects.toThrow(SyntaxError);
});
