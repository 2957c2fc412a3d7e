import { exactSearch, MetricKind } from 'usearch';
import { selectTopHits } from '../../../dist/infra/search/search-index.js';

/** As many as Recall asks for. */
export const VECTOR_HIT_COUNT = 80;
/** An exact search returns more, so that a hit that ties with its last one also counts. */
const EXACT_HIT_COUNT = 2 * VECTOR_HIT_COUNT;

/** Returns the share of the hits of an exact search for `queryVectors` that the index finds. */
export async function measureAgreement(searches, queryVectors) {
  let exactResults = queryVectors.map(() => []);
  for await (const { ids, matrix } of searches.readVectors()) {
    exactResults = queryVectors.map((vector, i) => {
      const { keys, distances } = exactSearch(matrix, vector, vector.length, Math.min(EXACT_HIT_COUNT, ids.length), MetricKind.Cos, 1);
      const pageHits = Array.from(keys, (row, j) => ({ id: ids[row], score: -distances[j] }));
      return selectTopHits(exactResults[i].concat(pageHits), EXACT_HIT_COUNT);
    });
  }
  let [foundCount, expectedCount] = [0, 0];
  for (const [i, exactHits] of exactResults.entries()) {
    const topHits = exactHits.slice(0, VECTOR_HIT_COUNT);
    const expectedIds = new Set(exactHits.filter(({ score }) => score >= topHits.at(-1).score).map(({ id }) => id));
    foundCount += (await searches.searchVectors(queryVectors[i], VECTOR_HIT_COUNT)).filter((id) => expectedIds.has(id)).length;
    expectedCount += topHits.length;
  }
  return Number((foundCount / expectedCount).toFixed(3));
}
