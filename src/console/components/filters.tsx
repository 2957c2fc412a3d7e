// Filter controls. Each is bound to a parameter of the URL.
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import { t } from '../locales/index.js';
import { type RouteParameters, updateFilters } from '../router.js';

const DEBOUNCE_MS = 250;

interface Props {
  name: string;
  label: string;
  parameters: RouteParameters;
}

/** Updates the parameter `name` when typing pauses, but not while an input method is composing text. */
export function FilterInput({ name, label, parameters }: Props) {
  const inputRef = useRef<HTMLInputElement>(null);
  const debounceTimer = useRef<number>(undefined);
  function scheduleUpdate(isComposing: boolean): void {
    clearTimeout(debounceTimer.current);
    if (!isComposing) debounceTimer.current = setTimeout(() => updateFilters({ [name]: inputRef.current?.value }), DEBOUNCE_MS);
  }
  useEffect(() => () => clearTimeout(debounceTimer.current), []);
  // Links and history navigation also change the parameter. A focused input is skipped, because its value is newer than the URL's.
  useLayoutEffect(() => {
    if (inputRef.current && inputRef.current !== document.activeElement) inputRef.current.value = parameters[name] ?? '';
  }, [parameters[name]]);
  return (
    <input
      type="search"
      class={name === 'search' ? 'grow' : 'filter'}
      name={name}
      aria-label={label}
      placeholder={label}
      autocomplete="off"
      ref={inputRef}
      onInput={(event) => scheduleUpdate(event.isComposing)}
      onCompositionEnd={() => scheduleUpdate(false)}
    />
  );
}

export const ScopeFilters = ({ parameters }: { parameters: RouteParameters }) => (
  <>
    <FilterInput name="owner" label={t.filters.owner} parameters={parameters} />
    <FilterInput name="tags" label={t.filters.tags} parameters={parameters} />
  </>
);
