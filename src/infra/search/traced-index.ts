import { ATTR_RETURNED_ROWS, describeSearchSpan } from '../telemetry/span-attributes.js';
import { withSpan } from '../telemetry/spans.js';
import type { Hit, SearchIndex } from './search-index.js';

/** Wraps the search methods of `index`, in place, in tracing spans. An empty query returns no hits and creates no span. */
export function installSearchTracing<Index extends SearchIndex>(index: Index): Index {
  const wrapInSpan =
    <Args extends [number, { length: number }, ...unknown[]]>(
      operation: 'keyword' | 'nearest',
      search: (...args: Args) => Promise<Hit[]>,
    ) =>
    async (...args: Args) => {
      if (args[1].length === 0) return [];
      return withSpan(...describeSearchSpan(operation, index.shared), async (span) => {
        const hits = await search.apply(index, args);
        span.setAttribute(ATTR_RETURNED_ROWS, hits.length);
        return hits;
      });
    };
  return Object.assign(index, {
    searchKeywords: wrapInSpan('keyword', index.searchKeywords),
    searchVectors: wrapInSpan('nearest', index.searchVectors),
  } satisfies Partial<SearchIndex>);
}
