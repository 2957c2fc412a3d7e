import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { connect } from '../../src/client/connect.js';
import { readSettings } from '../../src/infra/config/settings.js';
import { startApp } from '../../src/server/app.js';
import { createBackend } from './backend.js';
import { getHealth } from './health.js';
import { createServiceEnv } from './service-process.mjs';

/** Starts the service in this process, with connected clients and a clock that can be advanced. The caller must stop it. */
export async function startService(initialSettings = {}) {
  const backend = await createBackend();
  // No pool of embedding threads: they take time to start, and their low priority starves them while other tests run.
  let settings = { LOCAL_MODEL_THREADS: 0, ...backend.settings, ...initialSettings };
  let clockOffsetMs = 0;
  let app = null;

  const service = {
    directory: backend.directory,
    dataDir: settings.DATA_DIR,
    backend: backend.settings,
    now: () => Date.now() + clockOffsetMs,
    advanceClock(ms) {
      clockOffsetMs += ms;
    },
    /** `whileStopped` runs between shutdown and startup. The ports change, so read the clients from the service again afterwards. */
    async restart(changes = {}, whileStopped = () => {}) {
      await app?.close();
      await whileStopped();
      settings = { ...settings, ...changes };
      app = await startApp(readSettings(createServiceEnv(settings)).settings, service.now);
      Object.assign(service, connect(app.httpUrl, { token: settings.TOKEN }), { httpUrl: app.httpUrl, grpcUrl: app.grpcUrl });
      // Startup waits only a few seconds for the default embedding model, which can take longer to load on a busy machine.
      const hasDefaultModel = !Object.keys(settings).some((name) => /^(?:EMBEDDING_|LOCAL_MODEL(?!_THREADS))/.test(name));
      while (hasDefaultModel && (await getHealth(app)).embeddings === false) await sleep(100);
    },
    async stop() {
      await app?.close();
      await backend.remove();
    },
  };
  await service.restart().catch(async (error) => {
    await service.stop();
    throw error;
  });
  return service;
}

/** Starts a service that stops when the test ends. */
export async function startTestService(settings = {}) {
  const service = await startService(settings);
  onTestFinished(service.stop);
  return service;
}
