// Reads the records of FTS5's shadow table `terms_data`: https://sqlite.org/fts5.html#fts5_data_structures
import type { CorpusStatistics } from './bm25.js';
import type { IndexFile } from './index-file.js';

const AVERAGES_RECORD_ID = 1;

export class VarintReader {
  constructor(
    private readonly bytes: Buffer,
    public offset: number,
  ) {}

  read(): number {
    for (let value = 0; ;) {
      const byte = this.bytes.readUInt8(this.offset++);
      value = value * 128 + (byte & 127);
      if (byte < 128) return value;
    }
  }
}

export const readRecord = (file: IndexFile, id: number | bigint) =>
  file.prepareCached<Buffer>('select block from terms_data where id = ?').pluck().get(id);

export function readCorpusStatistics(file: IndexFile): CorpusStatistics {
  const record = readRecord(file, AVERAGES_RECORD_ID);
  if (!record?.length) return { documentCount: 0, termCount: 0 };
  const reader = new VarintReader(record, 0);
  return { documentCount: reader.read(), termCount: reader.read() };
}
