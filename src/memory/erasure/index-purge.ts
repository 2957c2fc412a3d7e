import { ServiceError } from '../../core/api/errors.js';
import type { JobRunner } from '../../infra/jobs/job-runner.js';
import type { Indexer } from '../../infra/search/indexer.js';
import type { Store } from '../../infra/store/store.js';

/** Selects dead letters by the fields that could be decoded from their payload. */
export type DeadLetterFilter = (deadLetter: { channel: string; id: string; authorId: string; ownerId: string }) => boolean;

export interface PurgeDependencies {
  store: Store;
  indexer: Indexer;
  runner: JobRunner;
  eventConsumer: { purge(workspace: string, filter: DeadLetterFilter | 'all'): Promise<void> } | undefined;
}

/** Awaits `work`, and returns true if it failed with an `INDEX_*` error. The purge is queued in SQL, so a background job completes it. */
export const isIndexPurgePending = (work: Promise<unknown>) =>
  work.then(
    () => false,
    (error) => (error instanceof ServiceError && error.reason.startsWith('INDEX_') ? true : Promise.reject(error)),
  );
