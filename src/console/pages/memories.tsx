import type { CallOptions } from '@connectrpc/connect';
import { type Memory, State } from '../../client/messages.js';
import { MEMORY_KINDS, PROTO_KINDS } from '../../core/domain/kinds.js';
import { admin, getMemories } from '../api.js';
import { DialogButton } from '../components/dialog-button.js';
import { MessageText, Title } from '../components/display.js';
import { FilterInput, ScopeFilters } from '../components/filters.js';
import { Select } from '../components/forms.js';
import { Await, EmptyState, Pager } from '../components/states.js';
import { usePages } from '../hooks.js';
import { t } from '../locales/index.js';
import {
  buildHref,
  buildRelativeHref,
  getScopeFilter,
  navigateTo,
  type PageProps,
  type RouteParameters,
  updateFilters,
} from '../router.js';
import { useSession } from '../session.js';
import { Backlog } from './backlog.js';
import { MemoryDetail } from './memory-detail.js';
import { AddMemoryDialog } from './memory-form-dialog.js';
import { MemoryMetadata } from './memory-metadata.js';

const labels = t.memories;
const PROTO_STATES = { current: State.CURRENT, replaced: State.REPLACED, archived: State.ARCHIVED };
const STATE_LABELS = {
  current: labels.states[State.CURRENT],
  replaced: labels.states[State.REPLACED],
  archived: labels.states[State.ARCHIVED],
};
const FILTER_NAMES = ['search', 'kind', 'owner', 'tags', 'subject', 'ids'];

const getStateFilter = ({ state }: RouteParameters) => (state === 'replaced' || state === 'archived' ? state : 'current');

function Filters({ parameters }: { parameters: RouteParameters }) {
  const { ids, subject } = parameters;
  return (
    <div class="row filters">
      <FilterInput name="search" label={labels.search} parameters={parameters} />
      <ScopeFilters parameters={parameters} />
      <Select
        label={labels.state}
        hideLabel
        options={STATE_LABELS}
        value={getStateFilter(parameters)}
        onChange={(state) => updateFilters({ state })}
      />
      <div class="tabs">
        {[undefined, ...MEMORY_KINDS].map((kind) => (
          <button key={kind} type="button" aria-pressed={kind === parameters.kind} onClick={() => updateFilters({ kind })}>
            {kind ? t.kinds[PROTO_KINDS[kind]] : labels.allKinds}
          </button>
        ))}
      </div>
      {(ids || subject) && (
        <p class="notice neutral">
          {subject && !ids ? labels.formatSubject(subject) : labels.citedByLine}
          <a href={buildRelativeHref({ ids: '', subject: '', page: '' })}>{t.showAll}</a>
        </p>
      )}
    </div>
  );
}

function MemoryList({ memories, workspace, parameters }: PageProps & { memories: Memory[] }) {
  if (memories.length > 0)
    return (
      <ul class="entries card links" aria-label={t.pages.memories}>
        {memories.map((memory) => (
          <li key={memory.id}>
            <a href={buildRelativeHref({ id: memory.id })} aria-current={memory.id === parameters.id}>
              <MessageText text={memory.text} />
              <MemoryMetadata memory={memory} />
            </a>
          </li>
        ))}
      </ul>
    );
  if (FILTER_NAMES.some((name) => parameters[name]) || getStateFilter(parameters) !== 'current')
    return <EmptyState title={labels.noMatch} />;
  return (
    <>
      <Backlog />
      <EmptyState title={labels.empty}>
        <p>{labels.emptyHint}</p>
        <a href={buildHref('recall', { workspace })}>{labels.tryRecall}</a>
      </EmptyState>
    </>
  );
}

export function MemoriesPage({ workspace, parameters }: PageProps) {
  const { canWrite, status } = useSession();
  const { search: query, subject: subjectId, id, ids } = parameters;
  const kinds = MEMORY_KINDS.filter((kind) => kind === parameters.kind).map((kind) => PROTO_KINDS[kind]);
  const request = { workspace, query, subjectId, kinds, state: PROTO_STATES[getStateFilter(parameters)], ...getScopeFilter(parameters) };
  const loadPage = async (paging: object, options: CallOptions) =>
    ids
      ? { memories: await getMemories({ workspace, ownerId: request.ownerId }, ids.split(' '), options.signal), nextPageToken: '' }
      : admin.listMemories({ ...request, ...paging }, options);
  // Reloads when the first memory appears, for example after a consolidation that was started from the empty list.
  const memoriesState = usePages(parameters, loadPage, [request, ids, status?.memories === 0]);

  function openMemory(memory?: Memory): void {
    memoriesState.reload();
    navigateTo('memories', { ...parameters, owner: memory?.ownerId || parameters.owner, id: memory?.id });
  }

  return (
    <>
      <Title text={t.pages.memories}>
        {canWrite && (
          <DialogButton label={labels.add} variant="primary">
            {(onClose) => <AddMemoryDialog workspace={workspace} parameters={parameters} onSaved={openMemory} onClose={onClose} />}
          </DialogButton>
        )}
      </Title>
      <div class={id ? 'split has-detail' : 'split'}>
        <Filters parameters={parameters} />
        <div class="stack list">
          <Await loadState={memoriesState}>
            {({ memories }) => <MemoryList memories={memories} workspace={workspace} parameters={parameters} />}
          </Await>
          <Pager loadState={memoriesState} />
        </div>
        {id && <MemoryDetail key={id} workspace={workspace} id={id} parameters={parameters} onChange={memoriesState.reload} />}
      </div>
    </>
  );
}
