import { useState } from 'preact/hooks';
import type { Check } from '../../client/messages.js';
import { admin } from '../api.js';
import { Badge, Reason } from '../components/display.js';
import { Button } from '../components/forms.js';
import { ErrorAlert } from '../components/states.js';
import { useIsDisconnected } from '../connection.js';
import { useAction } from '../hooks.js';
import { t, translate } from '../locales/index.js';
import { useComponentHealth, useSession } from '../session.js';

const labels = t.health;

const ComponentBadge = ({ name, ok }: { name: string; ok: boolean | undefined }) => (
  <Badge tone={ok ? 'success' : 'error'}>{`${translate(labels.components, name)}: ${ok ? labels.up : labels.down}`}</Badge>
);

/** Shows nothing during an outage, when the last result is outdated. */
export function ComponentBadges() {
  const components = Object.entries(useComponentHealth() ?? {}).filter(([name]) => name in labels.components);
  return <>{!useIsDisconnected() && components.map(([name, ok]) => <ComponentBadge key={name} name={name} ok={ok} />)}</>;
}

/** Diagnose calls the models, so it runs only on a click. */
export function ServiceHealth() {
  const { isServiceAdmin } = useSession();
  const [checks, setChecks] = useState<Check[]>([]);
  const action = useAction();
  return (
    <section class="stack" aria-label={labels.title}>
      <div class="row">
        <ComponentBadges />
        {isServiceAdmin && (
          <Button busy={action.busy} onClick={() => action.run(async () => setChecks((await admin.diagnose({})).checks))}>
            {labels.diagnose}
          </Button>
        )}
      </div>
      <ErrorAlert error={action.error} />
      {checks.length > 0 && (
        <ul class="entries card">
          {checks.map(({ name, ok, reasonCode, detail, remedy }) => (
            <li key={name}>
              <ComponentBadge name={name} ok={ok} />
              <Reason reason={reasonCode} detail={remedy ? `${detail}: ${remedy}` : detail} />
            </li>
          ))}
        </ul>
      )}
    </section>
  );
}
