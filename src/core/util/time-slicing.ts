import { setImmediate as yieldToEventLoop } from 'node:timers/promises';

/** Another request needs several event loop iterations, and waits for one slice in each. */
const TIME_SLICE_MS = 4;

/** Returns a function for a loop to await in each iteration. It yields to the event loop once the current time slice has ended. */
export function createTimeSlicer(): () => Promise<void> | undefined {
  let deadline = performance.now() + TIME_SLICE_MS;
  async function startNextSlice(): Promise<void> {
    await yieldToEventLoop();
    deadline = performance.now() + TIME_SLICE_MS;
  }
  return () => (performance.now() < deadline ? undefined : startNextSlice());
}

/** Like `Array.prototype.map`, but yields to the event loop after each time slice. For work whose size a caller controls. */
export async function mapInTimeSlices<Item, Result>(
  items: Iterable<Item>,
  transform: (item: Item, index: number) => Result,
): Promise<Result[]> {
  const results: Result[] = [];
  const yieldIfDue = createTimeSlicer();
  for (const item of items) {
    results.push(transform(item, results.length));
    // An unconditional `await` would cost more than most items do.
    const pendingYield = yieldIfDue();
    if (pendingYield) await pendingYield;
  }
  return results;
}

export const filterInTimeSlices = async <Item>(items: readonly Item[], predicate: (item: Item) => boolean): Promise<Item[]> => {
  const isKept = await mapInTimeSlices(items, predicate);
  return items.filter((_, i) => isKept[i]);
};
