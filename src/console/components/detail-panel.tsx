import type { ComponentChildren } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { t } from '../locales/index.js';

/** The panel beside a list that shows its selected item. It takes the focus while it is mounted. */
export function DetailPanel({ label, closeHref, children }: { label: string; closeHref: string; children: ComponentChildren }) {
  const panelRef = useRef<HTMLElement>(null);
  useEffect(() => {
    const previouslyFocused = document.activeElement;
    panelRef.current?.focus();
    // Restores the focus in the next frame, because narrow screens hide the list until this panel is removed.
    return () =>
      void requestAnimationFrame(
        () => document.activeElement === document.body && previouslyFocused instanceof HTMLElement && previouslyFocused.focus(),
      );
  }, []);
  return (
    <aside class="card stack detail" ref={panelRef} tabIndex={-1} aria-label={label}>
      <a class="close-link" href={closeHref}>
        {t.close}
      </a>
      {children}
    </aside>
  );
}
