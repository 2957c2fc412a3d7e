import { availableParallelism, totalmem } from 'node:os';

/** The fraction of the memory limit that the threads may use in total. */
const MAX_MEMORY_FRACTION = 0.25;
/** A thread holds the weights, a second layout of those that it multiplies by, its activations and a JavaScript heap. */
const [MEMORY_PER_GRAPH_BYTE, BASE_THREAD_BYTES] = [1.5, 30e6];
/** More threads would wait for the indexer, which writes one batch of a workspace at a time. */
const MAX_THREAD_COUNT = 16;

/** Returns the cores and the memory that this process may use. Both account for the limits of its cgroup. */
const getProcessLimits = () => ({
  coreCount: availableParallelism(),
  memoryBytes: Math.min(totalmem(), process.constrainedMemory() || Infinity),
});

/** Returns how many threads should embed a backlog with a model of `graphBytes`. It is 0 on a single core, where they would add nothing. */
export function computePoolSize(graphBytes: number, { coreCount, memoryBytes } = getProcessLimits()): number {
  const threadsWithinMemory = Math.floor((MAX_MEMORY_FRACTION * memoryBytes) / (MEMORY_PER_GRAPH_BYTE * graphBytes + BASE_THREAD_BYTES));
  return coreCount === 1 ? 0 : Math.min(coreCount, threadsWithinMemory, MAX_THREAD_COUNT);
}
