import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import { useAction } from '../hooks.js';
import { t } from '../locales/index.js';
import { Button, Form, type FormValues } from './forms.js';
import { ErrorAlert } from './states.js';

interface Props {
  title: string;
  /** The label of the submit button. */
  confirmLabel: string;
  isDangerous?: boolean;
  /** If the promise rejects, the dialog stays open and keeps its input. */
  onConfirm(fields: FormValues): Promise<unknown>;
  onClose(): void;
  /** The initial values of the controls, by name. */
  values?: Partial<FormValues>;
  /** Omits the submit button, for example until a preview has loaded. */
  isBlocked?: boolean;
  children: ComponentChildren;
}

/** A modal dialog that is open while mounted. Cancel precedes the submit button, so that an accidental Enter does not confirm. */
export function Dialog({ title, confirmLabel, isDangerous, isBlocked, values, onConfirm, onClose, children }: Props) {
  const dialogRef = useRef<HTMLDialogElement>(null);
  const action = useAction();
  const titleId = useId();
  useLayoutEffect(() => dialogRef.current?.showModal(), []);
  const closeDialog = () => dialogRef.current?.close();
  return (
    <dialog ref={dialogRef} onClose={onClose} aria-labelledby={titleId}>
      <Form class="stack" values={values} onSubmit={(fields) => isBlocked || action.run(() => onConfirm(fields).then(closeDialog))}>
        <h2 id={titleId}>{title}</h2>
        {children}
        <ErrorAlert error={action.error} />
        <div class="row justify-end">
          <Button onClick={closeDialog} autofocus={isDangerous}>
            {t.cancel}
          </Button>
          {!isBlocked && (
            <Button variant={isDangerous ? 'danger' : 'primary'} busy={action.busy}>
              {confirmLabel}
            </Button>
          )}
        </div>
      </Form>
    </dialog>
  );
}
