import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { PROTO_KINDS } from '../../../core/domain/kinds.js';
import { Confidence, Omission } from '../../../gen/memory/v1/memory_pb.js';
import { computeContributions, RANKING_WEIGHTS, type SignalContribution } from '../ranking/weights.js';
import type { OmissionReason } from '../stage-result.js';
import type { ContextBlock } from './context-block.js';
import type { RecallItem } from './items.js';
import { listReturnedItems, type OmittedItem, type RecallResult } from './recall-result.js';

const PROTO_CONFIDENCES = { none: Confidence.UNSPECIFIED, low: Confidence.LOW, high: Confidence.HIGH };

const toProtoItem = (
  { seq, id, kind, text, time, sources, author, channelName, outdated, tags, metadata, candidate, citedMemories }: RecallItem,
  block: ContextBlock,
) => ({
  id,
  kind: PROTO_KINDS[kind],
  text,
  score: candidate.score,
  time: timestampFromMs(time),
  sources,
  author,
  channelName,
  outdated,
  tags,
  metadata,
  memoryIds: citedMemories?.map((memory) => memory.id),
  inContext: block.includedSeqs.has(seq),
});

/** Drops the signals whose value is 0, and sorts the others by descending contribution. */
const toProtoSignals = (signals: SignalContribution[]) =>
  signals
    .filter(({ value }) => value > 0)
    .map(({ name, value, contribution }) => ({ name, value, points: contribution }))
    .sort((a, b) => b.points - a.points);

export const toRecallResponse = (result: RecallResult) => ({
  context: result.block.text,
  confidence: PROTO_CONFIDENCES[result.selection.kept.length > 0 ? result.retrieval.confidence : 'none'],
  degraded: [...result.retrieval.degraded],
  items: listReturnedItems(result).map((item) => toProtoItem(item, result.block)),
});

/** The response to a request with `explain`: adds each item's signals and omission reason, and the explanation. */
export function toExplainedRecallResponse(result: RecallResult, omittedItems: OmittedItem[]) {
  const { block, retrieval } = result;
  const { query, rewrites, relevance, isSmallTalk } = retrieval;
  const toExplainedItem = (item: RecallItem, reason: OmissionReason | undefined) => ({
    ...toProtoItem(item, block),
    signals: toProtoSignals(computeContributions(item.candidate.signals, RANKING_WEIGHTS)),
    omission: reason && !block.includedSeqs.has(item.seq) ? Omission[reason] : Omission.UNSPECIFIED,
  });
  return {
    ...toRecallResponse(result),
    items: listReturnedItems(result).map((item) => toExplainedItem(item, block.omissionReasons.get(item.seq))),
    explanation: {
      terms: query.terms,
      speakers: query.mentionedAuthors,
      periods: query.dateRanges.map(({ text, from, to }) => ({ text, startTime: timestampFromMs(from), endTime: timestampFromMs(to) })),
      rewrites,
      smallTalk: isSmallTalk,
      relevance: toProtoSignals(relevance),
      leftOut: omittedItems.map(({ item, reason }) => toExplainedItem(item, reason)),
    },
  };
}
