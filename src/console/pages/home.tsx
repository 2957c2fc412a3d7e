import type { CallOptions } from '@connectrpc/connect';
import { SummaryKind } from '../../client/messages.js';
import { admin, getMemories, memory } from '../api.js';
import { Title } from '../components/display.js';
import { ScopeFilters } from '../components/filters.js';
import { Await, Pager } from '../components/states.js';
import { useLoad, usePages } from '../hooks.js';
import { t } from '../locales/index.js';
import { buildHref, getScopeFilter, type PageProps } from '../router.js';
import { useSession } from '../session.js';
import { Backlog } from './backlog.js';
import { ConnectAgent } from './connect-agent.js';
import { GettingStarted } from './getting-started.js';
import { HomeSection, MemberList, type RecentChange, RecentChanges, SummaryLines } from './home-sections.js';
import { HealthBadge, WorkspaceStatus } from './workspace-status.js';

const labels = t.home;
const RECENT_CHANGE_COUNT = 6;
const MEMBERS_PER_PAGE = 10;

type HomeRequest = { workspace: string } & ReturnType<typeof getScopeFilter>;

/** Returns the most recently stored memories, each with the first one that it superseded. */
async function loadRecentChanges(request: HomeRequest, options: CallOptions): Promise<RecentChange[]> {
  const { memories } = await admin.listMemories({ ...request, pageSize: RECENT_CHANGE_COUNT }, options);
  const scope = { workspace: request.workspace, ownerId: request.ownerId };
  return Promise.all(
    memories.map(async (entry) => ({
      memory: entry,
      predecessors: await getMemories(scope, entry.replacedIds.slice(0, 1), options.signal),
    })),
  );
}

function Overview({ workspace, parameters }: PageProps) {
  const request = { workspace, ...getScopeFilter(parameters) };
  const scope = { workspace, owner: request.ownerId };
  const summaryState = useLoad((options) => memory.getSummary(request, options), [request], { isPolled: true });
  const changesState = useLoad((options) => loadRecentChanges(request, options), [request], { isPolled: true });
  const membersState = usePages(
    parameters,
    ({ pageToken }, options) => admin.listMembers({ workspace, pageToken, pageSize: MEMBERS_PER_PAGE }, options),
    [],
  );
  const summaries = summaryState.value?.summaries ?? [];

  function renderSummary(kind: SummaryKind, title: string, emptyText: string) {
    const lines = summaries.find((summary) => summary.kind === kind)?.lines ?? [];
    return (
      <HomeSection title={title} emptyText={lines.length === 0 && emptyText}>
        <SummaryLines lines={lines} scope={scope} />
      </HomeSection>
    );
  }

  function reloadMemories(): void {
    summaryState.reload();
    changesState.reload();
  }

  return (
    <>
      <Backlog onConsolidated={reloadMemories} />
      <div class="columns">
        <div class="stack">
          <Await loadState={summaryState}>
            {() => (
              <>
                {renderSummary(SummaryKind.WORKSPACE, labels.summary, labels.noSummary)}
                {renderSummary(SummaryKind.RULES, labels.rules, labels.noRules)}
              </>
            )}
          </Await>
          <Await loadState={membersState}>
            {({ members }) => (
              <HomeSection title={labels.members} emptyText={members.length === 0 && labels.noMembers}>
                <MemberList members={members} summaries={summaries} scope={scope} />
                <Pager loadState={membersState} />
              </HomeSection>
            )}
          </Await>
        </div>
        <div class="stack">
          <Await loadState={changesState}>
            {(changes) => (
              <HomeSection title={labels.recentChanges} emptyText={changes.length === 0 && t.memories.empty}>
                <RecentChanges changes={changes} scope={scope} />
              </HomeSection>
            )}
          </Await>
          <ConnectAgent workspace={workspace} />
        </div>
      </div>
    </>
  );
}

export function HomePage({ workspace, parameters }: PageProps) {
  const { status } = useSession();
  if (!status) return null;
  const isEmpty = status.messages + status.memories === 0;
  return (
    <>
      <Title text={workspace} badge={<HealthBadge status={status} />}>
        {!isEmpty && (
          <div class="row">
            <ScopeFilters parameters={parameters} />
          </div>
        )}
      </Title>
      {!status.settings?.enabled && (
        <p class="notice warning">
          {labels.disabled} <a href={buildHref('settings', { workspace })}>{t.pages.settings}</a>
        </p>
      )}
      {isEmpty ? (
        <>
          <GettingStarted workspace={workspace} title={t.messageList.empty} />
          <ConnectAgent workspace={workspace} />
        </>
      ) : (
        <>
          <div class="card stack">
            <WorkspaceStatus status={status} />
          </div>
          <Overview workspace={workspace} parameters={parameters} />
        </>
      )}
    </>
  );
}
