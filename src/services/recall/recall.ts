import type { Caller } from '../../core/domain/caller.js';
import type { Clock } from '../../core/util/time.js';
import type { RecallRequest } from '../../gen/memory/v1/memory_pb.js';
import { getSeqs } from '../../infra/store/dialects/sql-helpers.js';
import { findChannels } from '../../infra/store/queries/channels.js';
import type { AccessRecorder } from './access-recorder.js';
import { type OpenWorkspaceDependencies, openWorkspace } from './open-workspace.js';
import { resolveRecallOptions } from './options.js';
import { type RetrievalDependencies, retrieveCandidates } from './pipeline.js';
import { buildContextBlock } from './response/context-block.js';
import { loadItems } from './response/items.js';
import { toExplainedRecallResponse, toRecallResponse } from './response/proto-mapping.js';
import { loadOmittedItems } from './response/recall-result.js';
import { selectItems } from './response/select-items.js';
import { loadPinnedContext } from './retrieval/pinned-context.js';
import { findSummaryItems, insertSummaryItems, NO_SUMMARY_ANSWER } from './summaries/summary-items.js';

export interface RecallDependencies extends RetrievalDependencies, OpenWorkspaceDependencies {
  accessRecorder: AccessRecorder;
  clock: Clock;
}

/** Handles the Recall RPC. `remainingMs` is the time left until the caller's deadline. */
export async function recall(deps: RecallDependencies, request: RecallRequest, caller: Caller, remainingMs = Infinity) {
  const { settings, accessRecorder, clock } = deps;
  if (!settings.ENABLE_SYSTEM) return { degraded: ['disabled'] };
  const opened = await openWorkspace(deps, caller, request);
  if (!opened) return {};
  const { workspace, db, scopes, ownerId } = opened;
  if (!workspace.enabled) return { degraded: ['disabled'] };

  const channelSeqs = request.channels.length > 0 ? getSeqs(await findChannels(db, request.channels)) : undefined;
  const options = await resolveRecallOptions(request, { settings, workspace, scopes, ownerId, channelSeqs, now: clock() });
  const { readScope, maxLength, referenceTime } = options;
  const [searchResult, pinnedCandidates] = await Promise.all([
    retrieveCandidates(deps, { db, workspace, options, remainingMs }),
    request.skipBrief ? [] : loadPinnedContext(db, options.authorId, readScope),
  ]);
  let retrieval = searchResult;
  let selection = await selectItems(db, retrieval.kept, options, retrieval.query.terms);
  const summary = settings.ENABLE_SUMMARIES ? await findSummaryItems(db, retrieval, options, workspace.name) : NO_SUMMARY_ANSWER;
  // A partial answer keeps the confidence of the search, and is not returned without its results.
  if (summary.items.length > 0 && !(summary.isPartial && selection.kept.length === 0)) {
    selection = insertSummaryItems(summary, selection, retrieval.confidence, options.limit);
    if (!summary.isPartial)
      retrieval = { ...retrieval, confidence: 'high', isSmallTalk: false, relevance: [{ name: 'overview', value: 1, contribution: 1 }] };
  }
  const pinned = await loadItems(db, pinnedCandidates, readScope);
  const terms = new Set(retrieval.query.terms);
  const { confidence } = retrieval;
  const block = await buildContextBlock({ pinned, ranked: selection.kept, confidence, terms, maxLength, calendar: referenceTime.calendar });
  if (!request.peek) {
    const accessedItems = confidence === 'high' ? [...pinned, ...selection.kept] : pinned;
    const includedItems = accessedItems.filter(({ seq }) => block.includedSeqs.has(seq));
    accessRecorder.recordAccess(workspace.id, new Set(includedItems.flatMap((item) => getSeqs(item.citedMemories ?? [item]))));
  }

  const result = { retrieval, selection, pinned, block };
  if (!request.explain) return toRecallResponse(result);
  return toExplainedRecallResponse(result, await loadOmittedItems(db, result, readScope));
}
