import { matchesStoredLabels, parseTags } from '../core/domain/labels.js';
import type { Scope } from '../core/domain/scope.js';
import { normalizeForComparison } from '../core/text/strings.js';
import { compareOldestFirst } from '../core/util/time.js';
import type { WorkspaceDb } from '../infra/store/dialects/sql-helpers.js';
import { markUnindexed } from '../infra/store/queries/index-state.js';
import {
  createMemoryRow,
  getMemories,
  insertMemories,
  isWithheld,
  listPredecessors,
  type MemoryDraft,
  updateMemories,
} from '../infra/store/queries/memories.js';
import { addSourceLinks, listSourcesOfMemories, moveLaterSources } from '../infra/store/queries/memory-sources.js';
import { listBaseSeqs } from '../infra/store/queries/merge-inputs.js';
import { queueReconciliation } from '../infra/store/queries/reconciliation-queue.js';
import { recordAccesses } from '../infra/store/queries/strengths.js';
import { reserveSeq } from '../infra/store/queries/workspaces.js';
import type { MemoryRow } from '../infra/store/schema.js';
import type { Proposal } from './extraction/proposal.js';
import { getUnmergedContent, revertMerges } from './merge-state.js';
import { isInSuccessorChain } from './successor-links.js';

/** A current memory that a person has written or corrected counts as stated when they last did so. No earlier statement supersedes it. */
export const getStatementTime = ({ origin, successor, time, curatedAt }: MemoryRow): number =>
  (origin === 'edited' || origin === 'written') && successor === null ? Math.max(time, curatedAt) : time;

export const compareByStatementTime = (a: MemoryRow, b: MemoryRow) =>
  compareOldestFirst({ ...a, time: getStatementTime(a) }, { ...b, time: getStatementTime(b) });

/** Whether `markDuplicate` superseded `memory`. It was never valid, so its original takes part in reconciliation instead. */
export const isSupersededDuplicate = ({ origin, time, validTo }: MemoryRow) => origin === 'written' && validTo !== null && validTo < time;

const sortPairByTime = (a: MemoryRow, b: MemoryRow): [MemoryRow, MemoryRow] => (compareByStatementTime(a, b) < 0 ? [a, b] : [b, a]);

/**
 * Inserts proposals into the supersession chains of one scope. A chain is a list of memories linked by `successor`, in which each
 * supersedes the previous one. Chains are ordered by statement time, regardless of arrival order.
 */
export class SupersessionChain {
  readonly counts = { created: 0, merged: 0, superseded: 0 };
  readonly createdSeqs: number[] = [];

  constructor(
    protected readonly db: WorkspaceDb,
    private readonly scope: Scope,
    private readonly now: number,
  ) {}

  /** Merges `proposal` into one of `duplicateSeqs` or creates a memory, links that memory with `contradictionSeqs`, and returns it. */
  async insertProposal(proposal: Proposal, duplicateSeqs: number[], contradictionSeqs: number[]): Promise<MemoryRow> {
    const interveningSeqs: number[] = [];
    let mergeTarget = await this.findMemoryCitingAllSources(duplicateSeqs, proposal);
    for (const duplicate of mergeTarget ? [] : await getMemories(this.db, duplicateSeqs)) {
      const interveningMemory = await this.#findInterveningMemory(duplicate, proposal);
      if (interveningMemory) interveningSeqs.push(interveningMemory.seq);
      else mergeTarget ??= duplicate;
    }
    const memory = mergeTarget ? await this.mergeProposal(mergeTarget, proposal) : await this.#createMemory(proposal);
    // A memory that is in the chain between the proposal and its duplicate contradicts both.
    for (const contradictionSeq of new Set([...contradictionSeqs, ...(mergeTarget ? [] : interveningSeqs)]))
      await this.markSuperseded(memory.seq, contradictionSeq);
    return memory;
  }

  /** Returns the first memory in `seqs` that already cites every source of the proposal. */
  async findMemoryCitingAllSources(seqs: number[], { sources }: Proposal): Promise<MemoryRow | undefined> {
    for (const memory of await getMemories(this.db, seqs)) if ((await this.listUncitedEvents(memory, sources)).length === 0) return memory;
    return undefined;
  }

