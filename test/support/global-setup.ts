import { readSettings } from '../../src/infra/config/settings.js';
import { resolveModelFiles } from '../../src/infra/models/onnx/model-download.js';
import { useRamTempDirectory } from './ram-directory.js';
import { startPostgres } from './servers/postgres.mjs';
import { findProgram } from './servers/programs.mjs';
import { getExternalWeaviateSettings, startWeaviate } from './servers/weaviate.mjs';

export default async function setup({ provide }) {
  // Downloads the embedding model up front, so that the download does not count against a test's timeout.
  await resolveModelFiles(readSettings({}).settings).ensureAvailable(AbortSignal.timeout(300_000));
  const removeTempDirectory = useRamTempDirectory();
  const postgres = findProgram('initdb') && (await startPostgres());
  provide('postgresUrl', postgres?.url);
  const weaviate = !getExternalWeaviateSettings() && findProgram('weaviate') ? await startWeaviate() : undefined;
  provide('weaviate', weaviate?.settings ?? getExternalWeaviateSettings());
  return async () => {
    await Promise.all([postgres?.remove(), weaviate?.remove()]);
    removeTempDirectory();
  };
}
