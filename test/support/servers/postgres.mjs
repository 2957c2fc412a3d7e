import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import { findProgram } from './programs.mjs';
import { createServerDirectory, findFreePort, startServerProcess } from './server-process.mjs';

/** PostgreSQL and PgBouncer refuse to run as root, so root runs them as `nobody`. */
export const SERVER_OWNER = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};

export async function runSql(url, sql) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

export async function createDatabase(serverUrl) {
  const name = `memory_${randomBytes(6).toString('hex')}`;
  await runSql(serverUrl, `create database ${name}`);
  return { url: new URL(name, serverUrl).href, drop: () => runSql(serverUrl, `drop database ${name} with (force)`) };
}

/** `fsync` is off by default, since it matters only on power loss. Benchmarks turn it on to measure realistic commit times. */
export async function startPostgres({ fsync = false, initdb = realpathSync(findProgram('initdb')) } = {}) {
  const directory = createServerDirectory(SERVER_OWNER);
  const options = { ...SERVER_OWNER, cwd: directory };
  execFileSync(initdb, ['-D', 'data', '-U', 'memory', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'], options);
  const port = await findFreePort();
  const url = `postgres://memory@127.0.0.1:${port}/postgres`;
  const server = await startServerProcess({
    command: join(dirname(initdb), 'postgres'),
    args: ['-D', 'data', '-h', '127.0.0.1', '-p', port, '-k', '', '-c', `fsync=${fsync}`, '-c', 'max_connections=200'],
    options,
    directory,
    probe: () => runSql(url, 'select 1'),
    stopSignal: 'SIGINT',
  });
  return Object.assign(server, { url });
}