  async #findMemory(seq: number | null): Promise<MemoryRow | undefined> {
    return seq === null ? undefined : (await getMemories(this.db, [seq]))[0];
  }

  /** Returns a memory in the chain of `duplicate` that is dated between it and the proposal, which prevents merging the two. */
  async #findInterveningMemory(duplicate: MemoryRow, { time }: Proposal): Promise<MemoryRow | undefined> {
    if (time < duplicate.time) return (await listPredecessors(this.db, [duplicate.seq])).find((predecessor) => predecessor.time >= time);
    let validMemory: MemoryRow | undefined = duplicate;
    while (validMemory && validMemory.validTo !== null && validMemory.validTo <= time)
      validMemory = await this.#findMemory(validMemory.successor);
    return validMemory === duplicate ? undefined : validMemory;
  }

  /** Returns the `eventSeqs` that `memory` does not cite. */
  protected async listUncitedEvents(memory: MemoryRow, eventSeqs: number[]): Promise<number[]> {
    const links = await listSourcesOfMemories(this.db, [memory.seq]);
    return eventSeqs.filter((seq) => !links.some(({ eventSeq, cited }) => cited && eventSeq === seq));
  }

  protected createRow(draft: MemoryDraft): MemoryRow {
    return createMemoryRow(this.db.workspaceId, draft, this.now);
  }

  async #insertMemory(draft: Omit<MemoryDraft, 'seq' | 'scope'>): Promise<MemoryRow> {
    const { kind, text, origin, subjectId, standing, importance, time, promptSeq = 0, cues = '' } = draft;
    const fields = {
      kind,
      text,
      origin,
      subjectId,
      standing,
      importance,
      time,
      promptSeq,
      cues,
      seq: await reserveSeq(this.db),
      scope: this.scope,
    };
    const memory = this.createRow(fields);
    await insertMemories(this.db, [memory]);
    this.counts.created++;
    this.createdSeqs.push(memory.seq);
    return memory;
  }

  async #createMemory(proposal: Proposal): Promise<MemoryRow> {
    const memory = await this.#insertMemory({ ...proposal, origin: 'extracted', standing: proposal.standing ? 1 : 0 });
    await this.#addSourceLinks(memory, proposal);
    return memory;
  }

  protected async mergeProposal(memory: MemoryRow, proposal: Proposal): Promise<MemoryRow> {
    this.counts.merged++;
    const newSourceSeqs = await this.listUncitedEvents(memory, proposal.sources);
    if (newSourceSeqs.length === 0) return memory;
    await this.#addSourceLinks(memory, proposal);
    // Strengthen the memory only if all sources are new. Extracting a cited message again is not a restatement.
    if (newSourceSeqs.length === proposal.sources.length) await recordAccesses(this.db, [memory.seq], this.now);
    if (proposal.standing) await updateMemories(this.db, [memory.seq], { standing: 1, subjectId: proposal.subjectId });
    if (proposal.time < memory.time) {
      const predecessors = await listPredecessors(this.db, [memory.seq]);
      await updateMemories(
        this.db,
        predecessors.map(({ seq }) => seq),
        { validTo: proposal.time },
      );
      await updateMemories(this.db, [memory.seq], { time: proposal.time });
      await markUnindexed(this.db, [memory.seq]);
    }
    return memory;
  }

  #addSourceLinks(memory: MemoryRow, { sources, context, time }: Proposal): Promise<void> {
    const createLinkMapper = (cited: 0 | 1) => (eventSeq: number) => ({
      workspaceId: this.db.workspaceId,
      memorySeq: memory.seq,
      eventSeq,
      cited,
      statedAt: time,
    });
    return addSourceLinks(this.db, [...sources.map(createLinkMapper(1)), ...context.map(createLinkMapper(0))]);
  }

  /** Marks the earlier of two contradictory memories as superseded by the later, and relinks the rest of the chain. */
  async markSuperseded(aSeq: number, bSeq: number): Promise<void> {
    const [a, b] = await getMemories(this.db, [aSeq, bSeq]);
    if (!a || !b) return;
    const [older, newer] = sortPairByTime(a, b);
    const successor = await this.#findMemory(older.successor);
    const isAlreadySuperseded = successor && (successor.seq === newer.seq || sortPairByTime(successor, newer)[0] === successor);
    if (isAlreadySuperseded || (await isInSuccessorChain(this.db, newer, older))) return;

    const validTo = getStatementTime(newer);
    await updateMemories(this.db, [older.seq], {
      state: older.state === 'archived' ? 'archived' : 'replaced',
      successor: newer.seq,
      validTo,
    });
    if (!successor) this.counts.superseded++;
    if (older.pinned && !successor) await this.#pinSuccessors(newer);
    // `newer` now lies between a merged memory and its base.
    if (successor?.changeText && (await listBaseSeqs(this.db, [successor.seq])).includes(older.seq))
      await revertMerges(this.db, [successor.seq]);
    const splitMemory = await this.#splitLaterRestatements(older, validTo);
    if (splitMemory) await this.markSuperseded(newer.seq, splitMemory.seq);
    if (successor) await this.markSuperseded((splitMemory ?? newer).seq, successor.seq);
  }

  /**
   * Supersedes the written memory `seq` by the current memory `original`, which says all that it does, and returns true. It is not deleted:
   * its id stays valid, and it becomes current again if `original` is erased or becomes private.
   */
  async markDuplicate(seq: number, original: MemoryRow): Promise<boolean> {
    const duplicate = await this.#findMemory(seq);
    if (duplicate?.state !== 'current' || original.state !== 'current' || original.seq === seq) return false;
    const hasSameMetadata = duplicate.metadata === '' || duplicate.metadata === original.metadata;
    if (!hasSameMetadata || !matchesStoredLabels(original, { tags: parseTags(duplicate.tags) })) return false;
    // A persistent preference must stay one.
    const isPreferenceKept = !duplicate.standing || (original.standing && original.subjectId === duplicate.subjectId);
    if (!isPreferenceKept) {
      if (normalizeForComparison(original.text) === normalizeForComparison(duplicate.text)) await this.markSuperseded(original.seq, seq);
      return false;
    }
    await updateMemories(this.db, [seq], {
      state: 'replaced',
      successor: original.seq,
      validTo: Math.min(original.time, duplicate.time - 1),
    });
    if (duplicate.pinned) await this.#pinSuccessors(original);
    await recordAccesses(this.db, [original.seq], this.now);
    this.counts.merged++;
    return true;
  }

  /** Returns true if the text of `memory` must not be changed now. */
  async deferMerge(_memory: MemoryRow): Promise<boolean> {
    return false;
  }

  /** A pin stays with its subject: otherwise a change would silently remove the subject from the pinned context. */
  async #pinSuccessors(first: MemoryRow): Promise<void> {
    for (let memory: MemoryRow | undefined = first; memory; memory = await this.#findMemory(memory.successor))
      await updateMemories(this.db, [memory.seq], { pinned: 1 });
  }

  /** If `memory` was stated again after being superseded at `time`, moves those later sources to a new memory and returns it. */
  async #splitLaterRestatements(memory: MemoryRow, time: number): Promise<MemoryRow | undefined> {
    const links = await listSourcesOfMemories(this.db, [memory.seq]);
    const laterLinks = links.filter(({ cited, statedAt }) => cited && statedAt > time);
    if (laterLinks.length === 0 || isWithheld(memory)) return undefined;
    const splitMemory = await this.#insertMemory({
      ...memory,
      ...getUnmergedContent(memory),
      time: Math.min(...laterLinks.map(({ statedAt }) => statedAt)),
    });
    if (memory.changeText) await queueReconciliation(this.db, [splitMemory.seq]);
    await moveLaterSources(this.db, memory.seq, splitMemory.seq, time);
    // The text came from the earlier sources, so link them as uncited context: deleting one must delete this memory too.
    await addSourceLinks(
      this.db,
      links.filter(({ statedAt }) => statedAt <= time).map((link) => ({ ...link, memorySeq: splitMemory.seq, cited: 0 })),
    );
    return splitMemory;
  }
}
