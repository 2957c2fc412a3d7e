import { setImmediate } from 'node:timers/promises';
import { areTagsDisjoint } from '../../core/domain/labels.js';
import { hasChangeWording } from '../../core/text/change-phrases.js';
import { normalizeForComparison } from '../../core/text/strings.js';
import { computeOverlapCoefficient } from '../../core/text/tokenizer.js';
import { computeCosineSimilarity } from '../../core/util/vector-math.js';
import { toCalibratedSimilarity } from '../../infra/models/embedding/calibration.js';
import { getTagsByEvent } from '../../infra/store/queries/labels.js';
import type { MemoryRow } from '../../infra/store/schema.js';
import type { ConsolidationContext } from '../consolidation-context.js';
import type { Proposal } from '../extraction/proposal.js';
import {
  type CandidateFilter,
  findStoredCandidates,
  isChange,
  LATEST_MEMORY_COUNT,
  type Statement,
  toStatement,
} from './find-candidates.js';

/** How many statements each ranking selects. A change gets more, since it often outdates several memories that repeat one fact. */
const SELECTION_LIMITS = { change: { combined: 8, vector: 3, rareTerms: 3 }, other: { combined: 5, vector: 2, rareTerms: 1 } };
const MAX_SAME_SOURCE_STATEMENTS = 3;
const MIN_TERM_OVERLAP = 0.2;
const MIN_VECTOR_SIMILARITY = 0.5;
/** A change names little of the fact that it changes, so the nearest statements are compared with it at a lower similarity. */
const MIN_NEAREST_SIMILARITY = 0.2;

export interface Comparison {
  proposal: Proposal;
  statement: Statement;
  /** Statements whose relation to `statement` the model must classify. */
  similar: Statement[];
  /** Known duplicates of `statement`, which need no model call. */
  identical: Statement[];
  /** The stored memories that cite one of the proposal's sources. */
  citing: Statement[];
}

type ProposalCandidates = Awaited<ReturnType<typeof findStoredCandidates>>[number];

/**
 * Extracting a message again reproduces the original text of a memory that a person has since edited. For each edited memory and source,
 * treats the proposal with the highest term overlap as its duplicate, so that the edit is preserved.
 */
function matchEditedMemories(allCandidates: ProposalCandidates[]): Map<ProposalCandidates, Statement> {
  const editedMemoryByProposal = new Map<ProposalCandidates, Statement>();
  for (const editedStatement of new Set(
    allCandidates.flatMap(({ citing }) => citing.filter(({ memory }) => memory?.origin === 'edited')),
  )) {
    const matchesOtherMemory = ({ statement, citing }: ProposalCandidates) =>
      citing.some((other) => other !== editedStatement && other.normalizedText === statement.normalizedText);
    const mostSimilarFirst = allCandidates
      .filter((entry) => entry.citing.includes(editedStatement) && !editedMemoryByProposal.has(entry) && !matchesOtherMemory(entry))
      .sort(
        (a, b) =>
          computeOverlapCoefficient(b.statement.terms, editedStatement.terms) -
          computeOverlapCoefficient(a.statement.terms, editedStatement.terms),
      );
    const matchedSourceSeqs = new Set<number>();
    for (const entry of mostSimilarFirst) {
      if (entry.proposal.sources.some((seq) => matchedSourceSeqs.has(seq))) continue;
      editedMemoryByProposal.set(entry, editedStatement);
      for (const seq of entry.proposal.sources) matchedSourceSeqs.add(seq);
    }
  }
  return editedMemoryByProposal;
}

/** Orders `others` by the terms that they share with `statement`, each weighted by its rarity among them. Omits those that share none. */
function rankByRareTerms(statement: Statement, others: Statement[]): Statement[] {
  const matches = others.map((other) => ({ other, terms: [...statement.terms.intersection(other.terms)] }));
  const occurrencesByTerm = Map.groupBy(
    matches.flatMap(({ terms }) => terms),
    (term) => term,
  );
  return matches
    .map(({ other, terms }) => ({ other, score: terms.reduce((sum, term) => sum + 1 / (occurrencesByTerm.get(term)?.length ?? 1), 0) }))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)
    .map(({ other }) => other);
}

/** Returns the version of `other`, among `candidates`, that was valid when `subject` was stated. */
function findValidVersion(other: Statement | undefined, subject: Statement, candidates: Statement[]): Statement | undefined {
  const { successor, validTo } = other?.memory ?? {};
  if (!successor || successor === subject.memory?.seq || (validTo ?? 0) > subject.time) return other;
  return findValidVersion(
    candidates.find(({ memory }) => memory?.seq === successor),
    subject,
    candidates,
  );
}

/** Whether the queued `subject` is compared with `other`. Of two queued memories, the later one makes the comparison. */
const isComparableWithQueued = (subject: MemoryRow, { memory: other }: Statement) =>
  other !== undefined && (other.successor === subject.seq || other.seq < subject.seq || (other.seq > subject.seq && !other.unreconciled));

/**
 * For each proposal, selects the stored memories and earlier proposals that it may duplicate or contradict. If the proposals are stored
 * memories themselves, `subjects` has their rows.
 */
