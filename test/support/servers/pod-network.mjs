import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startRelay, toLoopbackAddress } from './relay.mjs';
import { createServerDirectory, findFreePort } from './server-process.mjs';

const POD_RELAY_SCRIPT = fileURLToPath(new URL('inside-pod.mjs', import.meta.url));
/** Differs from 127.0.0.1, so that a service bound only to 127.0.0.1 is unreachable, as it would be in a pod. */
const POD_ADDRESS = '127.0.0.2';

/**
 * Creates a loopback-only network namespace in which a process can bind fixed ports on 0.0.0.0 and reach only `peers`.
 * Inside it, the host name `name` resolves to `POD_ADDRESS`. The returned `published` maps each of `ports` to a port on the host.
 * `peers` maps a `host:port` inside the namespace to the URL of a server on the host's loopback.
 */
export async function startPodNetwork({ name, ports, peers = {} }) {
  const directory = createServerDirectory();
  const getSocketAddress = (port) => ({ path: join(directory, `${port}.sock`) });
  const hosts = [`${POD_ADDRESS} ${name}`, '127.0.0.1 localhost'];
  const [innerRelays, outerRelays, published] = [[], [], {}];
  for (const port of ports) {
    published[port] = await findFreePort();
    outerRelays.push([toLoopbackAddress(published[port]), getSocketAddress(port)]);
    innerRelays.push([getSocketAddress(port), { host: POD_ADDRESS, port }]);
  }
  for (const [address, url] of Object.entries(peers)) {
    const [host, port] = address.split(':');
    hosts.push(`127.0.0.1 ${host}`);
    innerRelays.push([toLoopbackAddress(port), getSocketAddress(port)]);
    outerRelays.push([getSocketAddress(port), toLoopbackAddress(new URL(url).port)]);
  }
  writeFileSync(join(directory, 'hosts'), `${hosts.join('\n')}\n`);

  const args = [
    '--net',
    'sh',
    '-c',
    'ip link set lo up && exec "$@"',
    'sh',
    process.execPath,
    POD_RELAY_SCRIPT,
    JSON.stringify(innerRelays),
  ];
  const namespaceProcess = spawn('unshare', args, {
    env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(namespaceProcess, 'exit');
  await Promise.race([
    once(namespaceProcess.stdout, 'data'),
    exited.then(() => Promise.reject(new Error('unshare exited before the network namespace was ready'))),
  ]);
  const relays = await Promise.all(outerRelays.map(([from, to]) => startRelay(from, to)));
  return {
    namespace: `/proc/${namespaceProcess.pid}/ns/net`,
    hostsFile: join(directory, 'hosts'),
    published,
    async remove() {
      for (const stop of relays) stop();
      namespaceProcess.stdin.end();
      await exited;
      rmSync(directory, { recursive: true });
    },
  };
}
