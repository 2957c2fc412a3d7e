import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { Button } from './forms.js';

interface Props {
  label: string;
  variant?: 'primary' | 'danger';
  /** Renders the dialog, which must call `onClose` when it closes. */
  children(onClose: () => void): ComponentChildren;
}

export function DialogButton({ label, variant, children }: Props) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button variant={variant} onClick={() => setOpen(true)}>
        {label}
      </Button>
      {isOpen && children(() => setOpen(false))}
    </>
  );
}
