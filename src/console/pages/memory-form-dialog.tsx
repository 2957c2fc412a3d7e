import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { Kind, type Memory } from '../../client/messages.js';
import { MEMORY_KINDS, PROTO_KINDS } from '../../core/domain/kinds.js';
import { collapseWhitespace } from '../../core/text/strings.js';
import { admin, createRandomId, getErrorReason, getMemories } from '../api.js';
import { Dialog } from '../components/dialog.js';
import { MessageText } from '../components/display.js';
import { Field, type FormValues, Select } from '../components/forms.js';
import { t } from '../locales/index.js';
import { getScopeFilter, type PageProps } from '../router.js';
import { MemoryMetadata } from './memory-metadata.js';

const labels = t.memories;
const KIND_LABELS: Record<string, string> = Object.fromEntries(MEMORY_KINDS.map((kind) => [PROTO_KINDS[kind], t.kinds[PROTO_KINDS[kind]]]));

const MemoryFields = ({ hint, children }: { hint: string; children?: ComponentChildren }) => (
  <>
    <Field label={labels.text}>
      <textarea name="text" rows={4} required dir="auto" />
    </Field>
    <Select label={labels.kind} name="kind" options={KIND_LABELS} />
    {children}
    <p class="muted">{hint}</p>
  </>
);

export function AddMemoryDialog({
  workspace,
  parameters,
  onSaved,
  onClose,
}: PageProps & { onSaved(memory?: Memory): void; onClose(): void }) {
  // One key for all attempts, so that a retry after a lost response stores no duplicate.
  const [idempotencyKey] = useState(createRandomId);
  async function createMemory(fields: FormValues): Promise<void> {
    const request = { workspace, text: fields.text, kind: Number(fields.kind), ...getScopeFilter(fields), idempotencyKey };
    onSaved((await admin.createMemory(request)).memory);
  }
  const values = { kind: String(Kind.PROJECT), owner: parameters.owner, tags: parameters.tags };
  return (
    <Dialog title={labels.add} confirmLabel={t.save} values={values} onConfirm={createMemory} onClose={onClose}>
      <MemoryFields hint={labels.addHint}>
        <Field label={t.filters.owner}>
          <input name="owner" />
        </Field>
        <Field label={t.filters.tags}>
          <input name="tags" />
        </Field>
      </MemoryFields>
    </Dialog>
  );
}

/** Saves with the etag of the version that the user has seen. After a conflict, shows the stored version, which a second save replaces. */
export function EditMemoryDialog(props: { workspace: string; memory: Memory; onChange(): void; onClose(): void }) {
  const { workspace, onChange, onClose } = props;
  const [original] = useState(props.memory);
  const [conflictingVersion, setConflictingVersion] = useState<Memory>();
  const { id, ownerId, etag } = conflictingVersion ?? original;

  async function updateMemory({ text = '', kind }: FormValues): Promise<void> {
    try {
      await admin.updateMemory({ workspace, id, ownerId, etag, text, kind: Number(kind) });
    } catch (error) {
      if (getErrorReason(error) !== 'ETAG_MISMATCH') throw error;
      const [stored] = await getMemories({ workspace, ownerId }, [id]);
      // The stored version equals the input if an earlier attempt succeeded and its response was lost.
      if (stored?.text === collapseWhitespace(text) && stored.kind === Number(kind)) return;
      setConflictingVersion(stored);
      throw error;
    } finally {
      onChange();
    }
  }

  return (
    <Dialog
      title={labels.editTitle}
      confirmLabel={conflictingVersion ? labels.overwrite : t.save}
      values={{ text: original.text, kind: String(original.kind) }}
      onConfirm={updateMemory}
      onClose={onClose}
    >
      <MemoryFields hint={labels.editHint} />
      {conflictingVersion && (
        <section class="card" aria-label={labels.storedVersion}>
          <strong>{labels.storedVersion}</strong>
          <MessageText text={conflictingVersion.text} />
          <MemoryMetadata memory={conflictingVersion} />
        </section>
      )}
    </Dialog>
  );
}
