import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { Confidence, type Explanation, type Item, Kind, type RecallResponse, type Signal } from '../../client/messages.js';
import { countCodePoints } from '../../core/text/strings.js';
import { Badge, KindBadge, MessageText, ScopeBadges, SourceName } from '../components/display.js';
import { Button } from '../components/forms.js';
import { formatNumber, formatScore, formatTimestamp } from '../format.js';
import { t, translate } from '../locales/index.js';
import { buildConversationHref, buildHref } from '../router.js';

const labels = t.recall;
const COLLAPSED_ITEM_COUNT = 5;

/** A signal is one term of a score. Its `points` are its contribution to that score. */
function Signals({ summary, signals }: { summary: string; signals: Signal[] }) {
  const maxContribution = Math.max(...signals.map((signal) => Math.abs(signal.points)));
  return (
    <details class="signals">
      <summary>{summary}</summary>
      <dl class="bars">
        {signals.map((signal) => (
          <div key={signal.name}>
            <dt title={signal.name}>{translate(t.signals, signal.name)}</dt>
            <dd>
              <i class={signal.points < 0 ? 'negative' : 'series-0'} style={{ flexGrow: Math.abs(signal.points) / maxContribution }} />
            </dd>
            <dd>{formatScore(signal.points)}</dd>
          </div>
        ))}
      </dl>
    </details>
  );
}

export const ItemSignals = ({ item: { score, signals } }: { item: Item }) =>
  signals.length > 0 && <Signals summary={labels.formatScore(formatScore(score))} signals={signals} />;

function Candidate({ workspace, owner, item }: { workspace: string; owner: string | undefined; item: Item }) {
  const { id, kind, inContext, omission, signals } = item;
  const unscoredLabel = item.memoryIds.length > 0 ? labels.fromSummary : labels.inBrief;
  return (
    <li>
      <MessageText text={item.text} />
      <div class="metadata">
        <Badge tone={inContext ? 'success' : 'warning'}>
          {inContext && signals.length === 0 ? unscoredLabel : labels.omissions[omission]}
        </Badge>
        <KindBadge kind={kind} />
        {item.outdated && <Badge>{labels.outdated}</Badge>}
        {item.author && <bdi>{item.author}</bdi>}
        <span>{formatTimestamp(item.time)}</span>
        <ScopeBadges item={item} />
        {kind === Kind.MESSAGE ? (
          <a href={buildConversationHref(workspace, item.sources[0], owner)}>
            <SourceName source={item.sources[0]} channelName={item.channelName} />
          </a>
        ) : (
          <a href={buildHref('memories', { workspace, owner, id })}>{labels.open}</a>
        )}
      </div>
      <ItemSignals item={item} />
    </li>
  );
}

function QueryAnalysis({ explanation: { terms, speakers, periods, rewrites, relevance, smallTalk } }: { explanation: Explanation }) {
  const relevanceScore = relevance.reduce((sum, signal) => sum + signal.points, 0);
  const rows: [string, string[]][] = [
    [labels.terms, terms],
    [labels.speakers, speakers],
    [labels.periods, periods.map(({ text, startTime, endTime }) => `${text}: ${formatTimestamp(startTime)} – ${formatTimestamp(endTime)}`)],
    [labels.rewrites, rewrites],
  ];
  return (
    <div class="card stack">
      {smallTalk && <p>{labels.smallTalk}</p>}
      {terms.length === 0 && <p>{labels.noTerms}</p>}
      {rows
        .filter(([, values]) => values.length > 0)
        .map(([name, values]) => (
          <div class="metadata" key={name}>
            {name}
            {values.map((value) => (
              <code key={value}>{value}</code>
            ))}
          </div>
        ))}
      {relevance.length > 0 && <Signals summary={labels.formatConfidenceScore(formatScore(relevanceScore))} signals={relevance} />}
    </div>
  );
}

interface Props {
  workspace: string;
  owner: string | undefined;
  response: RecallResponse;
  durationMs: number;
  /** Rendered below the context block. */
  children: ComponentChildren;
}

export function RecallResult({ workspace, owner, response, durationMs, children }: Props) {
  const { context, items, degraded, explanation, confidence } = response;
  const [showsAll, setShowsAll] = useState(false);
  const includedItems = items.filter(({ inContext }) => inContext);
  const omittedItems = [...items.filter(({ inContext }) => !inContext), ...(explanation?.leftOut ?? [])];
  const renderItemList = (title: string, count: number, visibleItems: Item[]) =>
    count > 0 && (
      <>
        <h2>{`${title} (${formatNumber(count)})`}</h2>
        <ul class="entries card" aria-label={title}>
          {visibleItems.map((item) => (
            <Candidate key={`${item.id} ${item.text}`} workspace={workspace} owner={owner} item={item} />
          ))}
        </ul>
      </>
    );

  return (
    <div class="columns">
      <section class="stack">
        <h2>{labels.block}</h2>
        {degraded.length > 0 && (
          <p class="notice warning">
            {labels.formatDegraded(degraded.map((component) => translate(labels.degradedComponents, component)))}
          </p>
        )}
        {confidence !== Confidence.UNSPECIFIED && (
          <p class="metadata">
            <Badge tone={confidence === Confidence.HIGH ? 'success' : 'warning'}>{labels.confidenceLevels[confidence]}</Badge>
            {labels.confidenceDescriptions[confidence]}
          </p>
        )}
        {context ? <pre class="context-block">{context}</pre> : <p class="card">{labels.emptyBlock}</p>}
        <p class="muted" role="status">
          {labels.formatSize(formatNumber(countCodePoints(context)), formatNumber(durationMs))}
        </p>
        {children}
      </section>
      <section class="stack">
        {renderItemList(labels.included, includedItems.length, includedItems)}
        {renderItemList(labels.omitted, omittedItems.length, showsAll ? omittedItems : omittedItems.slice(0, COLLAPSED_ITEM_COUNT))}
        {omittedItems.length > COLLAPSED_ITEM_COUNT && (
          <Button onClick={() => setShowsAll(!showsAll)}>{showsAll ? labels.showFewer : t.showAll}</Button>
        )}
        {explanation && <h2>{labels.queryAnalysis}</h2>}
        {explanation && <QueryAnalysis explanation={explanation} />}
      </section>
    </div>
  );
}
