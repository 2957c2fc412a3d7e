// Runs a command in a chroot. The host's system directories and Node installation substitute for the base image.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { quoteShellArgument } from '../../src/cli/terminal/output.js';

const SYSTEM_DIRECTORIES = ['/bin', '/sbin', '/lib', '/lib64', '/usr/bin', '/usr/sbin', '/usr/lib', '/usr/lib64', '/usr/share', '/etc'];
const BASE_MOUNTS = [
  ...[...SYSTEM_DIRECTORIES, '/dev', '/proc', '/sys'].filter(existsSync).map((path) => ({ from: path, to: path })),
  { from: dirname(dirname(process.execPath)), to: '/opt/node' },
];
const BASE_ENV = { PATH: '/usr/local/bin:/opt/node/bin:/usr/sbin:/usr/bin:/sbin:/bin' };

/** Mounts are read-only unless `writable` is set, and are in a private mount namespace. Requires root. */
export function spawnInChroot({ root, workdir, user = '0:0', env, command, mounts = [], readOnly = false, network = undefined }) {
  const allMounts = [...BASE_MOUNTS, ...mounts, ...(network ? [{ from: network.hostsFile, to: '/etc/hosts' }] : [])];
  for (const { from, to } of allMounts) if (statSync(from).isDirectory()) mkdirSync(join(root, to), { recursive: true });
  const buildMountCommand = (from, to, writable) => ['mount', '--rbind', '-o', writable ? 'rw' : 'ro', from, to];
  const variables = Object.entries({ ...BASE_ENV, ...env }).map(([name, value]) => `${name}=${value}`);
  const commands = [
    buildMountCommand(root, root, !readOnly),
    ...allMounts.map(({ from, to, writable }) => buildMountCommand(from, join(root, to), writable)),
    ['exec', 'chroot', `--userspec=${user}`, root, 'env', '-i', '-C', workdir, ...variables, ...command],
  ];
  const script = commands.map((args) => args.map(quoteShellArgument).join(' ')).join('\n');
  const unshareCommand = ['unshare', '--mount', '--propagation=private', 'sh', '-ec', script];
  const [program, ...args] = network ? ['nsenter', `--net=${network.namespace}`, ...unshareCommand] : unshareCommand;
  const child = spawn(program, args, { env: { PATH: '/usr/sbin:/usr/bin:/sbin:/bin' }, stdio: ['ignore', 'pipe', 'pipe'] });

  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const exited = once(child, 'close').then(([code]) => ({ code, output }));
  const stop = (signal) => {
    child.kill(signal);
    return exited;
  };
  return { exited, stop, getOutput: () => output };
}
