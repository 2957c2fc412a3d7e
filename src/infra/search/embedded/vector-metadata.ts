import { isInTimeRange, type SearchFilter, type TimedHit } from '../search-index.js';
import { toTagKey } from '../tag-key.js';
import { type DocumentRow, splitTagKeys } from './document-row.js';

/** Estimated memory per row for its id, its other fields and its map entries, and per tag of a row. */
const [ROW_BYTES, TAG_BYTES] = [144, 64];

const SAMPLE_SIZE = 256;
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

export interface RowFilter {
  includes(row: number): boolean;
  listRows(): number[];
  /** Estimates the length of `listRows()` from a sample. */
  estimateCount(): number;
}

/** The fields of the documents in a vector matrix, by row. They are stored as columns, since an object per row takes twice the memory. */
export class VectorMetadata {
  readonly ids: string[] = [];
  readonly rowById = new Map<string, number>();
  readonly #times: number[] = [];
  readonly #templateKeys: number[] = [];
  readonly #tagKeys: string[] = [];
  /** A single channel, which most documents have, is stored without an array. */
  readonly #channelSeqs: (number | number[])[] = [];
  readonly #rowsByTagKey = new Map<string, Set<number>>();
  #tagCount = 0;

  get bytes(): number {
    return this.ids.length * ROW_BYTES + this.#tagCount * TAG_BYTES;
  }

  append({ id, time, templateKey, tagKeys, channelSeqs }: DocumentRow): void {
    this.rowById.set(id, this.ids.length);
    this.ids.push(id);
    this.#times.push(time);
    this.#templateKeys.push(templateKey);
    this.#tagKeys.push(tagKeys);
    this.#channelSeqs.push(channelSeqs.length === 1 ? (channelSeqs[0] ?? 0) : channelSeqs);
    this.#indexTags(this.ids.length - 1);
  }

  /** Removes `row` by moving the last row into it. */
  remove(row: number): void {
    const lastRow = this.ids.length - 1;
    for (const changedRow of new Set([row, lastRow])) this.#unindexTags(changedRow);
    this.rowById.set(this.ids[lastRow] ?? '', row);
    this.rowById.delete(this.ids[row] ?? '');
    const columns: unknown[][] = [this.ids, this.#times, this.#templateKeys, this.#tagKeys, this.#channelSeqs];
    for (const column of columns) {
      column[row] = column[lastRow];
      column.pop();
    }
    this.#indexTags(row);
  }

  createHit(row: number, score: number): TimedHit {
    return { id: this.ids[row] ?? '', score, time: this.#times[row] ?? 0, templateKey: this.#templateKeys[row] };
  }

  /** Returns undefined if `filter` has no condition but the scope and the kind, which this does not check. */
  createRowFilter(filter: SearchFilter): RowFilter | undefined {
    const { from, to, tags = [], excludedTemplateKeys = [], channelSeqs } = filter;
    if (from === undefined && to === undefined && tags.length === 0 && excludedTemplateKeys.length === 0 && !channelSeqs) return undefined;
    const tagRows = tags.map((tag) => this.#rowsByTagKey.get(toTagKey(tag)) ?? new Set<number>()).sort((a, b) => a.size - b.size);
    const [excludedKeys, channels] = [new Set(excludedTemplateKeys), new Set(channelSeqs)];
    const isInChannels = (seqs: number | number[] = []) =>
      typeof seqs === 'number' ? channels.has(seqs) : seqs.some((seq) => channels.has(seq));

    const includes = (row: number) =>
      isInTimeRange(this.#times[row] ?? 0, filter) &&
      (excludedKeys.size === 0 || !excludedKeys.has(this.#templateKeys[row] ?? 0)) &&
      (!channelSeqs || isInChannels(this.#channelSeqs[row])) &&
      tagRows.every((rows) => rows.has(row));
    return {
      includes,
      listRows: () => {
        const rows: number[] = [];
        for (const row of tagRows[0] ?? this.ids.keys()) if (includes(row)) rows.push(row);
        return rows;
      },
      estimateCount: () => {
        // Multiples of the golden ratio spread evenly, and do not follow a period in the rows.
        const sample = Array.from({ length: SAMPLE_SIZE }, (_, i) => Math.floor(((i * GOLDEN_RATIO) % 1) * this.ids.length));
        return (sample.filter(includes).length / SAMPLE_SIZE) * this.ids.length;
      },
    };
  }

  #indexTags(row: number): void {
    for (const tagKey of splitTagKeys(this.#tagKeys[row])) {
      this.#rowsByTagKey.getOrInsertComputed(tagKey, () => new Set()).add(row);
      this.#tagCount++;
    }
  }

  #unindexTags(row: number): void {
    for (const tagKey of splitTagKeys(this.#tagKeys[row])) {
      const rows = this.#rowsByTagKey.get(tagKey);
      if (rows?.delete(row) && rows.size === 0) this.#rowsByTagKey.delete(tagKey);
      this.#tagCount--;
    }
  }
}
