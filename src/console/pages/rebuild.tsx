import { useState } from 'preact/hooks';
import { Mode, type RebuildProgress } from '../../client/messages.js';
import { hasEnded } from '../../client/watch-rebuild.js';
import { memory } from '../api.js';
import { Dialog } from '../components/dialog.js';
import { Statistics, Title } from '../components/display.js';
import { Button, Checkbox, Field, Form, type FormValues, Select } from '../components/forms.js';
import { Await, EmptyState, ErrorAlert } from '../components/states.js';
import { UsageEstimate } from '../components/usage-estimate.js';
import { formatNumber } from '../format.js';
import { useAction } from '../hooks.js';
import { t } from '../locales/index.js';
import type { PageProps } from '../router.js';
import { useSession } from '../session.js';
import { JobCard, useLatestJob } from './rebuild-job.js';
import { ComponentBadges } from './service-health.js';

const labels = t.rebuild;
const MAX_LOOKBACK_DAYS = 36_500;

interface RebuildPlan {
  request: { workspace: string; mode: Mode; lookbackDays: number; allHistory: boolean };
  estimate: RebuildProgress;
}

function Estimate({ estimate: { mode, total, usage } }: Pick<RebuildPlan, 'estimate'>) {
  if (mode === Mode.REINDEX) return <Statistics statistics={[[labels.items, formatNumber(total)]]} />;
  return <UsageEstimate messageCount={total} usage={usage} />;
}

/** Resolves once the job exists. Closing the stream does not cancel the job. */
async function startRebuild(request: RebuildPlan['request']): Promise<void> {
  const controller = new AbortController();
  await memory.rebuild(request, { signal: controller.signal })[Symbol.asyncIterator]().next();
  controller.abort();
}

function RebuildForm({ workspace, onStarted }: { workspace: string; onStarted(): void }) {
  const action = useAction();
  const [mode, setMode] = useState(Mode.UNSPECIFIED);
  const [plan, setPlan] = useState<RebuildPlan>();

  async function estimateRebuild({ days, allHistory }: FormValues): Promise<void> {
    const request = { workspace, mode, allHistory: Boolean(allHistory), lookbackDays: allHistory ? 0 : Number(days ?? 0) };
    for await (const { progress } of memory.rebuild({ ...request, validateOnly: true })) {
      if (progress) setPlan({ request: { ...request, mode: progress.mode }, estimate: progress });
    }
  }

  return (
    <>
      <Form class="card stack" onSubmit={(fields) => action.run(() => estimateRebuild(fields))}>
        <h2>{labels.startNew}</h2>
        <div class="row align-end">
          <Select<string>
            label={labels.mode}
            options={labels.modes}
            value={String(mode)}
            onChange={(selected) => setMode(Number(selected))}
          />
          {mode !== Mode.REINDEX && (
            <>
              <Field label={labels.days}>
                <input name="days" type="number" min={1} max={MAX_LOOKBACK_DAYS} placeholder={t.asConfigured} />
              </Field>
              <Checkbox name="allHistory" label={labels.allHistory} />
            </>
          )}
        </div>
        <p class="muted">{labels.modeDescriptions[mode]}</p>
        <ErrorAlert error={action.error} />
        <Button variant="primary" busy={action.busy}>
          {labels.estimate}
        </Button>
      </Form>
      {plan && (
        <Dialog
          title={labels.formatEstimateTitle(labels.modes[plan.request.mode])}
          confirmLabel={labels.start}
          isDangerous={plan.request.mode === Mode.RESET}
          onConfirm={() => startRebuild(plan.request).then(onStarted)}
          onClose={() => setPlan(undefined)}
        >
          <Estimate estimate={plan.estimate} />
          <p>{labels.modeDescriptions[plan.request.mode]}</p>
        </Dialog>
      )}
    </>
  );
}

export function RebuildPage({ workspace }: PageProps) {
  const { isAdmin } = useSession();
  const jobState = useLatestJob(workspace);
  return (
    <>
      <Title text={t.pages.rebuild} description={labels.description} />
      <section class="row" aria-label={t.health.title}>
        <ComponentBadges />
      </section>
      <Await loadState={jobState}>
        {(progress) => (
          <>
            {progress && <JobCard progress={progress} />}
            {!progress && !isAdmin && <EmptyState title={labels.empty} />}
            {isAdmin && (!progress || hasEnded(progress)) && <RebuildForm workspace={workspace} onStarted={jobState.reload} />}
          </>
        )}
      </Await>
    </>
  );
}
