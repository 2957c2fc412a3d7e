import type { CallOptions } from '@connectrpc/connect';
import type { Memory } from '../../client/messages.js';
import { getMemories } from '../api.js';
import { MessageText } from '../components/display.js';
import { Await } from '../components/states.js';
import { formatTimestamp } from '../format.js';
import { useLoad } from '../hooks.js';
import { t, translate } from '../locales/index.js';
import { buildRelativeHref } from '../router.js';

const labels = t.memories;
/** The maximum number of memories loaded in each direction. Opening the last entry shows more of the chain. */
const MAX_CHAIN_LENGTH = 10;

/** Returns the successors of `memory` (newest first), then `memory`, then its predecessors. */
async function loadSupersessionChain(workspace: string, memory: Memory, options: CallOptions): Promise<Memory[]> {
  async function traverseLinks(getLinkedIds: (from: Memory) => string[]): Promise<Memory[]> {
    const visited = [memory];
    for (const from of visited) {
      const linkedIds = getLinkedIds(from).slice(0, MAX_CHAIN_LENGTH + 1 - visited.length);
      visited.push(...(await getMemories({ workspace, ownerId: memory.ownerId }, linkedIds, options.signal)));
    }
    return visited.slice(1);
  }
  const [successors, predecessors] = await Promise.all([
    traverseLinks(({ successorId }) => (successorId ? [successorId] : [])),
    traverseLinks((from) => from.replacedIds),
  ]);
  return [...successors.reverse(), memory, ...predecessors];
}

function HistoryEntry({ memory, href }: { memory: Memory; href: string | undefined }) {
  const { text, validFrom, validTo, origin, archivedBy } = memory;
  return (
    <li aria-current={!href}>
      {href && (
        <a href={href}>
          <MessageText text={text} />
        </a>
      )}
      {!href && <strong>{labels.currentEntry}</strong>}
      <div class="metadata">
        <span>
          {validTo
            ? labels.formatValidRange(formatTimestamp(validFrom), formatTimestamp(validTo))
            : labels.formatValidSince(formatTimestamp(validFrom))}
        </span>
        <span>{labels.origins[origin]}</span>
        {archivedBy && <span>{translate(labels.archivedBy, archivedBy)}</span>}
      </div>
    </li>
  );
}

export function MemoryHistory({ workspace, memory }: { workspace: string; memory: Memory }) {
  const { id, successorId, replacedIds } = memory;
  const chainState = useLoad((options) => loadSupersessionChain(workspace, memory, options), [id, successorId, replacedIds]);
  return (
    <Await loadState={chainState}>
      {(chain) => (
        <ol class="timeline" aria-label={labels.history}>
          {chain.map((entry) =>
            entry.id === id ? (
              <HistoryEntry key={id} memory={memory} href={undefined} />
            ) : (
              <HistoryEntry key={entry.id} memory={entry} href={buildRelativeHref({ id: entry.id })} />
            ),
          )}
        </ol>
      )}
    </Await>
  );
}
