import { copyFileSync, readFileSync } from 'node:fs';
import { createConnectTransport } from '@connectrpc/connect-node';
import { credentials } from '@grpc/grpc-js';
import { expect, test } from 'vitest';
import { connect, memoryHeaders } from '../../src/client/connect.js';
import { connectGrpc } from '../../src/client/grpc.js';
import { createTestCertificate } from '../support/certificate.js';
import { runCli } from '../support/cli.js';
import { startTestService } from '../support/service.js';
import { AUTH_SETTINGS } from './support.js';

const ALLOWED_ORIGIN = 'https://console.example';

test('both ports serve TLS and reload a renewed certificate without a restart', async () => {
  const [initialFiles, renewedFiles] = [createTestCertificate(), createTestCertificate()];
  const service = await startTestService({ ...AUTH_SETTINGS, TLS_CERT_FILE: initialFiles.cert, TLS_KEY_FILE: initialFiles.key });
  const auth = { token: AUTH_SETTINGS.TOKEN };
  async function callWithCa(ca) {
    const transport = {
      baseUrl: service.httpUrl,
      httpVersion: '1.1',
      nodeOptions: { ca, agent: false },
      interceptors: [memoryHeaders(auth)],
    };
    const grpc = connectGrpc(`localhost:${new URL(service.grpcUrl).port}`, { ...auth, credentials: credentials.createSsl(ca) });
    const results = await Promise.allSettled(
      [connect(createConnectTransport(transport)), grpc].map(({ admin }) => admin.listWorkspaces({})),
    );
    grpc.close();
    return results.map(({ status }) => status === 'fulfilled');
  }
  const [initialCa, renewedCa] = [readFileSync(initialFiles.cert), readFileSync(renewedFiles.cert)];
  expect([await callWithCa(initialCa), await callWithCa(renewedCa)].flat()).toEqual([true, true, false, false]);
  await expect(connect(service.httpUrl.replace('https', 'http'), auth).admin.listWorkspaces({})).rejects.toThrow();

  // A new certificate is not loaded until its matching key is written.
  copyFileSync(renewedFiles.cert, initialFiles.cert);
  const env = { MEMORY_URL: service.httpUrl, MEMORY_TOKEN: auth.token, NODE_EXTRA_CA_CERTS: renewedFiles.cert };
  expect(await runCli(['workspaces'], { env })).toMatchObject({ code: 1, stderr: expect.stringMatching(/NODE_EXTRA_CA_CERTS/) });
  copyFileSync(renewedFiles.key, initialFiles.key);
  await expect.poll(() => callWithCa(renewedCa)).toEqual([true, true]);
  expect((await runCli(['workspaces'], { env })).code).toBe(0);
});

test('TLS_CERT_FILE without TLS_KEY_FILE fails startup', async () => {
  await expect(startTestService({ ...AUTH_SETTINGS, TLS_CERT_FILE: createTestCertificate().cert })).rejects.toThrow(/MEMORY_TLS_KEY_FILE/);
});

test.each([
  ['tokens', AUTH_SETTINGS],
  ['no tokens', { EMBEDDING_MODEL_GROUP: 'none' }],
])('with %s, CORS allows only the configured origins', async (_, settings) => {
  const { httpUrl } = await startTestService({ ...settings, CORS_ORIGINS: `${ALLOWED_ORIGIN}/, http://127.0.0.1:5173` });
  async function fetchFromOrigin(origin, method) {
    const headers = { origin, authorization: `Bearer ${AUTH_SETTINGS.TOKEN}`, 'content-type': 'application/json' };
    const response = await fetch(`${httpUrl}/memory.v1.MemoryAdminService/ListWorkspaces`, { method, headers, body: '{}' });
    return [response.status, response.headers.get('access-control-allow-origin')];
  }
  expect(await fetchFromOrigin(ALLOWED_ORIGIN, 'OPTIONS')).toEqual([204, ALLOWED_ORIGIN]);
  expect(await fetchFromOrigin(ALLOWED_ORIGIN, 'POST')).toEqual([200, ALLOWED_ORIGIN]);
  for (const origin of [`${ALLOWED_ORIGIN}.evil.example`, 'null']) {
    expect(await fetchFromOrigin(origin, 'OPTIONS')).toEqual([405, null]);
    expect(await fetchFromOrigin(origin, 'POST')).toEqual([settings === AUTH_SETTINGS ? 200 : 403, null]);
  }
});
