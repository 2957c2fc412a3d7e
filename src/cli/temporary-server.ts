import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Clients, connect } from '../client/connect.js';
import type { Clock } from '../core/util/time.js';
import type { Settings } from '../infra/config/settings.js';
import { type App, type EvaluationOptions, startApp } from '../server/app.js';
import { loadSettings } from './server-settings.js';

/** Runs `callback` against a temporary server that uses the configured models and an empty data directory, then deletes its data. */
export async function withTemporaryServer<T>(
  overrides: NodeJS.ProcessEnv,
  callback: (clients: Clients, settings: Settings, app: App) => Promise<T>,
  { clock, evaluation }: { clock?: Clock; evaluation?: EvaluationOptions } = {},
): Promise<T> {
  const dataDirectory = mkdtempSync(join(tmpdir(), 'memoryd-'));
  process.once('exit', () => rmSync(dataDirectory, { recursive: true, force: true }));
  const settings = loadSettings({
    MEMORY_LOG_LEVEL: 'error',
    ...process.env,
    MEMORY_ENABLE_SYSTEM: 'true',
    MEMORY_DATA_DIR: dataDirectory,
    MEMORY_DATABASE_URL: '',
    MEMORY_NATS_URL: '',
    MEMORY_AUTH_TOKENS: '',
    MEMORY_AUTH_TOKENS_FILE: '',
    MEMORY_TLS_CERT_FILE: '',
    MEMORY_TLS_KEY_FILE: '',
    MEMORY_TRUST_NETWORK: '',
    MEMORY_CORS_ORIGINS: '',
    MEMORY_HOST: '127.0.0.1',
    MEMORY_HTTP_PORT: '0',
    MEMORY_GRPC_PORT: '0',
    ...overrides,
  });
  const app = await startApp(settings, clock, evaluation);
  // With Weaviate, the server creates its own collection, which must also be deleted on SIGINT.
  process.once('SIGINT', () => app.closeAndDeleteIndex().finally(() => process.exit(130)));
  return callback(connect(app.httpUrl), settings, app).finally(app.closeAndDeleteIndex);
}
