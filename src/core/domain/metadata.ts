export type Metadata = Record<string, string>;

/** Returns JSON with sorted keys, so that equal maps give equal strings. Empty if there are no entries. */
export function serializeMetadata(metadata: Metadata): string {
  const keys = Object.keys(metadata).sort();
  return keys.length > 0 ? JSON.stringify(metadata, keys) : '';
}

export const parseMetadata = (serializedMetadata: string): Metadata => (serializedMetadata ? JSON.parse(serializedMetadata) : {});

/** Returns the memory's own metadata, or else that of the newest event that it cites. `citations` are oldest first. */
export const resolveMemoryMetadata = (memory: { metadata: string }, citations: { metadata: string }[]): Metadata =>
  parseMetadata(memory.metadata || (citations.at(-1)?.metadata ?? ''));
