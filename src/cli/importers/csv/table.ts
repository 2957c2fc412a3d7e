// Streams the rows of a CSV file, detecting its delimiter and header row.
import { pipeline, Readable } from 'node:stream';
import { CsvError, type Options, parse } from 'csv-parse';
import { parse as parseAll } from 'csv-parse/sync';
import { LIMITS } from '../../../core/api/limits.js';
import { type ImportFile, readHead, readTextChunks } from '../input-files.js';
import { type CsvField, resolveField } from './columns.js';

export interface CsvRow {
  line: number;
  cells: string[];
}

export interface CsvTable {
  header: string[];
  /** Streams the non-blank rows after the header. */
  readRows(): AsyncIterable<CsvRow>;
}

const DELIMITERS = [',', '\t', ';', '|'];
const MAX_HEADER_SEARCH_ROWS = 50;
const PARSER_OPTIONS: Options = {
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_column_count: true,
  relax_quotes: true,
  ltrim: true,
  max_record_size: LIMITS.requestBytes,
};
const ENCODING_REMEDY = 'pass its encoding, such as --encoding shift_jis, gbk, big5 or windows-1252';
const UNCLOSED_QUOTE_MESSAGE = 'a quote is not closed; inside a quoted cell, write a quote as ""';

const countNonBlankCells = (cells: string[]) => cells.filter((cell) => cell.trim()).length;

/**
 * Picks the delimiter and row with the most recognized field names. Only a row with more non-blank cells than every row above it qualifies:
 * a title row is narrower than the header, and data rows are no wider.
 */
function findHeader(head: string, overrides: Map<string, CsvField>) {
  const separatorDirective = /^"?sep=(.)/i.exec(head);
  let bestCandidate = { delimiter: ',', index: 0, header: [] as string[], knownFieldCount: -1 };
  for (const delimiter of separatorDirective?.[1] ? [separatorDirective[1]] : DELIMITERS) {
    // `head` may end in the middle of a cell, so records with errors are skipped.
    const rows: string[][] = parseAll(head, { ...PARSER_OPTIONS, delimiter, to: MAX_HEADER_SEARCH_ROWS, skip_records_with_error: true });
    let maxWidth = 0;
    for (const [index, header] of rows.entries()) {
      if ((separatorDirective && index === 0) || countNonBlankCells(header) <= maxWidth) continue;
      maxWidth = countNonBlankCells(header);
      const knownFieldCount = header.filter((name) => resolveField(name, overrides)).length;
      if (
        knownFieldCount > bestCandidate.knownFieldCount ||
        (bestCandidate.knownFieldCount === 0 && maxWidth > countNonBlankCells(bestCandidate.header))
      )
        bestCandidate = { delimiter, index, header, knownFieldCount };
    }
  }
  return bestCandidate;
}

/** Returns undefined if the file is blank. */
export async function openCsvTable(file: ImportFile, overrides: Map<string, CsvField>, encoding?: string): Promise<CsvTable | undefined> {
  const streamText = () => readTextChunks(file, { encoding, remedy: ENCODING_REMEDY });
  const head = await readHead(streamText());
  if (!head.trim()) return undefined;
  // UTF-16 without a byte-order mark has NUL bytes among its first characters.
  if (head.slice(0, 8).includes('\0'))
    throw new Error(`${file.name} is not text in this encoding: if it is UTF-16, pass --encoding utf-16le`);
  const { delimiter, index: headerRowIndex, header } = findHeader(head, overrides);

  async function* readRows(): AsyncGenerator<CsvRow> {
    let [rowIndex, nextLineNumber] = [0, 1];
    // Runs inside the parser for each record, so that `nextLineNumber` is correct when a later record fails to parse.
    function toNumberedRow({ record, raw }: { record: string[]; raw: string }): CsvRow | null {
      const line = nextLineNumber;
      const multilineCells = record.filter((cell) => /[\r\n]/.test(cell));
      // With relax_quotes, an unclosed quote stays in the cell, together with all rows up to the next quote.
      if (multilineCells.some((cell) => cell.startsWith('"') && !raw.includes(`"${cell.replaceAll('"', '""')}"`)))
        throw new Error(`${file.name} line ${line}: ${UNCLOSED_QUOTE_MESSAGE}`);
      nextLineNumber += multilineCells.join(' ').split(/\r\n?|\n/).length;
      return rowIndex++ > headerRowIndex && countNonBlankCells(record) > 0 ? { line, cells: record } : null;
    }
    const parser = parse({ ...PARSER_OPTIONS, delimiter, raw: true, on_record: toNumberedRow as unknown as Options['on_record'] });
    try {
      // An error in either stream destroys the parser with that error, which this iteration then throws.
      yield* pipeline(Readable.from(streamText()), parser, () => {});
    } catch (error) {
      if (!(error instanceof CsvError)) throw error;
      throw new Error(
        `${file.name} line ${nextLineNumber}: ${/QUOTE|MAX_RECORD/.test(error.code) ? UNCLOSED_QUOTE_MESSAGE : error.message}`,
      );
    }
  }
  return { header: header.map((name) => name.trim()), readRows };
}
