import type { MessageInitShape } from '@bufbuild/protobuf';
import { useState } from 'preact/hooks';
import type { ForgetRequestSchema, ForgetResponse } from '../../client/messages.js';
import { memory } from '../api.js';
import { Dialog } from '../components/dialog.js';
import { DialogButton } from '../components/dialog-button.js';
import { AffectedList, MessageText } from '../components/display.js';
import { Checkbox } from '../components/forms.js';
import { Await } from '../components/states.js';
import { useLoad } from '../hooks.js';
import { t } from '../locales/index.js';

const labels = t.forget;

interface Props {
  title: string;
  request: Extract<MessageInitShape<typeof ForgetRequestSchema>, { $typeName?: undefined }>;
  /** Offers to erase the messages that the memory in `request` cites. */
  hasSources?: boolean;
  onForgotten(): void;
}

function Preview({ preview, keepsMessages }: { preview: ForgetResponse; keepsMessages: boolean }) {
  const { memories, messages, withheldMemories, sample, reinstated } = preview;
  return (
    <>
      <p>{(keepsMessages ? labels.formatHideWarning : labels.formatEraseWarning)(memories, messages)}</p>
      {withheldMemories > 0 && <p>{labels.formatWithheldMemories(withheldMemories)}</p>}
      {reinstated.length > 0 && (
        <div class="notice warning">
          <div>
            <strong>{labels.reinstated}</strong>
            <ul aria-label={labels.reinstated}>
              {reinstated.map(({ id, text }) => (
                <li key={id}>
                  <MessageText text={text || t.privateText} />
                </li>
              ))}
            </ul>
          </div>
        </div>
      )}
      {sample.length < memories + messages && <p class="muted">{t.sampleOfAffected}</p>}
      <AffectedList sample={sample} />
    </>
  );
}

/** Shows the dry run of `request`. It cannot be confirmed until that has loaded. */
function ForgetDialog({ title, request, hasSources, onForgotten, onClose }: Props & { onClose(): void }) {
  const [eraseSources, setEraseSources] = useState(false);
  const previewState = useLoad(
    (options) => memory.forget({ ...request, eraseSources, validateOnly: true }, options),
    [request, eraseSources],
  );
  return (
    <Dialog
      title={title}
      confirmLabel={labels.confirm}
      isDangerous
      isBlocked={!previewState.value}
      onConfirm={() => memory.forget({ ...request, eraseSources }).then(onForgotten)}
      onClose={onClose}
    >
      {hasSources && <Checkbox label={labels.eraseSources} name="eraseSources" onChange={setEraseSources} />}
      {hasSources && !eraseSources && <p>{labels.sourceTextKept}</p>}
      <Await loadState={previewState}>
        {(preview) => <Preview preview={preview} keepsMessages={Boolean(request.memoryIds) && !eraseSources} />}
      </Await>
    </Dialog>
  );
}

export const ForgetButton = ({ label, ...props }: Props & { label: string }) => (
  <DialogButton label={label} variant="danger">
    {(onClose) => <ForgetDialog {...props} onClose={onClose} />}
  </DialogButton>
);
