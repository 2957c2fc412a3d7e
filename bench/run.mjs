// Usage: npm run bench -- [NAME] [OPTIONS]. NAME defaults to speed.
//
//   speed       see performance/speed.mjs
//   wide        [--sizes 200,5000,50000] [--rounds 15] [--only sqlite,postgres,rpc,mcp,console,cli,importer] [--messages FILE]
//   adversarial [--sizes 167] [--seconds 60] [--only TEXT,...] [--local]
//   cli         [--sizes 10000] [--rounds 30] [--messages FILE] [--local]
//   console     [--sizes 100,100000] [--rounds 15] [--messages FILE]
//   cost        --set DIRECTORY [--local] [--bulk-only]
//   embedder    [--sizes 3000] [--queries 200] [--messages FILE] [--baseline CHECKOUT]
//   fairness    [--sizes 25000] [--queries 500] [--only weaviate|embedded] [--messages FILE] [--local]
//   filters     [--sizes 50000] [--queries 200] [--only embedded,weaviate] [--messages FILE]
//   forget      [--sizes 5000,500000] [--rounds 40] [--only sqlite,postgres] [--messages FILE]
//   history     [--sizes 2000,200000] [--only jsonl,csv,slack,discord] [--messages FILE]
//   rebuild     [--sizes 1000] [--latency-ms 1000] [--messages FILE]
//   tenants     [--workspaces 1000] [--seconds 300] [--messages FILE]
//   tracing     [--sizes 1000,25000] [--queries 250] [--messages FILE] [--local]
//   transfer    [--sizes 25000,250000] [--messages FILE]
//   workspaces  [--sizes 10000] [--seconds 20]
//   ranking     --sets DIRECTORY [--only SET,...] [--every N] [--queries N] [--messages FILE] [--fit]
//   faults      [--workspaces 50] [--sizes 400] [--seconds 5] [--only kill,pause,nats,postgres,weaviate] [--nodes 3]
//   overload    [--sizes 5000] [--seconds 5] [--callers N]
//   soak        [--minutes 30] [--only sqlite,postgres] [--skip-growth-check]
//   peers       see peers/compare.mjs
//
// --sizes counts messages per workspace; for console it counts memories, and for workspaces it counts workspaces.
// --seconds is the indexing timeout (adversarial), the idle time (tenants, workspaces),
// the delay before each fault (faults), or the length of each flood (overload).
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { BENCHMARKS } from './benchmarks.mjs';

const STRING_OPTIONS = ['baseline', 'messages', 'set', 'sets', 'only', 'systems', 'reranker', 'vectors', 'sizes'];
const INTEGER_OPTIONS = ['every', 'workspaces', 'queries', 'rounds', 'callers', 'latency-ms', 'nodes'];
const DURATION_OPTIONS = ['minutes', 'seconds'];
const BOOLEAN_OPTIONS = ['local', 'bulk-only', 'fit', 'skip-growth-check'];

function parsePositiveNumber(option, text, isInteger) {
  const value = Number(text);
  if (value > 0 && (isInteger ? Number.isInteger(value) : Number.isFinite(value))) return value;
  throw new Error(`--${option} must be a positive ${isInteger ? 'integer' : 'number'}, not "${text}"`);
}

function parseOption(option, value) {
  if (option === 'sizes') return value.split(',').map((size) => parsePositiveNumber(option, size, true));
  if (INTEGER_OPTIONS.includes(option)) return parsePositiveNumber(option, value, true);
  return DURATION_OPTIONS.includes(option) ? parsePositiveNumber(option, value, false) : value;
}

const defineOptions = (type, names) => Object.fromEntries(names.map((name) => [name, { type }]));
const { values, positionals } = parseArgs({
  options: {
    ...defineOptions('string', [...STRING_OPTIONS, ...INTEGER_OPTIONS, ...DURATION_OPTIONS]),
    ...defineOptions('boolean', BOOLEAN_OPTIONS),
  },
  allowPositionals: true,
});
const [name = 'speed'] = positionals;
if (!Object.hasOwn(BENCHMARKS, name)) throw new Error(`unknown benchmark "${name}": expected one of ${Object.keys(BENCHMARKS).join(', ')}`);
const options = Object.fromEntries(Object.entries(values).map(([option, value]) => [option, parseOption(option, value)]));

console.log(`${name} on ${cpus().length} × ${cpus()[0].model}, Node ${process.versions.node}`);
const { default: runBenchmark } = await BENCHMARKS[name]();
await runBenchmark(options);
