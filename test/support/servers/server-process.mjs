import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

// The range is below the ephemeral ports, so a concurrent server that listens on port 0 cannot take a port before its caller does.
const FIRST_PORT = 20_000;
const PORT_COUNT = 12_000;
let portIndex = randomInt(PORT_COUNT);

export async function findFreePort() {
  const port = FIRST_PORT + (portIndex++ % PORT_COUNT);
  const server = createServer().listen(port, '127.0.0.1');
  try {
    await once(server, 'listening');
  } catch (error) {
    if (error.code === 'EADDRINUSE') return findFreePort();
    throw error;
  }
  await new Promise((resolve) => server.close(resolve));
  return port;
}

export function createServerDirectory(owner = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'memoryd-server-'));
  if (owner.uid) chownSync(directory, owner.uid, owner.gid);
  return directory;
}

/** Starts a server that can be stopped and restarted with the same ports and `directory`. `probe` must reject until the server is ready. */
export async function startServerProcess({ command, args, options, directory, probe, stopSignal = 'SIGTERM', startTimeoutMs = 90_000 }) {
  let child;
  let exited;
  const server = {
    directory,
    /** False from the time that the process has exited until `probe` succeeds again. */
    isReady: false,
    get pid() {
      return child.pid;
    },
    async start() {
      let log = '';
      child = spawn(command, args, { cwd: directory, stdio: ['ignore', 'ignore', 'pipe'], ...options });
      child.stderr.on('data', (chunk) => {
        log = (log + chunk).slice(-2000);
      });
      exited = once(child, 'exit');
      for (const deadline = Date.now() + startTimeoutMs; child.exitCode === null && Date.now() < deadline; await sleep(50)) {
        server.isReady = await probe().then(
          () => true,
          () => false,
        );
        if (server.isReady) return;
      }
      await server.stop('SIGKILL');
      throw new Error(`${command} did not start: ${log}`);
    },
    async stop(signal = stopSignal) {
      child.kill(signal);
      await exited;
      server.isReady = false;
    },
    async remove() {
      await server.stop();
      rmSync(directory, { recursive: true, force: true });
    },
  };
  await server.start();
  return server;
}

/** Awaits servers that start concurrently. If one fails to start, removes the others. */
export async function startAll(startingServers) {
  const results = await Promise.allSettled(startingServers);
  if (results.some(({ status }) => status === 'rejected')) await Promise.all(results.map(({ value }) => value?.remove()));
  return Promise.all(startingServers);
}
