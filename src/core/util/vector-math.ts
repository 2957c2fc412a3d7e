export const MAX_INT8 = 127;

/** Quantizes to int8, a quarter of the size of float32. Each vector is scaled to the full range, since cosine ignores magnitude. */
export function quantizeVector(values: ArrayLike<number>): Int8Array {
  let maxMagnitude = 0;
  for (let i = 0; i < values.length; i++) maxMagnitude = Math.max(maxMagnitude, Math.abs(values[i] ?? 0));
  const vector = new Int8Array(values.length);
  for (let i = 0; i < values.length; i++) vector[i] = Math.round(((values[i] ?? 0) * MAX_INT8) / maxMagnitude);
  return vector;
}

export function computeCosineSimilarity(a: Int8Array, b: Int8Array): number {
  let [dotProduct, squaredNormA, squaredNormB] = [0, 0, 0];
  for (let i = 0; i < a.length; i++) {
    const x = a[i] ?? 0;
    const y = b[i] ?? 0;
    dotProduct += x * y;
    squaredNormA += x * x;
    squaredNormB += y * y;
  }
  return dotProduct / Math.sqrt(squaredNormA * squaredNormB);
}

export function toUnitVector(vector: Int8Array): Float64Array {
  const values = new Float64Array(vector);
  let squaredNorm = 0;
  for (let i = 0; i < values.length; i++) squaredNorm += (values[i] ?? 0) ** 2;
  const norm = Math.sqrt(squaredNorm);
  for (let i = 0; i < values.length; i++) values[i] = (values[i] ?? 0) / norm;
  return values;
}

/** Normalizes `vector` to unit length, and subtracts `offset`. */
export function subtractFromUnitVector(vector: Int8Array, offset: number[]): Int8Array {
  const values = toUnitVector(vector);
  for (let i = 0; i < values.length; i++) values[i] = (values[i] ?? 0) - (offset[i] ?? 0);
  return quantizeVector(values);
}

/** Returns the mean of the vectors after normalizing each to unit length. */
export function computeCentroid(vectors: Int8Array[]): number[] {
  const unitVectors = vectors.map(toUnitVector);
  return Array.from(unitVectors[0] ?? [], (_, i) => unitVectors.reduce((sum, vector) => sum + (vector[i] ?? 0), 0) / unitVectors.length);
}

export const encodeVector = (vector: Int8Array) => Buffer.from(vector.buffer, vector.byteOffset, vector.length);
export const decodeVector = (bytes: Uint8Array) => new Int8Array(bytes.buffer, bytes.byteOffset, bytes.length);
