// A memory whose prompt contained an erased event is withheld: its text is erased at once, while its row keeps the id, pin, strength and
// supersession links. `restoration.ts` restores the text when the remaining events have been extracted.

import { isExtractable } from '../../core/domain/event-state.js';
import { hashTerm } from '../../core/text/term-hash.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { requeueExtraction } from '../../infra/store/queries/consolidation-queue.js';
import { isWithheld, updateMemories } from '../../infra/store/queries/memories.js';
import { deleteSourceLinks } from '../../infra/store/queries/memory-sources.js';
import { deleteUnusedPrompts, insertPrompt } from '../../infra/store/queries/prompts.js';
import type { EventRow, MemoryRow } from '../../infra/store/schema.js';
import { revertDerivedMerges, UNMERGED_COLUMNS } from '../merge-state.js';
import { replaceCues, reviseMemories } from '../revisions.js';
import { getEventTerms, hasUncitedTerm, listSharedTerms, loadProvenance, type Provenance } from './provenance.js';

const WITHHELD_COLUMNS = {
  ...UNMERGED_COLUMNS,
  ...({ state: 'archived', archivedBy: 'erasure', recallable: 0, text: '', subjectId: null, standing: 0, origin: 'extracted' } as const),
};

/** What identifies a withheld memory without its text. Stored as JSON in `memories.withholding`, so the keys must not be renamed. */
export interface Withholding {
  /** `hashTerm` of each of its terms that also occurs in a remaining cited event, so it reveals nothing of the erased text. */
  termHashes: number[];
  /** True if an event that it cited was erased or edited, so that the statement itself may have changed. */
  hasLostSource: boolean;
  isPruned: boolean;
}

/** An event whose text must leave the derived memories. For an edit, `newText` replaces it. */
export type ErasedEvent = EventRow & { newText?: string };

export interface ErasurePlan {
  /** Memories that cannot be extracted again and have no term that only the erased text has. They only lose their links to it. */
  kept: Provenance[];
  withheld: (Provenance & { withholding: Withholding })[];
  /** Memories that can be neither kept nor extracted again. The caller removes them. */
  unsupported: Provenance[];
}

/** Returns what identifies `memory`, whether or not it is withheld already, given the events that it still cites. */
export function getWithholding(memory: MemoryRow, remainingSources: EventRow[], hasLostSource = false): Withholding {
  if (!isWithheld(memory))
    return { termHashes: listSharedTerms(memory, remainingSources).map(hashTerm), hasLostSource, isPruned: memory.archivedBy === 'prune' };
  const previousWithholding: Withholding = JSON.parse(memory.withholding);
  const remainingHashes = new Set(remainingSources.flatMap((event) => [...getEventTerms(event)].map(hashTerm)));
  const termHashes = previousWithholding.termHashes.filter((hash) => remainingHashes.has(hash));
  return { ...previousWithholding, termHashes, hasLostSource: hasLostSource || previousWithholding.hasLostSource };
}

/** Decides what erasing `erasedEvents` does to each of `memories`, which are derived from them. Writes nothing. */
export async function planErasure(db: WorkspaceDb, memories: MemoryRow[], erasedEvents: ErasedEvent[]): Promise<ErasurePlan> {
  const erasedEventsBySeq = new Map(erasedEvents.map((event) => [event.seq, event]));
  const plan: ErasurePlan = { kept: [], withheld: [], unsupported: [] };
  for (const provenance of await loadProvenance(db, memories)) {
    const { memory, citedEvents, inputSeqs } = provenance;
    const hasLostSource = citedEvents.some(({ seq }) => erasedEventsBySeq.has(seq));
    const remainingSources = citedEvents
      .map((event) =>
        erasedEventsBySeq.has(event.seq) ? { ...event, text: erasedEventsBySeq.get(event.seq)?.newText ?? '', hiddenPassages: '' } : event,
      )
      .filter(isExtractable);
    const canBeRestored = memory.origin !== 'task' && ['', 'prune', 'erasure'].includes(memory.archivedBy) && remainingSources.length > 0;

    // A manual edit, or a memory whose sources are hidden or expired, could not be extracted again after withholding. One that a rebuild archived is
    // obsolete, so it is not worth the risk that the term comparison misses a paraphrase.
    const isIrreplaceable = memory.origin === 'edited' || (!canBeRestored && memory.archivedBy !== 'rebuild');
    const erasedInputs = inputSeqs.flatMap((seq) => erasedEventsBySeq.get(seq) ?? []);
    const canBeKept = !isWithheld(memory) && !hasLostSource && erasedInputs.length > 0;
    if (isIrreplaceable && canBeKept && !hasUncitedTerm(memory, erasedInputs, citedEvents)) plan.kept.push(provenance);
    else if (!canBeRestored) plan.unsupported.push(provenance);
    else plan.withheld.push({ ...provenance, withholding: getWithholding(memory, remainingSources, hasLostSource) });
  }
  return plan;
}

/**
 * Applies `plan.kept` and `plan.withheld`. Queues the prompts and sources of the withheld and unsupported memories for extraction, even
 * those outside the lookback window.
 */
export async function applyErasurePlan(
  db: WorkspaceDb,
  { kept, withheld, unsupported }: ErasurePlan,
  erasedEvents: ErasedEvent[],
): Promise<void> {
  const erasedSeqs = new Set(getSeqs(erasedEvents));
  // A cue can be a translation or a synonym of the erased text, which the term comparison does not detect.
  for (const { memory } of kept) await replaceCues(db, memory, '');
  for (const [promptSeq, group] of Map.groupBy(kept, ({ memory }) => memory.promptSeq)) {
    const memorySeqs = group.map(({ memory }) => memory.seq);
    await deleteSourceLinks(db, memorySeqs, [...erasedSeqs]);
    await updateMemories(db, memorySeqs, { changeCues: '' });
    const remainingEvents = group[0]?.promptEvents.filter(({ eventSeq }) => !erasedSeqs.has(eventSeq)) ?? [];
    if (remainingEvents.length === 0) continue;
    await updateMemories(db, memorySeqs, { promptSeq: await insertPrompt(db, remainingEvents) });
    await deleteUnusedPrompts(db, [promptSeq]);
  }

  await reviseMemories(
    db,
    withheld.map(({ memory, withholding }) => [memory, { ...WITHHELD_COLUMNS, withholding: JSON.stringify(withholding) }]),
  );
  await revertDerivedMerges(
    db,
    [...kept, ...withheld, ...unsupported].map(({ memory }) => memory.seq),
  );
  const removedSeqs = getSeqs(erasedEvents.filter((event) => !isExtractable({ ...event, text: event.newText ?? '' })));
  if (withheld.length > 0)
    await deleteSourceLinks(
      db,
      withheld.map(({ memory }) => memory.seq),
      removedSeqs,
    );

  const requeuedSeqs = [...withheld, ...unsupported].flatMap(({ citedEvents, promptEvents }) => [
    ...getSeqs(citedEvents),
    ...promptEvents.flatMap(({ eventSeq, isContext }) => (isContext ? [] : eventSeq)),
  ]);
  if (requeuedSeqs.length > 0) await requeueExtraction(db, [...new Set(requeuedSeqs)]);
}
