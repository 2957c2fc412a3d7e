// Runs inside a network namespace and exposes the TCP ports in argv as Unix sockets. Exits when its parent process does.
import { rmSync } from 'node:fs';
import { startRelay, toLoopbackAddress } from './relay.mjs';

for (const port of process.argv.slice(2)) {
  rmSync(`${port}.sock`, { force: true });
  await startRelay({ path: `${port}.sock` }, toLoopbackAddress(port));
}
const parentPid = process.ppid;
setInterval(() => process.ppid === parentPid || process.exit(), 100);
