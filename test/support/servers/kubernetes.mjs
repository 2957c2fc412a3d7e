import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { findProgram } from './programs.mjs';
import { createServerDirectory, findFreePort, startServerProcess } from './server-process.mjs';

const formatFlags = (values) => Object.entries(values).map(([name, value]) => `--${name}=${value}`);

async function startEtcd() {
  const [url, peerUrl] = [`http://127.0.0.1:${await findFreePort()}`, `http://127.0.0.1:${await findFreePort()}`];
  const server = await startServerProcess({
    command: findProgram('etcd'),
    args: formatFlags({
      'listen-client-urls': url,
      'advertise-client-urls': url,
      'listen-peer-urls': peerUrl,
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': `default=${peerUrl}`,
    }),
    options: { env: {} },
    directory: createServerDirectory(),
    probe: () => fetch(`${url}/health`),
    stopSignal: 'SIGKILL',
  });
  return Object.assign(server, { url });
}

/** Starts a Kubernetes API server on loopback with no nodes or controllers: it validates and stores objects, but runs no pods. */
export async function startKubernetes() {
  const etcd = await startEtcd();
  const [directory, port, token] = [createServerDirectory(), await findFreePort(), randomUUID()];
  const [url, caFile, kubeconfig] = [`https://127.0.0.1:${port}`, join(directory, 'apiserver.crt'), join(directory, 'kubeconfig')];
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  writeFileSync(join(directory, 'signing.key'), privateKey.export({ type: 'pkcs1', format: 'pem' }));
  writeFileSync(join(directory, 'tokens.csv'), `${token},test,test,system:masters\n`);
  const config = {
    clusters: [{ name: 'test', cluster: { server: url, 'certificate-authority': caFile } }],
    users: [{ name: 'test', user: { token } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    'current-context': 'test',
  };
  writeFileSync(kubeconfig, JSON.stringify(config));

  /** Also throws on a `Warning` header, because Pod Security reports a violation in a Deployment only as a warning. */
  async function sendRequest(method, path, body) {
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    const outgoingRequest = request(url + path, { method, headers, ca: readFileSync(caFile) }).end(JSON.stringify(body));
    const [response] = await once(outgoingRequest, 'response');
    const responseText = await text(response);
    if (response.statusCode >= 300 || response.headers.warning) throw new Error(response.headers.warning ?? responseText);
    return responseText.startsWith('{') ? JSON.parse(responseText) : responseText;
  }

  const server = await startServerProcess({
    command: findProgram('kube-apiserver'),
    args: formatFlags({
      'etcd-servers': etcd.url,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'secure-port': port,
      // The endpoint reconciler rejects a loopback advertise address.
      'endpoint-reconciler-type': 'none',
      'cert-dir': directory,
      'token-auth-file': 'tokens.csv',
      'authorization-mode': 'RBAC',
      'service-account-issuer': url,
      'service-account-key-file': 'signing.key',
      'service-account-signing-key-file': 'signing.key',
      'service-cluster-ip-range': '10.0.0.0/24',
      profiling: false,
    }),
    options: { env: {} },
    directory,
    probe: () => sendRequest('GET', '/readyz'),
    stopSignal: 'SIGKILL',
  }).catch(async (error) => {
    await etcd.remove();
    throw error;
  });
  return { kubeconfig, sendRequest, remove: () => server.remove().finally(etcd.remove) };
}
