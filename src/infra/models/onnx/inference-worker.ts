import { availableParallelism, getPriority, setPriority } from 'node:os';
import { workerData } from 'piscina';
import { importNativeModule } from '../../../core/util/native-platform.js';
import { createWorkerHandler } from '../../../core/util/worker-thread.js';
import { MAX_TOKENS } from './token-limit.js';
import { loadTokenizer } from './tokenizer-loader.js';

export interface InferenceWorkerData {
  modelDirectory: string;
  graphPath: string;
  cacheBasePath: string;
  /** A thread of the pool uses one core at a low priority. It receives tokenized inputs, so it never loads the tokenizer. */
  isPoolThread: boolean;
}

export interface Embedding {
  vector: Float32Array;
  tokenCount: number;
}

/** The tokens of one text or text pair, by the name of the graph's input. */
type ModelInput = { input_ids: number[] } & Record<string, number[]>;
type Pooling = 'mean' | 'cls';

/** The subset of the onnxruntime-node API that is used. The package is an optional dependency, so the build cannot import its types. */
interface OnnxRuntime {
  Tensor: new (type: 'int64', data: BigInt64Array, shape: number[]) => object;
  InferenceSession: {
    create(
      path: string,
      options: object,
    ): Promise<{
      inputNames: string[];
      outputNames: string[];
      run(inputs: Record<string, object | undefined>): Promise<Record<string, { data: Float32Array; dims: number[] }>>;
    }>;
  };
}

/** The alias of onnxruntime-node in package.json. See scripts/trim-onnxruntime.mjs. */
const RUNTIME_PACKAGE = 'memoryd-onnxruntime';
const MAX_THREAD_COUNT = 4;
const LOG_SEVERITY_ERROR = 3;
/** Gives a thread of the pool a third of the CPU share of a thread that serves requests. */
const POOL_NICE_INCREMENT = 5;
const { modelDirectory, graphPath, cacheBasePath, isPoolThread } = workerData as InferenceWorkerData;

function lowerThreadPriority(): void {
  // Other platforms apply the priority to the whole process.
  if (process.platform !== 'linux') return;
  try {
    setPriority(getPriority() + POOL_NICE_INCREMENT);
  } catch {
    // A sandbox may deny the call, or the priority may already be near the lowest.
  }
}

const importRuntime = () => importNativeModule<OnnxRuntime>('ONNX Runtime', () => import(RUNTIME_PACKAGE));

async function loadModel() {
  const runtime = await importRuntime();
  // The primary thread leaves one core for request handling.
  const intraOpNumThreads = isPoolThread ? 1 : Math.min(MAX_THREAD_COUNT, Math.max(1, availableParallelism() - 1));
  const session = await runtime.InferenceSession.create(graphPath, { intraOpNumThreads, logSeverityLevel: LOG_SEVERITY_ERROR });
  if (isPoolThread) lowerThreadPriority();
  return { runtime, session };
}

let model: Awaited<ReturnType<typeof loadModel>> | undefined;
let tokenizer: Awaited<ReturnType<typeof loadTokenizer>> | undefined;

async function tokenizeText(text: string, pairedText: string | null = null): Promise<ModelInput> {
  tokenizer ??= await loadTokenizer(modelDirectory, cacheBasePath);
  // Truncation shortens the longer text of a pair first, so that neither is removed entirely.
  const encoding = tokenizer.encode(text, { text_pair: pairedText, return_token_type_ids: true, truncation: true, max_length: MAX_TOKENS });
  const { ids, attention_mask, token_type_ids } = encoding;
  return { input_ids: ids, attention_mask, token_type_ids };
}

/** There is no batching: with dynamic quantization, the other texts in a batch would change the result. */
async function runInference(input: ModelInput) {
  model ??= await loadModel();
  const { runtime, session } = model;
  const createTensor = (values: number[] = []) => new runtime.Tensor('int64', BigInt64Array.from(values, BigInt), [1, values.length]);
  const outputs = await session.run(Object.fromEntries(session.inputNames.map((name) => [name, createTensor(input[name])])));
  const output = outputs.sentence_embedding ?? outputs[session.outputNames[0] ?? ''];
  if (!output) throw new Error('the model has no output');
  return { output, tokenCount: input.input_ids.length };
}

async function embedInput(input: ModelInput, pooling: Pooling): Promise<Embedding> {
  const { output, tokenCount } = await runInference(input);
  if (output.data.length === 1) throw new Error('the model outputs a score, not a vector');
  // Mean pooling skips the division, because only the vector's direction matters.
  const vector = new Float32Array(output.dims.at(-1) ?? 0);
  const pooledValueCount = pooling === 'cls' ? vector.length : output.data.length;
  for (let i = 0; i < pooledValueCount; i++) vector[i % vector.length] = (vector[i % vector.length] ?? 0) + (output.data[i] ?? 0);
  return { vector, tokenCount };
}

const api = {
  async loadRuntime(): Promise<void> {
    await importRuntime();
  },

  async loadFiles(): Promise<void> {
    tokenizer ??= await loadTokenizer(modelDirectory, cacheBasePath);
    model ??= await loadModel();
  },

  async score(query: string, text: string): Promise<{ score: number; tokenCount: number }> {
    const { output, tokenCount } = await runInference(await tokenizeText(query, text));
    const [score = Number.NaN] = output.data;
    if (output.data.length > 1 || !Number.isFinite(score)) throw new Error('the model is not a cross-encoder that outputs a single score');
    return { score, tokenCount };
  },

  embed: async (text: string, pooling: Pooling) => embedInput(await tokenizeText(text), pooling),
  tokenizeTexts: (texts: string[]) => Array.fromAsync(texts, (text) => tokenizeText(text)),
  embedInputs: (inputs: ModelInput[], pooling: Pooling) => Array.fromAsync(inputs, (input) => embedInput(input, pooling)),
};

export type InferenceWorker = typeof api;
export default createWorkerHandler(api);
