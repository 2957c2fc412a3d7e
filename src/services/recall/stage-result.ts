import type { Candidate } from './retrieval/candidate.js';

/** Why a candidate is not in the context block. The API's `Omission` enum has the same names and describes them. */
export type OmissionReason = 'OFF_TOPIC' | 'KNOWN' | 'NO_EVIDENCE' | 'WEAK' | 'REPLACED' | 'FILTERED' | 'REPEAT' | 'LIMIT' | 'NO_ROOM';

export interface OmittedCandidate {
  readonly candidate: Candidate;
  readonly reason: OmissionReason;
}

/** The output of a pipeline stage. Each input candidate is in exactly one of the two lists. */
export interface StageResult<Kept = Candidate> {
  readonly kept: readonly Kept[];
  readonly omitted: readonly OmittedCandidate[];
}

/** Omits each candidate for which `getReason` returns a reason. Both lists preserve the input order. */
export function partitionCandidates(
  candidates: Iterable<Candidate>,
  getReason: (candidate: Candidate, index: number) => OmissionReason | undefined,
): StageResult {
  const kept: Candidate[] = [];
  const omitted: OmittedCandidate[] = [];
  for (const candidate of candidates) {
    const reason = getReason(candidate, kept.length + omitted.length);
    if (reason) omitted.push({ candidate, reason });
    else kept.push(candidate);
  }
  return { kept, omitted };
}

/** Runs `stage` on the candidates that `previous` kept, and accumulates the omissions of both. */
export function applyStage(previous: StageResult, stage: (candidates: readonly Candidate[]) => StageResult): StageResult {
  const { kept, omitted } = stage(previous.kept);
  return { kept, omitted: previous.omitted.concat(omitted) };
}
