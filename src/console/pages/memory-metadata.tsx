import { type Memory, State } from '../../client/messages.js';
import { Badge, KindBadge, ScopeBadges } from '../components/display.js';
import { formatPercent, formatTimestamp } from '../format.js';
import { t } from '../locales/index.js';

const labels = t.memories;

/** The row of badges and attributes below a memory's text. */
export function MemoryMetadata({ memory }: { memory: Memory }) {
  return (
    <div class="metadata">
      <KindBadge kind={memory.kind} />
      {memory.state !== State.CURRENT && <Badge tone="warning">{labels.states[memory.state]}</Badge>}
      {memory.pinned && <Badge tone="success">{labels.pinned}</Badge>}
      {memory.overriddenIds.length > 0 && <Badge tone="warning">{labels.overrides}</Badge>}
      {memory.private && <Badge>{labels.private}</Badge>}
      <ScopeBadges item={memory} />
      <span>{formatTimestamp(memory.validFrom)}</span>
      <span>{labels.formatSourceCount(memory.sources.length)}</span>
      <span class="strength">
        {labels.strength} <meter value={memory.strength} aria-hidden /> {formatPercent(memory.strength)}
      </span>
    </div>
  );
}
