import { Migrator } from 'kysely/migration';
import { ServiceError } from '../../core/api/errors.js';
import type { Db } from './dialects/sql-helpers.js';
import * as records from './migrations/001-records.js';
import * as prompts from './migrations/002-prompts.js';
import * as erasures from './migrations/003-erasures.js';
import * as speakerTerms from './migrations/004-speaker-terms.js';
import * as cues from './migrations/005-cues.js';
import * as merges from './migrations/006-merges.js';
import * as summaries from './migrations/007-summaries.js';
import * as messageListing from './migrations/008-message-listing.js';
import * as ownersAndLabels from './migrations/009-owners-and-labels.js';
import * as revisionsAndCounters from './migrations/010-revisions-and-counters.js';
import * as rebuildRescans from './migrations/011-rebuild-rescans.js';

const MIGRATIONS = {
  '001-records': records,
  '002-prompts': prompts,
  '003-erasures': erasures,
  '004-speaker-terms': speakerTerms,
  '005-cues': cues,
  '006-merges': merges,
  '007-summaries': summaries,
  '008-message-listing': messageListing,
  '009-owners-and-labels': ownersAndLabels,
  '010-revisions-and-counters': revisionsAndCounters,
  '011-rebuild-rescans': rebuildRescans,
};

export async function migrateToLatest(kysely: Db): Promise<void> {
  const { error } = await new Migrator({ db: kysely, provider: { getMigrations: async () => MIGRATIONS } }).migrateToLatest();
  if (error instanceof Error && /previously executed migration .* is missing/.test(error.message)) {
    throw new ServiceError('STORE_UNUSABLE', 'the store was migrated by a newer memoryd version: run that version or a later one');
  }
  if (error) throw error;
}
