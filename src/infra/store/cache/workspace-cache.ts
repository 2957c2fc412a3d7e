import type { WorkspaceRow } from '../schema.js';
import { CacheSection, type SectionOwner } from './cache-section.js';

/** The opening query of a request examines at most this many new sequence numbers. */
export const MAX_EXAMINED_SEQS = 1000;
/** The approximate cached size of a short message with its neighbors and source links. */
const TYPICAL_ITEM_BYTES = 1500;
/** Preloading stops at this share of the cache, in case the items are larger. */
const MAX_PRELOAD_SHARE = 0.75;

/** The sections whose version is the one that a request has read. */
export interface CacheSnapshot {
  /** Valid until a stored event or a channel changes. */
  events: CacheSection;
  /** Also invalidated by a new event that is dated before `latestNeighborTime`. */
  neighbors: CacheSection & { latestNeighborTime?: number };
  /** Also invalidated by any new event. */
  latest: CacheSection;
  /** Also invalidated by any change to memories, their sources, summaries or speakers. */
  memories: CacheSection;
}

/** The events after `afterSeq`, as the opening query saw them. */
export interface NewEvents {
  afterSeq: number;
  /** Null if there is none among the next MAX_EXAMINED_SEQS sequence numbers. */
  earliestTime: number | null;
}

/** The cached query results of one workspace. */
export class WorkspaceCache implements SectionOwner {
  lastSeq = 0;
  snapshot: CacheSnapshot | undefined;

  constructor(
    private readonly maxBytes: number,
    readonly recordGrowth: () => void,
  ) {}

  get sections(): CacheSection[] {
    return Object.values(this.snapshot ?? {});
  }

  get byteCount(): number {
    return this.sections.reduce((sum, { byteCount }) => sum + byteCount, 0);
  }

  canPreload(section: CacheSection): boolean {
    const isExpectedToFit = this.lastSeq * TYPICAL_ITEM_BYTES <= this.maxBytes && this.byteCount < MAX_PRELOAD_SHARE * this.maxBytes;
    return isExpectedToFit && section !== this.snapshot?.latest && this.sections.includes(section);
  }

  /** Returns the sections for the state of `workspace`, and replaces those of any other state. */
  getSnapshot(workspace: WorkspaceRow, newEvents: NewEvents): CacheSnapshot {
    const { id, eventRevision, memoryRevision, lastSeq } = workspace;
    const eventVersion = `${id} ${eventRevision}`;
    const getSection = (section: CacheSection | undefined, version: string) =>
      section?.version === version ? section : new CacheSection(version, this);
    const { events, neighbors, latest, memories } = this.snapshot ?? {};
    this.snapshot = {
      events: getSection(events, eventVersion),
      neighbors: getSection(this.#mayHaveBackdatedEvent(lastSeq, newEvents) ? undefined : neighbors, eventVersion),
      latest: getSection(latest, `${eventVersion} ${lastSeq}`),
      memories: getSection(memories, `${eventVersion} ${memoryRevision}`),
    };
    this.lastSeq = lastSeq;
    return this.snapshot;
  }

  #mayHaveBackdatedEvent(lastSeq: number, { afterSeq, earliestTime }: NewEvents): boolean {
    if (lastSeq <= this.lastSeq) return false;
    const isFullyExamined = afterSeq <= this.lastSeq && lastSeq <= afterSeq + MAX_EXAMINED_SEQS;
    return !isFullyExamined || (earliestTime ?? Infinity) < (this.snapshot?.neighbors.latestNeighborTime ?? 0);
  }
}
