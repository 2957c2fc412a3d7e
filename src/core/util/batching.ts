/** Groups consecutive items into batches whose sizes sum to at most `maxSize`. A larger item is a batch by itself. */
export function* groupBySize<Item>(items: Iterable<Item>, getSize: (item: Item) => number, maxSize: number): Generator<Item[]> {
  let batch: Item[] = [];
  let batchSize = 0;
  for (const item of items) {
    if (batch.length > 0 && batchSize + getSize(item) > maxSize) {
      yield batch;
      [batch, batchSize] = [[], 0];
    }
    batch.push(item);
    batchSize += getSize(item);
  }
  if (batch.length > 0) yield batch;
}
