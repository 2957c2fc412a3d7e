import type { ComponentChildren } from 'preact';
import { type Affected, Kind, type Source } from '../../client/messages.js';
import { t, translate } from '../locales/index.js';
import { language } from '../preferences.js';

export type Tone = 'success' | 'warning' | 'error' | 'neutral';

export const Badge = ({ tone = 'neutral', children }: { tone?: Tone; children: ComponentChildren }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

export const KindBadge = ({ kind }: { kind: Kind }) => <span class={`badge kind series-${kind - Kind.PROJECT}`}>{t.kinds[kind]}</span>;

/** Renders untrusted user text, preserving its whitespace and writing direction. */
export const MessageText = ({ text }: { text: string }) => (
  <p class="message-text" dir="auto">
    {text}
  </p>
);

export const SourceName = ({ source, channelName }: { source: Source | undefined; channelName?: string }) =>
  source && (
    <span title={source.channel}>
      #<bdi>{channelName?.replace(/^#/, '') || source.channel}</bdi> <code>{source.id}</code>
    </span>
  );

/** The owner and the tags of an item. */
export const ScopeBadges = ({ item: { ownerId, tags } }: { item: { ownerId?: string; tags: string[] } }) => (
  <>
    {ownerId && <Badge>{t.filters.formatOwner(ownerId)}</Badge>}
    {tags.map((tag) => (
      <code key={tag}>{tag}</code>
    ))}
  </>
);

/** Text from the service, which is always in English. In other languages it is collapsed. */
export function TechnicalDetail({ text }: { text: string }) {
  if (!text) return null;
  if (language === 'en') return <p class="muted">{text}</p>;
  return (
    <details>
      <summary>{t.technicalDetail}</summary>
      <p lang="en">{text}</p>
    </details>
  );
}

/** Translates the stable `reason` of a failure, and adds the service's own description of it. */
export const Reason = ({ reason, detail }: { reason: string; detail: string }) => (
  <div class="reason">
    <p>{translate(t.reasons, reason, t.reasons.INTERNAL)}</p>
    <TechnicalDetail text={detail} />
  </div>
);

interface TitleProps {
  text: string;
  description?: string;
  badge?: ComponentChildren;
  children?: ComponentChildren;
}

export function Title({ text, description, badge, children }: TitleProps) {
  return (
    <div class="title">
      <div>
        <div class="row">
          <h1 dir="auto">{text}</h1>
          {badge}
        </div>
        {description && <p class="muted">{description}</p>}
      </div>
      {children}
    </div>
  );
}

export function Statistics({ statistics }: { statistics: [name: string, value: ComponentChildren][] }) {
  return (
    <dl class="statistics">
      {statistics.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Lists the `sample` field of a Prune or Forget response. */
export function AffectedList({ sample }: { sample: Affected[] }) {
  return (
    <ul class="entries">
      {sample.map(({ id, kind, text, source, reasonCode }) => (
        <li key={id}>
          {text ? <MessageText text={text} /> : <p class="muted">{t.privateText}</p>}
          <div class="metadata">
            <KindBadge kind={kind} />
            <SourceName source={source} />
            <span>{translate(t.affectedReasons, reasonCode)}</span>
          </div>
        </li>
      ))}
    </ul>
  );
}
