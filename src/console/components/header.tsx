import { getToken, reloadWithToken } from '../api.js';
import { t, translate } from '../locales/index.js';
import { applyTheme, getTheme, LANGUAGES, language, setLanguage } from '../preferences.js';
import { buildHref, type PageName } from '../router.js';
import { useSession } from '../session.js';
import { Badge } from './display.js';
import { Select } from './forms.js';

export function Header({ workspace, pages, currentPage }: { workspace: string; pages: PageName[]; currentPage: PageName }) {
  const { caller } = useSession();
  return (
    <header>
      <div class="top-bar">
        <a class="brand" href={buildHref('workspaces')}>
          memoryd
        </a>
        {workspace && (
          <span class="breadcrumb">
            <a href={buildHref('workspaces')}>{t.pages.workspaces}</a> / <bdi>{workspace}</bdi>
          </span>
        )}
        <div class="preferences">
          {getToken() && caller && <Badge>{[caller.name, translate(t.roles, caller.role)].filter(Boolean).join(': ')}</Badge>}
          {caller?.ownerId && <Badge>{t.filters.formatOwner(caller.ownerId)}</Badge>}
          <Select label={t.language} hideLabel options={LANGUAGES} value={language} onChange={setLanguage} />
          <Select label={t.theme} hideLabel options={t.themes} value={getTheme()} onChange={applyTheme} />
          {getToken() && pages.length > 0 && (
            <button type="button" onClick={() => reloadWithToken(undefined)}>
              {t.signIn.signOut}
            </button>
          )}
        </div>
      </div>
      <nav>
        {pages.map((page) => (
          <a key={page} href={buildHref(page, { workspace })} aria-current={page === currentPage && 'page'}>
            {t.pages[page]}
          </a>
        ))}
      </nav>
    </header>
  );
}
