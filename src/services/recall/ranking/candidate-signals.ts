import { computeStrength, DEFAULT_IMPORTANCE } from '../../../core/domain/strength.js';
import { isFirstPerson, isQuestion } from '../../../core/text/strings.js';
import { DAY } from '../../../core/util/time.js';
import { mapInTimeSlices } from '../../../core/util/time-slicing.js';
import { findReferencedMember } from '../query/author-mentions.js';
import { REPORTING_DELAY_MS } from '../query/dates/date-range.js';
import type { ParsedQuery } from '../query/parse-query.js';
import type { Candidate } from '../retrieval/candidate.js';
import { createAnswerTypePredicate } from './answer-type.js';

/** The date signals of a range of this length are about half those of a single day. */
const HALF_PRECISION_RANGE_MS = 60 * DAY;
/** The lower bound on an author's share of the keyword hits, at which `rareSpeaker` reaches 1. */
const MIN_AUTHOR_SHARE = 0.03;
/** The `questionOnly` value of a question that got a reply, since the reply is unclear without it. */
const ANSWERED_QUESTION_VALUE = 0.3;
/** The length at which `textLength` reaches 1. A shorter message is seldom a complete statement. */
const FULL_TEXT_LENGTH_BYTES = 100;
/** From this length, a question in a message lowers its score less, and from twice this length not at all. */
const LONG_MESSAGE_BYTES = 200;

function setDateSignals({ time, signals }: Candidate, { dateRanges }: ParsedQuery): void {
  for (const { from, to } of dateRanges) {
    if (time < from) continue;
    const precision = 1 / (1 + (to - from) / HALF_PRECISION_RANGE_MS);
    if (time < to) signals.period = Math.max(signals.period ?? 0, precision);
    signals.nearPeriod = Math.max(signals.nearPeriod ?? 0, precision * Math.exp(-Math.max(0, time - to) / REPORTING_DELAY_MS));
  }
}

const countKeywordHits = (candidates: Candidate[]) => candidates.filter(({ match }) => match?.keywordScore).length;

function setAuthorSignals(candidates: Candidate[], query: ParsedQuery): void {
  const hitCount = countKeywordHits(candidates) || 1;
  for (const [author, authorCandidates] of Map.groupBy(candidates, (candidate) => findReferencedMember(query, candidate))) {
    if (author === undefined) continue;
    // An author who wrote most of the hits does little to narrow the results. An overview has no keyword hits to count.
    const authorShare = Math.max(MIN_AUTHOR_SHARE, countKeywordHits(authorCandidates) / hitCount);
    for (const { signals, text, memory } of authorCandidates) {
      signals.speaker = 1;
      signals.rareSpeaker = query.isOverview ? 0 : Math.log(authorShare) / Math.log(MIN_AUTHOR_SHARE);
      signals.firstPerson = Number(memory !== undefined || isFirstPerson(text));
    }
  }
}

/** Sets the signals that describe each candidate itself: its author, date and sentence form. */
export async function setCandidateSignals(candidates: Candidate[], query: ParsedQuery, now: number): Promise<void> {
  const hasAnswerType = createAnswerTypePredicate(query.text);
  const isQueryQuestion = isQuestion(query.text);
  await mapInTimeSlices(candidates, (candidate) => {
    const { signals, match, text, message, memory, next } = candidate;
    const { hasQuestion, questionShare, byteCount, hasNumber } = candidate.features.statistics;
    // A long message states facts even if it also asks something.
    const questionPenalty = questionShare === 1 ? 1 : 1 - Math.min(1, Math.max(0, byteCount / LONG_MESSAGE_BYTES - 1));
    signals.statement = 1 - questionPenalty * questionShare;
    signals.noQuestion = 1 - questionPenalty * Number(hasQuestion);
    signals.textLength = Math.min(1, byteCount / FULL_TEXT_LENGTH_BYTES);
    signals.number = Number(hasNumber);
    signals.answerType = Number(hasAnswerType(text));
    signals.human = Number(message?.role !== 'assistant');
    signals.strength = computeStrength(
      message ? { kind: 'message', importance: DEFAULT_IMPORTANCE, touchedAt: message.touchedAt, uses: message.uses } : memory,
      now,
    );
    // A stored question does not answer a question, however similar the two are.
    if (isQueryQuestion && signals.statement === 0)
      signals.questionOnly = next && next.message?.author !== message?.author ? ANSWERED_QUESTION_VALUE : 1;
    if (match?.contentLength) signals.contentLength = match.contentLength;
    if (memory) {
      signals.memory = 1;
      signals.importance = (memory.importance - 1) / 2;
    }
    setDateSignals(candidate, query);
  });
  setAuthorSignals(candidates, query);
}
