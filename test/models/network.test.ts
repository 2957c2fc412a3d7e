import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request as sendRequest } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { getCACertificates, setDefaultCACertificates } from 'node:tls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { importNativeModule } from '../../src/core/util/native-platform.js';
import { readSettings } from '../../src/infra/config/settings.js';
import { resolveModelFiles } from '../../src/infra/models/onnx/model-download.js';
import { createTestDirectory } from '../support/backend.js';
import { createTestCertificate } from '../support/certificate.js';
import { startTestModel } from '../support/model.js';
import { createTestDependencies } from './support.js';

/** A reserved name that only the test's proxy can route. */
const PROXIED_HOST = 'models.invalid';

function stubEnv(variables) {
  const proxyVariables = ['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY'].flatMap((name) => [name, name.toLowerCase()]);
  for (const name of proxyVariables) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

/** Starts a proxy that forwards every request and tunnel to the loopback port `targetPort`. */
async function startProxy(targetPort) {
  const targets = [];
  const server = createServer((request, response) => {
    targets.push(request.url);
    const options = { host: '127.0.0.1', port: targetPort, method: request.method, path: new URL(request.url).pathname };
    request.pipe(sendRequest(options, (upstream) => upstream.pipe(response)));
  }).on('connect', (request, socket) => {
    targets.push(request.url);
    const upstream = connect(targetPort, '127.0.0.1').on('error', () => socket.destroy());
    socket.on('error', () => upstream.destroy()).write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(upstream).pipe(socket);
  });
  return { url: `http://127.0.0.1:${await listen(server)}`, targets };
}

async function startTrustedTlsServer(handleRequest) {
  const paths = createTestCertificate(PROXIED_HOST);
  const [cert, key, trustedCertificates] = [readFileSync(paths.cert, 'utf8'), readFileSync(paths.key), getCACertificates()];
  setDefaultCACertificates([...trustedCertificates, cert]);
  onTestFinished(() => setDefaultCACertificates(trustedCertificates));
  return listen(createTlsServer({ cert, key }, handleRequest));
}

async function downloadModel() {
  const env = { MEMORY_LOCAL_MODEL: 'owner/model', MEMORY_LOCAL_MODEL_FILE: 'model.onnx' };
  const files = resolveModelFiles(readSettings({ ...env, MEMORY_LOCAL_MODEL_CACHE_DIR: createTestDirectory() }).settings);
  await files.ensureAvailable(new AbortController().signal);
  return readFileSync(join(files.directory, 'model.onnx'), 'utf8');
}

async function completePrompt(settings) {
  const { chat, workspaceId } = await createTestDependencies(settings);
  return (await chat.completePrompt({ system: '', user: '' }, { workspaceId, purpose: 'extract' })).text;
}

test('model calls use HTTP_PROXY, except to a loopback URL', async () => {
  const model = await startTestModel();
  const proxy = await startProxy(new URL(model.url).port);
  stubEnv({ HTTP_PROXY: proxy.url });
  await completePrompt(model.chatSettings);
  await completePrompt({ ...model.chatSettings, MODEL_GROUP_CHAT_BASE_URL: `http://${PROXIED_HOST}/v1` });
  expect(model.calls).toHaveLength(2);
  expect(proxy.targets).toEqual([`http://${PROXIED_HOST}/v1/chat/completions`]);
});

test('model calls and downloads use HTTPS_PROXY', async () => {
  const body = JSON.stringify({ choices: [{ message: { content: 'proxied' } }] });
  const proxy = await startProxy(await startTrustedTlsServer((_, response) => response.end(body)));
  const url = `https://${PROXIED_HOST}`;
  stubEnv({ HTTPS_PROXY: proxy.url, HF_ENDPOINT: url });
  expect(await completePrompt({ ...(await startTestModel()).chatSettings, MODEL_GROUP_CHAT_BASE_URL: url })).toBe('proxied');
  expect(await downloadModel()).toBe(body);
  expect(new Set(proxy.targets)).toEqual(new Set([`${PROXIED_HOST}:443`]));
});

test('a download uses HF_ENDPOINT and HF_TOKEN, and does not send the token to the target of a redirect', async () => {
  const storagePort = await listen(createServer(({ headers }, response) => response.end(headers.authorization ?? 'no token')));
  const hub = createServer(({ headers }, response) =>
    response.writeHead(headers.authorization === 'Bearer secret' ? 302 : 401, { location: `http://127.0.0.1:${storagePort}` }).end(),
  );
  stubEnv({ HF_ENDPOINT: `http://127.0.0.1:${await listen(hub)}`, HF_TOKEN: 'secret' });
  expect(await downloadModel()).toBe('no token');
});

test.each([
  ['before the headers', () => {}],
  ['in the body', (_, response) => response.write('half')],
])('a download that stalls %s times out', async (_, handleRequest) => {
  stubEnv({ HF_ENDPOINT: `http://127.0.0.1:${await listen(createServer(handleRequest))}`, HF_HUB_DOWNLOAD_TIMEOUT: '0.2' });
  await expect(downloadModel()).rejects.toThrow(/download failed.*timed out/);
});

test('a native module that does not load is reported with this platform and the supported ones', async () => {
  const failedImport = importNativeModule('usearch', () => Promise.reject(new Error('No native build was found')));
  await expect(failedImport).rejects.toThrow(new RegExp(`usearch did not load on ${process.platform}-${process.arch}.*Linux with glibc`));
});
