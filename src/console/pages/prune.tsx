import { useState } from 'preact/hooks';
import { type PruneResponse, timestampFromDate } from '../../client/messages.js';
import { DAY } from '../../core/util/time.js';
import { memory } from '../api.js';
import { Dialog } from '../components/dialog.js';
import { AffectedList, Statistics, Title } from '../components/display.js';
import { Button, Form, Select } from '../components/forms.js';
import { Await, EmptyState } from '../components/states.js';
import { formatNumber } from '../format.js';
import { useLoad } from '../hooks.js';
import { t } from '../locales/index.js';
import { type PageProps, updateRoute } from '../router.js';

const labels = t.prune;

const PruneCounts = ({ response: { memories, messages, expired } }: { response: PruneResponse }) => (
  <Statistics
    statistics={[
      [labels.archived, formatNumber(memories)],
      [labels.faded, formatNumber(messages)],
      [labels.expired, formatNumber(expired)],
    ]}
  />
);

/** The dry run reads every memory, so it runs only on request. `parameters.days` is set once it has been requested. */
export function PrunePage({ workspace, parameters }: PageProps) {
  const daysAhead = Object.keys(labels.asOfOptions).find((option) => option === parameters.days);
  const isToday = daysAhead === '0';
  const previewState = useLoad(
    async (options) => {
      if (!daysAhead) return null;
      const now = isToday ? undefined : timestampFromDate(new Date(Date.now() + Number(daysAhead) * DAY));
      return memory.prune({ workspace, now, validateOnly: true }, options);
    },
    [daysAhead],
  );
  const [isConfirming, setConfirming] = useState(false);
  const [result, setResult] = useState<PruneResponse>();

  return (
    <>
      <Title text={t.pages.prune} description={labels.description} />
      <Form
        class="card row align-end"
        values={{ days: daysAhead ?? '0' }}
        onSubmit={({ days }) => (days === daysAhead ? previewState.reload() : updateRoute({ days }))}
      >
        <Select<string> label={labels.asOf} name="days" options={labels.asOfOptions} />
        <Button variant="primary">{labels.preview}</Button>
      </Form>
      {result && (
        <section class="card stack" role="status">
          <h2>{labels.done}</h2>
          <PruneCounts response={result} />
        </section>
      )}
      <Await loadState={previewState}>
        {(preview) =>
          preview &&
          (preview.sample.length === 0 ? (
            <EmptyState title={labels.empty} />
          ) : (
            <section class="card stack" aria-label={labels.preview}>
              <div class="row">
                <h2 class="grow">{labels.preview}</h2>
                {isToday && <Button onClick={() => setConfirming(true)}>{labels.pruneNow}</Button>}
              </div>
              <PruneCounts response={preview} />
              <p class="muted">{t.sampleOfAffected}</p>
              <AffectedList sample={preview.sample} />
            </section>
          ))
        }
      </Await>
      {isConfirming && previewState.value && (
        <Dialog
          title={labels.confirmTitle}
          confirmLabel={labels.confirmLabel}
          isDangerous
          onConfirm={() => memory.prune({ workspace }).then(setResult).then(previewState.reload)}
          onClose={() => setConfirming(false)}
        >
          <PruneCounts response={previewState.value} />
          <p>{labels.warning}</p>
        </Dialog>
      )}
    </>
  );
}
