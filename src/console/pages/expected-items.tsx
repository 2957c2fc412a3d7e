import type { CallOptions } from '@connectrpc/connect';
import { Confidence } from '../../client/messages.js';
import { getMemories } from '../api.js';
import { Badge, MessageText } from '../components/display.js';
import { Button, Field, Form } from '../components/forms.js';
import { Await } from '../components/states.js';
import { useLoad } from '../hooks.js';
import { t } from '../locales/index.js';
import { buildConversationHref, buildHref, buildRelativeHref, type RouteParameters } from '../router.js';
import { useSession } from '../session.js';
import { type Cause, determineCause, findCandidate, getPrivateChannel, type RecallAttempt } from './expected-cause.js';
import { type ExpectedItem, getItemKey, isMemory } from './expected-item.js';
import { findDescribedItems, findRelatedItems, getMessage } from './expected-search.js';
import { MemoryMetadata } from './memory-metadata.js';
import { MessageEntry } from './message-entry.js';
import { ItemSignals } from './recall-result.js';

const labels = t.expected;
const RAISED_LIMITS = { limit: '100', maxLength: '100000' };
/** Items with these causes are shown without being asked for, because the list of omitted candidates cannot contain them. */
const UNSEARCHED_CAUSES: Cause[] = ['archived', 'private', 'superseded', 'unindexed', 'filtered', 'excludedRole'];

/** Returns the link that performs the next step for `cause`, if there is one. */
function getNextStepLink(cause: Cause, item: ExpectedItem, workspace: string): [label: string, href: string] | undefined {
  if (cause === 'disabled') return [t.pages.settings, buildHref('settings', { workspace })];
  if (cause === 'unindexed' || cause === 'degraded') return [t.health.title, buildHref('workspaces')];
  if (cause === 'filtered') return [labels.removeFilters, buildRelativeHref({ kind: '', tags: '', asOf: '' })];
  if (cause === 'lowConfidence') return [labels.allowLowConfidence, buildRelativeHref({ minConfidence: 'low' })];
  if (cause === 'overLimit') return [labels.raiseLimits, buildRelativeHref(RAISED_LIMITS)];
  if (cause === 'private' && item.ownerId) return [labels.recallAsOwner, buildRelativeHref({ owner: item.ownerId, channel: '' })];
  if (cause === 'private') return [labels.recallInChannel, buildRelativeHref({ owner: '', channel: getPrivateChannel(item) })];
  if (cause === 'superseded' && isMemory(item) && item.successorId)
    return [labels.openSuccessor, buildHref('memories', { workspace, owner: item.ownerId, id: item.successorId })];
  return undefined;
}

function Diagnosis({ item, attempt }: { item: ExpectedItem; attempt: RecallAttempt }) {
  const { workspace } = attempt.request;
  const cause = determineCause(item, attempt);
  const [name, nextStep] = labels.causes[cause];
  const link = getNextStepLink(cause, item, workspace);
  const candidate = findCandidate(item, attempt.response);
  return (
    <li>
      {isMemory(item) && <MessageText text={item.text} />}
      {isMemory(item) ? <MemoryMetadata memory={item} /> : <MessageEntry message={item} />}
      <p class="cause">
        <Badge tone={cause === 'recalled' ? 'success' : 'warning'}>{name}</Badge> {nextStep}
      </p>
      <div class="metadata">
        {link && <a href={link[1]}>{link[0]}</a>}
        {isMemory(item) ? (
          <a href={buildHref('memories', { workspace, owner: item.ownerId, id: item.id })}>{t.recall.open}</a>
        ) : (
          <a href={buildConversationHref(workspace, item.source, item.ownerId)}>{t.messageList.openConversation}</a>
        )}
      </div>
      {candidate && <ItemSignals item={candidate} />}
    </li>
  );
}

/** Diagnoses the item that `parameters` picks or describes. With neither, looks for related items unless the confidence is high. */
export function ExpectedItems({ parameters, ...attempt }: RecallAttempt & { parameters: RouteParameters }) {
  const { isAdmin } = useSession();
  const { request, response } = attempt;
  const { expected, expectedMemory, expectedChannel = '', expectedMessage } = parameters;
  const isRequested = Boolean(expected || expectedMemory || expectedMessage);

  async function loadItems(options: CallOptions): Promise<ExpectedItem[]> {
    if (expectedMemory) return getMemories({ workspace: request.workspace, ownerId: request.ownerId }, [expectedMemory], options.signal);
    if (expectedMessage) return getMessage(request, { channel: expectedChannel, id: expectedMessage }, options);
    if (expected) return findDescribedItems(request, expected, options);
    return response.confidence === Confidence.HIGH ? [] : findRelatedItems(request, response.explanation?.terms ?? [], options);
  }
  const itemsState = useLoad(loadItems, [expected, expectedMemory, expectedChannel, expectedMessage, response.context]);
  const describeItem = (fields: RouteParameters) =>
    location.assign(buildRelativeHref({ expected: fields.expected?.trim(), expectedMemory: '', expectedChannel: '', expectedMessage: '' }));

  function renderItems(allItems: ExpectedItem[]) {
    const items = allItems.filter((item) => isRequested || UNSEARCHED_CAUSES.includes(determineCause(item, attempt)));
    if (items.length === 0) return isRequested && <p>{labels.notStored}</p>;
    return (
      <ul class="entries" aria-label={labels.title}>
        {items.map((item) => (
          <Diagnosis key={getItemKey(item)} item={item} attempt={attempt} />
        ))}
      </ul>
    );
  }

  return (
    <section class="stack" aria-label={labels.title}>
      <h2>{labels.title}</h2>
      <div class="card stack">
        <Form class="row align-end" values={{ expected }} onSubmit={describeItem}>
          <div class="grow">
            <Field label={labels.description}>
              <input name="expected" dir="auto" autocomplete="off" />
            </Field>
          </div>
          <Button>{labels.submit}</Button>
        </Form>
        <Await loadState={itemsState}>{renderItems}</Await>
        {!isAdmin && <p class="muted">{labels.privateNeedsAdmin}</p>}
      </div>
    </section>
  );
}
