import { admin } from '../api.js';
import { Title } from '../components/display.js';
import { Button, Form } from '../components/forms.js';
import { Await, Pager } from '../components/states.js';
import { usePages } from '../hooks.js';
import { t } from '../locales/index.js';
import { buildHref, navigateTo, type PageProps } from '../router.js';
import { GettingStarted } from './getting-started.js';
import { ServiceHealth } from './service-health.js';
import { HealthBadge, WorkspaceStatus } from './workspace-status.js';

const labels = t.workspaces;

export function WorkspacesPage({ parameters }: PageProps) {
  const workspacesState = usePages(parameters, admin.listWorkspaces, [], { isPolled: true });
  return (
    <>
      <Title text={t.pages.workspaces}>
        <Form class="row" onSubmit={({ workspace }) => navigateTo('home', { workspace: workspace?.trim() })}>
          <input name="workspace" required pattern=".*\S.*" aria-label={labels.nameInput} placeholder={labels.nameInput} />
          <Button>{labels.open}</Button>
        </Form>
      </Title>
      <ServiceHealth />
      <Await loadState={workspacesState}>
        {({ workspaces }) =>
          workspaces.length === 0 ? (
            <GettingStarted title={labels.empty} />
          ) : (
            <ul class="stack">
              {workspaces.map((status) => (
                <li key={status.name} class="card stack">
                  <div class="row">
                    <h2>
                      <a href={buildHref('home', { workspace: status.name })}>
                        <bdi>{status.name}</bdi>
                      </a>
                    </h2>
                    <HealthBadge status={status} />
                  </div>
                  <WorkspaceStatus status={status} />
                </li>
              ))}
            </ul>
          )
        }
      </Await>
      <Pager loadState={workspacesState} />
    </>
  );
}
