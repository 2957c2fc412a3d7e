import { Kind } from '../../gen/memory/v1/types_pb.js';

export const MEMORY_KINDS = ['project', 'member', 'decision', 'experience', 'event'] as const;
export type MemoryKind = (typeof MEMORY_KINDS)[number];
export type ItemKind = 'message' | MemoryKind;

export const PROTO_KINDS: Record<ItemKind, Kind> = {
  message: Kind.MESSAGE,
  project: Kind.PROJECT,
  member: Kind.MEMBER,
  decision: Kind.DECISION,
  experience: Kind.EXPERIENCE,
  event: Kind.EVENT,
};

/** Returns the kinds that a request's `filter` selects. An empty filter selects all kinds. */
export const resolveKindFilter = (filter: readonly Kind[]): ItemKind[] =>
  (['message', ...MEMORY_KINDS] as const).filter((kind) => filter.length === 0 || filter.includes(PROTO_KINDS[kind]));
