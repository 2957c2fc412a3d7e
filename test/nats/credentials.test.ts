import { expect, test } from 'vitest';
import { createTestCertificate } from '../support/certificate.js';
import { getDiagnosticCheck } from '../support/health.js';
import { startTestNats } from '../support/nats.js';
import { startTestService } from '../support/service.js';

test.each([
  ['a password', 'authorization { user: memory, password: "p@ss/w,rd" }', { user: 'memory', pass: 'p@ss/w,rd' }, 'memory:p%40ss%2Fw%2Crd'],
  ['a token', 'authorization { token: "s3cret" }', { token: 's3cret' }, 's3cret'],
])('%s in the URL is used, and is omitted from diagnostics', async (_, config, options, credentials) => {
  const nats = await startTestNats(config, options);
  const createUrl = (secret) => nats.server.url.replace('//', `//${secret}@`);
  const service = await startTestService({ ...nats.settings, NATS_URL: createUrl('memory:mistaken') });
  const check = await getDiagnosticCheck(service, 'nats');
  expect(check).toMatchObject({ ok: false, detail: expect.stringMatching(/authorization/i) });
  expect(JSON.stringify(check)).not.toContain('mistaken');
  await service.restart({ NATS_URL: createUrl(credentials) });
  expect(await getDiagnosticCheck(service, 'nats')).toMatchObject({ ok: true });
});

test('TLS verifies the server certificate and supports a client certificate', async () => {
  const { cert, key } = createTestCertificate();
  const config = `tls { cert_file: "${cert}", key_file: "${key}", ca_file: "${cert}", verify: true }`;
  const nats = await startTestNats(config, { tls: { caFile: cert, certFile: cert, keyFile: key } });
  const service = await startTestService({ ...nats.settings, NATS_URL: nats.server.url.replace('nats:', 'tls:') });
  expect(await getDiagnosticCheck(service, 'nats')).toMatchObject({ ok: false, detail: expect.stringMatching(/self.signed/) });
  await service.restart({ NATS_CA_FILE: cert, NATS_CERT_FILE: cert, NATS_KEY_FILE: key });
  expect(await getDiagnosticCheck(service, 'nats')).toMatchObject({ ok: true });
});

test('a tls:// URL never falls back to plain text', async () => {
  const nats = await startTestNats();
  const service = await startTestService({ ...nats.settings, NATS_URL: nats.server.url.replace('nats:', 'tls:') });
  expect(await getDiagnosticCheck(service, 'nats')).toMatchObject({ ok: false, detail: expect.stringMatching(/tls/i) });
});