export async function compareProposals(
  deps: ConsolidationContext,
  filter: CandidateFilter,
  proposals: Proposal[],
  vectors: (Int8Array | undefined)[],
  { withEachOther = true, subjects = [] as MemoryRow[] } = {},
): Promise<Comparison[]> {
  if (proposals.length === 0) return [];
  const tagsByEvent = await getTagsByEvent(
    deps.store.getWorkspaceDb(filter.workspaceId),
    proposals.flatMap(({ sources }) => sources),
  );
  const listSourceTags = ({ sources }: Proposal) => sources.flatMap((seq) => tagsByEvent.get(seq) ?? []);
  const allCandidates = await findStoredCandidates(
    deps,
    filter,
    proposals.map((proposal, i) => ({
      proposal,
      statement: {
        ...toStatement(deps, proposal, vectors[i], listSourceTags(proposal)),
        proposalIndex: i,
        ...(subjects[i] && { memory: subjects[i] }),
      },
    })),
  );
  const editedMemoryByProposal = matchEditedMemories(allCandidates);
  const earlierStatements: Statement[] = [];

  return Array.fromAsync(allCandidates, async (entry) => {
    await setImmediate();
    const { proposal, statement, citing, candidates } = entry;
    const editedMemory = editedMemoryByProposal.get(entry);
    if (editedMemory) return { proposal, statement, citing, identical: [editedMemory], similar: [] };
    const mergedMemory = citing.find(({ memory }) => memory && normalizeForComparison(memory.changeText) === statement.normalizedText);
    if (mergedMemory) return { proposal, statement, citing, identical: [mergedMemory], similar: [] };
    const subject = statement.memory;

    const scale = deps.embedder?.getScriptCalibration(statement.text)?.comparisonScale;
    function scoreStatement(other: Statement) {
      const { vector, terms } = other;
      const similarity =
        statement.vector && vector && scale ? toCalibratedSimilarity(computeCosineSimilarity(statement.vector, vector), scale) : 0;
      const termOverlap = computeOverlapCoefficient(statement.terms, terms);
      return {
        other,
        similarity,
        score: similarity >= MIN_VECTOR_SIMILARITY || termOverlap >= MIN_TERM_OVERLAP ? similarity + termOverlap : 0,
      };
    }
    // Statements about different members are never related, even if the members have the same name.
    const eligibleStatements = [...candidates, ...earlierStatements].filter(
      (other) =>
        (!other.subjectId || !statement.subjectId || other.subjectId === statement.subjectId) &&
        !areTagsDisjoint(other.tags, statement.tags) &&
        (!subject || isComparableWithQueued(subject, other)),
    );
    const identical = eligibleStatements.filter(({ normalizedText }) => normalizedText === statement.normalizedText);
    const nonIdenticalStatements = eligibleStatements.filter((other) => !identical.includes(other));
    const scoredStatements = nonIdenticalStatements.map(scoreStatement).sort((a, b) => b.score - a.score || b.other.time - a.other.time);
    const isChangeProposal = isChange(proposal);
    const limits = SELECTION_LIMITS[isChangeProposal ? 'change' : 'other'];
    // A memory that was superseded before `statement` is replaced by its successor, unless an assistant may be repeating it.
    function toValidVersion(other: Statement): Statement {
      const isOutdated = !proposal.hearsay && (other.memory?.validTo ?? Infinity) < statement.time;
      return (isOutdated && findValidVersion(other, statement, eligibleStatements)) || other;
    }
    const selectFirst = (ranking: Statement[], limit: number) =>
      [...new Set(ranking.map(toValidVersion))].filter((other) => !identical.includes(other)).slice(0, limit);
    const relatedStatements = scoredStatements.filter(({ score }) => score > 0).map(({ other }) => other);
    // Terms favor statements in the same language, so these are selected by vector alone. A change that is stored already counts too.
    const mayBeChanged = ({ text, time, memory }: Statement) =>
      memory?.state === 'replaced' && !subject ? false : isChangeProposal || (time > statement.time && hasChangeWording(text));
    const nearestStatements = scoredStatements
      .filter(({ other, similarity }) => similarity >= (mayBeChanged(other) ? MIN_NEAREST_SIMILARITY : MIN_VECTOR_SIMILARITY))
      .sort((a, b) => b.similarity - a.similarity)
      .map(({ other }) => other);
    const rareTermCandidates = isChangeProposal ? scoredStatements.map(({ other }) => other) : relatedStatements;
    const mostSimilar = [
      ...selectFirst(relatedStatements, limits.combined),
      ...selectFirst(nearestStatements, limits.vector),
      ...selectFirst(rankByRareTerms(statement, rareTermCandidates), limits.rareTerms),
    ];
    const sameKindStatements = nonIdenticalStatements.filter(
      ({ kind, memory }) => isChangeProposal && kind === statement.kind && memory?.state !== 'replaced',
    );
    const latestStatements = sameKindStatements.sort((a, b) => b.time - a.time).slice(0, LATEST_MEMORY_COUNT);

    // A memory extracted earlier from the same source may be a paraphrase of this proposal.
    const isAlreadyExtracted = identical.some((duplicate) => citing.includes(duplicate));
    const fromSameSource = isAlreadyExtracted
      ? []
      : scoredStatements.filter(({ other }) => citing.includes(other)).slice(0, MAX_SAME_SOURCE_STATEMENTS);
    if (withEachOther && !isAlreadyExtracted) earlierStatements.push(statement);
    const similar = [...mostSimilar, ...fromSameSource.map(({ other }) => other), ...latestStatements];
    if (!subject) return { proposal, statement, citing, identical, similar: [...new Set(similar)] };

    const isKnownDuplicate =
      subject.origin === 'written' && identical.some(({ memory }) => memory?.state === 'current' && !memory.unreconciled);
    const predecessors = candidates.filter(({ memory }) => memory?.successor === subject.seq);
    const validVersions = [...predecessors, ...similar, ...identical.filter(({ memory }) => memory?.state === 'replaced')]
      .flatMap((other) => findValidVersion(other, statement, eligibleStatements) ?? [])
      .filter((other) => !identical.includes(other));
    return { proposal, statement, citing, identical, similar: isKnownDuplicate ? [] : [...new Set(validVersions)] };
  });
}
