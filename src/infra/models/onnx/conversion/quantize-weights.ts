import { MAX_INT8 } from '../../../../core/util/vector-math.js';
import type { Matrix } from './safetensors-reader.js';

const ROWS_PER_READ = 1024;

/** Row `i` of the original matrix is approximately `scales[i]` times its integers. */
interface QuantizedMatrix {
  shape: number[];
  integers: Int8Array;
  scales: Float32Array;
}

/**
 * Returns the largest absolute value of any weight in `row`, or of the sum of an adjacent pair. Without VNNI, x86 multiplies two adjacent
 * weights by inputs of up to 255 and adds the products in a saturating 16-bit register, so each pair's sum must also fit in 8 bits. This
 * loses much less precision than the usual reduction of all weights to 7 bits.
 */
function computeMaxMagnitude(row: Float32Array): number {
  let maxMagnitude = 0;
  for (let i = 0; i < row.length; i += 2) {
    const a = row[i] ?? 0;
    const b = row[i + 1] ?? 0;
    maxMagnitude = Math.max(maxMagnitude, Math.abs(a), Math.abs(b), Math.abs(a + b));
  }
  return maxMagnitude;
}

/** Quantizes each row to int8 with its own scale. With `transposed`, each row is stored as a column. */
export function quantizeRows({ rows, columns, readRows }: Matrix, { transposed }: { transposed: boolean }): QuantizedMatrix {
  const [integers, scales] = [new Int8Array(rows * columns), new Float32Array(rows)];
  const [rowStride, columnStride] = transposed ? [1, rows] : [columns, 1];
  for (let rowIndex = 0; rowIndex < rows;) {
    const floats = readRows(rowIndex, Math.min(ROWS_PER_READ, rows - rowIndex));
    for (let start = 0; start < floats.length; start += columns, rowIndex++) {
      const row = floats.subarray(start, start + columns);
      const scale = computeMaxMagnitude(row) / MAX_INT8 || 1;
      scales[rowIndex] = scale;
      for (let i = 0; i < columns; i++) integers[rowIndex * rowStride + i * columnStride] = Math.floor((row[i] ?? 0) / scale + 0.5);
    }
  }
  return { integers, scales, shape: transposed ? [columns, rows] : [rows, columns] };
}
