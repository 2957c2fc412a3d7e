import { useState } from 'preact/hooks';
import type { Workspace } from '../../client/messages.js';
import { admin } from '../api.js';
import { Dialog } from '../components/dialog.js';
import { Field, type FormValues, Select } from '../components/forms.js';
import { t } from '../locales/index.js';
import { useSession } from '../session.js';

const labels = t.settings;

/** Converts the text of each control to its field of UpdateWorkspace. */
const FIELD_PARSERS = {
  enabled: (text: string) => text === 'true',
  timeZone: (text: string) => text.trim(),
  consolidationMsgThreshold: Number,
  consolidationTimeThresholdHours: Number,
  instructions: String,
  dailyTokenBudget: (text: string) => BigInt(Number(text)),
  dailyCostBudget: Number,
};
const FIELD_NAMES = Object.keys(FIELD_PARSERS) as (keyof typeof FIELD_PARSERS)[];

const GeneralFields = () => (
  <>
    <Select label={labels.enabled} name="enabled" options={{ true: t.on, false: t.off }} />
    <Field label={labels.timeZone}>
      <input name="timeZone" required list="time-zones" />
    </Field>
    <datalist id="time-zones">
      {Intl.supportedValuesOf('timeZone').map((zone) => (
        <option key={zone} value={zone} />
      ))}
    </datalist>
    <Field label={labels.messageThreshold}>
      <input name="consolidationMsgThreshold" type="number" required min={1} max={1_000_000} />
    </Field>
    <Field label={labels.timeThreshold}>
      <input name="consolidationTimeThresholdHours" type="number" required min={0} max={8760} step="any" />
    </Field>
    <Field label={labels.instructions}>
      <textarea name="instructions" rows={4} dir="auto" />
    </Field>
  </>
);

/** UpdateWorkspace cannot unset one field, so a cost budget that is set is required. */
function BudgetFields({ hasCostBudget }: { hasCostBudget: boolean }) {
  const { isServiceAdmin } = useSession();
  return (
    <>
      <Field label={labels.tokenBudget}>
        <input name="dailyTokenBudget" type="number" required min={0} max={10 ** 15} />
      </Field>
      <Field label={labels.costBudget}>
        <input
          name="dailyCostBudget"
          type="number"
          required={hasCostBudget}
          min={0}
          max={1_000_000}
          step="any"
          placeholder={labels.noLimit}
        />
      </Field>
      <p class="muted">{isServiceAdmin ? labels.budgetHint : labels.lowerOnlyHint}</p>
    </>
  );
}

/** Sends only the fields that the user changed, so that the others keep following the service's defaults and other editors' changes. */
export function SettingsDialog(props: { status: Workspace; section: 'general' | 'budgets'; onSaved(): void; onClose(): void }) {
  const { status, section, onSaved, onClose } = props;
  const [initialValues] = useState(() => Object.fromEntries(FIELD_NAMES.map((name) => [name, String(status.settings?.[name] ?? '')])));

  async function saveChanges(fields: FormValues): Promise<void> {
    const changes = FIELD_NAMES.flatMap((name) => {
      const text = fields[name];
      return text === undefined || text === initialValues[name] ? [] : [[name, FIELD_PARSERS[name](text)] as const];
    });
    if (changes.length > 0) await admin.updateWorkspace({ ...Object.fromEntries(changes), workspace: status.name });
    onSaved();
  }

  return (
    <Dialog
      title={`${labels[section]}: ${status.name}`}
      confirmLabel={t.save}
      values={initialValues}
      onConfirm={saveChanges}
      onClose={onClose}
    >
      {section === 'general' ? <GeneralFields /> : <BudgetFields hasCostBudget={initialValues.dailyCostBudget !== ''} />}
    </Dialog>
  );
}
