import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { findProgram } from './programs.mjs';
import { createServerDirectory, findFreePort, startAll, startServerProcess } from './server-process.mjs';

/** Starts a NATS server with JetStream. `config` is the content of its nats.conf. */
export async function startNats(config = '') {
  const directory = createServerDirectory();
  const port = await findFreePort();
  writeFileSync(join(directory, 'nats.conf'), config);
  const server = await startServerProcess({
    command: findProgram('nats-server'),
    args: ['-a', '127.0.0.1', '-p', port, '-js', '-sd', 'data', '-c', 'nats.conf'],
    directory,
    async probe() {
      const socket = connect(port, '127.0.0.1');
      await once(socket, 'data').finally(() => socket.destroy());
    },
  });
  return Object.assign(server, { url: `nats://127.0.0.1:${port}` });
}

/** Starts a JetStream cluster of `nodeCount` servers. Its `url` is a comma-separated list. */
export async function startNatsCluster(nodeCount) {
  const routePorts = await Promise.all(Array.from({ length: nodeCount }, findFreePort));
  const routes = routePorts.map((port) => `"nats://127.0.0.1:${port}"`).join();
  const createConfig = (port, i) => `server_name: node${i + 1}\ncluster { name: memory, listen: "127.0.0.1:${port}", routes: [${routes}] }`;
  const nodes = await startAll(routePorts.map((port, i) => startNats(createConfig(port, i))));
  return { nodes, url: nodes.map(({ url }) => url).join(), remove: () => Promise.all(nodes.map((node) => node.remove())) };
}
