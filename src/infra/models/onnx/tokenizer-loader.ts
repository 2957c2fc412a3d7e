// Loads a tokenizer. For a large BPE vocabulary, parsing and indexing the merges takes over a second and about 100 MB, so they are
// converted once to a sorted array, which is cached with the rest of the definition.
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { BPE, Tokenizer } from '@huggingface/tokenizers';
import { writeFileAtomic } from '../../../core/util/atomic-write.js';

/** The width of a token id and of a rank in an entry of `mergeTable`. */
const FIELD_BITS = 21n;
const FIELD_LIMIT = 2 ** Number(FIELD_BITS);

type Vocabulary = Record<string, number>;

interface TokenizerDefinition {
  model: { vocab: Vocabulary; merges?: (string | string[])[] };
}

interface CompiledTokenizer {
  /** The size and modification time of the tokenizer.json that this was compiled from. */
  sourceStamp: string;
  /** Its list of merges is empty if there is a `mergeTable`. */
  definition: TokenizerDefinition;
  /** One entry per merge, in ascending order: the left token's id, the right token's id and the rank, from the high bits down. */
  mergeTable?: BigUint64Array;
}

const readJson = async (path: string) => JSON.parse(await readFile(path, 'utf8'));

/** Returns the id fields of a `mergeTable` entry, or undefined if `tokens` is not a pair of tokens of `vocabulary` whose ids fit. */
function encodePair(vocabulary: Vocabulary, tokens: string[]): bigint | undefined {
  const [leftId = Infinity, rightId = Infinity] = tokens.map((token) => vocabulary[token]);
  return tokens.length === 2 && leftId < FIELD_LIMIT && rightId < FIELD_LIMIT ? BigInt(leftId * FIELD_LIMIT + rightId) : undefined;
}

function compileMerges(definition: TokenizerDefinition): Omit<CompiledTokenizer, 'sourceStamp'> {
  const { vocab, merges } = definition.model;
  if (!merges || merges.length > FIELD_LIMIT) return { definition };
  const mergeTable = new BigUint64Array(merges.length);
  for (const [rank, merge] of merges.entries()) {
    const pair = encodePair(vocab, typeof merge === 'string' ? merge.split(' ') : merge);
    if (pair === undefined) return { definition };
    mergeTable[rank] = (pair << FIELD_BITS) | BigInt(rank);
  }
  return { definition: { ...definition, model: { ...definition.model, merges: [] } }, mergeTable: mergeTable.sort() };
}

/** Returns the rank of the last merge of `pair`, as the library does for a merge that is listed twice. */
function findRank(mergeTable: BigUint64Array, pair: bigint): number | undefined {
  const upperBound = (pair + 1n) << FIELD_BITS;
  let [low, high] = [0, mergeTable.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((mergeTable[middle] ?? 0n) < upperBound) low = middle + 1;
    else high = middle;
  }
  const entry = mergeTable[low - 1];
  return entry !== undefined && entry >> FIELD_BITS === pair ? Number(entry - (pair << FIELD_BITS)) : undefined;
}

async function getCompiledTokenizer(sourcePath: string, cachePath: string): Promise<CompiledTokenizer> {
  const { size, mtimeMs } = await stat(sourcePath);
  const sourceStamp = `${size} ${mtimeMs}`;
  const cached: CompiledTokenizer | undefined = await readFile(cachePath)
    .then(deserialize)
    .catch(() => undefined);
  if (cached?.sourceStamp === sourceStamp) return cached;
  const compiled = { sourceStamp, ...compileMerges(await readJson(sourcePath)) };
  // The cache directory may be read-only, as in the container image.
  if (compiled.mergeTable) await writeFileAtomic(cachePath, [serialize(compiled)]).catch(() => {});
  return compiled;
}

/** Loads the tokenizer files in `modelDirectory`. The path of the cache file starts with `cacheBasePath`. */
export async function loadTokenizer(modelDirectory: string, cacheBasePath: string): Promise<Tokenizer> {
  const { definition, mergeTable } = await getCompiledTokenizer(join(modelDirectory, 'tokenizer.json'), `${cacheBasePath}.tokenizer.bin`);
  const tokenizer = new Tokenizer(definition, await readJson(join(modelDirectory, 'tokenizer_config.json')));
  if (mergeTable && tokenizer.model instanceof BPE) {
    // The library looks up a pair of tokens by its JSON.
    tokenizer.model.bpe_ranks.get = (pairJson) => {
      const pair = encodePair(definition.model.vocab, JSON.parse(pairJson));
      return pair === undefined ? undefined : findRank(mergeTable, pair);
    };
  }
  return tokenizer;
}
