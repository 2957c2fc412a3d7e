// An item's labels are what a request can filter by: its tags, and the channels that it comes from.

export interface Labels {
  tags: string[];
  channelSeqs: number[];
}

/** The label columns of an event or a memory. */
export type StoredLabels = { tags: string } & ({ channelSeq: number } | { channelSeqs: string });

export interface LabelFilter {
  /** An item must have all of these tags. */
  tags?: string[] | undefined;
  /** An item must have one of these channels, so an empty list matches nothing. */
  channelSeqs?: number[] | undefined;
}

/** Returns each distinct tag as a newline and a JSON string. A JSON string has no newline, so SQL can match a tag as a substring. */
export const serializeTags = (tags: Iterable<string>): string =>
  [...new Set(tags)]
    .sort()
    .map((tag) => `\n${JSON.stringify(tag)}`)
    .join('');

export const parseTags = (serializedTags: string): string[] => JSON.parse(`[${serializedTags.slice(1).replaceAll('\n', ',')}]`);

export const serializeChannelSeqs = (seqs: Iterable<number>): string => [...new Set(seqs)].sort((a, b) => a - b).join();

export const parseLabels = (item: StoredLabels): Labels => ({
  tags: parseTags(item.tags),
  channelSeqs: 'channelSeq' in item ? [item.channelSeq] : JSON.parse(`[${item.channelSeqs}]`),
});

const matchesLabels = (labels: Labels, { tags = [], channelSeqs }: LabelFilter): boolean =>
  tags.every((tag) => labels.tags.includes(tag)) && (channelSeqs?.some((seq) => labels.channelSeqs.includes(seq)) ?? true);

export const matchesStoredLabels = (item: StoredLabels, filter: LabelFilter): boolean =>
  (!filter.tags?.length && !filter.channelSeqs) || matchesLabels(parseLabels(item), filter);

export const REPOSITORY_TAG_PREFIX = 'repo:';

export const isRepositoryTag = (tag: string) => tag.startsWith(REPOSITORY_TAG_PREFIX);

const areNonEmptyAndDisjoint = (a: ReadonlySet<string>, b: ReadonlySet<string>) => a.size > 0 && b.size > 0 && a.isDisjointFrom(b);

const selectRepositoryTags = (tags: ReadonlySet<string>) => new Set(tags.values().filter(isRepositoryTag));

/** Whether both sides have tags and share none, or name repositories and share none. Such statements are about different things. */
export const areTagsDisjoint = (a: ReadonlySet<string>, b: ReadonlySet<string>): boolean =>
  areNonEmptyAndDisjoint(a, b) || areNonEmptyAndDisjoint(selectRepositoryTags(a), selectRepositoryTags(b));
