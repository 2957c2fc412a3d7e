import { expect, test } from 'vitest';
import { COMPOSE_SECRETS, getComposeConfig } from './tools.js';

test('all four services publish ports on loopback only, and Weaviate telemetry is disabled', async () => {
  const { services } = await getComposeConfig(COMPOSE_SECRETS);
  const addresses = Object.entries(services).map(([name, { ports }]) => [name, [...new Set(ports.map((port) => port.host_ip))]]);
  expect(addresses).toEqual(['memoryd', 'nats', 'postgres', 'weaviate'].map((name) => [name, ['127.0.0.1']]));
  expect(services.weaviate.environment).toMatchObject({ DISABLE_TELEMETRY: 'true', AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED: 'false' });
  expect(services.memoryd).toMatchObject({ read_only: true, cap_drop: ['ALL'] });
});

test.each(Object.keys(COMPOSE_SECRETS))('%s has no default', async (name) => {
  await expect(getComposeConfig({ ...COMPOSE_SECRETS, [name]: '' })).rejects.toThrow(`${name} is missing a value`);
});

test('settings in .env reach the service', async () => {
  const { services } = await getComposeConfig({ ...COMPOSE_SECRETS, MEMORY_TIME_ZONE: 'Asia/Tokyo' });
  expect(services.memoryd.environment.MEMORY_TIME_ZONE).toBe('Asia/Tokyo');
});
