import { expect, test } from 'vitest';
import { readSettings } from '../../src/infra/config/settings.js';
import { startService } from '../support/service.js';

test('settings have the documented defaults', () => {
  expect(readSettings({}).settings).toMatchObject({
    ENABLE_SYSTEM: false,
    CONTEXT_MAX_LENGTH: 1200,
    CONSOLIDATION_MSG_THRESHOLD: 50,
    CONSOLIDATION_TIME_THRESHOLD_HOURS: 2,
    RETRIEVAL_DEFAULT_LIMIT: 10,
    RETRIEVAL_MIN_SIMILARITY: 0.5,
    HOST: '127.0.0.1',
    HTTP_PORT: 8470,
    GRPC_PORT: 8471,
  });
});

test.each([
  ['MEMORY_ENABLE_SYSTEM', 'maybe'],
  ['MEMORY_HTTP_PORT', '70000'],
  ['MEMORY_TIME_ZONE', 'Mars/Olympus'],
  ['MEMORY_DATABASE_URL', 'mysql://user:hunter2@db/x'],
  ['MEMORY_MODEL_GROUP_FAST_BASE_URL', 'localhost:11434'],
])('the error for an invalid %s includes its name but not its value', (name, value) => {
  expect(() => readSettings({ [name]: value })).toThrow(name);
  expect(() => readSettings({ [name]: value })).not.toThrow(value);
});

test('the error for an undefined model group names the variable to set', () => {
  expect(() => readSettings({ MEMORY_CONSOLIDATION_MODEL_GROUP: 'fast' })).toThrow('MEMORY_MODEL_GROUP_FAST_BASE_URL');
});

test('an unknown setting gets a warning with the nearest name', () => {
  expect(readSettings({ MEMORY_ENABEL_SYSTEM: 'true' }).warnings).toEqual([expect.stringContaining('MEMORY_ENABLE_SYSTEM')]);
});

test('a non-loopback HOST without authentication fails startup', async () => {
  await expect(startService({ HOST: '0.0.0.0', EMBEDDING_MODEL_GROUP: 'none' })).rejects.toThrow('MEMORY_TRUST_NETWORK');
});
