import { cpSync, globSync, readdirSync, readFileSync, statSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { writeFileAtomic } from '../../src/core/util/atomic-write.js';
import { computeCosineSimilarity } from '../../src/core/util/vector-math.js';
import { quantizeRows } from '../../src/infra/models/onnx/conversion/quantize-weights.js';
import { SafetensorsReader } from '../../src/infra/models/onnx/conversion/safetensors-reader.js';
import { SELF_TEST_CONTEXT } from '../../src/infra/models/usage-meter.js';
import { createTestDirectory } from '../support/backend.js';
import { startTestService } from '../support/service.js';
import { createMessage, createWorkspaceClient } from '../support/workspace.js';
import { createTestDependencies, downloadPublishedModel, EMBEDDING_MODEL_NAME, startMockHub } from './support.js';

const SAFETENSORS_SETTINGS = { EMBEDDING_MODEL_GROUP: 'local', LOCAL_MODEL: 'owner/model', LOCAL_MODEL_FILE: 'model.safetensors' };
const PUPPY_FACT = 'I adopted a puppy from the shelter.';

let modelDirectory: string;
beforeAll(async () => {
  modelDirectory = await downloadPublishedModel(EMBEDDING_MODEL_NAME);
}, 600_000);

const listFiles = (directory) =>
  readdirSync(directory, { recursive: true, withFileTypes: true }).flatMap((entry) => (entry.isFile() ? entry.name : []));

test('a converted model matches the vectors of its float32 ONNX export, and its source directory is not modified', async () => {
  const before = listFiles(modelDirectory);
  const converted = await createTestDependencies({
    ...SAFETENSORS_SETTINGS,
    LOCAL_MODEL: modelDirectory,
    LOCAL_MODEL_CACHE_DIR: createTestDirectory(),
  });
  const onnx = { LOCAL_MODEL: 'Xenova/all-MiniLM-L6-v2', LOCAL_MODEL_FILE: 'onnx/model.onnx' };
  const reference = await createTestDependencies({ EMBEDDING_MODEL_GROUP: 'local', ...onnx });
  const texts = [PUPPY_FACT, 'ok', 'TypeError at billing.ts:12', 'The team listed the open risks of the migration. '.repeat(100)];
  const [actual, expected] = await Promise.all(
    [converted, reference].map(({ embedder }) => embedder.embedDocuments(texts, SELF_TEST_CONTEXT)),
  );
  for (const i of texts.keys()) expect(computeCosineSimilarity(actual[i], expected[i])).toBeGreaterThan(0.98);
  expect(computeCosineSimilarity(actual[0], expected[2])).toBeLessThan(0.3);
  expect(listFiles(modelDirectory)).toEqual(before);
});

test('downloaded weights are converted once, and only the converted file is kept', async () => {
  const hub = await startMockHub(modelDirectory);
  const service = await startTestService({ ...SAFETENSORS_SETTINGS, ...hub.settings });
  const name = createWorkspaceClient(service).name;
  await createWorkspaceClient(service, name).ingestAndIndex([createMessage(PUPPY_FACT)]);
  expect(listFiles(hub.settings.LOCAL_MODEL_CACHE_DIR).filter((file) => !file.endsWith('.json'))).toEqual([
    expect.stringMatching(/\.onnx$/),
  ]);

  hub.requestedFiles.length = 0;
  await service.restart();
  await expect.poll(() => createWorkspaceClient(service, name).recallTexts('Who got a new dog?')).toEqual([PUPPY_FACT]);
  expect(hub.requestedFiles).toEqual([]);
});

test('a new store reads the calibration from the model cache, and recalibrates if that file is truncated', async () => {
  const cacheDirectory = createTestDirectory();
  const settings = { ...SAFETENSORS_SETTINGS, LOCAL_MODEL: modelDirectory, LOCAL_MODEL_CACHE_DIR: cacheDirectory };
  const loadCalibration = async () => (await createTestDependencies(settings)).embedder.ensureLoaded();
  const calibration = await loadCalibration();
  const [path] = globSync(join(cacheDirectory, '.converted', '*.calibration.*.json'));
  writeFileSync(path, JSON.stringify({ ...calibration, scripts: {} }));
  expect(await loadCalibration()).toEqual({ ...calibration, scripts: {} });
  truncateSync(path, 100);
  expect(await loadCalibration()).toEqual(calibration);
});

test.each([
  [{ model_type: 'mpnet' }, /model_type is "mpnet".*\.onnx/],
  [{ hidden_act: 'relu' }, /hidden_act is "relu"/],
  [{ position_embedding_type: 'relative_key' }, /position_embedding_type is "relative_key"/],
])('a model with %o is rejected before its weights are downloaded', async (change, error) => {
  const config = { ...JSON.parse(readFileSync(join(modelDirectory, 'config.json'), 'utf8')), ...change };
  const hub = await startMockHub(modelDirectory, { 'config.json': (response) => response.end(JSON.stringify(config)) });
  const { embedder } = await createTestDependencies({ ...SAFETENSORS_SETTINGS, ...hub.settings });
  await expect(embedder.ensureLoaded()).rejects.toThrow(error);
  expect(hub.requestedFiles).not.toContain('model.safetensors');
});

test('an interrupted download leaves no file, and a retry succeeds', async () => {
  const handlerOverrides = { 'model.safetensors': (response) => response.write('half', () => response.destroy()) };
  const hub = await startMockHub(modelDirectory, handlerOverrides);
  const { embedder } = await createTestDependencies({ ...SAFETENSORS_SETTINGS, ...hub.settings });
  await expect(embedder.ensureLoaded()).rejects.toThrow(/download failed.*MEMORY_LOCAL_MODEL/);
  expect(listFiles(hub.settings.LOCAL_MODEL_CACHE_DIR).join()).not.toContain('safetensors');
  handlerOverrides['model.safetensors'] = undefined;
  expect(await embedder.ensureLoaded()).toMatchObject({ dimension: 384 });
});

test('a truncated cached file is reported while the hub is down, and then downloaded again', async () => {
  const handlerOverrides = {};
  const hub = await startMockHub(modelDirectory, handlerOverrides);
  const createEmbedder = async () => (await createTestDependencies({ ...SAFETENSORS_SETTINGS, ...hub.settings })).embedder;
  await (await createEmbedder()).ensureLoaded();
  const cacheDirectory = hub.settings.LOCAL_MODEL_CACHE_DIR;
  for (const suffix of ['.onnx', 'tokenizer.json']) {
    const name = readdirSync(cacheDirectory, { recursive: true }).find((file) => file.endsWith(suffix));
    truncateSync(join(cacheDirectory, name), 1000);
    const embedder = await createEmbedder();
    handlerOverrides['tokenizer.json'] = (response) => response.writeHead(503).end();
    await expect(embedder.ensureLoaded()).rejects.toThrow(/cached files.*are corrupt.*download failed.*503/);
    handlerOverrides['tokenizer.json'] = undefined;
    expect(await embedder.ensureLoaded()).toMatchObject({ dimension: 384 });
  }
});

test.each([
  ['truncated', (path) => truncateSync(path, statSync(path).size / 2), 'truncated'],
  ['a Git LFS pointer', (path) => writeFileSync(path, 'version 1\noid sha256:0'), 'not in the safetensors format'],
])('reports a weights file that is %s', async (_, corruptFile, error) => {
  const [directory, cacheDirectory] = [createTestDirectory(), createTestDirectory()];
  cpSync(modelDirectory, directory, { recursive: true });
  corruptFile(join(directory, 'model.safetensors'));
  const { embedder } = await createTestDependencies({
    ...SAFETENSORS_SETTINGS,
    LOCAL_MODEL: directory,
    LOCAL_MODEL_CACHE_DIR: cacheDirectory,
  });
  await expect(embedder.ensureLoaded()).rejects.toThrow(error);
  expect(listFiles(cacheDirectory)).toEqual([]);
});

test('writeFileAtomic removes stale temporary files, and keeps recent ones that another process may be writing', async () => {
  const directory = createTestDirectory();
  for (const name of ['model.partial-old', 'model.partial-new']) writeFileSync(join(directory, name), '');
  utimesSync(join(directory, 'model.partial-old'), 0, 0);
  await writeFileAtomic(join(directory, 'model'), [new Uint8Array(1)]);
  expect(listFiles(directory)).toEqual(['model', 'model.partial-new']);
});

test.each([
  ['F16', [0x3e00, 0xc000]],
  ['BF16', [0x3fc0, 0xc000]],
])('reads weights of dtype %s', async (dtype, float16Bits) => {
  const header = Buffer.from(JSON.stringify({ w: { dtype, shape: [2, 1], data_offsets: [0, 4] } }));
  const path = join(createTestDirectory(), 'model.safetensors');
  await writeFileAtomic(path, [
    Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer),
    header,
    Buffer.from(Uint16Array.from(float16Bits).buffer),
  ]);
  using weights = new SafetensorsReader(path);
  expect([...weights.getMatrix('w').readRows()]).toEqual([1.5, -2]);
  expect([...weights.getMatrix('w').readRows(1, 1)]).toEqual([-2]);
});

