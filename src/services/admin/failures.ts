import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { createInvalidFieldError } from '../../core/api/errors.js';
import { LIMITS } from '../../core/api/limits.js';
import { fetchPage } from '../../core/api/pagination.js';
import { parseStoredFailure } from '../../core/api/stored-failure.js';
import { type Caller, canReadPrivate } from '../../core/domain/caller.js';
import { SHARED_SCOPE } from '../../core/domain/scope.js';
import { truncateText } from '../../core/text/strings.js';
import type { ListFailuresRequest, RetryFailuresRequest } from '../../gen/memory/v1/admin_pb.js';
import type { JobRunner } from '../../infra/jobs/job-runner.js';
import { listQuarantinedEvents, releaseQuarantinedEvents } from '../../infra/store/queries/consolidation-queue.js';
import { findWorkspace, requireWorkspace } from '../../infra/store/queries/workspaces.js';
import { type ListingDependencies, resolveListingScope } from './listing-scope.js';
import { loadMatchingMessages } from './message-scan.js';

interface Failure {
  seq: number;
  time: number;
  reason: string;
  /** The start of the payload. */
  text: string;
  source: { channel: string; id: string } | undefined;
}

/** Access to dead letters: stream events that could not be stored. */
export interface DeadLetters {
  list(workspace: string, afterSeq: number, limit: number): Promise<Failure[]>;
  /** Returns the number of dead letters that were stored. Those that fail again remain dead letters. */
  retry(workspace: string, seqs: number[] | 'all'): Promise<number>;
}

interface FailureDependencies extends ListingDependencies {
  runner: JobRunner;
  eventConsumer: DeadLetters | undefined;
}

/** Added to a dead letter's sequence number in the page cursor, so that dead letters sort after all quarantined messages. */
const DEAD_LETTER_OFFSET = 10 ** 14;

/** Returned to non-admin callers: a dead letter may be from a private channel, and its `reason` may quote its content. */
const REDACTED_DEAD_LETTER = { source: undefined, text: '', reason: 'dead letter; the reason requires the admin role' };

/**
 * Returns undefined for a workspace that does not exist but has dead letters, which happens when all of its events failed. Throws NOT_FOUND
 * if it has no dead letters either.
 */
async function resolveWorkspaceId({ store, eventConsumer }: FailureDependencies, workspaceName: string): Promise<number | undefined> {
  const workspace = await findWorkspace(store.kysely, workspaceName);
  if (!workspace && (await eventConsumer?.list(workspaceName, 0, 1))?.length) return undefined;
  return (workspace ?? (await requireWorkspace(store.kysely, workspaceName))).id;
}

/** Returns the texts of those of the messages `seqs` that `caller` may list, keyed by `seq`. */
async function loadVisibleTexts(deps: FailureDependencies, workspaceName: string, caller: Caller, seqs: number[]) {
  const textsBySeq = new Map<number, string>();
  if (seqs.length === 0) return textsBySeq;
  const { db, visibility } = await resolveListingScope(deps, { workspace: workspaceName }, caller);
  const query = { db, filter: { ...visibility, tags: [], from: 0, to: Number.MAX_SAFE_INTEGER }, substrings: [] };
  // One at a time, because a message may have 800 KB.
  for (const seq of seqs)
    for (const { text } of await loadMatchingMessages(query, [seq])) textsBySeq.set(seq, truncateText(text, LIMITS.failureText));
  return textsBySeq;
}

function describeParkedReason(parkedReason: string) {
  const { reason, message } = parseStoredFailure(parkedReason);
  return { reasonCode: reason || 'MODEL_REFUSED', reason: message };
}

export async function listFailures(deps: FailureDependencies, request: ListFailuresRequest, caller: Caller) {
  const { store, eventConsumer } = deps;
  const workspaceId = await resolveWorkspaceId(deps, request.workspace);
  const { rows, nextPageToken } = await fetchPage({
    request,
    queryKey: ['failures', request.workspace],
    async fetchRows(after = 0, limit) {
      const quarantinedEvents =
        workspaceId === undefined ? [] : await listQuarantinedEvents(store.getWorkspaceDb(workspaceId), after, limit);
      const deadLetters =
        eventConsumer && quarantinedEvents.length < limit
          ? await eventConsumer.list(request.workspace, Math.max(0, after - DEAD_LETTER_OFFSET), limit - quarantinedEvents.length)
          : [];
      const textsBySeq = await loadVisibleTexts(
        deps,
        request.workspace,
        caller,
        quarantinedEvents.map(({ seq }) => seq),
      );
      return [
        ...quarantinedEvents.map(({ seq, channel, sourceId, parkedReason, parkedAt, scope }) => ({
          ...{
            id: `parked-${seq}`,
            position: seq,
            source: scope === SHARED_SCOPE || canReadPrivate(caller) ? { channel, id: sourceId } : undefined,
          },
          ...{ ...describeParkedReason(parkedReason), text: textsBySeq.get(seq), time: parkedAt ?? 0 },
        })),
        ...deadLetters.map(({ seq, ...deadLetter }) => ({
          id: `dead-${seq}`,
          position: DEAD_LETTER_OFFSET + seq,
          ...deadLetter,
          reasonCode: 'EVENT_REJECTED',
          ...(!canReadPrivate(caller) && REDACTED_DEAD_LETTER),
        })),
      ];
    },
    getCursor: ({ position }) => position,
  });
  return {
    failures: rows.map(({ id, source, reason, reasonCode, text, time, position }) => ({
      ...{ id, source, reason, reasonCode, text },
      time: timestampFromMs(time),
      deadLetter: position >= DEAD_LETTER_OFFSET,
    })),
    nextPageToken,
  };
}

export async function retryFailures(deps: FailureDependencies, request: RetryFailuresRequest) {
  const { store, runner, eventConsumer } = deps;
  if (request.all === request.ids.length > 0) throw createInvalidFieldError('ids', 'or all must be given, but not both');
  const parsedIds = request.ids.map((id, i) => {
    const [, kind, seq] = /^(parked|dead)-([1-9]\d{0,14})$/.exec(id) ?? [];
    if (!seq) throw createInvalidFieldError(`ids[${i}]`, 'is not an id from ListFailures');
    return { kind, seq: Number(seq) };
  });
  const selectSeqs = (failureKind: string) =>
    request.all ? 'all' : parsedIds.flatMap(({ kind, seq }) => (kind === failureKind ? seq : []));

  const workspaceId = await resolveWorkspaceId(deps, request.workspace);
  let retriedCount = eventConsumer && selectSeqs('dead').length > 0 ? await eventConsumer.retry(request.workspace, selectSeqs('dead')) : 0;
  if (workspaceId !== undefined) {
    retriedCount += await store.write(workspaceId, (tx) => releaseQuarantinedEvents(tx, selectSeqs('parked')));
    runner.scheduleStep('consolidate', workspaceId);
  }
  return { retried: retriedCount };
}
