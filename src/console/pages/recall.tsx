import type { CallOptions } from '@connectrpc/connect';
import { useState } from 'preact/hooks';
import type { Channel } from '../../client/messages.js';
import { PROTO_KINDS } from '../../core/domain/kinds.js';
import { normalizeForComparison } from '../../core/text/strings.js';
import { admin, memory } from '../api.js';
import { Title } from '../components/display.js';
import { Button, Field, Form, type FormValues, Select } from '../components/forms.js';
import { Await } from '../components/states.js';
import { formatChannelName } from '../format.js';
import { useLoad } from '../hooks.js';
import { t } from '../locales/index.js';
import { buildHref, buildRelativeHref, type PageProps } from '../router.js';
import { useSession } from '../session.js';
import { ConnectAgent } from './connect-agent.js';
import { ExpectedItems } from './expected-items.js';
import { buildRecallRequest, type ConsoleRecallRequest, ITEM_KINDS, OPTION_NAMES } from './recall-request.js';
import { RecallResult } from './recall-result.js';

const labels = t.recall;
const MAX_CHANNEL_COUNT = 1000;
const KIND_OPTIONS = new Map([['', t.memories.allKinds], ...ITEM_KINDS.map((kind) => [kind, t.kinds[PROTO_KINDS[kind]]] as const)]);

async function timeRecall(request: ConsoleRecallRequest, options: CallOptions) {
  const startTime = performance.now();
  const response = await memory.recall(request, options);
  return { response, durationMs: Math.round(performance.now() - startTime) };
}

function OptionFields({ channels }: { channels: Channel[] }) {
  const textFields = { authorId: labels.authorId, owner: t.filters.owner, tags: t.filters.tags };
  return (
    <>
      <div class="fields">
        <Field label={labels.channel}>
          <input name="channel" list="channels" autocomplete="off" />
        </Field>
        {Object.entries(textFields).map(([name, label]) => (
          <Field key={name} label={label}>
            <input name={name} />
          </Field>
        ))}
        <Select label={t.memories.kind} name="kind" options={KIND_OPTIONS} />
        <Field label={labels.asOf}>
          <input name="asOf" type="datetime-local" />
        </Field>
        <Field label={labels.limit}>
          <input name="limit" type="number" min={1} max={100} />
        </Field>
        <Field label={labels.maxLength}>
          <input name="maxLength" type="number" min={1} max={100_000} />
        </Field>
        <Select label={labels.enhanced} name="enhanced" options={{ '': t.asConfigured, on: t.on, off: t.off }} />
        <Select label={labels.minConfidence} name="minConfidence" options={{ '': t.asConfigured, ...labels.minConfidenceOptions }} />
      </div>
      <Field label={labels.recent}>
        <textarea name="recent" rows={2} dir="auto" />
      </Field>
      <datalist id="channels">
        {channels.map((entry) => (
          <option key={entry.channel} value={entry.channel} label={formatChannelName(entry)} />
        ))}
      </datalist>
    </>
  );
}

/** Recall takes a channel's id. If `channel` is the display name of a listed channel instead, links to the same query with its id. */
function ChannelNameHint({ channel, channels }: { channel: string | undefined; channels: Channel[] }) {
  if (!channel || channels.some((entry) => entry.channel === channel)) return null;
  const toKey = (name: string) => normalizeForComparison(name).replace(/^#/, '');
  const namedChannel = channels.find((entry) => [entry.name, entry.channel].some((name) => toKey(name) === toKey(channel)));
  if (!namedChannel) return null;
  return (
    <p class="notice warning">
      {labels.formatChannelNameHint(channel, namedChannel.channel)}
      <a href={buildRelativeHref({ channel: namedChannel.channel })}>{labels.useChannelId}</a>
    </p>
  );
}

export function RecallPage({ workspace, parameters }: PageProps) {
  const { caller } = useSession();
  const request = buildRecallRequest(workspace, { ...parameters, owner: parameters.owner || caller?.ownerId });
  const values = Object.fromEntries(['query', ...OPTION_NAMES].map((name) => [name, parameters[name]]));
  const resultState = useLoad(async (options) => (request.query ? timeRecall(request, options) : null), [values]);
  const channels = useLoad((options) => admin.listChannels({ workspace, pageSize: MAX_CHANNEL_COUNT }, options), []).value?.channels ?? [];
  const [wasExpanded, setExpanded] = useState(false);
  const hasPickedItem = Boolean(parameters.expectedMemory || parameters.expectedMessage);

  function submitQuery(fields: FormValues): void {
    const isUnchanged = Object.entries(fields).every(([name, value]) => value === (parameters[name] ?? ''));
    if (isUnchanged) resultState.reload();
    else location.assign(buildRelativeHref(fields));
  }

  return (
    <>
      <Title text={labels.title} description={labels.description} />
      {parameters.guide && (
        <p class="notice success">
          {t.gettingStarted.stored} <a href={buildHref('home', { workspace })}>{t.gettingStarted.openHome}</a>
        </p>
      )}
      <Form class="card stack" values={values} onSubmit={submitQuery}>
        <div class="row align-end">
          <div class="grow">
            <Field label={labels.query}>
              <input name="query" required dir="auto" autocomplete="off" placeholder={labels.queryPlaceholder} />
            </Field>
          </div>
          <Button variant="primary">{labels.submit}</Button>
        </div>
        <details
          open={wasExpanded || OPTION_NAMES.some((name) => parameters[name])}
          onToggle={(event) => setExpanded(event.currentTarget.open)}
        >
          <summary>{labels.options}</summary>
          <OptionFields channels={channels} />
        </details>
      </Form>
      <ChannelNameHint channel={request.channel} channels={channels} />
      {hasPickedItem && !request.query && <p class="notice neutral">{t.expected.needsQuery}</p>}
      <Await loadState={resultState}>
        {(result) =>
          result && (
            <RecallResult workspace={workspace} owner={parameters.owner} {...result}>
              <ExpectedItems parameters={parameters} request={request} channels={channels} response={result.response} />
              {parameters.guide && <ConnectAgent workspace={workspace} />}
            </RecallResult>
          )
        }
      </Await>
    </>
  );
}
