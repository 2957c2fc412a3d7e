import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/** Starts a TCP relay to `targetUrl` whose connections can be silenced, as by a firewall that has lost their state. */
export async function startSilenceableRelay(targetUrl) {
  const url = new URL(targetUrl);
  const target = { host: url.hostname, port: Number(url.port), noDelay: true, allowHalfOpen: true };
  const sockets = [];
  let silencesNewConnections = false;
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    sockets.push(client.on('error', () => {}));
    if (silencesNewConnections) return;
    const upstream = connect(target).on('error', () => {});
    sockets.push(upstream);
    client.pipe(upstream).pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  url.port = String(server.address().port);
  return {
    url: url.href,
    /** Open connections stay open, but forward nothing more. */
    silenceConnections({ includingNew = false } = {}) {
      silencesNewConnections = includingNew;
      for (const socket of sockets) socket.unpipe().pause();
    },
  };
}
