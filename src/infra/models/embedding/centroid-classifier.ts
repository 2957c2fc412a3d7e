import { computeCentroid, toUnitVector } from '../../../core/util/vector-math.js';

/** A linear binary classifier. `direction` is the vector from the negative class's centroid to the positive class's centroid. */
export interface CentroidClassifier {
  direction: number[];
  /** Projections of the negative (`start`) and positive (`end`) centroids onto `direction`. */
  start: number;
  end: number;
}

/** Minimum accuracy on held-out samples. */
const MIN_ACCURACY = 0.9;

const computeDotProduct = (a: ArrayLike<number>, b: number[]) => b.reduce((sum, value, i) => sum + value * (a[i] ?? 0), 0);

function fitClassifier(negatives: Int8Array[], positives: Int8Array[]): CentroidClassifier {
  const [negativeCentroid, positiveCentroid] = [computeCentroid(negatives), computeCentroid(positives)];
  const direction = positiveCentroid.map((value, i) => value - (negativeCentroid[i] ?? 0));
  return { direction, start: computeDotProduct(negativeCentroid, direction), end: computeDotProduct(positiveCentroid, direction) };
}

/** Scores `vector` from 0 (at the negative centroid) to 1 (at the positive centroid), clamped to that range. */
export const computeClassScore = ({ direction, start, end }: CentroidClassifier, vector: Int8Array) =>
  Math.min(1, Math.max(0, (computeDotProduct(toUnitVector(vector), direction) - start) / (end - start)));

/** Fits a classifier on all samples. Returns undefined if one fitted on half of them is below MIN_ACCURACY on the other half. */
export function trainClassifier(negatives: Int8Array[], positives: Int8Array[]): CentroidClassifier | undefined {
  const selectHalf = (vectors: Int8Array[], parity: number) => vectors.filter((_, i) => i % 2 === parity);
  const holdoutClassifier = fitClassifier(selectHalf(negatives, 0), selectHalf(positives, 0));
  const correctPredictions = [negatives, positives].flatMap((samples) =>
    selectHalf(samples, 1).map((vector) => computeClassScore(holdoutClassifier, vector) > 0.5 === (samples === positives)),
  );
  return correctPredictions.filter(Boolean).length >= MIN_ACCURACY * correctPredictions.length
    ? fitClassifier(negatives, positives)
    : undefined;
}
