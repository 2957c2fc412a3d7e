// Downloads and converts the local models selected by the MEMORY_* settings, so that the service can later start offline.
import { readSettings } from '../dist/infra/config/settings.js';
import { resolveModelFiles } from '../dist/infra/models/onnx/model-download.js';

const { settings } = readSettings(process.env);
const groups = { LOCAL_MODEL: settings.EMBEDDING_MODEL_GROUP, LOCAL_RERANK_MODEL: settings.RERANK_MODEL_GROUP };
for (const [setting, group] of Object.entries(groups)) {
  if (group !== 'local') continue;
  const files = resolveModelFiles(settings, setting);
  await files.ensureAvailable(AbortSignal.timeout(1_800_000));
  console.log(`${settings[setting]} is in ${files.graphPath}`);
}
