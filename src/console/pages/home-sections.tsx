import type { ComponentChildren } from 'preact';
import type { Member, Memory, Summary, SummaryLine } from '../../client/messages.js';
import { KindBadge, MessageText } from '../components/display.js';
import { formatTimestamp } from '../format.js';
import { t, translate } from '../locales/index.js';
import { buildHref, type RouteParameters } from '../router.js';

const labels = t.home;

/** `scope` holds the parameters that every link keeps: the workspace and the owner. */
type ScopeProps = { scope: RouteParameters };

export interface RecentChange {
  memory: Memory;
  predecessors: Memory[];
}

export function HomeSection({ title, emptyText, children }: { title: string; emptyText: string | false; children: ComponentChildren }) {
  return (
    <section class="card stack" aria-label={title}>
      <h2>{title}</h2>
      {emptyText ? <p class="muted">{emptyText}</p> : children}
    </section>
  );
}

export const SummaryLines = ({ lines, scope }: ScopeProps & { lines: SummaryLine[] }) => (
  <ul class="lines">
    {lines.map(({ text, topic, memoryIds }) => (
      <li key={text}>
        {Object.hasOwn(labels.topics, topic) && <span class="topic">{translate(labels.topics, topic)}</span>}
        <a dir="auto" href={buildHref('memories', { ...scope, ids: memoryIds.join(' '), id: memoryIds.length === 1 ? memoryIds[0] : '' })}>
          {text}
        </a>
      </li>
    ))}
  </ul>
);

export const MemberList = ({ members, summaries, scope }: ScopeProps & { members: Member[]; summaries: Summary[] }) => (
  <ul class="entries">
    {members.map(({ authorId, name }) => (
      <li key={authorId}>
        <div class="row">
          <h3 class="grow">
            <bdi>{name || authorId}</bdi>
          </h3>
          <span class="metadata">
            <a href={buildHref('memories', { ...scope, subject: authorId })}>{t.pages.memories}</a>
            <a href={buildHref('messages', { ...scope, author: authorId })}>{t.pages.messages}</a>
          </span>
        </div>
        <SummaryLines lines={summaries.find(({ memberId }) => memberId === authorId)?.lines ?? []} scope={scope} />
      </li>
    ))}
  </ul>
);

export const RecentChanges = ({ changes, scope }: ScopeProps & { changes: RecentChange[] }) => (
  <ul class="entries changes">
    {changes.map(({ memory, predecessors }) => (
      <li key={memory.id}>
        <a href={buildHref('memories', { ...scope, id: memory.id })}>
          <MessageText text={memory.text} />
        </a>
        {predecessors.map(({ id, text }) => (
          <p key={id} class="muted">
            {labels.replaces} <del dir="auto">{text}</del>
          </p>
        ))}
        <div class="metadata">
          <KindBadge kind={memory.kind} />
          <span>{formatTimestamp(memory.validFrom)}</span>
        </div>
      </li>
    ))}
  </ul>
);
