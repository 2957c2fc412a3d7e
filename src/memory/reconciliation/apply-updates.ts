import { LIMITS } from '../../core/api/limits.js';
import { mergeCues } from '../../core/domain/cues.js';
import { countCodePoints } from '../../core/text/strings.js';
import { extractDocumentTerms } from '../../core/text/tokenizer.js';
import { getSeqs, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { refreshMemoryLabels } from '../../infra/store/queries/labels.js';
import { getMemories, listPredecessors } from '../../infra/store/queries/memories.js';
import { addMergeInputs, listBaseSeqs } from '../../infra/store/queries/merge-inputs.js';
import { queueReconciliation } from '../../infra/store/queries/reconciliation-queue.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { isStaged } from '../../infra/store/staged-rows.js';
import { revertMerges, storeMergedContent } from '../merge-state.js';
import { isInSuccessorChain } from '../successor-links.js';
import { compareByStatementTime, type SupersessionChain } from '../supersession.js';
import type { Statement } from './find-candidates.js';
import type { PairRelation } from './reconciliation-prompt.js';

/** A statement as the prompt showed it, and the memory that holds it now. */
interface ResolvedStatement {
  statement: Statement;
  memory: MemoryRow;
}

/** An `updates` relation, with its statements in time order. */
interface Update {
  relation: PairRelation;
  base: ResolvedStatement;
  change: ResolvedStatement;
}

const hasShownText = ({ statement, memory }: ResolvedStatement) => statement.text === memory.text;

/** The link from a live memory to a staged one is deferred until the swap, so the dates decide. */
const isDirectPredecessor = (base: MemoryRow, change: MemoryRow) =>
  isStaged(change) && !isStaged(base) ? (base.validTo ?? Infinity) >= change.time : base.successor === change.seq;

/** Joins the merged texts of one change that updates several memories. Omits a text whose terms are a strict subset of another's. */
function joinMergedTexts(mergedTexts: string[]): string {
  const entries = [...new Set(mergedTexts)].map((text) => ({ text, terms: new Set(extractDocumentTerms(text)) }));
  return entries
    .filter(({ terms }) => !entries.some((other) => other.terms.size > terms.size && terms.isSubsetOf(other.terms)))
    .map(({ text }) => text)
    .reduce((joinedText, text) => (countCodePoints(`${joinedText} ${text}`) <= LIMITS.writtenText ? `${joinedText} ${text}` : joinedText));
}

/**
 * Stores the merged texts of `updates` relations, after `chain` has linked their statements. A text is used only if the model derived it
 * from the statement that the change directly supersedes, as that reads now. Otherwise, as with several changes to one memory in one
 * prompt, the change is queued and merged in a later round.
 */
export class UpdateMerger {
  constructor(
    private readonly db: WorkspaceDb,
    private readonly chain: SupersessionChain,
    /** The memory that each proposal was stored as. */
    private readonly seqsByProposal: Map<Statement, number>,
  ) {}

  async applyRelations(relations: PairRelation[]): Promise<void> {
    const updates = await this.#resolveUpdates(relations.filter(({ relation }) => relation === 'updates'));
    updates.sort((a, b) => compareByStatementTime(a.change.memory, b.change.memory));
    for (const group of Map.groupBy(updates, ({ change }) => change.memory.seq).values()) {
      // Read the rows again, because merging an earlier change may have revised them.
      const currentUpdates = await this.#resolveUpdates(group.map(({ relation }) => relation));
      if (currentUpdates[0]) await this.#applyChange(currentUpdates[0].change.memory, currentUpdates);
    }
  }

  #getSeq = (statement: Statement) => statement.memory?.seq ?? this.seqsByProposal.get(statement);

  async #resolveUpdates(relations: PairRelation[]): Promise<Update[]> {
    const seqs = relations
      .flatMap(({ newStatement, oldStatement }) => [newStatement, oldStatement])
      .flatMap((item) => this.#getSeq(item) ?? []);
    const memoriesBySeq = new Map((await getMemories(this.db, [...new Set(seqs)])).map((memory) => [memory.seq, memory]));
    return relations.flatMap((relation) => {
      const [base, change] = [relation.oldStatement, relation.newStatement]
        .flatMap((statement) => {
          const memory = memoriesBySeq.get(this.#getSeq(statement) ?? 0);
          return memory ? { statement, memory } : [];
        })
        .sort((a, b) => compareByStatementTime(a.memory, b.memory));
      return base && change && base.memory !== change.memory ? { relation, base, change } : [];
    });
  }

  async #applyChange(memory: MemoryRow, allUpdates: Update[]): Promise<void> {
    // A person's edit is never rewritten.
    if (memory.origin === 'edited' || (await this.chain.deferMerge(memory))) return;
    if (memory.changeText) return this.#insertLateBases(memory, allUpdates);

    const updates = await this.#dropEarlierVersions(allUpdates);
    const isUsable = ({ base, change }: Update) => hasShownText(base) && hasShownText(change) && isDirectPredecessor(base.memory, memory);
    if (updates.every(isUsable)) return this.#mergeChange(memory, updates);
    // Queue it only if another prompt would differ from this one, so that the rounds end.
    const hasChanged = (item: ResolvedStatement) => !hasShownText(item) || item.statement.memory?.successor !== item.memory.successor;
    if (updates.some(({ base, change }) => hasChanged(base) || hasChanged(change))) await queueReconciliation(this.db, [memory.seq]);
  }

  /** Keeps the updates whose base is not an earlier version of another one's base. */
  async #dropEarlierVersions(updates: Update[]): Promise<Update[]> {
    const bases = updates.map(({ base }) => base.memory);
    const earlierSeqs = new Set(await listBaseSeqs(this.db, getSeqs(bases)));
    for (const base of bases)
      for (const other of bases) if (base !== other && (await isInSuccessorChain(this.db, base, other))) earlierSeqs.add(base.seq);
    const latestUpdates = updates.filter(({ base }) => !earlierSeqs.has(base.memory.seq));
    return latestUpdates.length > 0 ? latestUpdates : updates;
  }

  /** Handles statements that arrived after the merged `memory` but precede it. They follow its older bases, and it is merged again. */
  async #insertLateBases(memory: MemoryRow, updates: Update[]): Promise<void> {
    const baseSeqs = await listBaseSeqs(this.db, [memory.seq]);
    const lateBases = updates
      .map(({ base }) => base.memory)
      .filter(({ seq, successor }) => successor === memory.seq && !baseSeqs.includes(seq));
    if (lateBases.length === 0) return;
    const directBases = (await listPredecessors(this.db, [memory.seq])).filter(({ seq }) => baseSeqs.includes(seq));
    for (const lateBase of lateBases) {
      for (const base of directBases.filter((directBase) => compareByStatementTime(directBase, lateBase) < 0)) {
        await this.chain.markSuperseded(base.seq, lateBase.seq);
        await queueReconciliation(this.db, [lateBase.seq]);
      }
    }
    await revertMerges(this.db, [memory.seq]);
  }

  async #mergeChange(memory: MemoryRow, updates: Update[]): Promise<void> {
    const bases = updates.map(({ base }) => base.memory);
    const text = joinMergedTexts(updates.map(({ relation }) => relation.mergedText));
    const otherInputSeqs = await this.#listOtherInputSeqs(memory, updates);
    if (!otherInputSeqs) return void (await queueReconciliation(this.db, [memory.seq]));

    await storeMergedContent(this.db, memory, {
      text,
      cues: bases.reduce((cues, base) => mergeCues(cues, base.cues), memory.cues),
      importance: Math.max(memory.importance, ...bases.map(({ importance }) => importance)),
      unreconciled: 0,
    });
    const baseSeqs = [...getSeqs(bases), ...(await listBaseSeqs(this.db, getSeqs(bases)))];
    await addMergeInputs(this.db, [
      ...baseSeqs.map((inputSeq) => ({ memorySeq: memory.seq, inputSeq, isBase: 1 as const })),
      ...otherInputSeqs.map((inputSeq) => ({ memorySeq: memory.seq, inputSeq, isBase: 0 as const })),
    ]);
    await refreshMemoryLabels(this.db, [memory.seq]);
    // Its successor was compared with the previous text, and may lack the facts that it has gained.
    if (memory.successor === null) return;
    await revertMerges(this.db, [memory.successor]);
    await queueReconciliation(this.db, [memory.successor]);
  }

  /**
   * Returns the other memories that the merged text may be derived from: all in the prompt, unless each of its terms is in the base or
   * the change. Returns undefined if the prompt had a proposal whose erasure would not reach any of them.
   */
  async #listOtherInputSeqs(memory: MemoryRow, updates: Update[]): Promise<number[] | undefined> {
    const hasNewTerm = ({ relation: { mergedText, newStatement, oldStatement } }: Update) =>
      !new Set(extractDocumentTerms(mergedText)).isSubsetOf(new Set(extractDocumentTerms(`${oldStatement.text}\n${newStatement.text}`)));
    const statements = updates.flatMap((update) =>
      hasNewTerm(update) ? update.relation.promptStatements : [update.base.statement, update.change.statement],
    );
    const inputs = await getMemories(this.db, [...new Set(statements.flatMap((statement) => this.#getSeq(statement) ?? []))]);
    const promptSeqs = new Set([memory, ...inputs].map(({ promptSeq }) => promptSeq));
    return statements.every((statement) => statement.memory || promptSeqs.has(statement.promptSeq ?? 0)) ? getSeqs(inputs) : undefined;
  }
}
