import type { ComponentChildren } from 'preact';
import { admin } from '../api.js';
import { Dialog } from '../components/dialog.js';
import { DialogButton } from '../components/dialog-button.js';
import { MessageText, Statistics, Title } from '../components/display.js';
import { Field } from '../components/forms.js';
import { countTokens, formatCost, formatCostBudget, formatNumber } from '../format.js';
import { t } from '../locales/index.js';
import { navigateTo, type PageProps } from '../router.js';
import { useSession } from '../session.js';
import { SettingsDialog } from './settings-dialog.js';

const labels = t.settings;

function SettingsSection({ section, children }: { section: 'general' | 'budgets'; children: ComponentChildren }) {
  const { status, isAdmin, reloadStatus } = useSession();
  return (
    <section class="card stack" aria-label={labels[section]}>
      <div class="title">
        <h2>{labels[section]}</h2>
        {isAdmin && status && (
          <DialogButton label={t.edit}>
            {(onClose) => <SettingsDialog status={status} section={section} onSaved={reloadStatus} onClose={onClose} />}
          </DialogButton>
        )}
      </div>
      {children}
    </section>
  );
}

function WorkspaceActions({ workspace }: { workspace: string }) {
  const { isServiceAdmin, reloadStatus } = useSession();
  const resetSettings = () => admin.updateWorkspace({ workspace, reset: true }).then(reloadStatus);
  const deleteWorkspace = () => admin.deleteWorkspace({ workspace }).then(() => navigateTo('workspaces'));
  return (
    <div class="row">
      <DialogButton label={labels.reset}>
        {(onClose) => (
          <Dialog title={labels.reset} confirmLabel={labels.confirmReset} isDangerous onConfirm={resetSettings} onClose={onClose}>
            <p>{labels.resetWarning}</p>
          </Dialog>
        )}
      </DialogButton>
      {isServiceAdmin && (
        <DialogButton label={labels.delete} variant="danger">
          {(onClose) => (
            <Dialog title={labels.delete} confirmLabel={labels.confirmDelete} isDangerous onConfirm={deleteWorkspace} onClose={onClose}>
              <p>{labels.formatDeleteWarning(workspace)}</p>
              <Field label={t.workspaces.nameInput}>
                <input required pattern={RegExp.escape(workspace)} autocomplete="off" />
              </Field>
            </Dialog>
          )}
        </DialogButton>
      )}
    </div>
  );
}

export function SettingsPage({ workspace }: PageProps) {
  const { status, isAdmin } = useSession();
  if (!status?.settings) return null;
  const { settings, usageToday } = status;
  return (
    <>
      <Title text={t.pages.settings} />
      <SettingsSection section="general">
        <Statistics
          statistics={[
            [labels.enabled, settings.enabled ? t.on : t.off],
            [labels.timeZone, settings.timeZone],
            [labels.messageThreshold, formatNumber(settings.consolidationMsgThreshold)],
            [labels.timeThreshold, formatNumber(settings.consolidationTimeThresholdHours)],
          ]}
        />
        <div class="field">
          <span>{labels.instructions}</span>
          <MessageText text={settings.instructions || labels.noInstructions} />
        </div>
      </SettingsSection>
      <SettingsSection section="budgets">
        <Statistics
          statistics={[
            [labels.tokenBudget, formatNumber(settings.dailyTokenBudget)],
            [t.workspaces.tokensToday, formatNumber(countTokens(usageToday))],
            [labels.costBudget, formatCostBudget(settings.dailyCostBudget)],
            [t.workspaces.costToday, formatCost(usageToday)],
          ]}
        />
        <p class="muted">{labels.budgetEffect}</p>
      </SettingsSection>
      {isAdmin && <WorkspaceActions workspace={workspace} />}
    </>
  );
}
