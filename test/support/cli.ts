import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { quoteShellArgument } from '../../src/cli/terminal/output.js';
import { spawnCli, startServiceProcess } from './service-process.mjs';

const CLI_PATH = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Runs the built CLI until it exits, with `input` on stdin. */
export async function runCli(args, { env = {}, input = '' } = {}) {
  const child = spawnCli(args, env);
  child.stdin.on('error', () => {}).end(input);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  return { stdout, stderr, code };
}

function observeProcess(child) {
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (chunk) => (output += chunk));
  onTestFinished(() => void child.kill('SIGKILL'));
  return {
    typeKeys: (keys) => child.stdin.write(keys),
    waitForOutput: (pattern) => expect.poll(() => output).toMatch(pattern),
    exited: once(child, 'close').then(([code]) => ({ code, output })),
  };
}

/** Starts the built CLI and returns functions to interact with it while it runs. */
export const startCli = (args, env) => observeProcess(spawnCli(args, env));

/** `startCliInTerminal` needs util-linux's `script`; on other platforms, `script` takes different arguments. */
export const IS_TERMINAL_SUPPORTED = process.platform === 'linux';

/** Like `startCli`, but in an 80-column pseudo-terminal. */
export function startCliInTerminal(args, env) {
  const command = `stty cols 80; exec ${[process.execPath, CLI_PATH, ...args].map(quoteShellArgument).join(' ')}`;
  return observeProcess(spawn('script', ['-qefc', command, '/dev/null'], { env: { PATH: process.env.PATH, ...env } }));
}

/** Starts `memoryd serve` in a child process that is killed when the test ends. */
export async function spawnService(settings) {
  const service = await startServiceProcess(settings);
  onTestFinished(() => service.kill());
  return service;
}
