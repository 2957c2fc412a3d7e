import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';

export type FormValues = Record<string, string>;

interface FormProps {
  class?: string;
  /** Written to the controls by name, on mount and whenever it changes. Other renders leave the user's input alone. */
  values?: Partial<FormValues>;
  onSubmit(fields: FormValues): void;
  onInput?(): void;
  children: ComponentChildren;
}

/** Calls `onSubmit` with the form's values by field name. Unchecked checkboxes are omitted. */
export function Form({ values, ...props }: FormProps) {
  const formRef = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => {
    if (!values) return;
    for (const control of formRef.current?.querySelectorAll<HTMLInputElement>('[name]') ?? []) control.value = values[control.name] ?? '';
  }, [JSON.stringify(values)]);
  return (
    <form
      {...props}
      ref={formRef}
      onSubmit={(event) => {
        event.preventDefault();
        props.onSubmit(Object.fromEntries(new FormData(event.currentTarget)) as FormValues);
      }}
    />
  );
}

export function Field({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is the child
    <label class="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

interface SelectProps<Value extends string> {
  label: string;
  /** Hides the label visually. Screen readers still announce it. */
  hideLabel?: boolean;
  name?: string;
  /** Labels by value. A Map keeps the order of numeric keys. */
  options: Record<Value, string> | Map<Value, string>;
  value?: NoInfer<Value>;
  onChange?(value: NoInfer<Value>): void;
}

export function Select<Value extends string>({ label, hideLabel, name, options, value, onChange }: SelectProps<Value>) {
  const id = useId();
  return (
    <div class="field">
      <label for={id} class={hideLabel ? 'visually-hidden' : undefined}>
        {label}
      </label>
      <select id={id} name={name} onChange={(event) => onChange?.(event.currentTarget.value as Value)}>
        {(options instanceof Map ? [...options] : Object.entries<string>(options)).map(([option, text]) => (
          <option key={option} value={option} selected={option === value}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Checkbox({ label, name, onChange }: { label: string; name: string; onChange?(isChecked: boolean): void }) {
  return (
    <label class="checkbox">
      <input type="checkbox" name={name} onChange={(event) => onChange?.(event.currentTarget.checked)} /> {label}
    </label>
  );
}

/** `busy` sets `aria-busy` and not `disabled`, because disabling a button removes its keyboard focus. */
export function Button(props: {
  variant?: 'primary' | 'danger';
  busy?: boolean;
  autofocus?: boolean | undefined;
  onClick?(): void;
  children: ComponentChildren;
}) {
  const { variant, busy, autofocus, onClick, children } = props;
  return (
    <button type={onClick ? 'button' : 'submit'} class={variant} aria-busy={busy} autofocus={autofocus} onClick={onClick}>
      {children}
    </button>
  );
}
