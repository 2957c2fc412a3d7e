// Matches newly extracted memories to the rows that they reproduce, so that those rows keep their id, pin, strength and supersession links.

import { hashTerm } from '../../core/text/term-hash.js';
import { analyzeQuery } from '../../core/text/tokenizer.js';
import { getSeqs, indexBySeq, type WorkspaceDb } from '../../infra/store/dialects/sql-helpers.js';
import { getMemories, isWithheld, listPredecessors } from '../../infra/store/queries/memories.js';
import { addSourceLinks, deleteSourceLinks, listSourcesOfMemories } from '../../infra/store/queries/memory-sources.js';
import { deleteUnusedPrompts } from '../../infra/store/queries/prompts.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import { getTargetScope } from '../../infra/store/staged-rows.js';
import { moveMergeInputs } from '../merge-state.js';
import { reviseMemories } from '../revisions.js';
import { unlinkMemories } from '../successor-links.js';
import { SupersessionChain } from '../supersession.js';
import { deleteMemoriesCascading, deleteUnreproducedMemories, listLinkedMemories } from './cascade-delete.js';
import { loadProvenance } from './provenance.js';
import { getWithholding, type Withholding } from './withholding.js';

/** The fraction of a withheld memory's term hashes that a reproduction must have. A model rewords, but keeps most terms of its sources. */
const MIN_TERM_COVERAGE = 0.5;
/** Weights in the score of a pair, relative to its term overlap. */
const [SOURCE_OVERLAP_WEIGHT, SAME_KIND_WEIGHT] = [0.5, 0.1];

/** A newly extracted memory (the replacement) that states the same fact as an existing memory (the original). */
export interface Reproduction {
  originalSeq: number;
  replacementSeq: number;
  withholding: Withholding;
}

/** Pairs each of `originals` with at most one of `replacements` that has its scope and cites one of its sources, best pairs first. */
export async function matchReproductions(db: WorkspaceDb, originals: MemoryRow[], replacements: MemoryRow[]): Promise<Reproduction[]> {
  if (originals.length === 0) return [];
  const candidates = (await loadProvenance(db, replacements)).map(({ memory, citedEvents }) => ({
    memory,
    sourceSeqs: new Set(getSeqs(citedEvents)),
    termHashes: new Set(analyzeQuery(memory.text).terms.map(hashTerm)),
  }));
  const candidatesBySource = new Map<number, typeof candidates>();
  for (const candidate of candidates) for (const seq of candidate.sourceSeqs) candidatesBySource.getOrInsert(seq, []).push(candidate);

  const scoredPairs = (await loadProvenance(db, originals)).flatMap(({ memory, citedEvents }) => {
    const [withholding, sourceSeqs] = [getWithholding(memory, citedEvents), new Set(getSeqs(citedEvents))];
    const termHashes = new Set(withholding.termHashes);
    return [...new Set([...sourceSeqs].flatMap((seq) => candidatesBySource.get(seq) ?? []))].flatMap((candidate) => {
      const sharedTermCount = termHashes.intersection(candidate.termHashes).size;
      const sourceOverlap = sourceSeqs.intersection(candidate.sourceSeqs).size / sourceSeqs.union(candidate.sourceSeqs).size;
      const hasSameKind = memory.kind === candidate.memory.kind;
      const hasSufficientTermCoverage = sharedTermCount > 0 && sharedTermCount >= MIN_TERM_COVERAGE * termHashes.size;
      const hasSameKindAndSources = !withholding.hasLostSource && hasSameKind && sourceOverlap === 1;
      if (getTargetScope(candidate.memory) !== memory.scope || !(hasSufficientTermCoverage || hasSameKindAndSources)) return [];
      const termOverlap = sharedTermCount / Math.max(1, termHashes.union(candidate.termHashes).size);
      const score = termOverlap + SOURCE_OVERLAP_WEIGHT * sourceOverlap + SAME_KIND_WEIGHT * Number(hasSameKind);
      return { originalSeq: memory.seq, replacementSeq: candidate.memory.seq, withholding, score };
    });
  });

  const matchedSeqs = new Set<number>();
  return scoredPairs
    .sort((a, b) => b.score - a.score || a.originalSeq - b.originalSeq || a.replacementSeq - b.replacementSeq)
    .filter(({ originalSeq, replacementSeq }) => {
      if (matchedSeqs.has(originalSeq) || matchedSeqs.has(replacementSeq)) return false;
      return matchedSeqs.add(originalSeq).add(replacementSeq);
    });
}

