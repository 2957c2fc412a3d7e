import { crc32 } from 'node:zlib';
import { type ItemKind, MEMORY_KINDS } from '../../core/domain/kinds.js';
import type { Scope } from '../../core/domain/scope.js';

/** The size from which a workspace's vectors are searched approximately, in an HNSW graph. */
export const MIN_APPROXIMATE_SIZE = 40_000;

export interface SearchDocument {
  id: string;
  scope: Scope;
  kind: ItemKind;
  time: number;
  tags: string[];
  /** The channel of a message, or the channels that a memory comes from. */
  channelSeqs: number[];
  /** See `computeTemplateKey`. Like the terms, it never changes for a document id. */
  templateKey?: number;
  getTerms(): string[];
  /** True if the document's terms are already indexed. An index that can update the other fields alone may skip `getTerms`. */
  isIndexed?: boolean;
  vector?: Int8Array | undefined;
}

/** Searches apply the filter before `limit`. */
export interface SearchFilter {
  scopes: Scope[];
  kinds: ItemKind[];
  /** Inclusive lower bound on `time`. */
  from?: number | undefined;
  /** Exclusive upper bound on `time`. */
  to?: number | undefined;
  /** A document must have all of these tags. */
  tags?: string[] | undefined;
  /** A document must have one of these channels, so an empty list matches nothing. */
  channelSeqs?: number[] | undefined;
  excludedTemplateKeys?: number[];
  /** The workspace's `lastSeq`, if known. It excludes nothing, and saves a small workspace the search of an empty graph. */
  lastSeq?: number;
}

export interface Hit {
  id: string;
  score: number;
  /** Identifies the document's template within this index, which may shorten the key. */
  templateKey?: number | undefined;
}

/** A hit with the document's `time`, or a substitute such as its seq, which breaks ties. A `templateKey` of 0 means that the document has none. */
export type TimedHit = Hit & { time: number };

/**
 * A per-workspace search index that can be rebuilt from the SQL store. It may lag the store, so callers must verify each hit there.
 * If a workspace's index is missing or corrupt, calls fail with INDEX_LOST. Only `create` creates an index.
 */
export interface SearchIndex {
  /** Identifies the backend, embedding model and text analysis version. When it changes, every workspace is reindexed. */
  readonly identity: string;
  /** Whether several processes can use the index concurrently. */
  readonly shared: boolean;
  /** Creates an empty index for the workspace, replacing any existing one. */
  create(workspaceId: number): Promise<void>;
  drop(workspaceId: number): Promise<void>;
  /** The documents are searchable when the promise resolves. The terms of a document id never change. `lastSeq` is the workspace's. */
  upsert(workspaceId: number, documents: SearchDocument[], lastSeq?: number): Promise<void>;
  remove(workspaceId: number, ids: string[]): Promise<void>;
  /** Returns documents that contain any of `terms`, by descending BM25 score, then newest first. Scores are positive. */
  searchKeywords(workspaceId: number, terms: string[], filter: SearchFilter, limit: number): Promise<Hit[]>;
  /** Returns the documents nearest to `vector`, by descending cosine similarity, then newest first. See MIN_APPROXIMATE_SIZE. */
  searchVectors(workspaceId: number, vector: Int8Array, filter: SearchFilter, limit: number): Promise<Hit[]>;
  /** Returns the ids of the documents that have `templateKey`, newest first. */
  listNewestIds(workspaceId: number, templateKey: number, filter: SearchFilter, limit: number): Promise<string[]>;
  listIds(workspaceId: number): Promise<string[]>;
  /** Erases the remaining bytes of removed documents from the index files, if this process manages those files. */
  scrub(workspaceId: number): Promise<void>;
  /** Throws if the index backend is unavailable. */
  ping(): Promise<void>;
  /** Deletes the indexes of all workspaces. */
  destroy(): Promise<void>;
  close(): Promise<void>;
}

/** The term under which an author's messages are indexed. It is a checksum, and no word starts with `@`. */
export const toAuthorTerm = (authorId: string) => `@${crc32(authorId).toString(36)}`;

export const includesAllKinds = ({ kinds }: SearchFilter) => kinds.length > MEMORY_KINDS.length;

export const isInTimeRange = (time: number, { from = -Infinity, to = Infinity }: SearchFilter) => time >= from && time < to;

export const matchesFilter = (item: Pick<SearchDocument, 'scope' | 'kind' | 'time'>, filter: SearchFilter) =>
  filter.scopes.includes(item.scope) && filter.kinds.includes(item.kind) && isInTimeRange(item.time, filter);

export const selectTopHits = <T extends Hit>(hits: T[], limit: number) => hits.sort((a, b) => b.score - a.score).slice(0, limit);

/** Returns the best `limit` of `hits`. Of equal scores, the newest is first. */
export const selectTopTimedHits = (hits: TimedHit[], limit: number): Hit[] =>
  hits
    .sort((a, b) => b.score - a.score || b.time - a.time)
    .slice(0, limit)
    .map(({ id, score, templateKey }) => ({ id, score, templateKey: templateKey || undefined }));

/**
 * True if `limit` may have cut a run of equal scores that starts in the better half of `sortedHits`. A tie that starts later is among hits
 * too weak to justify another search.
 */
export const hasTruncatedTie = (sortedHits: Hit[], limit: number) =>
  sortedHits.length >= limit && sortedHits[Math.floor(limit / 2)]?.score === sortedHits.at(-1)?.score;

/** The hit limit of the search that resolves a truncated tie. */
const TIE_SEARCH_LIMIT = 1000;

/** Breaks ties by time for a backend that cannot. `search` returns up to its `limit` hits, by descending score. */
export async function searchWithTieBreak(
  search: (limit: number, isTieSearch: boolean) => TimedHit[] | Promise<TimedHit[]>,
  limit: number,
): Promise<Hit[]> {
  const hits = await search(limit, false);
  return selectTopTimedHits(limit < TIE_SEARCH_LIMIT && hasTruncatedTie(hits, limit) ? await search(TIE_SEARCH_LIMIT, true) : hits, limit);
}
