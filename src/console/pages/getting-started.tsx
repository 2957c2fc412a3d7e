import { useRef } from 'preact/hooks';
import { createSampleEvents, SAMPLE_WORKSPACE } from '../../core/domain/sample-conversation.js';
import { collapseWhitespace } from '../../core/text/strings.js';
import { createRandomId, memory } from '../api.js';
import { Button, Field, Form, type FormValues } from '../components/forms.js';
import { EmptyState, ErrorAlert } from '../components/states.js';
import { useAction } from '../hooks.js';
import { t } from '../locales/index.js';
import { navigateTo } from '../router.js';
import { useSession } from '../session.js';

const labels = t.gettingStarted;
const CONSOLE_CHANNEL = 'console';

/** Stores the sample conversation or a typed message in `workspace`, or in a default one, and then opens a Recall of it. */
export function GettingStarted({ title, ...props }: { title: string; workspace?: string }) {
  const { caller, canWrite, reloadStatus } = useSession();
  const workspace = props.workspace ?? caller?.workspaces[0] ?? SAMPLE_WORKSPACE;
  // A token that is bound to an owner claims each channel that it writes to, so it uses the owner's default channel and gets no sample.
  const channel = caller?.ownerId ? '' : CONSOLE_CHANNEL;
  const action = useAction();
  // Changes only with the text, so that a retry after a lost response stores no duplicate.
  const messageId = useRef(createRandomId());

  const ingestAndRecall = (events: Parameters<typeof memory.ingest>[0]['events'], query: string) =>
    action.run(async () => {
      await memory.ingest({ workspace, events });
      reloadStatus();
      navigateTo('recall', { workspace, query, guide: '1' });
    });
  const storeMessage = ({ text = '' }: FormValues) =>
    ingestAndRecall([{ event: { case: 'message', value: { channel, id: messageId.current, text } } }], collapseWhitespace(text));

  if (!canWrite)
    return (
      <EmptyState title={title}>
        <p>{labels.needsWriteRole}</p>
      </EmptyState>
    );
  return (
    <section class="card stack" aria-label={title}>
      <h2>{title}</h2>
      <p class="muted">{labels.formatHint(workspace)}</p>
      {!caller?.ownerId && (
        <Button variant="primary" busy={action.busy} onClick={() => ingestAndRecall(createSampleEvents(Date.now()), labels.sampleQuery)}>
          {labels.loadSample}
        </Button>
      )}
      <Form
        class="row align-end"
        onSubmit={storeMessage}
        onInput={() => {
          messageId.current = createRandomId();
        }}
      >
        <div class="grow">
          <Field label={labels.message}>
            <input name="text" required pattern=".*\S.*" dir="auto" autocomplete="off" placeholder={labels.messagePlaceholder} />
          </Field>
        </div>
        <Button busy={action.busy}>{labels.remember}</Button>
      </Form>
      <ErrorAlert error={action.error} />
      <p class="muted">
        {labels.importHint} <code>memoryd ingest --help</code>
      </p>
    </section>
  );
}