function getRestoredColumns(original: MemoryRow, replacement: MemoryRow, withholding: Withholding, now: number): Partial<MemoryRow> {
  const { hasLostSource, isPruned } = withholding;
  const { text, cues, importance, subjectId, standing, promptSeq, time, changeText, changeCues, unreconciled } = replacement;
  const liveState = hasLostSource || original.successor === null ? 'current' : 'replaced';
  return {
    ...{ text, cues, importance, subjectId, standing, promptSeq, changeText, changeCues, unreconciled, withholding: '', restoredAt: now },
    ...(original.curatedAt === 0 && { kind: replacement.kind }),
    ...(hasLostSource && { time, successor: null, validTo: null }),
    ...(isPruned ? { archivedBy: 'prune' } : { state: liveState, archivedBy: '', recallable: 1 }),
  };
}

/** No replacement in `reproductions` may be in the supersession chain of another. */
async function restoreUnrelatedMemories(db: WorkspaceDb, reproductions: Reproduction[], now: number): Promise<void> {
  async function loadPairs() {
    const seqs = reproductions.flatMap(({ originalSeq, replacementSeq }) => [originalSeq, replacementSeq]);
    const memoriesBySeq = indexBySeq(await getMemories(db, seqs));
    return reproductions.flatMap(({ originalSeq, replacementSeq, withholding }) => {
      const [original, replacement] = [memoriesBySeq.get(originalSeq), memoriesBySeq.get(replacementSeq)];
      return original && replacement ? { original, replacement, withholding } : [];
    });
  }

  // After the loss of a source, the earlier supersessions and citations may no longer be true. Only the new ones count.
  let pairs = await loadPairs();
  const outdatedOriginals = pairs.flatMap(({ original, withholding }) => (withholding.hasLostSource ? original : []));
  if (outdatedOriginals.length > 0) {
    await unlinkMemories(db, outdatedOriginals);
    await deleteSourceLinks(db, getSeqs(outdatedOriginals));
    pairs = await loadPairs(); // Unlinking changes the successors of the other originals.
  }

  const replacements = pairs.map(({ replacement }) => replacement);
  const originalSeqsByReplacement = new Map(pairs.map(({ original, replacement }) => [replacement.seq, original.seq]));
  const toRestoredSeq = (seq: number) => originalSeqsByReplacement.get(seq) ?? seq;
  const supersededMemories = indexBySeq([...(await listPredecessors(db, getSeqs(replacements))), ...replacements]);
  await reviseMemories(
    db,
    pairs.map(({ original, replacement, withholding }) => [original, getRestoredColumns(original, replacement, withholding, now)]),
  );
  await addSourceLinks(
    db,
    (await listSourcesOfMemories(db, getSeqs(replacements))).map((link) => ({ ...link, memorySeq: toRestoredSeq(link.memorySeq) })),
  );
  await moveMergeInputs(db, originalSeqsByReplacement);
  await deleteMemoriesCascading(db, replacements);
  await deleteUnusedPrompts(
    db,
    pairs.map(({ original }) => original.promptSeq),
  );
  for (const { seq, scope, successor } of supersededMemories.values())
    if (successor !== null) await new SupersessionChain(db, scope, now).markSuperseded(toRestoredSeq(seq), toRestoredSeq(successor));
}

/** Moves the text, prompt and sources of each replacement into its original's row, and deletes the replacements. */
export async function restoreMemories(db: WorkspaceDb, reproductions: Reproduction[], now: number): Promise<void> {
  if (reproductions.length === 0) return;
  const replacementSeqs = reproductions.map(({ replacementSeq }) => replacementSeq);
  const memories = [...(await getMemories(db, replacementSeqs)), ...(await listPredecessors(db, replacementSeqs))];
  const chainedSeqs = new Set(memories.flatMap(({ seq, successor }) => (successor === null ? [] : [seq, successor])));
  // An original may sort differently from its replacement, so a chain is relinked after each of its members.
  const groups = Map.groupBy(reproductions, ({ replacementSeq }) => (chainedSeqs.has(replacementSeq) ? replacementSeq : 'unchained'));
  for (const group of groups.values()) await restoreUnrelatedMemories(db, group, now);
}

/**
 * Call after `eventSeqs` were consolidated into the new memories `createdSeqs`. Restores the withheld memories that those reproduce, and
 * deletes the others that have no source left to extract.
 */
export async function resolveWithheldMemories(db: WorkspaceDb, eventSeqs: number[], createdSeqs: number[], now: number): Promise<void> {
  const withheldMemories = (await listLinkedMemories(db, eventSeqs)).filter(isWithheld);
  if (withheldMemories.length === 0) return;
  await restoreMemories(db, await matchReproductions(db, withheldMemories, await getMemories(db, createdSeqs)), now);
  await deleteUnreproducedMemories(db, eventSeqs);
}
