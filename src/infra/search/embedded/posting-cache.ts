// Reading posting lists takes most of a keyword search. A Recall searches for the same terms with several filters, and the searches of one
// consolidation share their frequent terms, so the lists are kept until the file is next written.

import { LRUCache } from 'lru-cache';
import { MINUTE } from '../../../core/util/time.js';
import { type CorpusStatistics, type ScoredKeys, scoreTerm } from './bm25.js';
import { readCorpusStatistics } from './fts5-records.js';
import type { IndexFile } from './index-file.js';

const MAX_CACHED_FILES = 4;
const MAX_BYTES_PER_FILE = 8 * 2 ** 20;
const LIST_OVERHEAD_BYTES = 600;
const OCCURRENCES_QUERY = 'select json_group_array(doc) from occurrences where term = ?';

/** The scored posting lists of one version of a file. */
export interface PostingCache {
  /** SQLite's `data_version`, which changes when another connection writes to the file. */
  dataVersion: unknown;
  corpus: CorpusStatistics;
  readTerm(term: string): ScoredKeys;
}

/** Entries expire, so that an erased term does not stay in memory. */
const cachesByFile = new LRUCache<IndexFile, PostingCache>({ max: MAX_CACHED_FILES, ttl: 5 * MINUTE, ttlAutopurge: true });

export function getPostingCache(file: IndexFile): PostingCache {
  const dataVersion = file.prepareCached('pragma data_version').pluck().get();
  const existingCache = cachesByFile.get(file);
  if (existingCache && existingCache.dataVersion === dataVersion) return existingCache;
  const corpus = readCorpusStatistics(file);
  const listsByTerm = new LRUCache<string, ScoredKeys>({
    maxSize: MAX_BYTES_PER_FILE,
    sizeCalculation: ({ keys, scores }) => LIST_OVERHEAD_BYTES + keys.buffer.byteLength + scores.buffer.byteLength,
    memoMethod: (term) => scoreTerm(file.readKeys(OCCURRENCES_QUERY, term), corpus),
  });
  const cache: PostingCache = { dataVersion, corpus, readTerm: (term) => listsByTerm.memo(term) };
  cachesByFile.set(file, cache);
  return cache;
}
