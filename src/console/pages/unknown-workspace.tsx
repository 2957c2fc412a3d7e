import { distance } from 'fastest-levenshtein';
import { fetchAllPages } from '../../client/pagination.js';
import { normalizeForComparison } from '../../core/text/strings.js';
import { admin } from '../api.js';
import { Title } from '../components/display.js';
import { Await } from '../components/states.js';
import { useLoad } from '../hooks.js';
import { t } from '../locales/index.js';
import { buildRelativeHref, type PageProps } from '../router.js';
import { GettingStarted } from './getting-started.js';

const labels = t.workspaces;
const MAX_COMPARED_NAMES = 1000;
const MAX_EDIT_DISTANCE = 2;
const MAX_SUGGESTIONS = 5;

/** Suggests similar names, and offers to create the workspace unless its name differs from another only in case, width or spaces. */
export function UnknownWorkspacePage({ workspace }: PageProps) {
  const getDistance = (name: string) => distance(normalizeForComparison(name), normalizeForComparison(workspace));
  const similarNamesState = useLoad(async (options) => {
    const names = await fetchAllPages(
      (paging) => admin.listWorkspaces(paging, options),
      ({ workspaces }) => workspaces.map(({ name }) => name),
      MAX_COMPARED_NAMES,
    );
    return [...new Set([...names, workspace.trim()])]
      .filter((name) => name && name !== workspace && getDistance(name) <= MAX_EDIT_DISTANCE)
      .sort((a, b) => getDistance(a) - getDistance(b))
      .slice(0, MAX_SUGGESTIONS);
  }, []);
  return (
    <>
      <Title text={labels.formatUnknown(workspace)} description={labels.unknownHint} />
      <Await loadState={similarNamesState}>
        {(names) => (
          <>
            {names.length > 0 && (
              <p class="card row">
                {labels.similarNames}
                {names.map((name) => (
                  <a key={name} href={buildRelativeHref({ workspace: name })}>
                    <bdi>{name}</bdi>
                  </a>
                ))}
              </p>
            )}
            {names.every((name) => getDistance(name) > 0) && <GettingStarted workspace={workspace} title={labels.create} />}
          </>
        )}
      </Await>
    </>
  );
}
