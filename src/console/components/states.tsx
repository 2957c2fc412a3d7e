// Loading, error and empty states, and pagination controls.
import type { ConnectError } from '@connectrpc/connect';
import type { ComponentChildren } from 'preact';
import { getErrorReason, isOutage } from '../api.js';
import type { LoadState, PagedLoadState } from '../hooks.js';
import { t } from '../locales/index.js';
import { Reason } from './display.js';
import { Button } from './forms.js';

export function ErrorAlert({ error, onRetry }: { error: ConnectError | undefined; onRetry?(): void }) {
  if (!error) return null;
  return (
    <div class="notice error" role="alert">
      <Reason reason={getErrorReason(error) ?? (isOutage(error) ? 'UNREACHABLE' : 'INTERNAL')} detail={error.rawMessage} />
      {onRetry && <Button onClick={onRetry}>{t.tryAgain}</Button>}
    </div>
  );
}

/** Renders the error, a loading indicator, or `children` with the loaded value. */
export function Await<Value>({ loadState, children }: { loadState: LoadState<Value>; children(value: Value): ComponentChildren }) {
  if (loadState.error) return <ErrorAlert error={loadState.error} onRetry={loadState.reload} />;
  return loadState.value === undefined ? (
    <p class="loading" role="status">
      {t.loading}
    </p>
  ) : (
    children(loadState.value)
  );
}

export function EmptyState({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Pager({ loadState: { previousHref, nextHref } }: { loadState: PagedLoadState<unknown> }) {
  function resetScroll(): void {
    document.querySelector('main')?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  const renderLink = (href: string | undefined, label: string) =>
    href && (
      <a class="button" href={href} onClick={resetScroll}>
        {label}
      </a>
    );
  return (
    <div class="row pager">
      {renderLink(previousHref, t.previous)}
      {renderLink(nextHref, t.next)}
    </div>
  );
}
