// A rebuild stages its memories, and makes them live in one transaction: the swap. It must not modify live memories before that, so it
// records those changes in `stagedNotes` and applies them in the swap.

import { indexBySeq, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getEvents } from '../../infra/store/queries/events.js';
import { getMemories } from '../../infra/store/queries/memories.js';
import {
  addDeferredChange,
  type DeferredChange,
  deleteDeferredChange,
  listDeferredChanges,
  unstageEvents,
} from '../../infra/store/queries/rebuild-staging.js';
import type { MemoryRow, RebuildRow } from '../../infra/store/schema.js';
import { listLinkedMemories } from '../../memory/erasure/cascade-delete.js';
import type { Proposal } from '../../memory/extraction/proposal.js';

const PAGE_SIZE = 500;

/** The events and the time at which a memory was stated. It holds no text, so Forget has nothing to erase in it. */
export type Assertion = Pick<Proposal, 'sources' | 'context' | 'time'>;

const getPromptEventSeqs = ({ sources, context }: Assertion) => [...sources, ...context];

export const parseAssertion = ({ detail }: DeferredChange): Assertion & { revisions: number[] } => JSON.parse(detail);

/**
 * Returns whether `job` must replace the text of `memory` by a new extraction. Without a recorded prompt, erasure cannot tell which messages
 * the text came from.
 */
export const needsNewPrompt = ({ recordsPrompts }: Pick<RebuildRow, 'recordsPrompts'>, memory: MemoryRow) =>
  recordsPrompts === 1 && memory.origin === 'extracted' && memory.promptSeq === 0;

/**
 * Returns whether the live `memory` can keep its id in the job. Pruned memories qualify, so that they are not recreated. In a reset, only
 * pinned memories do.
 */
export const isEligibleForRebuild = ({ mode }: Pick<RebuildRow, 'mode'>, memory: MemoryRow) =>
  mode === 'reset' ? memory.pinned === 1 && memory.state !== 'archived' : ['', 'prune'].includes(memory.archivedBy);

/** Returns whether proposals may merge into the live `memory`. */
export const canBeReproduced = (job: Pick<RebuildRow, 'mode' | 'recordsPrompts'>, memory: MemoryRow) =>
  isEligibleForRebuild(job, memory) && !needsNewPrompt(job, memory);

/** Whether one of `eventSeqs` is a source of a memory that needs a new prompt. Consolidation would keep the old text of such a memory. */
export async function hasMemoryWithoutPrompt(db: WorkspaceDb, job: RebuildRow, eventSeqs: number[]): Promise<boolean> {
  const memories = job.recordsPrompts ? await listLinkedMemories(db, eventSeqs) : [];
  return memories.some((memory) => needsNewPrompt(job, memory) && isEligibleForRebuild(job, memory));
}

export async function deferAssertion(
  db: WorkspaceDb,
  memorySeq: number,
  relation: DeferredChange['relation'],
  assertion: Assertion,
): Promise<void> {
  const { sources, context, time } = assertion;
  const eventsBySeq = indexBySeq(await getEvents(db, getPromptEventSeqs(assertion)));
  const revisions = getPromptEventSeqs(assertion).map((seq) => eventsBySeq.get(seq)?.revision);
  await addDeferredChange(db, { memorySeq, relation, detail: JSON.stringify({ sources, context, time, revisions }) });
}

/** Deletes the changes whose memory is gone or no longer eligible, or whose events have changed. Their sources are extracted again. */
export async function deleteStaleChanges(db: WorkspaceDb, job: RebuildRow): Promise<void> {
  const changes = await listDeferredChanges(db, 'reproduced', 'restated');
  for (let i = 0; i < changes.length; i += PAGE_SIZE) {
    const page = changes.slice(i, i + PAGE_SIZE);
    const memoriesBySeq = indexBySeq(await getMemories(db, [...new Set(page.map(({ memorySeq }) => memorySeq))]));
    const eventsBySeq = indexBySeq(await getEvents(db, [...new Set(page.map(parseAssertion).flatMap(getPromptEventSeqs))]));
    for (const change of page) {
      const [memory, assertion] = [memoriesBySeq.get(change.memorySeq), parseAssertion(change)];
      const isUnchanged = (seq: number, j: number) =>
        eventsBySeq.get(seq)?.revision === assertion.revisions[j] && eventsBySeq.get(seq)?.scope === memory?.scope;
      if (memory && canBeReproduced(job, memory) && getPromptEventSeqs(assertion).every(isUnchanged)) continue;
      await deleteDeferredChange(db, change);
      await unstageEvents(db, assertion.sources);
    }
  }
}
