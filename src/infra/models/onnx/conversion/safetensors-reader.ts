import { closeSync, openSync, readSync } from 'node:fs';
import { z } from 'zod';

/** The file starts with the length of its JSON header, as a little-endian uint64. */
const LENGTH_PREFIX_BYTES = 8;
const MAX_HEADER_BYTES = 10_000_000;
const offsetSchema = z.int().nonnegative();
const tensorEntrySchema = z.object({
  dtype: z.string(),
  shape: z.array(z.int().positive()),
  data_offsets: z.tuple([offsetSchema, offsetSchema]),
});

/** A bfloat16 value is the upper half of a float32 value. */
function decodeBfloat16(buffer: ArrayBuffer): Float32Array {
  const bits = new Uint32Array(new Uint16Array(buffer));
  for (let i = 0; i < bits.length; i++) bits[i] = (bits[i] ?? 0) << 16;
  return new Float32Array(bits.buffer);
}

const FLOAT_TYPES: Record<string, { bytes: number; decode(buffer: ArrayBuffer): Float32Array }> = {
  F32: { bytes: 4, decode: (buffer) => new Float32Array(buffer) },
  F16: { bytes: 2, decode: (buffer) => new Float32Array(new Float16Array(buffer)) },
  BF16: { bytes: 2, decode: decodeBfloat16 },
};

/** A tensor of one or two dimensions. A vector is a matrix with one row. */
export interface Matrix {
  rows: number;
  columns: number;
  /** Reads rows from disk on demand, so that a large embedding table is never fully in memory as floats. */
  readRows(firstRow?: number, rows?: number): Float32Array;
}

export class SafetensorsReader implements Disposable {
  readonly #fileDescriptor: number;
  readonly #header: Record<string, unknown>;
  readonly #dataOffset: number;

  constructor(path: string) {
    this.#fileDescriptor = openSync(path, 'r');
    try {
      const headerBytes = Number(new DataView(this.#readBytes(0, LENGTH_PREFIX_BYTES)).getBigUint64(0, true));
      if (headerBytes > MAX_HEADER_BYTES) throw new Error('the weights file is not in the safetensors format');
      this.#header = JSON.parse(new TextDecoder().decode(this.#readBytes(LENGTH_PREFIX_BYTES, headerBytes)));
      this.#dataOffset = LENGTH_PREFIX_BYTES + headerBytes;
    } catch (error) {
      closeSync(this.#fileDescriptor);
      throw error;
    }
  }

  hasTensor(name: string): boolean {
    return Object.hasOwn(this.#header, name);
  }

  getMatrix(name: string): Matrix {
    const { data: entry } = tensorEntrySchema.safeParse(this.#header[name]);
    if (!entry) throw new Error(`the weights file has no tensor ${name}`);
    const floatType = FLOAT_TYPES[entry.dtype];
    if (!floatType)
      throw new Error(`tensor ${name} has dtype ${entry.dtype}, but only ${Object.keys(FLOAT_TYPES).join(', ')} are supported`);
    const [columns = 1, rows = 1] = entry.shape.toReversed();
    const [tensorOffset, rowBytes] = [this.#dataOffset + entry.data_offsets[0], columns * floatType.bytes];
    return {
      rows,
      columns,
      readRows: (firstRow = 0, rowCount = rows) =>
        floatType.decode(this.#readBytes(tensorOffset + firstRow * rowBytes, rowCount * rowBytes)),
    };
  }

  [Symbol.dispose](): void {
    closeSync(this.#fileDescriptor);
  }

  #readBytes(position: number, length: number): ArrayBuffer {
    const bytes = new Uint8Array(length);
    if (readSync(this.#fileDescriptor, bytes, 0, length, position) < length) throw new Error('the weights file is truncated');
    return bytes.buffer;
  }
}