test('adjacent quantized weights cannot saturate a 16-bit sum, and each is within half a quantization step', () => {
  const weight = fc.integer({ min: -1000, max: 1000 }).map((value) => value / 300);
  fc.assert(
    fc.property(fc.array(weight, { minLength: 8, maxLength: 8 }), (row) => {
      const matrix = { rows: 1, columns: row.length, readRows: () => Float32Array.from(row) };
      const { integers, scales } = quantizeRows(matrix, { transposed: true });
      for (let i = 0; i < row.length; i += 2) expect(255 * Math.abs(integers[i] + integers[i + 1])).toBeLessThan(2 ** 15);
      for (const [i, value] of row.entries()) expect(Math.abs(integers[i] - value / scales[0])).toBeLessThan(0.501);
    }),
  );
});

test('the converted default model attends to a fact beyond its local attention window', async () => {
  const { embedder } = await createTestDependencies({ EMBEDDING_MODEL_GROUP: 'local' });
  // About 400 tokens. The vector is that of the first token, so only the global attention layers reach the end of the text.
  const preamble = 'The team listed the open risks of the migration. '.repeat(39);
  const texts = [preamble + PUPPY_FACT, `${preamble}The invoice is due on Friday.`];
  const [puppyText, invoiceText] = await embedder.embedDocuments(texts, SELF_TEST_CONTEXT);
  const [puppyQuery, invoiceQuery] = await embedder.embedQueries(['Who got a new dog?', 'When must the bill be paid?'], SELF_TEST_CONTEXT);
  expect(computeCosineSimilarity(puppyQuery, puppyText)).toBeGreaterThan(computeCosineSimilarity(puppyQuery, invoiceText) + 0.01);
  expect(computeCosineSimilarity(invoiceQuery, invoiceText)).toBeGreaterThan(computeCosineSimilarity(invoiceQuery, puppyText) + 0.01);
});
