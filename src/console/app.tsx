import type { FunctionComponent } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { AUTH_REQUIRED_EVENT, admin, catchNotFound } from './api.js';
import { Header } from './components/header.js';
import { Await } from './components/states.js';
import { useIsDisconnected } from './connection.js';
import { useLoad } from './hooks.js';
import { t } from './locales/index.js';
import { FailuresPage } from './pages/failures.js';
import { HomePage } from './pages/home.js';
import { MemoriesPage } from './pages/memories.js';
import { MessagesPage } from './pages/messages.js';
import { PrunePage } from './pages/prune.js';
import { RebuildPage } from './pages/rebuild.js';
import { RecallPage } from './pages/recall.js';
import { SettingsPage } from './pages/settings.js';
import { SignInPage } from './pages/sign-in.js';
import { UnknownWorkspacePage } from './pages/unknown-workspace.js';
import { UsagePage } from './pages/usage.js';
import { WorkspacesPage } from './pages/workspaces.js';
import { type PageName, type PageProps, useRoute } from './router.js';
import { getPermissions, SessionContext } from './session.js';

const PAGES: Record<PageName, FunctionComponent<PageProps>> = {
  workspaces: WorkspacesPage,
  home: HomePage,
  memories: MemoriesPage,
  messages: MessagesPage,
  recall: RecallPage,
  rebuild: RebuildPage,
  prune: PrunePage,
  failures: FailuresPage,
  usage: UsagePage,
  settings: SettingsPage,
};
const SERVICE_PAGES: PageName[] = ['workspaces', 'usage'];
const WORKSPACE_PAGES: PageName[] = ['home', 'memories', 'messages', 'recall', 'rebuild', 'prune', 'failures', 'usage', 'settings'];

/** Polls the status of `workspace`. The value is null if the name is empty or unknown. */
const useWorkspaceStatus = (workspace: string) =>
  useLoad(
    async (options) => (workspace && (await catchNotFound(admin.getWorkspace({ workspace }, options)))?.workspace) || null,
    [workspace],
    { isPolled: true },
  );

export function App() {
  const { page: requestedPage, parameters } = useRoute();
  const { workspace = '' } = parameters;
  const callerState = useLoad((options) => admin.getCaller({}, options), []);
  const statusState = useWorkspaceStatus(workspace);
  const isDisconnected = useIsDisconnected();
  const { isAdmin } = getPermissions(callerState.value);
  const availablePages = workspace ? WORKSPACE_PAGES.filter((name) => name !== 'prune' || isAdmin) : SERVICE_PAGES;
  const page = availablePages.find((name) => name === requestedPage) ?? (workspace ? 'home' : 'workspaces');
  const [needsToken, setNeedsToken] = useState(false);
  const mainRef = useRef<HTMLElement>(null);

  useEffect(() => addEventListener(AUTH_REQUIRED_EVENT, () => setNeedsToken(true)), []);
  useEffect(() => {
    // If navigation removed the focused link, moves the focus to <main> for keyboard users.
    const isFirstPage = document.title === 'memoryd';
    if (!isFirstPage && document.activeElement === document.body) mainRef.current?.focus({ preventScroll: true });
    document.title = [t.pages[page], workspace, 'memoryd'].filter(Boolean).join(' · ');
    scrollTo(0, 0);
  }, [page, workspace]);

  // A workspace whose events have all failed does not exist, but has dead letters.
  const Page = workspace && !statusState.value && page !== 'failures' ? UnknownWorkspacePage : PAGES[page];
  const renderPage = () => (
    <Await loadState={statusState}>{() => <Page key={workspace} workspace={workspace} parameters={parameters} />}</Await>
  );
  return (
    <SessionContext.Provider value={{ caller: callerState.value, status: statusState.value ?? null, reloadStatus: statusState.reload }}>
      <button type="button" class="skip-link" onClick={() => mainRef.current?.focus()}>
        {t.skipToContent}
      </button>
      <Header workspace={workspace} pages={needsToken ? [] : availablePages} currentPage={page} />
      <main ref={mainRef} tabIndex={-1}>
        {isDisconnected && (
          <p class="notice warning connection" role="status">
            {t.reconnecting}
          </p>
        )}
        {needsToken ? <SignInPage /> : <Await loadState={callerState}>{renderPage}</Await>}
      </main>
    </SessionContext.Provider>
  );
}
