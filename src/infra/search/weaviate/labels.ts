// Every field that is filtered by equality is a label in one property, since each indexed property costs every tenant files and memory.
import { type Collection, Filters } from 'weaviate-client';
import { includesAllKinds, type SearchDocument, type SearchFilter } from '../search-index.js';
import { toTagKey } from '../tag-key.js';
import { toShortTemplateKey } from './object-id.js';

export type DocumentProperties = { terms: string; labels: string[]; time: number };
export type Tenant = Collection<DocumentProperties>;

export const toIdLabel = (id: string) => `i${id}`;
export const toTemplateLabel = (templateKey: number) => `p${toShortTemplateKey(templateKey)}`;
const toScopeLabel = (scope: number) => `s${scope}`;
const toKindLabel = (kind: string) => `k${kind}`;
const toChannelLabel = (channelSeq: number) => `c${channelSeq}`;
const toTagLabel = (tag: string) => `t${toTagKey(tag)}`;
/** Marks a document whose vector is in the graph. */
export const GRAPH_LABEL = 'g';
/** Weaviate rejects an empty list in a filter. */
const UNUSED_LABEL = 'none';

export const listLabels = ({ id, scope, kind, templateKey = 0, channelSeqs, tags }: SearchDocument) => [
  toIdLabel(id),
  toScopeLabel(scope),
  toKindLabel(kind),
  toTemplateLabel(templateKey),
  ...channelSeqs.map(toChannelLabel),
  ...tags.map(toTagLabel),
];

/** A document must also have all of `extraLabels`. */
export function toWeaviateFilters({ filter }: Tenant, searchFilter: SearchFilter, extraLabels: string[] = []) {
  const { scopes, kinds, from, to, excludedTemplateKeys = [], tags = [], channelSeqs } = searchFilter;
  const requiredLabels = [...extraLabels, ...tags.map(toTagLabel)];
  const matchAny = (labels: string[]) => filter.byProperty('labels').containsAny(labels.length > 0 ? labels : [UNUSED_LABEL]);
  return Filters.and(
    matchAny(scopes.map(toScopeLabel)),
    ...requiredLabels.map((label) => matchAny([label])),
    ...(includesAllKinds(searchFilter) ? [] : [matchAny(kinds.map(toKindLabel))]),
    ...(channelSeqs ? [matchAny(channelSeqs.map(toChannelLabel))] : []),
    ...(from === undefined ? [] : [filter.byProperty('time').greaterOrEqual(from)]),
    ...(to === undefined ? [] : [filter.byProperty('time').lessThan(to)]),
    ...(excludedTemplateKeys.length === 0 ? [] : [filter.byProperty('labels').containsNone(excludedTemplateKeys.map(toTemplateLabel))]),
  );
}
