import { type Timestamp, timestampMs } from '@bufbuild/protobuf/wkt';
import { resolveKindFilter } from '../../core/domain/kinds.js';
import { type ReadScope, resolveChannel, type Scope } from '../../core/domain/scope.js';
import { toSourceKey } from '../../core/domain/source-id.js';
import { isBlank } from '../../core/text/strings.js';
import { Confidence, type RecallRequest } from '../../gen/memory/v1/memory_pb.js';
import { maskSecretsIfEnabled } from '../../infra/config/secret-masking.js';
import type { Settings } from '../../infra/config/settings.js';
import { createWorkspaceCalendar } from '../../infra/config/workspace-settings.js';
import type { SearchFilter } from '../../infra/search/search-index.js';
import type { WorkspaceRow } from '../../infra/store/schema.js';
import type { ReferenceTime } from './query/dates/date-range.js';

/** A RecallRequest with its defaults applied, its secrets masked and its times in epoch milliseconds. */
export interface RecallOptions {
  query: string;
  /** The conversation turns that precede the query, oldest first. */
  recent: string[];
  channel: string;
  authorId: string;
  readScope: ReadScope;
  filter: SearchFilter;
  /** `toSourceKey` of each source in the request's `exclude`. */
  excludedSourceKeys: ReadonlySet<string>;
  minSimilarity: number;
  allowsLowConfidence: boolean;
  limit: number;
  maxLength: number;
  isEnhanced: boolean;
  /** True if the query is empty and the request has `kinds`, `startTime`, `tags` or `channels`: the matching items are listed, newest first. */
  isListing: boolean;
  /** The service's clock, which determines decay. */
  now: number;
  /** Resolves relative dates in the query. The request's `now` overrides the service's clock here. */
  referenceTime: ReferenceTime;
}

interface RequestContext {
  settings: Settings;
  workspace: WorkspaceRow;
  scopes: Scope[];
  ownerId: string;
  /** The existing channels among the request's `channels`, if it has any. */
  channelSeqs: number[] | undefined;
  now: number;
}

const toEpochMs = (time: Timestamp | undefined) => time && timestampMs(time);

function createSearchFilter(request: RecallRequest, { asOf, ...scopesAndLabels }: ReadScope): SearchFilter {
  const to = Math.min(toEpochMs(request.endTime) ?? Infinity, (asOf ?? Infinity) + 1);
  return {
    ...scopesAndLabels,
    kinds: resolveKindFilter(request.kinds),
    from: toEpochMs(request.startTime),
    to: to < Infinity ? to : undefined,
  };
}

export async function resolveRecallOptions(request: RecallRequest, context: RequestContext): Promise<RecallOptions> {
  const { settings, workspace, scopes, ownerId, channelSeqs, now } = context;
  const [query, ...recent] = await maskSecretsIfEnabled(settings, request.query, ...request.recent);
  const readScope = { scopes, tags: request.tags.length > 0 ? request.tags : undefined, channelSeqs, asOf: toEpochMs(request.asOf) };
  return {
    query,
    recent,
    channel: resolveChannel(request.channel, ownerId),
    authorId: request.authorId,
    readScope,
    filter: createSearchFilter(request, readScope),
    excludedSourceKeys: new Set(request.exclude.map(toSourceKey)),
    minSimilarity: request.minSimilarity ?? settings.RETRIEVAL_MIN_SIMILARITY,
    allowsLowConfidence: request.minConfidence ? request.minConfidence === Confidence.LOW : settings.RETRIEVAL_MIN_CONFIDENCE === 'low',
    limit: request.limit || settings.RETRIEVAL_DEFAULT_LIMIT,
    maxLength: request.maxLength || settings.CONTEXT_MAX_LENGTH,
    isEnhanced: request.enhanced ?? settings.ENABLE_ENHANCED_RETRIEVAL,
    isListing:
      isBlank(query) &&
      ([request.kinds, request.tags, request.channels].some(({ length }) => length > 0) || request.startTime !== undefined),
    now,
    referenceTime: { now: toEpochMs(request.now) ?? now, calendar: createWorkspaceCalendar(settings, workspace) },
  };
}
