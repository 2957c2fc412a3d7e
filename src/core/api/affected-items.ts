import { type ItemKind, PROTO_KINDS } from '../domain/kinds.js';
import { type Scope, SHARED_SCOPE } from '../domain/scope.js';
import { getEventSource } from '../domain/source-id.js';
import { truncateText } from '../text/strings.js';

const SAMPLE_SIZE = 10;
const MAX_SAMPLE_TEXT_LENGTH = 200;

type Item = { text: string; scope: Scope } & ({ id: string; kind: ItemKind } | { seq: number; channel: string; sourceId: string });

export type AffectedReasonCode = 'DELETED' | 'SOURCE_DELETED' | 'HIDDEN' | 'REINSTATED' | 'ARCHIVED' | 'VECTOR_REMOVED' | 'EXPIRED';

const toSampleItem = (item: Item, reasonCode: AffectedReasonCode, reason: string) => ({
  reasonCode,
  reason,
  text: item.scope === SHARED_SCOPE ? truncateText(item.text, MAX_SAMPLE_TEXT_LENGTH) : '',
  ...('id' in item
    ? { id: item.id, kind: PROTO_KINDS[item.kind] }
    : { id: `message-${item.seq}`, kind: PROTO_KINDS.message, source: getEventSource(item) }),
});

/** Counts the items that Prune or Forget affects, and keeps the first SAMPLE_SIZE for the response. */
export class AffectedItems {
  count = 0;
  readonly sample: ReturnType<typeof toSampleItem>[] = [];

  add<T extends Item>(items: T[], reasonCode: AffectedReasonCode, getReason: (item: T) => string): void {
    this.count += items.length;
    this.sample.push(...items.slice(0, SAMPLE_SIZE - this.sample.length).map((item) => toSampleItem(item, reasonCode, getReason(item))));
  }
}
