import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';

/** Listens on `from` and forwards each connection to `to`, an address or a function that selects one. Returns a function that stops the relay. */
export async function startRelay(from, to, server = createServer({ noDelay: true }), event = 'connection') {
  const sockets = new Set();
  server.on(event, (socket) => {
    sockets.add(socket);
    pipeline(socket, connect({ ...(typeof to === 'function' ? to() : to), noDelay: true }), socket, () => sockets.delete(socket));
  });
  await once(server.listen(from), 'listening');
  return () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}

export const toLoopbackAddress = (port) => ({ host: '127.0.0.1', port: Number(port) });
