import type { Caller } from '../../../core/domain/caller.js';
import type { ReadScope } from '../../../core/domain/scope.js';
import { NO_MEMBER_ID, SUMMARY_TOPICS } from '../../../core/domain/summary.js';
import { type GetSummaryRequest, SummaryKind } from '../../../gen/memory/v1/memory_pb.js';
import type { Settings } from '../../../infra/config/settings.js';
import { createWorkspaceCalendar } from '../../../infra/config/workspace-settings.js';
import type { WorkspaceDb } from '../../../infra/store/dialects/sql-helpers.js';
import { findMembersById } from '../../../infra/store/queries/members.js';
import { type OpenWorkspaceDependencies, openWorkspace } from '../open-workspace.js';
import { loadPinnedContext } from '../retrieval/pinned-context.js';
import { loadServedLines, type ServedLine, toVerbatimLine } from './served-lines.js';
import { buildSummaryBlock, type SummarySection } from './summary-block.js';

const PROTO_KINDS_BY_TAG = { workspace: SummaryKind.WORKSPACE, rule: SummaryKind.RULES, member: SummaryKind.MEMBER };

/** Omits the lines of a member who is known only from private channels. */
async function loadVisibleLines(db: WorkspaceDb, readScope: ReadScope, memberId: string): Promise<ServedLine[]> {
  const lines = await loadServedLines(db, { readScope, memberId: memberId || undefined });
  const memberIds = [...new Set(lines.flatMap((line) => line.memberId || []))];
  const visibleMemberIds = new Set([
    NO_MEMBER_ID,
    ...(await findMembersById(db, memberIds, readScope)).map(({ authorId }) => authorId),
    ...lines.flatMap(({ memories }) => memories.map(({ subjectId }) => subjectId)),
  ]);
  return lines.filter((line) => visibleMemberIds.has(line.memberId));
}

/** Returns the pinned memories or, for a member, their persistent preferences and the pinned memories about them. */
async function loadFallbackLines(db: WorkspaceDb, readScope: ReadScope, memberId: string): Promise<ServedLine[]> {
  const memories = (await loadPinnedContext(db, memberId, readScope)).flatMap(({ memory }) => memory ?? []);
  return [...new Map(memories.map((memory) => [memory.seq, memory])).values()]
    .filter(({ subjectId }) => !memberId || subjectId === memberId)
    .map((memory) => toVerbatimLine(memory, memberId));
}

function groupIntoSections(lines: ServedLine[]): (SummarySection & { memberId: string })[] {
  const getTag = ({ memberId, topic }: ServedLine) => (memberId ? 'member' : topic === 'rules' ? 'rule' : 'workspace');
  const getOrder = ({ memberId, topic }: ServedLine) => (memberId ? SUMMARY_TOPICS.length : topic ? SUMMARY_TOPICS.indexOf(topic) : -1);
  const sortedLines = lines.toSorted((a, b) => getOrder(a) - getOrder(b));
  return [...Map.groupBy(sortedLines, getTag)].flatMap(([tag, tagLines]) =>
    Array.from(
      Map.groupBy(tagLines, ({ memberId }) => memberId),
      ([memberId, memberLines]) => ({ tag, memberId, lines: memberLines }),
    ),
  );
}

/** Handles the GetSummary RPC. Reads only the stored summaries and the memories that they cite. */
export async function getSummary(deps: OpenWorkspaceDependencies & { settings: Settings }, request: GetSummaryRequest, caller: Caller) {
  const { settings } = deps;
  if (!settings.ENABLE_SYSTEM) return { degraded: ['disabled'] };
  const opened = await openWorkspace(deps, caller, request);
  if (!opened) return {};
  const { workspace, db, scopes } = opened;
  if (!workspace.enabled) return { degraded: ['disabled'] };

  const readScope = { scopes, tags: request.tags };
  const lines = settings.ENABLE_SUMMARIES ? await loadVisibleLines(db, readScope, request.memberId) : [];
  const hasRequestedSummary = lines.some(({ memberId }) => memberId === request.memberId);
  const sections = groupIntoSections(
    hasRequestedSummary ? lines : [...(await loadFallbackLines(db, readScope, request.memberId)), ...lines],
  );
  return {
    context: buildSummaryBlock(sections, request.maxLength || settings.SUMMARY_MAX_LENGTH, createWorkspaceCalendar(settings, workspace)),
    summaries: sections.map((section) => ({
      kind: PROTO_KINDS_BY_TAG[section.tag],
      memberId: section.memberId,
      lines: section.lines.map(({ text, topic, memories }) => ({ text, topic, memoryIds: memories.map(({ id }) => id) })),
    })),
  };
}
