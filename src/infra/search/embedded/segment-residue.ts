// FTS5's `secure-delete` edits the leaf pages that a search can reach. This module erases a deleted term's two other copies (residue) in
// the shadow tables, whose format is described at https://sqlite.org/fts5.html#fts5_data_structures:
// - A segment that an unfinished merge has consumed keeps its pages until that merge ends.
// - `terms_idx` separates leaf pages by a prefix of their first term, and keeps the prefix when the term is deleted.
import { TERM_PUNCTUATION } from '../../../core/text/term-punctuation.js';
import { readRecord, VarintReader } from './fts5-records.js';
import type { IndexFile } from './index-file.js';

const STRUCTURE_RECORD_ID = 10;
/** The structure record starts with a configuration cookie of this size. */
const STRUCTURE_COOKIE_BYTES = 4;
/** The id of a row of `terms_data` is the segment id shifted by this, plus the page number. */
const SEGMENT_ID_SHIFT = 37n;
/** What the `ascii` tokenizer treats as one term. */
const TERM_PATTERN = new RegExp(`[a-z0-9\\x80-\\uffff${TERM_PUNCTUATION.replaceAll('-', '\\-')}]+`, 'g');

/** For each segment and term, the separator of the page that would hold the term, if it is a prefix of it. Stored terms start with `0`. */
const PREFIX_SEPARATORS_QUERY = `
  with deleted (term) as materialized (select cast('0' || value as blob) from json_each(?))
  select distinct i.segid, i.term, i.pgno / 2 as page from json_each(?) segment cross join deleted cross join terms_idx i
  where i.segid = segment.value and i.term = (select max(term) from terms_idx where segid = segment.value and term <= deleted.term)
    and length(i.term) > 1 and i.term = substr(deleted.term, 1, length(i.term))`;

const toRecordId = (segmentId: number, page = 0) => (BigInt(segmentId) << SEGMENT_ID_SHIFT) + BigInt(page);

function listSegments(file: IndexFile): { id: number; lastPage: number }[] {
  const structureRecord = readRecord(file, STRUCTURE_RECORD_ID);
  if (!structureRecord) throw new Error('the FTS5 structure record is missing: the index file is corrupt');
  const reader = new VarintReader(structureRecord, STRUCTURE_COOKIE_BYTES);
  const [levelCount, _segmentCount, _writeCount] = [reader.read(), reader.read(), reader.read()];
  return Array.from({ length: levelCount }, () => {
    const [_mergingCount, length] = [reader.read(), reader.read()];
    return Array.from({ length }, () => {
      const [id, _firstPage, lastPage] = [reader.read(), reader.read(), reader.read()];
      return { id, lastPage };
    });
  }).flat();
}

/** Returns undefined if no term starts on the page. */
function readFirstTerm(leafPage: Buffer): Buffer | undefined {
  const footerOffset = leafPage.readUInt16BE(2);
  if (footerOffset >= leafPage.length) return undefined;
  const reader = new VarintReader(leafPage, new VarintReader(leafPage, footerOffset).read());
  const length = reader.read();
  return leafPage.subarray(reader.offset, reader.offset + length);
}

/** Call in the transaction that deleted the documents whose texts are `bodies`. */
export function eraseSegmentResidue(file: IndexFile, bodies: string[]): void {
  if (bodies.length === 0) return;
  file.prepareCached(`insert into terms (terms) values ('flush')`).run();
  const segments = listSegments(file);
  for (const { id } of segments.filter(({ lastPage }) => lastPage === 0))
    file.prepareCached('delete from terms_data where id >= ? and id < ?').run(toRecordId(id), toRecordId(id + 1));

  const terms = new Set(bodies.join(' ').toLowerCase().match(TERM_PATTERN));
  const separators = file
    .prepareCached<{ segid: number; term: Buffer; page: number }>(PREFIX_SEPARATORS_QUERY)
    .all(JSON.stringify([...terms]), JSON.stringify(segments.map(({ id }) => id)));
  for (const { segid, term, page } of separators) {
    // A merge deletes the pages that it has consumed, but not their separators.
    const leafPage = readRecord(file, toRecordId(segid, page));
    const firstTerm = leafPage && readFirstTerm(leafPage);
    if (!firstTerm) file.prepareCached('delete from terms_idx where segid = ? and term = ?').run(segid, term);
    else if (!firstTerm.subarray(0, term.length).equals(term))
      file.prepareCached('update terms_idx set term = ? where segid = ? and term = ?').run(firstTerm, segid, term);
  }
}
