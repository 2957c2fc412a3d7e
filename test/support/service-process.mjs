import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { connect } from '../../dist/client/connect.js';

const CLI_PATH = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Omits `MEMORY_*` and `OTEL_*`, so that the developer's settings do not affect the child process. */
const getInheritedEnv = () => Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(?:MEMORY|OTEL)_/.test(name)));

export const spawnCli = (args, env, cliPath = CLI_PATH) =>
  spawn(process.execPath, [cliPath, ...args], { env: { ...getInheritedEnv(), ...env } });

/** Returns the environment of a service on free loopback ports. Keys of `settings` get the `MEMORY_` prefix, except for `OTEL_*`. */
export function createServiceEnv(settings) {
  const settingsWithDefaults = { ENABLE_SYSTEM: true, HTTP_PORT: 0, GRPC_PORT: 0, TIME_ZONE: 'UTC', LOG_LEVEL: 'silent', ...settings };
  return Object.fromEntries(
    Object.entries(settingsWithDefaults).map(([name, value]) => [name.startsWith('OTEL_') ? name : `MEMORY_${name}`, String(value)]),
  );
}

/** Starts `memoryd serve` in a child process and connects clients to it. The caller must kill it. */
export async function startServiceProcess(settings, env = {}, cliPath = CLI_PATH) {
  const child = spawnCli(['serve', '--json'], { ...createServiceEnv(settings), ...env }, cliPath);
  const exited = once(child, 'exit');
  const log = text(child.stderr);
  const kill = async (signal = 'SIGKILL') => {
    child.kill(signal);
    return (await exited)[0];
  };
  const rejectWithLog = async () => Promise.reject(new Error(`memoryd serve exited before it was ready: ${await log}`));
  const [line] = await Promise.race([once(createInterface(child.stdout), 'line'), exited.then(rejectWithLog)]);
  const urls = JSON.parse(line);
  return { ...urls, ...connect(urls.httpUrl, { token: settings.TOKEN }), child, kill, log };
}
