import { type Affected, KindSchema } from '../../client/messages.js';
import { formatEnum } from '../option-parsers.js';
import { formatSource, formatTable } from './output.js';

export const SCRUB_PENDING_NOTICE =
  "Another program is reading the store, so the deleted bytes stay in the store's files until its transaction ends.";

/** Formats the `sample` of a Prune or Forget response, and the number of items out of `totalCount` that it omits. */
export const formatAffectedSample = (sample: Affected[], totalCount: number) => [
  ...formatTable(
    sample.map(({ id, kind, source, reason, text }) => [formatEnum(KindSchema, kind), formatSource(source) || id, reason, text]),
  ),
  ...(totalCount > sample.length ? [`… and ${(totalCount - sample.length).toLocaleString('en')} more`] : []),
];

export const NO_MATCH_NOTICE = 'No stored items match. Ids are case-sensitive, and are not display names.';
