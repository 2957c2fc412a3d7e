import { hasErrorReason } from '../../core/api/errors.js';
import { LIMITS } from '../../core/api/limits.js';
import { decodeSubjectToken } from '../../core/api/nats-subjects.js';
import { getWorkspaceDeletionTime } from '../../infra/store/queries/tombstones.js';
import { splitInHalf } from '../../memory/extraction/bisecting-request.js';
import { commitEvents, type IngestDependencies } from '../../services/ingest/ingest.js';
import { decodeEnvelope, type Envelope, type Rejection, replacesText } from './decode-message.js';
import { findObsoleteRejections } from './obsolete-rejections.js';

const ID_CONFLICT_REASON = 'a different text is stored under this id: set a later editTime for an edit, or a unique id for a new message';

/** Stores the valid events of `envelopes`, which all have the same `subjectToken`, and returns the rejections that are not obsolete. */
export async function storeEnvelopes(deps: IngestDependencies, subjectToken: string, envelopes: Envelope[]) {
  const { workspace } = decodeSubjectToken(subjectToken);
  const isStorableName = !workspace.includes('\0');
  // Discard envelopes that were published before the workspace was last deleted.
  const deletedAt = isStorableName ? await getWorkspaceDeletionTime(deps.store.kysely, workspace) : -1;
  const decodedEnvelopes = envelopes
    .filter(({ publishedAt }) => publishedAt > deletedAt)
    .map((envelope) => decodeEnvelope(envelope, deps.clock()));
  const rejections: Rejection[] = decodedEnvelopes.flatMap((decoded) => decoded.rejections);
  const commitBatch = async (batch: (typeof decodedEnvelopes)[number]['events']): Promise<void> => {
    const [firstEvent] = batch;
    if (!firstEvent) return;
    const { conflictingIndexes } = await commitEvents(deps, workspace, batch).catch(async (error) => {
      if (!hasErrorReason(error, 'OWNER_CONFLICT')) throw error;
      // Bisect the batch, so that only the events that name another owner's channel are rejected.
      if (batch.length === 1) rejections.push({ envelope: firstEvent.toSingleEventEnvelope(), reason: error.message });
      else for (const half of splitInHalf(batch)) await commitBatch(half);
      return { conflictingIndexes: new Set<number>() };
    });
    rejections.push(
      ...batch.flatMap(({ toSingleEventEnvelope }, i) =>
        conflictingIndexes.has(i) ? { envelope: toSingleEventEnvelope(), reason: ID_CONFLICT_REASON } : [],
      ),
    );
  };

  // The events of one envelope are committed in one transaction, like those of an Ingest request.
  const batch: Parameters<typeof commitBatch>[0] = [];
  for (const { events } of decodedEnvelopes) {
    if (batch.length + events.length > LIMITS.events) await commitBatch(batch.splice(0));
    batch.push(...events);
  }
  await commitBatch(batch);
  const obsolete = await findObsoleteRejections(deps, workspace, rejections);
  return {
    rejections: rejections.filter((rejection) => !obsolete.has(rejection)),
    hasReplacedText: decodedEnvelopes.some(({ events }) => events.some(({ event }) => replacesText(event))),
  };
}
