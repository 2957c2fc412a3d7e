import { globSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runSql, SERVER_OWNER } from './postgres.mjs';
import { CACHE_DIRECTORY, findProgram } from './programs.mjs';
import { createServerDirectory, findFreePort, startServerProcess } from './server-process.mjs';

/** Starts PgBouncer in transaction mode in front of the database `databaseUrl`. Each transaction gets the next server connection. */
export async function startPgBouncer(databaseUrl) {
  const url = new URL(databaseUrl);
  const directory = createServerDirectory(SERVER_OWNER);
  const port = await findFreePort();
  const config = `[databases]
* = host=${url.hostname} port=${url.port} user=${url.username}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
`;
  writeFileSync(join(directory, 'pgbouncer.ini'), config);
  url.port = String(port);
  const command = findProgram('pgbouncer');
  const env = { LD_LIBRARY_PATH: globSync(join(CACHE_DIRECTORY, 'pgbouncer/usr/lib/*/')).join(':') };
  const server = await startServerProcess({
    command,
    args: ['pgbouncer.ini'],
    options: { ...SERVER_OWNER, env },
    directory,
    probe: () => runSql(url.href, 'select 1'),
    stopSignal: 'SIGKILL',
  });
  return Object.assign(server, { url: url.href });
}
